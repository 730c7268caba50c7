package amqp

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/session"
)

// maxTransactions bounds the open transactions of a connection.
const maxTransactions = 1 << 16

// transactionID names a transaction within its connection, in 31 bits. Zero is none.
type transactionID uint32

// foreignID stands for any id that we cannot have given out.
const foreignID transactionID = 1<<31 - 1

func readTransactionID(r *amqptype.Reader) transactionID {
	id := r.Binary()
	if len(id) != 4 || binary.BigEndian.Uint32(id) == 0 {
		return foreignID
	}
	return min(transactionID(binary.BigEndian.Uint32(id)), foreignID)
}

func (id transactionID) append(w amqptype.Writer) amqptype.Writer {
	return binary.BigEndian.AppendUint32(w.Sized(amqptype.Binary8, 4), uint32(id))
}

// transaction is a local transaction. Any channel of the connection may add work to it.
type transaction struct {
	*session.Tx
	coordinator *inbound
	partial     int // messages that began, but were neither sent nor aborted
	retirements
}

var errUnknownTransaction = faultf(unknownTransaction, "the transaction was never declared on this connection, or is over")

// work returns the transaction that a send or an outcome belongs to, which is nil for id zero.
func (c *connection) work(id transactionID) (*session.Tx, *fault) {
	if id == 0 {
		return nil, nil
	}
	if tx := c.transactions[id]; tx != nil {
		return tx.Tx, nil
	}
	return nil, errUnknownTransaction
}

// countPartial counts a message that has begun to arrive, so that the transaction cannot commit without it. The client
// may ask for the commit before it hears that the message was refused.
func (l *inbound) countPartial(change int) {
	if id := l.receipt.transaction; id != 0 && l.ch.conn.transactions[id] != nil {
		l.ch.conn.transactions[id].partial += change
	}
}

func appendCoordinator(w amqptype.Writer) amqptype.Writer {
	return w.Symbols("amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn").
		Composite(len(w), amqptype.Coordinator)
}

// control acts on a message to the coordinator.
func (l *inbound) control() *fault {
	body := amqptype.NewReader(l.intake.message.Body)
	section, content := body.Described()
	request, list := content.Describe()
	fields := list.Items()
	switch {
	case l.settled:
		return faultf(illegalState, "a message to the coordinator must not be settled, for its outcome is the answer")
	case section == amqptype.BodyValue && request == amqptype.Declare:
		if fields.Next().Code != amqptype.Null {
			return faultf(notImplemented, "only local transactions are offered: leave out the global-id")
		}
		return l.declare()
	case section == amqptype.BodyValue && request == amqptype.Discharge:
		id, fail := readTransactionID(&fields), fields.Bool()
		if fields.Err() != nil {
			return malformed(request, fields.Err())
		}
		return l.discharge(id, fail)
	}
	return faultf(decodeError, "the coordinator takes only declare and discharge, as an amqp-value")
}

func (l *inbound) declare() *fault {
	c, r := l.ch.conn, l.receipt
	if len(c.transactions) >= maxTransactions {
		return faultf(resourceLimit, "the connection has %d open transactions: discharge some", maxTransactions)
	}
	if c.transactions == nil {
		c.transactions = map[transactionID]*transaction{}
	}
	id := c.lastTransaction%(foreignID-1) + 1
	for c.transactions[id] != nil {
		id = id%(foreignID-1) + 1
	}
	c.lastTransaction, c.transactions[id] = id, &transaction{Tx: c.Begin(link.Fail), coordinator: l}
	c.inTurn(func() {
		l.ch.send(amqptype.Disposition, func(w amqptype.Writer) amqptype.Writer {
			w = w.Bool(roleReceiver).Uint(r.id).Null().Bool(r.settle)
			return id.append(w).Composite(len(w), amqptype.Declared)
		})
	})
	return nil
}

func (l *inbound) discharge(id transactionID, fail bool) *fault {
	tx, r := l.ch.conn.transactions[id], receipt{id: l.receipt.id, settle: l.receipt.settle}
	if tx == nil {
		return errUnknownTransaction
	}
	delete(l.ch.conn.transactions, id)
	if tx.partial > 0 && !fail {
		tx.rollBack()
		return faultf(transactionRollback, "the transaction was rolled back, for one of its messages was refused or is incomplete")
	}
	if fail {
		tx.rollBack()
		l.ch.conn.inTurn(func() { l.ch.sendAccepted(r) })
		return nil
	}
	tx.Commit(session.Then(func(err *link.Error) {
		if err != nil {
			tx.redeliver()
			l.reject(r, faultf(transactionRollback, "%s", link.RolledBackFor(err.Text)))
		} else {
			tx.confirm()
			l.ch.sendAccepted(r)
		}
	}))
	return nil
}

func (tx *transaction) rollBack() {
	tx.Abort(session.Reply{})
	tx.redeliver()
}

// abortTransactions rolls back what was declared on a link that is ending.
func (l *inbound) abortTransactions() {
	open := l.ch.conn.transactions
	for _, id := range slices.Sorted(maps.Keys(open)) {
		if tx := open[id]; tx.coordinator == l {
			delete(open, id)
			tx.rollBack()
		}
	}
}
