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
	*session.Tx
	doomed *frame.Exception // why it cannot commit, if a part of its work never reached the session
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

// transactionOf finds the open transaction that a command names, if it names one.
func (c *connection) transactionOf(id frame.TransactionID) (*transaction, *frame.Exception) {
	if id.Type == 0 {
		return nil, nil
	}
	t := c.transactions[id]
	if t == nil {
		return nil, exceptionf(generalException, "the transaction has not been started on this connection, or has ended")
	}
	return t, nil
}

func (c *connection) transact(info *frame.TransactionInfo) *frame.Exception {
	if info.Step == frame.Begin {
		return c.begin(info)
	}
	t := c.transactions[info.ID]
	switch {
	case info.Step == frame.End:
		c.Barrier(c.confirmation(info))
		return nil
	case info.Step != frame.CommitOnePhase && info.Step != frame.Rollback:
		return exceptionf(generalException, "a local transaction can only begin, commit and roll back, and has no step %d", info.Step)
	case t == nil && info.Step == frame.Rollback: // It may have gone with an earlier connection.
		c.Barrier(c.confirmation(info))
		return nil
	case t == nil:
		return exceptionf(rolledBack, "the transaction has not been started on this connection, or has ended")
	}
	delete(c.transactions, info.ID)
	switch {
	case info.Step == frame.Rollback:
		t.Abort(c.confirmation(info))
	case t.doomed != nil:
		t.Abort(session.Reply{})
		return exceptionf(rolledBack, "the transaction was rolled back: %s", t.doomed.Message)
	default:
		t.Commit(session.Reply{To: committer{c}, Number: replyNumber(info)})
	}
	return nil
}

func (c *connection) begin(info *frame.TransactionInfo) *frame.Exception {
	switch limit := c.Limits().MaxLinks; {
	case info.ID.Type == 0:
		return exceptionf(generalException, "a transaction needs an id")
	case c.transactions[info.ID] != nil: // A client that has reconnected may say this twice.
	case len(c.transactions) >= limit:
		return exceptionf(resourceAllocation, "the connection has %d open transactions: end some, or raise max-links", limit)
	default:
		c.transactions[info.ID.Clone()] = &transaction{Tx: c.Begin(link.Keep)}
	}
	c.answerAtOnce(info)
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
