package load

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
)

// A transfer is copied from a template, in which these places are filled in.
const (
	idAt   = frame.HeaderLen + 12 // The descriptor, the start of the list, the handle and a constructor come first.
	tagAt  = idAt + 6
	moreAt = tagAt + 6
)

// transferTemplate is a frame without its payload.
func transferTemplate(l *link, settled bool, state []byte) []byte {
	wide := func(n uint32) amqptype.Value {
		return amqptype.Value{Code: amqptype.Uint, Data: binary.BigEndian.AppendUint32(nil, n)}
	}
	w := amqptype.Writer(frame.Start(nil, frame.AMQP, 0))
	w = w.Value(wide(l.handle)).Value(wide(0)).Binary(make([]byte, 4)).Uint(0).Bool(settled).Bool(false)
	return w.Null().Raw(state).Composite(frame.HeaderLen, amqptype.Transfer)
}

// transfer sends a message that is in parts, in as many frames as it needs. If it is accepted, then is called.
func (a *amqp) transfer(l *link, template []byte, then func([]byte), parts [3][]byte) {
	id := a.deliveries.expect(then)
	if then == nil {
		a.deliveries.answer(id, id, nil)
	}
	l.deliveryCount++
	l.credit--
	for left := len(parts[0]) + len(parts[1]) + len(parts[2]); left > 0; {
		start, room := len(a.out), min(left, a.frameSize-len(template))
		a.out = append(a.out, template...)
		out := a.out
		binary.BigEndian.PutUint32(out[start+idAt:], id)
		binary.BigEndian.PutUint32(out[start+tagAt:], id)
		left -= room
		if left > 0 {
			out[start+moreAt] = byte(amqptype.True)
		}
		for i := range parts {
			n := min(room, len(parts[i]))
			out, parts[i], room = append(out, parts[i][:n]...), parts[i][n:], room-n
		}
		a.out = frame.End(out, start)
		if a.window == 0 {
			a.held = append(a.held, bytes.Clone(a.out[start:]))
			a.out = a.out[:start]
		} else {
			a.window--
			a.nextOutgoing++
		}
	}
}

func (a *amqp) onFlow(r *amqptype.Reader) {
	seen := r.UintOr(0)
	a.window = frame.Remaining(r.Required("incoming-window"), seen, a.nextOutgoing)
	for ; a.window > 0 && len(a.held) > 0; a.held = a.held[1:] {
		a.out = append(a.out, a.held[0]...)
		a.window--
		a.nextOutgoing++
	}
	skip(r, 2)
	handle, ofLink := r.Uint()
	if l := a.attached[handle]; ofLink && l != nil && !l.receives {
		seen = r.UintOr(0)
		l.credit = frame.Remaining(r.UintOr(0), seen, l.deliveryCount)
	}
}

func (a *amqp) onDisposition(r *amqptype.Reader) error {
	fromReceiver, first := r.Bool(), r.Required("first")
	last, settled := r.UintOr(first), r.Bool()
	outcome, fields := r.Composite()
	if outcome == amqptype.TransactionalState {
		outer := fields
		skip(&outer, 1)
		outcome, fields = outer.Composite()
	}
	switch {
	case !fromReceiver, !settled && (outcome == amqptype.None || outcome == amqptype.Received):
	case outcome == amqptype.Accepted, outcome == amqptype.Declared:
		a.deliveries.answer(first, last, fields.Binary())
	default:
		return errors.Join(fmt.Errorf("a message was refused with the outcome %v", outcome), readError(&fields))
	}
	return nil
}

type amqpSender struct {
	tally
	conn        *amqp
	link        *link
	template    []byte
	confirm     func([]byte)
	transaction []byte // It is nil until the broker has named the transaction.
	declaring   bool
}

func (a *amqp) sender(address string) Sender {
	for _, m := range a.Marks[len(a.marks):] {
		a.marks = append(a.marks, a.sections(m))
	}
	if a.Transact && a.coordinator == nil {
		a.coordinator = a.attach(attachment{source: terminus(amqptype.Source, ""),
			target: amqptype.Writer{}.Symbols("amqp:local-transactions").Composite(0, amqptype.Coordinator)})
	}
	settled := !a.Confirm && !a.Transact
	s := &amqpSender{conn: a, link: a.attach(attachment{settled: settled, source: terminus(amqptype.Source, ""), target: terminus(amqptype.Target, address)})}
	s.template = transferTemplate(s.link, settled, nil)
	if a.Confirm {
		s.confirm = s.onConfirm
	}
	return s
}

// sections is all of a message but the bytes of its body.
func (a *amqp) sections(m Marks) []byte {
	w := amqptype.Writer{}.Bool(a.Persistent)
	if m.Priority != nil && *m.Priority != message.DefaultPriority {
		w = w.Ubyte(*m.Priority)
	}
	w = w.Composite(0, amqptype.Header)
	if a.Delay > 0 {
		w = w.Describe(amqptype.MessageAnnotations)
		w = w.Symbol("x-opt-delivery-delay").Long(a.Delay.Milliseconds()).Map(len(w))
	}
	if start := len(w); m.Group != "" {
		w = nulls(w, 10).String(m.Group).Composite(start, amqptype.Properties)
	}
	if m.Part != "" {
		w = w.Describe(amqptype.ApplicationProperties)
		w = w.String(PartProperty).String(m.Part).Map(len(w))
	}
	return append(w, a.bodyStart...)
}

func nulls(w amqptype.Writer, count int) amqptype.Writer {
	for range count {
		w = w.Null()
	}
	return w
}

// Ready also asks for a transaction if it needs one.
func (s *amqpSender) Ready() bool {
	if s.conn.Transact && s.transaction == nil {
		s.declare()
		return false
	}
	return s.link.credit > 0 && s.conn.window > 0 && !s.committing
}

func (s *amqpSender) Send(marks int, head, tail []byte) {
	if s.conn.Transact {
		s.uncommitted++
	}
	s.conn.transfer(s.link, s.template, s.confirm, [3][]byte{s.conn.marks[marks], head, tail})
}

// declare asks for a transaction once there is credit for both that and its commit.
func (s *amqpSender) declare() {
	a := s.conn
	if s.declaring || a.coordinator.credit < a.owedCommits+2 {
		return
	}
	s.declaring = true
	a.owedCommits++
	a.control(amqptype.Writer{}.Composite(0, amqptype.Declare), func(id []byte) {
		s.transaction, s.declaring = append([]byte{}, id...), false
		s.template = transferTemplate(s.link, false, amqptype.Writer{}.Binary(id).Composite(0, amqptype.TransactionalState))
	})
}

// Commit asks for the next transaction at once, which saves a round trip.
func (s *amqpSender) Commit() {
	if a := s.conn; len(a.unaccepted) > 0 {
		a.settle(a.unaccepted[0], a.unaccepted[0], amqptype.Writer{}.Binary(s.transaction).Raw(accepted).Composite(0, amqptype.TransactionalState))
		a.unaccepted = a.unaccepted[1:]
	}
	s.conn.control(amqptype.Writer{}.Binary(s.transaction).Bool(false).Composite(0, amqptype.Discharge), s.onCommit)
	s.conn.owedCommits--
	s.transaction, s.committing = nil, true
	s.declare()
}

func (a *amqp) control(request []byte, then func([]byte)) {
	a.transfer(a.coordinator, transferTemplate(a.coordinator, false, nil), then, [3][]byte{amqptype.Writer{}.Describe(amqptype.BodyValue), request})
}
