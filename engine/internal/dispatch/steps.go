package dispatch

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
)

// This file has what the other parts tell the tracer.

// rollbackSteps bounds the messages of one rollback that get a step, since dropping them takes no time otherwise.
const rollbackSteps = 4096

// Reasons that several parts give.
const (
	usedKey       = "its duplicate key has been used"
	temporaryGone = "its temporary destination has gone"
)

// subscriptionLabel tells the subscriptions to a topic apart. It is empty for any other queue.
func (q *queue) subscriptionLabel() string {
	switch {
	case q.role != asSubscription:
		return ""
	case q.filter.Name == "":
		return "#" + strconv.FormatUint(q.ID, 10)
	case q.clientID == "":
		return q.filter.Name
	}
	return q.clientID + ":" + q.filter.Name
}

func (c *connection) actor() trace.Actor {
	actor := trace.Actor{ClientID: c.ClientID, User: c.User, Peer: strings.TrimPrefix(c.Peer, "tcp://")}
	if c.id != 0 {
		actor.ConnectionID = c.name()
	}
	return actor
}

// operator stands for whoever has made the request that is being served. It is nil if there is none.
func (tr *tracer) operator() *connection {
	request := tr.auditor.current
	if request == nil {
		return nil
	}
	if tr.caller == nil || tr.caller.User != request.User || tr.caller.Peer != request.Peer {
		tr.caller = &connection{Connection: link.Connection{User: request.User, Peer: request.Peer}}
	}
	return tr.caller
}

// note adds a step of a message in a queue, and reports whether it has. The client may be nil. A cohort's message is
// that of each parked subscription which waits for it, and what becomes of a feed's is for its edge to say.
func (tr *tracer) note(q *queue, k index.Key, client *connection, s trace.Step) bool {
	if q.role == asFeed || !tr.admits(q, s.Message, s.Event, q.readers(k)) {
		return false
	}
	if q.role != asCohort {
		tr.add(q, client, s)
		return true
	}
	for _, member := range inOrder(q.cohort.members) {
		if member.span != nil && member.span.from <= k {
			tr.add(member, client, s)
		}
	}
	return q.readers(k) > 0
}

// noteAndDescribe is note for a message that may have no earlier step by which to find it.
func (tr *tracer) noteAndDescribe(q *queue, client *connection, m *message.Message, s trace.Step) {
	s.Message = trace.NumberOf(m.ID)
	if tr.note(q, 0, client, s) {
		tr.batch.Describe(m, q.rules.TraceHeaders)
	}
}

// stored notes that a copy of a producer's message has been taken.
func (tr *tracer) stored(d *queue, p *parcel, how *sending) {
	s := trace.Step{Message: p.ref.Trace, Event: trace.Sent}
	if how.relayed || !tr.follows(s.Message) || d.rules.Untraced {
		return
	}
	admitted := tr.admits(d, s.Message, s.Event, 1)
	if !how.described {
		tr.meter.CountMessage()
	}
	if !admitted {
		return
	}
	switch {
	case how.due != 0:
		s.Event = trace.Scheduled
		s.Reason = "due at " + time.UnixMilli(how.due).UTC().Format(time.RFC3339Nano)
	case how.tx != nil:
		s.Event = trace.Staged
	case p.message.SentTo != d.address:
		s.Other = string(p.message.SentTo)
	}
	tr.add(d, how.by, s)
	if !how.described {
		how.described = true
		tr.batch.Describe(p.message, d.rules.TraceHeaders)
	}
}

// copied notes that a queue has just got its copy of a topic's message.
func (tr *tracer) copied(topic, q *queue, p *parcel) {
	tr.note(q, index.LastKey, nil, trace.Step{Message: p.ref.Trace, Event: trace.Sent, Other: string(topic.address)})
}

