package history

import (
	"context"
	"strconv"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/engine/message/trace"
)

// stepsAtOnce bounds the memory that an insert of steps takes, here and in ClickHouse.
const stepsAtOnce = 1 << 16

// Steps is a batch of steps as its broker packed it, which is a tenth of the size of its rows.
type Steps struct {
	Broker string
	Packed []byte
}

// TraceGap is a time in which steps may be missing: those of the destinations that a pattern covers, or of all.
type TraceGap struct {
	Broker      string    `ch:"broker"`
	Began       time.Time `ch:"began"`
	Ended       time.Time `ch:"ended"`
	Destination string    `ch:"destination"`
	Reason      string    `ch:"reason"`
}

// traceRows is the rows of some batches of steps. They are kept as ClickHouse's columns, since a busy broker has
// 150,000 a second, and the driver takes over a microsecond for each row that it is given.
type traceRows struct {
	steps   stepColumns
	digests digestColumns
	batch   trace.Batch
}

type stepColumns struct {
	time                                         proto.ColInt64
	message, sequence                            proto.ColUInt64
	broker, event, destination, subscription     dictionary
	source, target                               dictionary
	connectionID, clientID, user, peer           dictionary
	reason, messageID, headerNames, headerValues proto.ColStr
	headerEnds                                   proto.ColUInt64
}

type digestColumns struct {
	digest, message proto.ColUInt64
	time            proto.ColUInt32
}

// insertSteps cuts the same batches into the same inserts each time, so that their tokens hold for a retry.
func insertSteps(ctx context.Context, conn clickhouse.Conn, batches []Steps, token string) error {
	var rows traceRows
	for i, b := range batches {
		rows.add(b)
		if len(rows.steps.time) < stepsAtOnce && len(rows.digests.time) < 4*stepsAtOnce && i < len(batches)-1 {
			continue
		}
		if err := rows.insert(ctx, conn, token+"-"+strconv.Itoa(i)); err != nil {
			return err
		}
		rows = traceRows{}
	}
	return nil
}

func (r *traceRows) add(b Steps) {
	_ = r.batch.Read(b.Packed, func(e *trace.Entry) { // It was read before it was spooled.
		r.steps.add(b.Broker, e, &r.batch.Places[e.Place], &r.batch.Actors[e.Actor])
		for _, digest := range e.Digests {
			r.digests.digest.Append(digest)
			r.digests.message.Append(uint64(e.Message))
			r.digests.time.Append(uint32(e.Time / 1000))
		}
	})
}

func (c *stepColumns) add(broker string, e *trace.Entry, place *trace.Place, actor *trace.Actor) {
	source, target := "", e.Other
	if e.Event == trace.Sent {
		source, target = e.Other, ""
	}
	c.time.Append(e.Time)
	c.message.Append(uint64(e.Message))
	c.sequence.Append(e.Sequence)
	c.broker.add(broker)
	c.event.add(e.Event.String())
	c.destination.add(place.Destination)
	c.subscription.add(place.Subscription)
	c.source.add(source)
	c.target.add(target)
	c.connectionID.add(actor.ConnectionID)
	c.clientID.add(actor.ClientID)
	c.user.add(actor.User)
	c.peer.add(actor.Peer)
	c.reason.Append(e.Reason)
	c.messageID.Append(e.ID)
	for name, value := range e.Headers {
		c.headerNames.Append(name)
		c.headerValues.Append(value)
	}
	c.headerEnds.Append(uint64(c.headerNames.Rows()))
}

func (r *traceRows) insert(ctx context.Context, conn clickhouse.Conn, token string) error {
	s, d := &r.steps, &r.digests
	err := insertColumns(ctx, conn, "trace", token, len(s.time), map[string][]encoder{
		"time": {s.time}, "message": {s.message}, "sequence": {s.sequence}, "broker": {&s.broker}, "event": {&s.event},
		"destination": {&s.destination}, "subscription": {&s.subscription}, "source": {&s.source}, "target": {&s.target},
		"connection_id": {&s.connectionID}, "client_id": {&s.clientID}, "user": {&s.user}, "peer": {&s.peer},
		"reason": {s.reason}, "message_id": {s.messageID}, "headers": {s.headerEnds, s.headerNames, s.headerValues},
	})
	if err != nil {
		return err
	}
	return insertColumns(ctx, conn, "trace_digests", token, len(d.time), map[string][]encoder{"digest": {d.digest}, "time": {d.time}, "message": {d.message}})
}
