package session

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/route"
)

// transactions is a connection's transactions that are not finished.
type transactions struct {
	byID     map[uint64]*Tx
	branches map[link.XID][]*Tx // those that have become part of an XA branch
	settled  int                // the deliveries that they all hold
}

// Tx is a transaction. It must not be used after Commit, End or Abort.
type Tx struct {
	c       *Conn
	id      uint64
	state   txState
	undo    link.Outcome
	worked  bool        // The leader knows of it.
	spoilt  *link.Error // the refusal of one of its sends
	settled []settlement
	counted int // its part of transactions.settled

	xid        link.XID // of the branch that End gives it to
	incomplete bool     // End was told that some of its work is missing.
	last       uint64   // its Commit, EndBranch or Abort, as a command of the connection
	forced     bool     // That command goes past full queues.
	room       bool     // There may be room for it, if it is blocked.
	reply      Reply    // while it is blocked
	keeping    bool     // This connection has asked to roll its branch back, and so gets the deliveries again.
}

type txState uint8

const (
	txOpen       txState = iota
	txCommitting         // Its Commit or EndBranch is on its way.
	txBlocked            // A full queue has sent that back.
	txAborting           // It has been aborted or refused, and the command is not done yet.
	txInBranch           // Home has it, until somebody commits its XA branch or rolls that back.
	txFinished
)

// settlement is a delivery that has left its ledger, and so no longer counts against the prefetch.
type settlement struct {
	held
	outcome ruling
}

// Begin starts a transaction. undo is what its settled deliveries get if it aborts or is refused: with Keep, as in
// STOMP, they are held again under their old numbers; with Fail, as in AMQP, they are redelivered.
func (c *Conn) Begin(undo link.Outcome) *Tx {
	t := &Tx{c: c, id: c.edge.newID(), undo: undo}
	put(&c.txs.byID, t.id, t)
	return t
}

// KeepOnAbort changes what Begin was given to Keep.
func (t *Tx) KeepOnAbort() { t.undo = link.Keep }

func (t *Tx) settle(h *held, outcome ruling) {
	t.settled = append(t.settled, settlement{*h, outcome})
	t.c.txs.settled++
	t.counted++
	if h.atLeader() {
		t.worked = true
		h.consumer.settle(h.tag, outcome, t.id)
	}
}

// Commit applies the transaction. Its refusal goes to reply, so give one even if the client asked for none.
func (t *Tx) Commit(reply Reply) {
	c := t.c
	switch {
	case t.state != txOpen:
		c.replies.refuse(reply, link.Errorf(link.Invalid, "the transaction has ended already"))
	case t.spoilt != nil:
		t.abort()
		c.replies.refuse(reply, link.Errorf(t.spoilt.Code, "%s", link.RolledBackFor(t.spoilt.Text)))
	case !t.worked && t.xid == "":
		t.finish(true)
		c.Barrier(reply)
	default:
		c.edge.listen(t.id, t)
		c.tasks = append(c.tasks, t)
		t.commit(c.replies.expect(reply))
	}
}

func (t *Tx) commit(reply Reply) {
	c := t.c
	command := link.Command{Op: link.Commit, ID: uint64(c.id), Tx: t.id, Outcome: t.undo}
	if t.xid != "" {
		command.Op = link.EndBranch
		command.Data = link.Encode(link.Branch{XID: t.xid, Failed: t.incomplete, Empty: !t.worked && len(t.settled) == 0})
	}
	t.forced = c.ending.forced
	if t.forced {
		command.Flags = link.Force
	}
	c.router.Issue(command)
	t.state = txCommitting
	t.room = false
	t.last = c.router.Issued()
	c.replies.await(awaited{Reply: reply, own: true})
}

// Abort drops the transaction.
func (t *Tx) Abort(reply Reply) {
	if t.state == txOpen {
		t.abort()
	}
	t.c.Barrier(reply)
}

