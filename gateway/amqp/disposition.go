package amqp

import (
	"cmp"
	"encoding/binary"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

// receipt is what it takes to answer a client's delivery.
type receipt struct {
	id          uint32
	transaction transactionID
	settle      bool
}

// pack fits a receipt into a session.Reply, so that a send allocates nothing.
func (r receipt) pack() uint64 {
	packed := uint64(r.id) | uint64(r.transaction)<<33
	if r.settle {
		packed |= 1 << 32
	}
	return packed
}

func unpackReceipt(packed uint64) receipt {
	return receipt{uint32(packed), transactionID(packed >> 33), packed&(1<<32) != 0}
}

// acceptRun is the disposition at the end of the output, while it can still be extended.
type acceptRun struct {
	ch     *channel
	next   receipt // the one that would extend it
	lastAt int     // where its field "last" is
	end    int
}

// sendAccepted accepts a delivery. Those that follow each other share one disposition.
func (ch *channel) sendAccepted(r receipt) {
	c := ch.conn
	if ch.ended || c.phase == closed {
		return
	}
	if c.run.ch != ch || c.run.next != r || c.run.end != len(c.Out) {
		w, start := c.startFrame(frame.AMQP, ch.number)
		w = w.Bool(roleReceiver).Uint(r.id).Value(amqptype.Value{Code: amqptype.Uint, Data: make([]byte, 4)})
		last := len(w) - 4
		w = appendVerdict(w.Bool(r.settle), r.transaction, nil)
		fromEnd := len(w) - last
		c.endFrame(w.Composite(start+frame.HeaderLen, amqptype.Disposition), start)
		c.run = acceptRun{ch, r, len(c.Out) - fromEnd, len(c.Out)}
	}
	binary.BigEndian.PutUint32(c.Out[c.run.lastAt:], r.id)
	c.run.next.id++
}

// sendVerdict accepts or, with a fault, rejects one delivery.
func (ch *channel) sendVerdict(r receipt, f *fault) {
	ch.send(amqptype.Disposition, func(w amqptype.Writer) amqptype.Writer {
		return appendVerdict(w.Bool(roleReceiver).Uint(r.id).Null().Bool(r.settle), r.transaction, f)
	})
}

// onDisposition takes the outcome of our deliveries. A disposition for the client's own deliveries is ignored, since
// we keep no state for them.
func (ch *channel) onDisposition(d *disposition) {
	first, last, ok := ch.numbers(d.first, d.last)
	if !d.fromReceiver || !ok || d.state.outcome == 0 && !d.settled {
		return
	}
	tx, f := ch.conn.work(d.state.transaction)
	held := 0
	switch {
	case f != nil:
		ch.eachHeld(first, last, func(l *outbound, _ uint64) { expel(l, f) })
		return
	case d.state.outcome == 0:
		ch.eachHeld(first, last, func(l *outbound, number uint64) {
			held += ch.ledger.Settle(number, number, cmp.Or(l.defaultOutcome, link.Decline), tx)
		})
	case d.state.outcome == link.Reject:
		held = ch.ledger.Reject(first, last, d.state.reason, tx)
	default:
		held = ch.ledger.Settle(first, last, d.state.outcome, tx)
	}
	switch s := (settlement{ch, uint32(first), uint32(last), d.state.outcome}); {
	case tx != nil && held > 0:
		ch.conn.transactions[d.state.transaction].retire(s, d.settled)
	case d.settled && held == 0:
		ch.conn.noteSettled(s)
	case !d.settled && tx == nil:
		ch.settleLater(s)
	}
}

// numbers turns a range of delivery ids, which wrap around, into the ledger's numbers.
func (ch *channel) numbers(firstID, lastID uint32) (first, last uint64, ok bool) {
	next := int64(ch.ledger.Next())
	from := next + int64(int32(firstID-uint32(next)))
	to := min(from+int64(lastID-firstID), next-1)
	from = max(from, 0)
	return uint64(from), uint64(to), from <= to
}

func (ch *channel) eachHeld(first, last uint64, visit func(l *outbound, number uint64)) {
	for number := first; number <= last; number++ {
		if holder := ch.ledger.Holder(number); holder != nil {
			visit(holder.Receiver.(*outbound), number)
		}
	}
}

// settleLater settles deliveries whose receiver waits for us, once their outcome has taken effect.
func (ch *channel) settleLater(s settlement) {
	outcome := [1]byte{byte(s.outcome)}
	ch.conn.Barrier(session.Reply{To: ch, Number: uint64(s.first)<<32 | uint64(s.last), Text: string(outcome[:])})
}

// Replied writes the disposition that settleLater has put off.
func (ch *channel) Replied(ids uint64, outcome string, _ *link.Error) {
	settlement{ch, uint32(ids >> 32), uint32(ids), link.Outcome(outcome[0])}.send()
}

// settlement is a range of our deliveries with their outcome.
type settlement struct {
	ch          *channel
	first, last uint32
	outcome     link.Outcome
}

func (s settlement) send() {
	s.ch.send(amqptype.Disposition, func(w amqptype.Writer) amqptype.Writer {
		return appendOutcome(w.Bool(roleSender).Uint(s.first).Uint(s.last).Bool(true), s.outcome)
	})
}
