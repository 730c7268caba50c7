package amqp

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

// outbound is a link on which the client receives.
type outbound struct {
	endpoint
	subscription   link.Subscription
	consumer       *session.Consumer
	namedByAddress bool // the subscription is not the link's own, and outlasts its close
	lookedUp       bool // the link came without a source, and subscribes only if it is given credit
	settled        bool // deliveries go out settled
	defaultOutcome link.Outcome
	maxMessageSize uint64

	deliveryCount, credit uint32
	drain                 bool
	isStalled             bool   // it is in the channel's list
	front                 []byte // what is left to send before the body of the delivery under way
	bodyInFront           bool
}

func (ch *channel) attachOutbound(a *attach) {
	source := &a.source
	l := &outbound{endpoint: endpoint{ch: ch, handle: a.handle}, settled: a.sendMode == sendSettled,
		defaultOutcome: source.defaultOutcome, maxMessageSize: a.maxMessageSize}
	ch.links[a.handle] = l
	if source.kind == amqptype.None {
		l.lookUp(a)
		return
	}
	l.materialize(source)
	if err := ch.conn.readSource(a.name, source, &l.subscription); err != nil {
		refuse(l, a, faultf(invalidField, "%v", err))
		return
	}
	l.namedByAddress = l.subscription.Durable && source.durable == 0
	l.settled = l.settled || l.subscription.Browser && a.sendMode == sendMixed
	l.subscribe(session.Then(func(err *link.Error) { answer(l, a, source.append, refusal(err)) }))
}

// lookUp answers with the source of the durable subscription that has the link's name.
func (l *outbound) lookUp(a *attach) {
	l.subscription, l.lookedUp = wantedSubscription(a), true
	l.ch.conn.Describe(l.subscription.Name, l.subscription.Global, func(stored link.Subscription, err *link.Error) {
		answer(l, a, sourceOf(stored).append, refusal(err))
		if !l.stopped {
			l.subscription = stored
			l.passCredit()
		}
	})
}

func (l *outbound) subscribe(reply session.Reply) {
	l.consumer = l.ch.conn.Subscribe(session.Consuming{Subscription: l.subscription, Explicit: true,
		AutoAck: l.settled || l.subscription.Browser, Whole: needsWhole, Ledger: &l.ch.ledger, Receiver: l}, reply)
}

func (l *outbound) release(forget bool, reply session.Reply) {
	if l.isStalled {
		l.ch.stalled = slices.DeleteFunc(l.ch.stalled, func(other *outbound) bool { return other == l })
	}
	// The default outcome does not apply: the application may never have seen what the client has prefetched, and JMS
	// clients have given their own outcome to all that it did see.
	switch s := &l.subscription; {
	case l.consumer != nil:
		l.consumer.Close(link.Release, forget && s.Durable && !l.namedByAddress, reply)
	case l.lookedUp && forget:
		l.ch.conn.Forget(s.Name, s.Global, reply)
	default:
		l.barrier(reply)
	}
}

func (l *outbound) onFlow(f flow) {
	if f.transactional {
		expel(l, faultf(notImplemented, "transactional acquisition is not offered: put the outcomes in the transaction instead"))
		return
	}
	if f.hasCredit {
		l.credit = frame.Remaining(f.credit, f.deliveryCount, l.deliveryCount)
	}
	l.drain = f.drain
	l.passCredit()
	if f.echo {
		reply := session.Then(func(*link.Error) { l.sendFlow(l.deliveryCount, l.credit, l.drain) })
		if l.consumer != nil {
			l.consumer.Echo(reply)
		} else {
			l.barrier(reply)
		}
	}
}

func (l *outbound) passCredit() {
	if l.consumer == nil && l.attached && (l.credit > 0 || l.drain) {
		l.subscribe(session.Reply{})
	}
	if l.consumer != nil {
		l.consumer.SetCredit(l.credit, l.drain)
	}
}

// Drained uses up the credit that is left.
func (l *outbound) Drained() {
	l.deliveryCount, l.credit = l.deliveryCount+l.credit, 0
	l.sendFlow(l.deliveryCount, 0, true)
}

// Browsed does nothing: an AMQP browser finds the end by draining.
func (l *outbound) Browsed() {}

