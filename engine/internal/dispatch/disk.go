package dispatch

import (
	"math"
	"slices"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
)

// Room on disk is one budget with three levels, by the disk that has least among the shard's replicas:
//
//   - With room, everything goes on.
//   - A full disk takes no new messages from clients and operators. Those that the broker has accepted still go on
//     their way: they are fired, dead-lettered and passed to other shards, or they could never be consumed.
//   - On an exhausted disk they wait too, where they are.
//
// Delivering, acknowledging, purging and the catalogue always go on, since they write little and make room. Any
// other message that reaches a queue on an exhausted disk has come by a way that does not wait, as advisories and
// statistics do, and mayAdd bounds those.
type diskGuard struct {
	diskFull  string // why, or empty
	exhausted bool
	unwatched int // bytes of entries since the last look

	heldBack []blockedSender
	awaiting map[*queue]struct{} // room to go on
}

const (
	watchDiskAfter = 4 << 20 // bytes
	// exhaustedDepth is the bytes that a queue may hold, on an exhausted disk, and still get the broker's own messages.
	exhaustedDepth = 1 << 20
)

func (l *Leader) watchDisk() {
	if l.DiskFull == nil {
		return
	}
	wasFull, wasExhausted := l.diskFull != "", l.exhausted
	l.diskFull, l.unwatched = l.DiskFull(), 0
	full := l.diskFull != ""
	l.exhausted = full && l.DiskExhausted != nil && l.DiskExhausted()
	switch {
	case l.exhausted && !wasExhausted:
		l.Log.Warn("holding producers, dead letters and scheduled messages back", "shard", l.Shard, "reason", l.diskFull)
	case full && !wasFull:
		l.Log.Warn("holding producers back", "shard", l.Shard, "reason", l.diskFull)
	case wasFull && !full:
		l.Log.Info("there is room on disk again; producers may go on", "shard", l.Shard)
	}
	if wasFull && !full || wasExhausted && !l.exhausted {
		l.unblock(&queue{blocked: l.heldBack}, math.MaxInt32)
		for _, q := range inOrder(l.awaiting) {
			l.wake(q)
		}
		l.heldBack, l.awaiting = nil, nil
	}
}

// admits reports whether there is room for a client's Send. A forced one has been accepted already.
func (g *diskGuard) admits(c *link.Command) bool {
	return g.diskFull == "" || c.Flags&link.Force != 0 && !g.exhausted
}

// mayMove reports whether there is room for a queue to send its messages on. If not, it will be woken.
func (g *diskGuard) mayMove(q *queue) bool {
	if g.exhausted {
		put(&g.awaiting, q, struct{}{})
	}
	return !g.exhausted
}

// mayAdd is asked for every message that is published to a queue, and counts one that is dropped. One that is moved
// unread, as by a commit, is on disk already.
func (l *Leader) mayAdd(q *queue, p *parcel) bool {
	if !l.exhausted || p.message == nil || q.Bytes() < exhaustedDepth {
		return true
	}
	l.countLoss(q.address, state.Dropped, q.readers(math.MaxUint64))
	return false
}

func (l *Leader) diskRefusal() *link.Error {
	return link.Errorf(link.OverLimit, "%s: consume or purge messages, or free some space", l.diskFull)
}

// holdBack blocks a Send until there is room. One in a transaction cannot wait, and is refused.
func (l *Leader) holdBack(p *producer, c *link.Command) *link.Error {
	if d := p.targets[0]; l.now-d.fullAt >= adviseFullEvery {
		d.fullAt = l.now
		notice := fullNotice(d)
		notice.headers[slices.Index(notice.headers, advisory.HeaderUsageName)+1] = "default:store"
		l.advise(notice)
	}
	refusal := l.diskRefusal()
	if sender := (blockedSender{edge: p.connection.edge, id: p.id}); c.Tx == 0 {
		refusal.Code = link.Blocked
		if !slices.Contains(l.heldBack, sender) {
			l.heldBack = append(l.heldBack, sender)
		}
	}
	return refusal
}

// spoilUpload stands in for a chunk that there is no room for. It is logged, or the next leader would take the
// other chunks for the whole.
func (l *Leader) spoilUpload(upload *queue) {
	if upload.verdict != spoiled {
		upload.verdict = spoiled
		l.log.Define(upload.ID, upload.encode())
	}
}
