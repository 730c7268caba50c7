package amqp

import "github.com/sluicemq/sluice/engine/link"

// retirements lists the deliveries that have an outcome in a transaction. After a rollback, those that the receiver
// has settled are delivered again, and the others stay with the receiver.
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

// noteSettled notes that the receiver has settled deliveries whose outcome may already be in a transaction.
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

// redeliver gives back the settled deliveries after a rollback. If any delivery was unsettled, the session has put all
// of them back into their ledgers.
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
