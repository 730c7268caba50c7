package history

import (
	"context"
	"errors"
	"reflect"
	"strconv"
	"time"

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

// Step is a row of the table trace.
type Step struct {
	Time         time.Time         `ch:"time" json:"time"`
	Event        string            `ch:"event" json:"event"`
	Destination  string            `ch:"destination" json:"destination"`
	Subscription string            `ch:"subscription" json:"subscription,omitempty"`
	Source       string            `ch:"source" json:"source,omitempty"`
	Target       string            `ch:"target" json:"target,omitempty"`
	ConnectionID string            `ch:"connection_id" json:"connection_id,omitempty"`
	ClientID     string            `ch:"client_id" json:"client_id"`
	User         string            `ch:"user" json:"user"`
	Peer         string            `ch:"peer" json:"peer"`
	Reason       string            `ch:"reason" json:"reason"`
	MessageID    string            `ch:"message_id" json:"message_id,omitempty"`
	Headers      map[string]string `ch:"headers" json:"headers,omitempty"`
	Broker       string            `ch:"broker" json:"-"`
	Message      uint64            `ch:"message" json:"-"`
	Sequence     uint64            `ch:"sequence" json:"-"`
}

type digest struct {
	Digest  uint64    `ch:"digest"`
	Time    time.Time `ch:"time"`
	Message uint64    `ch:"message"`
}

// traceRows is the rows of some batches of steps.
type traceRows struct {
	steps   []Step
	digests []digest
	batch   trace.Batch
}

// insertSteps cuts the same batches into the same inserts each time, so that their tokens hold for a retry.
func insertSteps(ctx context.Context, conn clickhouse.Conn, batches []Steps, token string) error {
	var rows traceRows
	for i, b := range batches {
		rows.add(b)
		if len(rows.steps) < stepsAtOnce && len(rows.digests) < 4*stepsAtOnce && i < len(batches)-1 {
			continue
		}
		token := token + "-" + strconv.Itoa(i)
		err := errors.Join(insert(ctx, conn, "trace", reflect.ValueOf(rows.steps), token),
			insert(ctx, conn, "trace_digests", reflect.ValueOf(rows.digests), token))
		if err != nil {
			return err
		}
		rows.steps, rows.digests = rows.steps[:0], rows.digests[:0]
	}
	return nil
}

func (r *traceRows) add(b Steps) {
	_ = r.batch.Read(b.Packed, func(e *trace.Entry) { // It was read before it was spooled.
		place, actor := r.batch.Places[e.Place], r.batch.Actors[e.Actor]
		row := Step{Time: time.UnixMilli(e.Time), Broker: b.Broker, Message: uint64(e.Message), Sequence: e.Sequence, Event: e.Event.String(),
			Destination: place.Destination, Subscription: place.Subscription, Target: e.Other, Reason: e.Reason, MessageID: e.ID, Headers: e.Headers,
			ConnectionID: actor.ConnectionID, ClientID: actor.ClientID, User: actor.User, Peer: actor.Peer}
		if e.Event == trace.Sent {
			row.Source, row.Target = e.Other, ""
		}
		r.steps = append(r.steps, row)
		for _, d := range e.Digests {
			r.digests = append(r.digests, digest{d, row.Time, row.Message})
		}
	})
}
