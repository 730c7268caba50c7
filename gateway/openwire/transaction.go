package openwire

import (
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

// transaction is a local transaction, or a connection's work on a branch of an XA transaction. Nil stands for none.
//
// After a rollback its deliveries stay with their consumers, for the client gives them to the application again by itself.
type transaction struct {
	*session.Tx                  // It is nil for XA work that has been rolled back before its branch.
	doomed      *frame.Exception // why it cannot commit, if a part of its work was refused here
	replayed    *replayed        // It is nil for one that surely began on this socket.
}

func (t *transaction) tx() *session.Tx {
	if t == nil {
		return nil
	}
	return t.Tx
}

func (t *transaction) doom(reason *frame.Exception) {
	if t != nil && t.doomed == nil {
		t.doomed = reason
	}
}

const notStarted = "the transaction has not been started on this connection, or has ended"

// keyOf drops what all of a connection's local transactions have in common.
func keyOf(id frame.TransactionID) frame.TransactionID {
	id.Connection = ""
	return id
}

// transactionOf finds the open transaction that a command names, if it names one. Several sessions may work on one XA
// branch, and one may go on after another has ended its work, so such work begins with its first use.
func (c *connection) transactionOf(id frame.TransactionID) (*transaction, *frame.Exception) {
	switch id.Type {
	case 0:
		return nil, nil
	case frame.XATransaction:
		return c.begin(id)
	}
	t := c.transactions[keyOf(id)]
	if t == nil {
		return nil, exceptionf(generalException, notStarted)
	}
	return t, nil
}

// begin returns the transaction with an id, which it starts if need be.
func (c *connection) begin(id frame.TransactionID) (*transaction, *frame.Exception) {
	t := c.transactions[keyOf(id)]
	if t == nil {
		if limit := c.Limits().MaxLinks; len(c.transactions) >= limit {
			return nil, exceptionf(resourceAllocation, "the connection has %d open transactions: end some, or raise max-links", limit)
		}
		if id.Type == frame.XATransaction {
			if _, _, _, err := xidOf(id).Parts(); err != nil {
				return nil, xaException(xaBadArgument, err.Error())
			}
		}
		t = &transaction{}
		c.transactions[keyOf(id).Clone()] = t
	}
	if t.Tx == nil {
		t.Tx = c.Begin(link.Keep)
	}
	return t, nil
}

func (c *connection) transact(info *frame.TransactionInfo) *frame.Exception {
	switch {
	case info.Step == frame.Recover:
		c.listPrepared(replyNumber(info))
		return nil
	case info.ID.Type == 0:
		return exceptionf(generalException, "a transaction needs an id")
	case info.Step == frame.Begin:
		t, refusal := c.begin(info.ID)
		if refusal == nil {
			c.noteBegin(info, t)
			c.answerAtOnce(info)
		}
		return refusal
	case info.ID.Type == frame.XATransaction:
		return c.transactXA(info)
	case info.Step != frame.CommitOnePhase && info.Step != frame.Rollback:
		return exceptionf(generalException, "a local transaction can only begin, commit and roll back, and has no step %d", info.Step)
	}
	t := c.transactions[keyOf(info.ID)]
	delete(c.transactions, keyOf(info.ID))
	switch {
	case t == nil && info.Step == frame.Rollback: // It may have gone with an earlier connection.
		c.Barrier(c.confirmation(info))
	case t == nil:
		return exceptionf(rolledBack, notStarted)
	case info.Step == frame.Rollback:
		t.Abort(c.confirmation(info))
	case t.doomed != nil:
		t.Abort(session.Reply{})
		return exceptionf(rolledBack, "%s", link.RolledBackFor(t.doomed.Message))
	case c.lacksAcknowledgement(t):
		t.Abort(session.Reply{})
		return exceptionf(rolledBack, "the transaction was rolled back, because an acknowledgement may have been lost with the earlier connection")
	default:
		t.Commit(session.Reply{To: committer{c}, Number: replyNumber(info)})
	}
	return nil
}

// committer answers a commit. Whatever the reason for a refusal, the transaction has been rolled back.
type committer struct{ *connection }

// Replied implements session.Replier.
func (c committer) Replied(number uint64, _ string, err *link.Error) {
	if err != nil && err.Code != link.Unavailable {
		err = &link.Error{Code: link.RolledBack, Text: err.Text}
	}
	c.connection.Replied(number, "", err)
}