func (t *Tx) abort() {
	c := t.c
	if t.worked {
		c.router.Issue(link.Command{Op: link.Abort, ID: uint64(c.id), Tx: t.id, Outcome: t.undo})
	}
	if !t.worked || t.undo == link.Keep {
		t.finish(false)
		return
	}
	t.state = txAborting
	t.last = c.router.Issued()
	t.conclude(false)
	c.tasks = append(c.tasks, t)
}

// abandon lets go of the transaction because its connection ends, which is no reason to back off.
func (t *Tx) abandon(lost bool) {
	switch t.state {
	case txOpen:
		if lost {
			t.undo = link.Keep // Its deliveries are then treated like all that was held.
		} else if t.undo != link.Keep {
			t.undo = link.Abandon
		}
		t.abort()
	case txInBranch:
		t.leaveBranch(false)
	default:
	}
}

// bounce takes the leader's refusal of the Commit or EndBranch.
func (t *Tx) bounce(command uint64, err *link.Error) {
	if err.Code == link.Blocked {
		t.state = txBlocked
		t.reply = t.c.replies.lift(command)
		return
	}
	t.state = txAborting
	t.c.replies.noteRefusal(command, err, nil)
}

// Blocked reports whether the commit is waiting for a full queue.
func (t *Tx) Blocked() bool { return t.state == txBlocked }

func (t *Tx) conn() *Conn { return t.c }

func (t *Tx) hear(event *link.Event) {
	if event.Kind == link.Unblocked {
		t.tryAgain()
	}
}

// tryAgain notes that there may be room, of which the leader may speak before the router has passed on its refusal.
func (t *Tx) tryAgain() { t.room = true }

func (t *Tx) advance() (finished bool) {
	c := t.c
	switch {
	case t.last > c.router.Done():
		return false
	case t.state == txCommitting && t.xid != "":
		c.router.Forget(t.id)
		t.joinBranch()
		return true
	case t.state != txBlocked:
		c.router.Forget(t.id)
		t.finish(t.state == txCommitting)
		return true
	case t.forced || t.xid != "" && c.phase != serving: // An unprepared branch ends with its connection anyway.
		t.undo = link.Release
		c.router.Issue(link.Command{Op: link.Abort, ID: uint64(c.id), Tx: t.id, Outcome: t.undo})
		t.finish(false)
		c.replies.refuse(t.reply, errStopping)
		return true
	case t.room || c.ending.forced:
		t.commit(t.reply)
	}
	return false
}

func (t *Tx) finish(committed bool) {
	t.conclude(committed)
	if t.last != 0 {
		t.c.edge.ignore(t.id)
	}
	delete(t.c.txs.byID, t.id)
	t.c.txs.settled -= t.counted
	t.state = txFinished
	t.settled, t.counted = nil, 0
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
		case outcome.Outcome == link.Keep && k.state != closed:
			put(&kept, k.ledger, append(kept[k.ledger], s.held))
		case s.topic.Message != nil:
			k.subscriber.Settle(s.topic, outcome.Outcome, outcome.reason)
		}
	}
	for ledger, deliveries := range kept {
		ledger.restore(deliveries)
	}
	t.settled = slices.DeleteFunc(t.settled, func(s settlement) bool { return !s.atLeader() })
}

// mayKeep reports whether a shard may have given the settled deliveries back to their consumers. Otherwise the shard holds
// them for the transaction, or has ended that and may have given them to others, whatever the other shards have done.
func (t *Tx) mayKeep() bool {
	undoing := t.state == txAborting || t.state == txCommitting && t.xid != ""
	return t.keeping || undoing && t.undo == link.Keep
}

func (t *Tx) claim(held *route.Claims) {
	if !t.mayKeep() {
		return
	}
	for i := range t.settled {
		if s := &t.settled[i]; s.atLeader() {
			held.Add(s.consumer.id, s.tag)
		}
	}
}
