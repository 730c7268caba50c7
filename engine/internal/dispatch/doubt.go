package dispatch

import (
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/packed"
)

// A transaction with work on several shards is decided at home. Once another shard has prepared its part, only
// home's verdict or the edge can end it.

// transactionName identifies a transaction on every shard.
type transactionName struct{ edge, number uint64 }

func (tx *transaction) name() transactionName { return transactionName{tx.spec.edge, tx.number} }

func (l *Leader) prepare(e *edge, c *link.Command) *link.Error {
	tx := e.transactions[c.Tx]
	switch {
	case tx == nil:
		return nil
	case tx.verdict != stillOpen && tx.verdict != prepared:
		return tx.rolledBack()
	}
	refusal := l.admitInTurn(tx, c)
	if refusal == nil && tx.verdict != prepared {
		l.decide(tx, prepared)
	}
	return refusal
}

// announce tells the shards that a Commit lists, in the entry that commits it.
func (l *Leader) announce(tx *transaction, shards []byte) {
	for in := packed.NewReader(shards); in.More(); {
		l.post(link.ShardID(in.Uint()), "", errandVerdict, numbers(tx.spec.edge, tx.number, uint64(committed)))
	}
}

// doubt ends a transaction that its edge cannot finish. A prepared one has to ask.
func (l *Leader) doubt(tx *transaction) {
	if tx.verdict == prepared {
		l.post(link.Home, "", errandInquire, numbers(tx.spec.edge, tx.number))
	} else {
		l.conclude(tx, verdict(link.Abandon))
	}
}

// answerInquiry always says no. If the transaction was committed, that verdict is ahead of this one with the
// same courier. If not, it now never will be.
func (l *Leader) answerInquiry(from link.ShardID, edge, number uint64) {
	if e := l.findEdge(edge); e != nil {
		l.spoil(l.transaction(e, number), link.Errorf(link.Unavailable, "shard %d lost touch with this connection", from))
	}
	l.post(from, "", errandVerdict, numbers(edge, number, uint64(link.Abandon)))
}

func (l *Leader) takeVerdict(edge, number uint64, v verdict) {
	if tx := l.transactions[transactionName{edge, number}]; tx != nil && tx.verdict == prepared {
		l.conclude(tx, v)
	}
}