// Cancelled tells the client why its link has ended.
func (l *outbound) Cancelled(err *link.Error) {
	f := refusal(err)
	if err.Code == link.NotFound {
		f.condition = resourceDeleted
	}
	expel(l, f)
}

// Ready reports whether the channel's window has room for a frame.
func (l *outbound) Ready() bool {
	if l.ch.window == 0 && !l.isStalled {
		l.isStalled, l.ch.stalled = true, append(l.ch.stalled, l)
	}
	return l.ch.window > 0
}

func (l *outbound) wake() {
	l.isStalled = false
	l.consumer.Wake()
}

// Deliver cuts a message into transfers, for as long as the window lasts.
func (l *outbound) Deliver(d *session.Delivery) (taken int, complete bool) {
	front, body := l.front, d.Body
	if d.First {
		l.deliveryCount, l.credit = l.deliveryCount+1, l.credit-1
		front, l.bodyInFront = l.ch.conn.render(d)
		if !l.fits(d, front) {
			return 0, false
		}
	}
	if l.bodyInFront {
		body = nil
	}
	room, sent := l.ch.conn.frameSize-frame.HeaderLen-len(transferTemplate), 0
	for l.Ready() {
		ofFront := min(len(front), room)
		ofBody := min(len(body)-sent, room-ofFront)
		over := ofFront == len(front) && sent+ofBody == len(body)
		w, start := l.startTransfer(uint32(d.Number), !over || !d.Last)
		l.ch.conn.endFrame(append(append(w, front[:ofFront]...), body[sent:sent+ofBody]...), start)
		front, sent = front[ofFront:], sent+ofBody
		if over {
			l.front = nil
			return len(d.Body), d.Last
		}
	}
	l.front = front
	if d.First && cap(front) <= maxScratch { // the connection will use that buffer again
		l.front = bytes.Clone(front)
	}
	return sent, false
}

// fits reports whether the client takes a message of this size. If not, it ends the link, and the message goes back.
func (l *outbound) fits(d *session.Delivery, front []byte) bool {
	if l.maxMessageSize == 0 {
		return true
	}
	size := uint64(len(front))
	if !l.bodyInFront {
		size += uint64(d.Message.BodyLen())
	}
	if size <= l.maxMessageSize {
		return true
	}
	// Delivery ids may have no gaps, so an aborted transfer uses up this delivery's id.
	l.ch.window, l.ch.nextOutgoing = l.ch.window-1, l.ch.nextOutgoing+1
	l.ch.send(amqptype.Transfer, func(w amqptype.Writer) amqptype.Writer {
		return w.Uint(l.handle).Uint(uint32(d.Number)).Binary([]byte("aborted")).Uint(0).Bool(true).Null().Null().Null().Null().Bool(true)
	})
	expel(l, faultf(messageSizeExceeded, "the next message has %d bytes, but your max-message-size is %d: raise it", size, l.maxMessageSize))
	return false
}

// transferTemplate is a transfer with fields of a fixed width, so that writing one takes a copy and a few stores.
const transferTemplate = "\x00\x53\x14\xc0\x14\x06" +
	"\x70hndl" + "\x70d-id" + "\xa0\x04-tag" + // the tag is the delivery id again
	"\x43" + "\x42" + "\x42" // message-format, settled, more

const (
	handleAt  = 7
	idAt      = 12
	tagAt     = 18
	settledAt = 23
	moreAt    = 24
)

func (l *outbound) startTransfer(id uint32, more bool) (amqptype.Writer, int) {
	l.ch.window, l.ch.nextOutgoing = l.ch.window-1, l.ch.nextOutgoing+1
	w, start := l.ch.conn.startFrame(frame.AMQP, l.ch.number)
	w = append(w, transferTemplate...)
	t := w[len(w)-len(transferTemplate):]
	binary.BigEndian.PutUint32(t[handleAt:], l.handle)
	binary.BigEndian.PutUint32(t[idAt:], id)
	binary.BigEndian.PutUint32(t[tagAt:], id)
	if l.settled {
		t[settledAt] = byte(amqptype.True)
	}
	if more {
		t[moreAt] = byte(amqptype.True)
	}
	return w, start
}
