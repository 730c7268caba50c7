package client

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	gateway "github.com/sluicemq/sluice/gateway/amqp"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
)

// amqpSend is a delivery that awaits its outcome. Its request is zero if no caller waits for that.
type amqpSend struct {
	link    *amqpLink
	request uint32
}

var errNotAccepted = Refusal("the message is not accepted, as when its queue is full or missing")

// sender returns the link to a destination, which it attaches on first use, and again after a failure.
func (a *amqp) sender(destination string) (*amqpLink, error) {
	a.state.Lock()
	l := a.links.senders[destination]
	usable := l != nil && l.failure == nil
	a.state.Unlock()
	if usable {
		return l, nil
	}
	address, capability := a.address(destination)
	target := amqptype.Writer{}.String(address)
	if capability != "" {
		target = nulls(target, 5).Symbols(capability)
	}
	l, attached := a.attach(&amqpLink{}, terminus(amqptype.Source, ""), target.Composite(0, amqptype.Target))
	if err := attached(context.Background()); err != nil {
		return nil, err
	}
	a.state.Lock()
	defer a.state.Unlock()
	a.links.senders[destination] = l
	return l, nil
}

func (a *amqp) declare(ctx context.Context, queue string) error {
	if a.product == RabbitMQ {
		return a.declareOnRabbitMQ(ctx, queue)
	}
	_, err := a.sender(queue)
	return err
}

func (a *amqp) send(m *Message, confirmed bool) (confirm Confirm, err error) {
	l, err := a.sender(m.To)
	if err != nil {
		return nil, err
	}
	now, model := time.Now().UnixMilli(), m.Model
	if model == nil {
		model = m.model(now)
		address, _ := a.address(m.To)
		model.To = message.Address(address)
		a.state.Lock()
		model.ReplyTo = cmp.Or(message.Address(a.temporaries[string(model.ReplyTo)]), model.ReplyTo)
		a.state.Unlock()
	}
	const roomForFront = 256
	sections := gateway.Export(make([]byte, 0, len(model.Head)+len(model.Body)+roomForFront), model, m.ID, now)
	var request uint32
	if confirmed {
		request, confirm = a.expect()
	}
	if err := a.transfer(l, sections, request); err != nil {
		a.answer(request, err)
		return nil, err
	}
	return confirm, nil
}

// transfer waits for credit, and sends a message in as many frames as it needs.
func (a *amqp) transfer(l *amqpLink, sections []byte, request uint32) error {
	a.awaitRoom()
	if err := a.takeCredit(l); err != nil {
		return err
	}
	a.sending.Lock()
	defer a.sending.Unlock()
	a.state.Lock()
	defer a.state.Unlock()
	id := a.nextDelivery
	for first := true; len(sections) > 0; first = false {
		if err := a.wait(l, func() bool { return a.window > 0 }); err != nil {
			return err
		}
		if first {
			a.nextDelivery++
		}
		const roomForTransfer = 48
		piece := sections[:min(len(sections), a.frameSize-roomForTransfer)]
		sections = sections[len(piece):]
		a.window--
		a.nextOutgoing++
		_ = a.compose(func(out []byte) []byte { // The outcome has the reason.
			var tag [4]byte
			binary.BigEndian.PutUint32(tag[:], id)
			w := amqptype.Writer(frame.Start(out, frame.AMQP, 0)).Uint(l.handle).Uint(id).Binary(tag[:]).Uint(0).Bool(l.paired).Bool(len(sections) > 0)
			return frame.End(append(w.Composite(len(out)+frame.HeaderLen, amqptype.Transfer), piece...), len(out))
		})
	}
	if !l.paired {
		a.unsettled[id] = amqpSend{l, request}
	}
	return nil
}

func (a *amqp) takeCredit(l *amqpLink) error {
	a.state.Lock()
	defer a.state.Unlock()
	if err := a.wait(l, func() bool { return l.credit > 0 }); err != nil {
		return err
	}
	l.credit--
	l.deliveryCount++
	return nil
}

func (a *amqp) onDisposition(r *amqptype.Reader) (unheard error) {
	fromReceiver, first := r.Bool(), r.Required("first")
	last, settled := r.UintOr(first), r.Bool()
	outcome, fields := r.Composite()
	if !fromReceiver || !settled && (outcome == amqptype.None || outcome == amqptype.Received) {
		return nil
	} else if last-first > sessionWindow {
		return errors.New("the broker settled deliveries that it never had")
	}
	var failure error
	if outcome != amqptype.Accepted {
		failure = cmp.Or(readError(&fields), errNotAccepted)
	}
	for id := first; id != last+1 && len(a.unsettled) > 0; id++ {
		unheard = cmp.Or(unheard, a.conclude(id, failure))
	}
	return unheard
}

// conclude passes on the outcome of a send, and returns a failure that no caller waits for.
func (a *amqp) conclude(id uint32, failure error) error {
	send, found := a.unsettled[id]
	delete(a.unsettled, id)
	if !found || a.answer(send.request, failure) {
		return nil
	}
	return failure
}

// failSends concludes what a link that has ended leaves unsettled.
func (a *amqp) failSends(l *amqpLink) (unheard error) {
	for id, send := range a.unsettled {
		if send.link == l {
			unheard = cmp.Or(unheard, a.conclude(id, l.failure))
		}
	}
	return unheard
}
