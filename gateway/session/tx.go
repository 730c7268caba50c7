package session

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
)

// Tx is a transaction. It must not be used after Commit or Abort.
type Tx struct {
	c       *Conn
	id      uint64
	undo    link.Outcome
	worked  bool        // the leader knows of it
	spoilt  *link.Error // one of its sends was refused
	settled []settlement
	counted int // its part of Conn.txSettled

	end     uint64 // its Commit or Abort, as a command of the connection
	ended   bool
	undone  bool
	blocked bool
	room    bool
	forced  bool
	reply   Reply // while it is blocked
}

// settlement is a delivery that has left its ledger, and so no longer counts against the prefetch.
type settlement struct {
	held
	outcome ruling
}

// Begin starts a transaction. undo is what its settled deliveries get if it aborts or is refused: with Keep (STOMP)
// they are held again under their old numbers; with Fail (AMQP) they are redelivered.
func (c *Conn) Begin(undo link.Outcome) *Tx {
	t := &Tx{c: c, id: c.edge.lastID.Add(1), undo: undo}
	put(&c.txs, t.id, t)
	return t
}

// KeepOnAbort changes what Begin was given to Keep.
func (t *Tx) KeepOnAbort() { t.undo = link.Keep }

func (t *Tx) settle(h *held, outcome ruling) {
	t.settled = append(t.settled, settlement{*h, outcome})
	t.c.txSettled++
	t.counted++
	if h.atLeader() {
		t.worked = true
		h.consumer.rule(h.tag, outcome, t.id)
	}
}

// Commit applies the transaction. Its refusal goes to reply, so give one even if the client asked for none.
func (t *Tx) Commit(reply Reply) {
	c := t.c
	switch {
	case t.ended:
		c.refuse(reply, link.Errorf(link.Invalid, "the transaction has ended already"))
	case t.spoilt != nil:
		t.abort()
		c.refuse(reply, link.Errorf(t.spoilt.Code, "the transaction was rolled back: %v", t.spoilt))
	case !t.worked:
		t.finish(true)
		c.Barrier(reply)
	default:
		t.ended = true
		c.edge.listen(t.id, t)
		c.chores = append(c.chores, t)
		c.secure(reply)
		t.commit(c.keep(reply))
	}
}

func (t *Tx) commit(reply Reply) {
	c := t.c
	command := link.Command{Op: link.Commit, ID: uint64(c.id), Tx: t.id, Outcome: t.undo}
	t.forced = c.forced
	if t.forced {
		command.Flags = link.Force
	}
	c.issue(command)
	t.end, t.blocked, t.room = c.issued, false, false
	c.await(awaited{Reply: reply, own: true})
}

// Abort drops the transaction.
func (t *Tx) Abort(reply Reply) {
	if !t.ended {
		t.abort()
	}
	t.c.Barrier(reply)
}

func (t *Tx) abort() {
	c := t.c
	if t.worked {
		c.issue(link.Command{Op: link.Abort, ID: uint64(c.id), Tx: t.id, Outcome: t.undo})
	}
	if !t.worked || t.undo == link.Keep {
		t.finish(false)
		return
	}
	// Until the Abort is done, the deliveries must still be claimed.
	t.end, t.ended, t.undone = c.issued, true, true
	t.conclude(false)
	c.chores = append(c.chores, t)
}

// abandon aborts an open transaction because its connection ends, which is no reason to back off.
func (t *Tx) abandon(lost bool) {
	if t.ended {
		return
	}
	if lost {
		t.undo = link.Keep // and then treated like all that was held
	} else if t.undo != link.Keep {
		t.undo = link.Abandon
	}
	t.abort()
}

// bounce takes the leader's refusal of the Commit.
func (t *Tx) bounce(command uint64, err *link.Error) {
	if err.Code == link.Blocked {
		t.blocked, t.reply = true, t.c.lift(command)
		return
	}
	t.undone = true
	t.c.replyTo(command).err = err
}

// Blocked reports whether the commit is waiting for a full queue.
func (t *Tx) Blocked() bool { return t.blocked }

func (t *Tx) conn() *Conn { return t.c }

func (t *Tx) hear(event *link.Event) { t.room = t.room || event.Kind == link.Unblocked }

func (t *Tx) tend() (finished bool) {
	c := t.c
	switch {
	case t.end > c.done:
		return false
	case !t.blocked:
		c.closePath(t.id)
		t.finish(!t.undone)
		return true
	case t.forced:
		c.issue(link.Command{Op: link.Abort, ID: uint64(c.id), Tx: t.id, Outcome: link.Release})
		t.undo = link.Release
		t.finish(false)
		c.refuse(t.reply, errStopping)
		return true
	case t.room || c.forced:
		t.commit(t.reply)
	}
	return false
}

func (t *Tx) finish(committed bool) {
	t.conclude(committed)
	if t.end != 0 {
		t.c.edge.ignore(t.id)
	}
	delete(t.c.txs, t.id)
	t.c.txSettled -= t.counted
	t.ended, t.settled, t.counted = true, nil, 0
}

// conclude does the edge's part for the settled deliveries: those from the feed, and those that are kept.
func (t *Tx) conclude(committed bool) {
	var kept map[*Ledger][]held
	for i := range t.settled {
		s := &t.settled[i]
		outcome := ruling{Outcome: t.undo}
		if committed {
			outcome = s.outcome
		}
		switch k := s.consumer; {
		case outcome.Outcome == link.Keep && !k.closed:
			put(&kept, k.ledger, append(kept[k.ledger], s.held))
		case s.topic.message != nil:
			k.subscriber.conclude(s.topic, outcome)
		}
	}
	for ledger, deliveries := range kept {
		ledger.restore(deliveries)
	}
	t.settled = slices.DeleteFunc(t.settled, func(s settlement) bool { return !s.atLeader() })
}

func (t *Tx) claim(held *claims) {
	for i := range t.settled {
		if s := &t.settled[i]; s.atLeader() {
			held.add(s.consumer.id, s.tag)
		}
	}
}
