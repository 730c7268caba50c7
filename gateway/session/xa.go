package session

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
)

// End makes the transaction's work part of an XA branch, as package link describes. After a refusal the work is
// rolled back.
//
// Work that is incomplete rolls the branch back, unless it only repeats what has been prepared.
func (t *Tx) End(xid link.XID, incomplete bool, reply Reply) {
	if t.state == txOpen {
		t.xid = xid
		t.incomplete = incomplete
	}
	t.Commit(reply)
}

// PrepareBranch makes an XA branch outlast its connections.
func (c *Conn) PrepareBranch(xid link.XID, reply Reply) {
	c.txs.resolve(c, link.PrepareBranch, link.Branch{XID: xid}, reply)
}

// CommitBranch commits an XA branch, which must have been prepared unless onePhase is set.
func (c *Conn) CommitBranch(xid link.XID, onePhase bool, reply Reply) {
	c.txs.resolve(c, link.CommitBranch, link.Branch{XID: xid, OnePhase: onePhase}, reply)
}

// RollbackBranch rolls an XA branch back. The deliveries that this connection settled in it are held again, as after
// an Abort with Keep. Those of other connections are redelivered.
func (c *Conn) RollbackBranch(xid link.XID, reply Reply) {
	c.txs.resolve(c, link.RollbackBranch, link.Branch{XID: xid}, reply)
}

// Recover lists the prepared XA branches that the connection's user may resolve. then counts as a Reply.
func (c *Conn) Recover(then func(link.XIDs, *link.Error)) {
	query(c, link.Command{Op: link.Recover, ID: uint64(c.id)}, then)
}

// resolve asks home to act on a branch, and finishes the connection's own transactions in it if that ends the branch.
func (all *transactions) resolve(c *Conn, op link.Op, branch link.Branch, reply Reply) {
	if op == link.RollbackBranch {
		for _, t := range all.byID {
			t.keeping = t.keeping || t.xid == branch.XID
		}
	}
	reply = c.replies.expect(reply)
	command := link.Command{Op: op, ID: uint64(c.id), Outcome: link.Keep, Data: link.Encode(branch)}
	c.replies.ask(command, func(_ []byte, err *link.Error) {
		for _, t := range slices.Clone(all.branches[branch.XID]) {
			t.keeping = t.keeping && err == nil
			switch {
			case err == nil && op != link.PrepareBranch:
				t.leaveBranch(op == link.CommitBranch)
			case err != nil && slices.Contains([]link.Code{link.Committed, link.RolledBack, link.NotFound}, err.Code):
				t.leaveBranch(err.Code == link.Committed)
			}
		}
		c.replies.tell(reply, err)
	})
}

// joinBranch keeps the transaction until its branch ends, for only then is it known what becomes of its deliveries.
func (t *Tx) joinBranch() {
	t.state = txInBranch
	put(&t.c.txs.branches, t.xid, append(t.c.txs.branches[t.xid], t))
	if len(t.settled) == 0 || t.c.phase != serving {
		t.leaveBranch(false)
	}
}

// leaveBranch finishes a transaction whose branch has ended, or whose connection has.
func (t *Tx) leaveBranch(committed bool) {
	branches := t.c.txs.branches
	branches[t.xid] = slices.DeleteFunc(branches[t.xid], func(other *Tx) bool { return other == t })
	if len(branches[t.xid]) == 0 {
		delete(branches, t.xid)
	}
	switch {
	case t.c.phase != serving:
		t.undo = link.Release
	case t.keeping:
		t.undo = link.Keep
	default:
		t.undo = link.Fail
	}
	t.finish(committed)
}
