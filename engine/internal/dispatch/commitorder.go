package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

var errEarlierCommit = link.Errorf(link.Blocked, "an earlier transaction is still waiting")

// blockedCommit is a transaction that waits for room, or for an earlier one that does.
type blockedCommit struct {
	tx        *transaction
	followers []uint64 // the transactions to wake when it has had its turn
}

// admitInTurn keeps a connection's commits to a destination in order, though the client may not await each.
// A new leader learns the order afresh, as the edge commits again.
func (l *Leader) admitInTurn(tx *transaction, c *link.Command) *link.Error {
	conn := l.connections[message.ConnectionID(c.ID)]
	if conn == nil {
		return l.admitCommit(tx, c)
	}
	place := slices.IndexFunc(conn.commits, func(b *blockedCommit) bool { return b.tx == tx })
	if place < 0 {
		place, conn.commits = len(conn.commits), append(conn.commits, &blockedCommit{tx: tx})
	}
	for _, earlier := range slices.Backward(conn.commits[:place]) {
		if c.Flags&link.Force == 0 && tx.follows(earlier.tx) {
			tx.full, earlier.followers = earlier.tx.full, append(earlier.followers, tx.number)
			return errEarlierCommit
		}
	}
	refusal := l.admitCommit(tx, c)
	if refusal == nil || refusal.Code != link.Blocked {
		for _, follower := range conn.commits[place].followers {
			l.tell(conn.edge, link.Event{Kind: link.Unblocked, ID: follower, Count: 1})
		}
		conn.commits = slices.Delete(conn.commits, place, place+1)
	}
	return refusal
}

// follows makes an exception for a transaction that frees the room that the earlier one is waiting for.
func (tx *transaction) follows(earlier *transaction) bool {
	return earlier.verdict == stillOpen && tx.acknowledged(earlier.full) == 0 && slices.ContainsFunc(tx.targets, func(t target) bool {
		_, shared := earlier.placeOf[t.address]
		return shared
	})
}
