package amqp

import (
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/session"
)

// anyLink is an inbound or an outbound link.
type anyLink interface {
	base() *endpoint
	onFlow(f flow)
	// release closes the link's producer or consumer. With forget, it also deletes its durable subscription.
	release(forget bool, reply session.Reply)
}

// endpoint is our end of a link, whichever way its messages go.
type endpoint struct {
	ch        *channel
	handle    uint32
	temporary message.Address // the dynamic node that ends with the link
	attached  bool            // our attach is out
	stopped   bool            // its resources are released, and input is ignored
	detached  bool            // our detach is out
}

func (e *endpoint) base() *endpoint { return e }

// materialize makes the temporary destination of a dynamic terminus. If that is refused, so is the producer or
// consumer that follows.
func (e *endpoint) materialize(t *terminus) {
	if t.dynamic {
		e.temporary = e.ch.conn.CreateTemporary(t.scheme(), session.Reply{})
		t.address = string(e.temporary)
	}
}

// answer writes our attach. With a fault it has no terminus of ours, and a detach follows.
func answer(l anyLink, a *attach, ours func(amqptype.Writer) amqptype.Writer, f *fault) {
	e := l.base()
	if f != nil {
		ours = amqptype.Writer.Null
	}
	e.attached = true
	e.ch.send(amqptype.Attach, func(w amqptype.Writer) amqptype.Writer {
		w = w.String(a.name).Uint(e.handle).Bool(!a.receives).Ubyte(uint8(a.sendMode)).Ubyte(uint8(a.recvMode))
		if a.receives {
			w = ours(w).Raw(a.target.encoded).Null().Null().Uint(0).Null()
		} else {
			w = ours(w.Raw(a.source.encoded)).Null().Null().Null().Ulong(uint64(e.ch.conn.Limits().MaxMessageSize))
		}
		return w.Symbols(among(a.desired, []string{delayedDelivery, sharedSubs})...)
	})
	if f != nil {
		finish(l, false, nil)
		e.sendDetach(true, f)
	}
}

// refuse answers an attach that the engine need not hear of.
func refuse(l anyLink, a *attach, f *fault) {
	finish(l, false, func(*fault) { answer(l, a, nil, f) })
}

// expel detaches a link for a fault.
func expel(l anyLink, f *fault) {
	if e := l.base(); !e.stopped {
		finish(l, false, func(*fault) { e.sendDetach(true, f) })
	}
}

// finish stops a link unless it has stopped already. If then is not nil, it runs after the answers that are due, and
// is told why the subscription could not be forgotten, if so.
func finish(l anyLink, forget bool, then func(*fault)) {
	var reply session.Reply
	if then != nil {
		reply = session.Then(func(err *link.Error) { then(refusal(err)) })
	}
	e, wasStopped := l.base(), l.base().stopped
	e.stopped = true
	switch {
	case wasStopped:
		e.barrier(reply)
	case e.temporary == "":
		l.release(forget, reply)
	default:
		l.release(forget, session.Reply{})
		e.ch.conn.DeleteTemporary(e.temporary, reply)
	}
}

func (e *endpoint) barrier(reply session.Reply) {
	if reply.To != nil {
		e.ch.conn.Barrier(reply)
	}
}

func (e *endpoint) sendDetach(closed bool, f *fault) {
	if !e.detached {
		e.detached = true
		e.ch.send(amqptype.Detach, func(w amqptype.Writer) amqptype.Writer { return f.append(w.Uint(e.handle).Bool(closed)) })
	}
}

func (e *endpoint) sendFlow(deliveryCount, credit uint32, drain bool) {
	if e.attached && !e.detached {
		e.ch.sendFlow(&linkState{e.handle, deliveryCount, credit, drain})
	}
}