// settled notes the outcome of a delivery. The consumer may be gone, and nil.
func (tr *tracer) settled(q *queue, p *index.Page, k index.Key, c *consumer, outcome link.Outcome, reason string) {
	s := trace.Step{Message: p.Ref(k).Trace}
	var client *connection
	if c != nil {
		client = c.connection
	}
	s.Event, s.Reason = outcome.Step(reason)
	if tr.note(q, k, client, s) && s.Event >= trace.Failed {
		tr.describeIfInMemory(q, p, k)
	}
}

// lost notes that a message leaves its queue through nobody's doing.
func (tr *tracer) lost(q *queue, p *index.Page, k index.Key, event trace.Event, reason string) {
	if tr.note(q, k, nil, trace.Step{Message: p.Ref(k).Trace, Event: event, Reason: reason}) {
		tr.describeIfInMemory(q, p, k)
	}
}

// describeIfInMemory lets a failure be found although its message was sent in a flood. A dead letter was described
// when it died, if its origin's policy allows that.
func (tr *tracer) describeIfInMemory(q *queue, p *index.Page, k index.Key) {
	ref := p.Ref(k)
	if ref.Flags&index.Dead != 0 {
		return
	}
	var data []byte
	if ref.Pos == 0 {
		data = p.Body(k)
	} else {
		data = tr.cache.cached(ref.Extent())
	}
	if data != nil && tr.decoded.Decode(data) == nil {
		tr.batch.Describe(&tr.decoded, q.rules.TraceHeaders)
	}
}

// undeliverable notes a message whose destination has gone.
func (tr *tracer) undeliverable(to message.Address, number trace.Number) {
	tr.note(nowhere(to), 0, nil, trace.Step{Message: number, Event: trace.Dropped, Reason: temporaryGone})
}

// emptied notes with one step that a queue or a subscription is going, with all that it holds.
func (tr *tracer) emptied(q *queue, reason string) {
	if messages, _, _ := q.depth(); messages > 0 && tr.admits(q, 1, trace.Purged, 1) {
		tr.add(q, tr.operator(), trace.Step{Message: trace.Everything, Event: trace.Purged, Reason: reason})
	}
}

// unsent notes a message that its transaction does not send. Its destination may be nil.
func (tr *tracer) unsent(d *queue, tx *transaction, ref *index.Ref, event trace.Event, reason string) {
	tr.note(cmp.Or(d, nowhere("")), 0, tx.committer, trace.Step{Message: ref.Trace, Event: event, Reason: reason})
}

// nowhere stands for a destination that this shard does not have.
func nowhere(address message.Address) *queue {
	return &queue{spec: spec{address: address}, rules: noRules}
}

// witnessed takes the steps that an edge has seen of a plain topic subscriber, and the gaps of its feed.
func (tr *tracer) witnessed(c *consumer, data []byte) *link.Error {
	if !tr.topics.traced() {
		return nil
	}
	tr.makeRoom()
	var place, actor int
	if len(c.fed) > 0 {
		place = tr.batch.Place(trace.Place{Destination: string(c.fed[0]), Subscription: c.advisoryID().String()})
		actor = tr.actorOf(c.connection)
	}
	err := tr.report.Read(data, func(e *trace.Entry) {
		s := e.Step
		s.Place, s.Actor = place, actor
		tr.write(&s)
	})
	if err != nil {
		return invalid(err)
	}
	for _, gap := range tr.report.Gaps {
		tr.gap(gap)
	}
	return nil
}

// edgeLost notes that an edge has gone with the steps that it had yet to report.
func (tr *tracer) edgeLost(e *edge) {
	if feed := e.consumers[link.Feed]; feed != nil && len(feed.feeding) > 0 && tr.atHome() && tr.topics.traced() {
		tr.gap(trace.Gap{Began: cmp.Or(e.awaySince, tr.now) - 2*link.WitnessEvery, Ended: tr.now, Destination: string(message.Topic.Address(">")),
			Reason: e.name + " failed before it had reported the last steps of its topic subscribers"})
	}
}
