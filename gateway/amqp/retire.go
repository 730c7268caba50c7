package amqp

import "github.com/sluicemq/sluice/engine/link"

// retirements is the deliveries to which a transaction has given an outcome. A rollback sends those that the receiver
// has settled anew, and leaves the others with it.
type retirements struct {
	settled, unsettled []settlement
	spare              int // how many of the unsettled the receiver may yet settle, which bounds the list
}

// retire notes the outcomes that a disposition has put into the transaction.
func (tx *transaction) retire(s settlement, settled bool) {
	if settled {
		tx.settled = extend(tx.settled, s)
		return
	}
	tx.unsettled = extend(tx.unsettled, s)
	tx.KeepOnAbort()
	tx.spare += int(s.last-s.first) + 1
}

func extend(list []settlement, s settlement) []settlement {
	if n := len(list) - 1; n >= 0 && list[n].ch == s.ch && list[n].outcome == s.outcome && list[n].last+1 == s.first {
		list[n].last = s.last
		return list
	}
	return append(list, s)
}

// noteSettled is for a disposition that settles deliveries, of which a transaction may have the outcome already.
func (c *connection) noteSettled(s settlement) {
	for _, tx := range c.transactions {
		if tx.spare > 0 {
			tx.spare--
			tx.settled = extend(tx.settled, s)
		}
	}
}

// confirm settles, after a commit, the deliveries whose receiver waits for that.
func (r *retirements) confirm() {
	for _, s := range r.unsettled {
		s.send()
	}
}

// redeliver is for a rollback. If any delivery is unsettled, the session has put them all back into their ledgers.
func (r *retirements) redeliver() {
	if len(r.unsettled) == 0 {
		return
	}
	for _, s := range r.settled {
		if first, last, ok := s.ch.numbers(s.first, s.last); ok {
			s.ch.ledger.Settle(first, last, link.Fail, nil)
		}
	}
}
