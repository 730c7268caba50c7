package client

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// amqpLink is either end of a link.
type amqpLink struct {
	name       string
	handle     uint32
	to         *Subscription // It is nil for a link that sends.
	paired     bool          // It is one of the two links to RabbitMQ's management, whose messages are settled at once.
	request    uint32        // The broker's attach or detach answers it. It is zero if nobody waits.
	isAttached bool
	leaving    bool
	failure    error // It says why the link has ended.

	deliveryCount, credit uint32

	partial []byte // It is what has come of the delivery under way.
	id      uint32
}

// amqpLinks finds the links of a session.
type amqpLinks struct {
	handles   uint32
	spare     []uint32
	attaching map[linkName]*amqpLink
	attached  map[uint32]*amqpLink // The key is the broker's handle.
	senders   map[string]*amqpLink // The key is the caller's destination.
}

type linkName struct {
	name     string
	receives bool
}

func newAMQPLinks() amqpLinks {
	return amqpLinks{attaching: map[linkName]*amqpLink{}, attached: map[uint32]*amqpLink{}, senders: map[string]*amqpLink{}}
}

// newHandle uses old handles again, since brokers allow only so many.
func (s *amqpLinks) newHandle() (handle uint32) {
	if last := len(s.spare) - 1; last >= 0 {
		handle, s.spare = s.spare[last], s.spare[:last]
		return handle
	}
	s.handles++
	return s.handles - 1
}

const privatePrefix = "/temp-queue/"

// address spells a destination as the broker needs it. For Artemis the kind is a capability.
func (a *amqp) address(destination string) (address, capability string) {
	a.state.Lock()
	defer a.state.Unlock()
	if known := a.temporaries[destination]; known != "" {
		return known, ""
	}
	spelled := message.Address(respell(destination, "/queue/", string(message.Queue), "/topic/", string(message.Topic)))
	name := spelled.Name()
	switch {
	case a.product == RabbitMQ && spelled.IsTopic():
		return "/exchanges/amq.topic/" + url.PathEscape(name), ""
	case a.product == RabbitMQ && (spelled.Scheme() != "" || !strings.HasPrefix(name, "/")):
		return "/queues/" + url.PathEscape(name), ""
	case a.product == Artemis && spelled.IsTopic():
		return name, "topic"
	case a.product == Artemis:
		return name, "queue"
	case spelled.Scheme() == message.Queue && a.product != Sluice:
		return name, ""
	}
	return string(spelled), ""
}

func terminus(kind amqptype.Descriptor, address string) amqptype.Writer {
	return amqptype.Writer{}.StringOrNull(address).Composite(0, kind)
}

func nulls(w amqptype.Writer, count int) amqptype.Writer {
	for range count {
		w = w.Null()
	}
	return w
}

func (a *amqp) attach(l *amqpLink, source, target amqptype.Writer) (*amqpLink, Confirm) {
	request, confirm := a.expect()
	a.state.Lock()
	defer a.state.Unlock()
	l.handle, l.request = a.links.newHandle(), request
	l.name = cmp.Or(l.name, "link-"+strconv.FormatUint(uint64(request), 10))
	a.links.attaching[linkName{l.name, l.to != nil}] = l
	var settleMode uint8
	if l.paired {
		settleMode = 1
	}
	w := nulls(amqptype.Writer{}.String(l.name).Uint(l.handle).Bool(l.to != nil).Ubyte(settleMode).Null().Raw(source).Raw(target), 2)
	if l.to == nil {
		w = w.Uint(0)
	} else {
		w = w.Null()
	}
	if l.paired {
		w = nulls(w, 3)
		w = w.Symbol("paired").Bool(true).Map(len(w))
	}
	a.perform(amqptype.Attach, w)
	return l, confirm
}

func (a *amqp) onAttach(r *amqptype.Reader) {
	name, handle, brokerReceives := r.Text(), r.Required("handle"), r.Bool()
	skip(r, 2)
	hasSource, source := r.Composite()
	hasTarget, _ := r.Composite()
	key := linkName{name, !brokerReceives}
	l := a.links.attaching[key]
	if l == nil {
		return
	}
	delete(a.links.attaching, key)
	a.links.attached[handle] = l
	skip(r, 2)
	if l.to != nil && hasSource == amqptype.None || l.to == nil && hasTarget == amqptype.None {
		return // A detach follows, with the reason.
	}
	l.isAttached = true
	if l.to != nil {
		l.deliveryCount = r.UintOr(0)
		if strings.HasPrefix(l.to.From, privatePrefix) {
			a.temporaries[l.to.From] = strings.Clone(source.Text())
		}
		a.grant(l)
	}
	a.answer(l.request, nil)
	a.allowed.Broadcast()
}

// detach ends a link. Unless it is closed too, a durable subscription stays.
func (a *amqp) detach(l *amqpLink, closed bool) Confirm {
	request, confirm := a.expect()
	a.state.Lock()
	defer a.state.Unlock()
	if l.leaving {
		a.answer(request, nil)
	} else {
		l.request = request
		a.leave(l, closed)
	}
	return confirm
}

func (a *amqp) leave(l *amqpLink, closed bool) {
	if !l.leaving {
		l.leaving = true
		a.perform(amqptype.Detach, amqptype.Writer{}.Uint(l.handle).Bool(closed))
	}
}

// onDetach ends the connection if the broker has ended a subscription, since nobody waits to hear of that.
func (a *amqp) onDetach(r *amqptype.Reader) error {
	handle, closed := r.Required("handle"), r.Bool()
	l, outcome := a.links.attached[handle], readError(r)
	if l == nil {
		return nil
	}
	asked := l.leaving
	l.failure = cmp.Or(outcome, errors.New("the broker closed a link"))
	if !asked {
		outcome = l.failure
	}
	a.leave(l, closed)
	delete(a.links.attached, handle)
	a.links.spare = append(a.links.spare, l.handle)
	a.answer(l.request, outcome)
	a.allowed.Broadcast()
	if l.to != nil && l.isAttached && !asked {
		return l.failure
	}
	return a.failSends(l)
}

// wait returns once a condition holds, or the link or the connection has ended. The caller holds a.state.
func (a *amqp) wait(l *amqpLink, condition func() bool) error {
	for l.failure == nil && a.life.Err() == nil && !condition() {
		a.allowed.Wait()
	}
	return cmp.Or(l.failure, context.Cause(a.life))
}
