package openwire

import (
	"fmt"
	"math"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

// The codes of an XAException, from the XA specification.
const (
	xaHeuristicRollback = 6
	xaHeuristicCommit   = 7
	xaRolledBack        = 100
	xaUnknownID         = -4
	xaBadArgument       = -5
	xaOutOfOrder        = -6
)

// xaReadOnly is the vote of a branch that needs no second phase.
const xaReadOnly = 3

// xaException puts the code at the end of the text, which is where clients look for it.
func xaException(code int, text string) *frame.Exception {
	return &frame.Exception{Class: "javax.transaction.xa.XAException", Message: fmt.Sprintf("%s; xaErrorCode:%d", text, code)}
}

// xaExceptionFor translates the refusal of a step. Clients report any other class as XAER_RMFAIL, which means "try again".
func xaExceptionFor(step byte, err *link.Error) *frame.Exception {
	if err == nil {
		return nil
	}
	switch err.Code {
	case link.NotFound:
		return xaException(xaUnknownID, err.Text)
	case link.RolledBack:
		if step == frame.CommitTwoPhase { // It was prepared, so only an operator can have done that.
			return xaException(xaHeuristicRollback, err.Text)
		}
		return xaException(xaRolledBack, err.Text)
	case link.Committed:
		return xaException(xaHeuristicCommit, err.Text)
	case link.Invalid, link.InUse:
		return xaException(xaOutOfOrder, err.Text)
	default:
		return exceptionFor(err)
	}
}

func xidOf(id frame.TransactionID) link.XID {
	return link.NewXID(id.Format, []byte(id.Global), []byte(id.Branch))
}

// transactXA takes a step other than Begin. The branch belongs to the leader once a connection has ended its work on
// it, so the later steps may come on any connection.
func (c *connection) transactXA(info *frame.TransactionInfo) *frame.Exception {
	if info.Step > frame.End {
		return xaException(xaBadArgument, fmt.Sprintf("an XA transaction has no step %d", info.Step))
	}
	id, step, number := info.ID.Clone(), info.Step, replyNumber(info)
	t := c.transactions[id]
	if t == nil {
		c.resolve(id, step, number, nil)
		return nil
	}
	if t.Tx == nil || t.doomed != nil || step == frame.Rollback {
		c.abandonWork(id, t)
		c.resolve(id, step, number, t)
		return nil
	}
	delete(c.transactions, id)
	t.End(xidOf(id), c.lacksAcknowledgement(t), session.Then(func(err *link.Error) {
		if c.reconnectsOver(err) {
			return
		}
		if err != nil {
			t.doom(exceptionFor(err))
			c.abandonWork(id, t)
		}
		c.resolve(id, step, number, t)
	}))
	return nil
}

// abandonWork rolls back a connection's work on a branch, and remembers that until the branch is resolved. A client
// takes its deliveries back only if a later step fails, so End itself must succeed.
func (c *connection) abandonWork(id frame.TransactionID, t *transaction) {
	if other := c.transactions[id]; other != nil && other != t { // Another session has joined the branch meanwhile.
		other.doom(t.doomed)
		t = other
	}
	if t.Tx != nil {
		t.Abort(session.Reply{})
	}
	t.Tx = nil
	c.transactions[id] = t
}

// resolve takes a step on a branch that has no open work here. ended is the work that has just ended or failed, if any.
func (c *connection) resolve(id frame.TransactionID, step byte, number uint64, ended *transaction) {
	xid := xidOf(id)
	failed := ended != nil && ended.Tx == nil
	if failed && step != frame.End {
		delete(c.transactions, id)
	}
	reply := session.Then(func(err *link.Error) {
		switch {
		case c.reconnectsOver(err):
		case err == nil && step == frame.Prepare:
			c.answer(number, frame.Response{Type: frame.IntegerResponse}) // Its result is XA_OK.
		case step == frame.Prepare && err.Code == link.Committed:
			c.answer(number, frame.Response{Type: frame.IntegerResponse, Result: xaReadOnly})
		case failed && step == frame.Rollback && err != nil && err.Code == link.NotFound:
			c.respond(number, nil)
		default:
			c.respond(number, xaExceptionFor(step, err))
		}
	})
	switch {
	case failed && (step == frame.Prepare || step == frame.CommitOnePhase):
		// A client that has reconnected repeats the whole branch, which may have been prepared the first time.
		if !c.client.Reconnect {
			c.RollbackBranch(xid, session.Reply{})
		}
		c.Barrier(session.Then(func(*link.Error) {
			c.respond(number, xaException(xaRolledBack, link.RolledBackFor(ended.doomed.Message)))
		}))
	case step == frame.Prepare:
		c.PrepareBranch(xid, reply)
	case step == frame.CommitOnePhase || step == frame.CommitTwoPhase:
		c.CommitBranch(xid, step == frame.CommitOnePhase, reply)
	case step == frame.Rollback:
		c.RollbackBranch(xid, reply)
	default: // End needs no more, and the leader forgets a heuristic outcome by itself.
		c.Barrier(reply)
	}
}

// listPrepared answers Recover. Java reads the length of the list as a short, and gets the rest the next time it asks.
func (c *connection) listPrepared(number uint64) {
	c.Recover(func(xids link.XIDs, err *link.Error) {
		if err != nil {
			c.Replied(number, "", err)
			return
		}
		response := frame.Response{Type: frame.DataArrayResponse}
		for _, xid := range xids[:min(len(xids), math.MaxInt16)] {
			format, global, branch, _ := xid.Parts() // The leader has checked it.
			response.Transactions = append(response.Transactions,
				frame.TransactionID{Type: frame.XATransaction, Format: format, Global: string(global), Branch: string(branch)})
		}
		c.answer(number, response)
	})
}
