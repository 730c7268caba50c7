package session

import (
	"cmp"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/fanout"
	"github.com/sluicemq/sluice/gateway/route"
)

// transfer hands a consumer's messages to its Receiver, one at a time.
type transfer struct {
	k          *Consumer
	wantsWhole func(*message.Message) bool
	topicsTurn bool // A consumer with both kinds of source takes from them in turn.

	*passage  // It is nil between turns, unless a message is under way.
	fetch     fetch
	gathering *gathering
}

// passage is the room for a message that is under way. Most end in the turn that begins them, so one serves all of
// a connection's consumers.
type passage struct {
	delivery  Delivery // It has a Message while it is under way.
	decoded   message.Message
	tag       link.Tag
	nextChunk int
}

func (t *transfer) underWay() bool { return t.passage != nil && t.delivery.Message != nil }

func (t *transfer) beginTurn() {
	if all := &t.k.c.consumers; t.passage == nil {
		t.passage, all.passage = all.passage, nil
	}
	if t.passage == nil {
		t.passage = new(passage)
	}
}

func (t *transfer) endTurn() {
	if !t.underWay() {
		t.k.c.consumers.passage, t.passage = t.passage, nil
	}
}

// begin makes the next message the one under way, if there is one and the client can take it.
func (t *transfer) begin() {
	k := t.k
	for wait := false; !wait && !t.underWay(); {
		if k.state != active || k.waiting() == 0 || k.credit.allowance() <= 0 || k.c.account.holdsTooMuch(k) || !k.Receiver.Ready() {
			return
		}
		if k.queued.Len() == 0 || t.topicsTurn && k.waiting() > k.queued.Len() {
			wait = t.beginFromFeed()
		} else {
			wait = t.beginQueued()
		}
	}
}

// beginQueued begins the first delivery from the leader, or gives it back, or has to wait for its body.
func (t *transfer) beginQueued() (wait bool) {
	k, m := t.k, &t.decoded
	next := k.queued.At(0)
	var unfit link.Outcome
	switch err := m.Decode(next.data); {
	case err != nil:
		unfit = link.Reject
	case t.hasExpired(m):
		unfit = link.Expire // A leader whose clock is behind would send an Unsent one straight back.
	case mayBeLong(m):
		switch t.loadStart(m, route.ShardOf(next.tag)) {
		case bodyAwaited:
			return true
		case bodyGone:
			unfit = link.Fail // One that stays unreadable must not come round for ever.
		case bodyHere:
		}
	}
	d := k.queued.Pop()
	k.countQueued(-1, -len(d.data))
	k.credit.grantLater()
	if unfit == 0 {
		t.topicsTurn = true
		t.tag = d.tag
		t.start(m, cmp.Or(d.from, m.To), fanout.Delivery{Attempts: link.Attempts{Deliveries: d.count}}, d.redelivered)
	} else if !k.browser {
		k.settle(d.tag, ruling{Outcome: unfit}, 0)
	}
	return false
}

// beginFromFeed begins the first topic message, or skips it, or has to wait for its body.
func (t *transfer) beginFromFeed() (wait bool) {
	s := t.k.subscriber
	m, body := s.Next(), bodyHere
	if t.hasExpired(&m.Message) {
		body = bodyGone
	} else if mayBeLong(&m.Message) {
		body = t.loadStart(&m.Message, m.Shard)
	}
	switch body {
	case bodyAwaited:
		return true
	case bodyGone:
		s.Skip()
	case bodyHere:
		t.topicsTurn = false
		d, redelivered := s.Take()
		t.start(&m.Message, m.From, d, redelivered)
	}
	return false
}

func (t *transfer) hasExpired(m *message.Message) bool {
	return m.Expires != 0 && m.Expires <= t.k.c.nowMilli
}

// start begins a delivery. topic has no Message unless it comes from the feed.
func (t *transfer) start(m *message.Message, from message.Address, topic fanout.Delivery, redelivered bool) {
	if t.gathering != nil {
		m = t.useGathered(m)
	}
	k, l := t.k, t.k.ledger
	t.delivery = Delivery{
		Message: m, From: from, Number: l.next, Count: uint64(topic.Attempts.Deliveries), Redelivered: redelivered,
		Body: m.Body, First: true, Last: len(m.Chunks) == 0, topic: topic.Message,
	}
	if k.places && topic.Message == nil {
		t.delivery.Place = placeOf(m.ID, t.tag.Key)
	}
	t.nextChunk = 0
	k.begun++
	k.credit.use()
	if !k.autoAck {
		k.c.consumers.deliveries++
		l.add(held{number: l.next, order: k.c.consumers.deliveries, consumer: k, id: m.ID, tag: t.tag, topic: topic})
	}
	l.next++
}

// proceed offers the protocol the next piece of the message, and reports whether it could take more.
func (t *transfer) proceed() (more bool) {
	k, w, d := t.k, &t.k.c.writer, &t.delivery
	if len(d.Body) == 0 && !d.Last {
		if loaded := t.loadNext(); !loaded {
			return false
		}
	}
	taken, complete := k.Receiver.Deliver(d)
	if !t.underWay() {
		return false // The protocol has closed the consumer.
	}
	if complete {
		w.underway = nil
		if t.owesAck() {
			w.ackWhenWritten(k, t.tag)
		}
		t.end()
		return true
	}
	if k.c.Serial {
		w.underway = k
	}
	d.Body = d.Body[taken:]
	d.Offset += int64(taken)
	d.First = false
	if len(d.Body) > 0 || d.Last {
		return false
	}
	w.due = true
	return true
}

// owesAck reports whether the message under way is one that the session itself must settle with the leader.
func (t *transfer) owesAck() bool {
	return t.underWay() && t.k.autoAck && !t.k.browser && t.delivery.topic == nil
}

func (t *transfer) end() {
	if topic := t.delivery.topic; topic != nil {
		t.k.subscriber.Release(topic)
	} else {
		t.decoded = message.Message{}
	}
	t.delivery = Delivery{}
	if t.gathering != nil {
		t.endGathering()
	}
}

// drop gives up on a message that is partly delivered.
func (t *transfer) drop(outcome link.Outcome) {
	if t.owesAck() {
		if outcome == link.Ack {
			outcome = link.Release
		}
		t.k.settle(t.tag, ruling{Outcome: outcome}, 0)
	}
	if t.underWay() {
		t.end()
	} else if t.gathering != nil {
		t.endGathering()
	}
	t.setFetch(fetch{})
}

func (t *transfer) suspend(claims *route.Claims) {
	if t.fetch.shard == claims.Shard {
		t.setFetch(fetch{})
	}
	if t.owesAck() {
		claims.Add(t.k.id, t.tag)
	}
}
