package load

import (
	"bytes"
	"errors"

	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
)

func (a *amqp) subscribe(to Subscription) {
	source := amqptype.Writer{}.String(to.Address)
	if a.Durable {
		source = source.Uint(2).Symbol("never")
	} else {
		source = nulls(source, 2)
	}
	source = nulls(source, 4)
	if to.Selector != "" {
		source = source.Symbol("selector").Describe(amqptype.SelectorFilter).String(to.Selector).Map(len(source))
	}
	l := a.attach(attachment{linkName: linkName{receives: true}, settled: !a.Ack,
		source: source.Composite(0, amqptype.Source), target: terminus(amqptype.Target, "")})
	l.subscription = a.subscriptions
	a.subscriptions++
}

// transferForm is what remains of a transfer without its handle, id and tag. The next transfer nearly always has the
// same form, and then need not be read in full, which would make the load slower than a broker's fan-out.
type transferForm struct {
	before, after          []byte
	length                 int
	settled, more, aborted bool
}

// learn takes a whole performative, and a reader at its first field.
func (t *transferForm) learn(performative []byte, r *amqptype.Reader) {
	t.length, t.before = len(performative), append(t.before[:0], performative[:len(performative)-len(r.Rest())]...)
	skip(r, 3)
	t.after = append(t.after[:0], r.Rest()...)
	skip(r, 1)
	t.settled, t.more = r.Bool(), r.Bool()
	skip(r, 3)
	t.aborted = r.Bool()
}

func (t *transferForm) fits(body []byte) bool {
	return t.length > 0 && len(body) >= t.length && bytes.HasPrefix(body, t.before) && bytes.HasSuffix(body[:t.length], t.after)
}

// onTransfer takes the body of a frame that fits the form.
func (a *amqp) onTransfer(body []byte) error {
	a.nextIncoming++
	r, payload := amqptype.NewReader(body[len(a.form.before):a.form.length]), body[a.form.length:]
	if handle := r.UintOr(0); a.latest == nil || handle != a.latestHandle {
		a.latest, a.latestHandle = a.attached[handle], handle
	}
	l, more, aborted := a.latest, a.form.more, a.form.aborted
	if l == nil || !l.receives {
		return errors.New("the broker sent a message on a link that does not receive")
	} else if len(l.partial) == 0 {
		l.id, l.settled = r.UintOr(0), false
	}
	l.settled = l.settled || a.form.settled
	joined := more || len(l.partial) > 0
	if joined {
		l.partial = append(l.partial, payload...)
		if len(l.partial) > a.Size+overhead {
			return errOversize
		} else if more && !aborted {
			return nil
		}
		payload, l.partial = l.partial, l.partial[:0]
	}
	l.deliveryCount++
	l.credit--
	if l.credit == uint32(a.Prefetch/2) {
		a.lowCredit = append(a.lowCredit, l)
	}
	switch {
	case aborted:
		return nil
	case a.Transact:
		a.unaccepted = append(a.unaccepted, l.id)
	case !l.settled:
		a.accept(l.id)
	}
	if !l.whole {
		payload = a.expectedBody(payload)
	}
	a.batch = append(a.batch, Delivery{l.subscription, payload})
	if joined {
		a.deliver() // The next message will reuse the buffer.
	}
	return nil
}

// expectedBody saves reading the sections before the body, if that ends the message as it did when it was sent.
func (a *amqp) expectedBody(message []byte) []byte {
	if at := len(message) - a.Size; at > 0 && bytes.HasSuffix(message[:at], a.bodyStart) {
		return message[at:]
	}
	return bodyOf(message)
}

// bodyOf is the content of the first section of a message's body.
func bodyOf(message []byte) []byte {
	for r := amqptype.NewReader(message); r.More(); {
		if section, v := r.Described(); section == amqptype.Data || section == amqptype.BodyValue {
			return v.Data
		}
	}
	return nil
}

// accept adds a delivery to the run of consecutive ones that will share a disposition.
func (a *amqp) accept(id uint32) {
	if id != a.accepted.first+a.accepted.count {
		a.endRun()
		a.accepted.first = id
	}
	a.accepted.count++
}

func (a *amqp) endRun() {
	if run := a.accepted; run.count > 0 && !a.leaving {
		a.settle(run.first, run.first+run.count-1, accepted)
	}
	a.accepted.count = 0
}

var accepted = amqptype.Writer{}.Composite(0, amqptype.Accepted)

func (a *amqp) settle(first, last uint32, state amqptype.Writer) {
	w, start := a.start(frame.AMQP)
	a.end(w.Bool(true).Uint(first).Uint(last).Bool(true).Raw(state), start, amqptype.Disposition)
}

// answerDeliveries accepts what a read has brought, and renews credit.
func (a *amqp) answerDeliveries() {
	a.endRun()
	for i := 0; i < len(a.lowCredit) && !a.leaving; i++ {
		l := a.lowCredit[i]
		l.credit = uint32(a.Prefetch)
		w, start := a.start(frame.AMQP)
		w = w.Uint(a.nextIncoming).Uint(sessionWindow).Uint(a.nextOutgoing).Uint(sessionWindow)
		a.end(w.Uint(l.handle).Uint(l.deliveryCount).Uint(l.credit), start, amqptype.Flow)
	}
	a.lowCredit = a.lowCredit[:0]
}
