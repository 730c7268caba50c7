package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
)

var errEarlierCommit = link.Errorf(link.Blocked, "an earlier transaction is still waiting")

// blockedCommit is a transaction that waits for room, or for an earlier one that does.
type blockedCommit struct {
	tx        *transaction
	followers []uint64 // the transactions to unblock once this one has committed or failed
}

// admitInTurn keeps a connection's commits to a destination in order, though the client may not await each.
// A new leader learns the order afresh, as the edge commits again.
func (txs *transactions) admitInTurn(tx *transaction, c *link.Command) *link.Error {
	conn := txs.connections.find(message.ConnectionID(c.ID))
	if conn == nil {
		return txs.admitCommit(tx, c)
	}
	place := slices.IndexFunc(conn.commits, func(b *blockedCommit) bool { return b.tx == tx })
	if place < 0 {
		place = len(conn.commits)
		conn.commits = append(conn.commits, &blockedCommit{tx: tx})
	}
	for _, earlier := range slices.Backward(conn.commits[:place]) {
		if c.Flags&link.Force == 0 && tx.follows(earlier.tx) {
			tx.full = earlier.tx.full
			earlier.followers = append(earlier.followers, tx.number)
			return errEarlierCommit
		}
	}
	refusal := txs.admitCommit(tx, c)
	if refusal == nil || refusal.Code != link.Blocked {
		for _, follower := range conn.commits[place].followers {
			txs.tell(conn.edge, link.Event{Kind: link.Unblocked, ID: follower, Count: 1})
		}
		conn.commits = slices.Delete(conn.commits, place, place+1)
	}
	return refusal
}

// follows makes an exception for a transaction that frees the room that the earlier one is waiting for.
func (tx *transaction) follows(earlier *transaction) bool {
	return earlier.status.stage == open && tx.acknowledged(earlier.full) == 0 &&
		slices.ContainsFunc(tx.targets, func(t target) bool { return earlier.sendsTo(t.address) })
}

// admitCommit rejects a transaction that does not fit whole. One that would block goes ahead as soon as
// there is any room, or if it frees some itself, since it could otherwise wait for ever.
func (txs *transactions) admitCommit(tx *transaction, c *link.Command) *link.Error {
	for _, t := range tx.targets {
		if t.address == "" || t.keyed && t.messages == 0 {
			continue
		}
		d, gone := txs.directory.provide(t.address, nil)
		if gone != nil {
			continue // resolveSend counts the messages that are dropped.
		}
		for _, q := range txs.topics.bindingsOf(d).limited {
			if !q.limited() {
				continue
			}
			needed, size := max(t.messages, 1)-tx.acknowledged(q), t.bytes/max(t.messages, 1)
			if q.rules.Overflow == policy.Block {
				needed = 1
				if c.Flags&link.Force != 0 || tx.acknowledged(q) > 0 {
					continue
				}
			}
			if q.lacksRoom(needed, size) {
				tx.full = q
				return txs.limits.refuse(q, blockedSender{tx.edge, tx.number, size}, nil)
			}
		}
	}
	return nil
}

func (tx *transaction) acknowledged(q *queue) (n int64) {
	for _, r := range tx.runs {
		if r.queue == q.ID && r.outcome == link.Ack {
			n += int64(r.count)
		}
	}
	return n
}
