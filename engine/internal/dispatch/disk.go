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
	*term
	advisor   *advisor
	agenda    *agenda
	directory *directory
	limits    *limits

	full      string // why the disk is full, or empty
	exhausted bool
	unwatched int // the bytes that were written since the last look at the disk

	heldBack []blockedSender
	awaiting map[*queue]struct{} // the queues that wait for room
}

const (
	watchDiskAfter = 4 << 20 // bytes
	// exhaustedDepth is the bytes that a queue may hold, on an exhausted disk, and still get the broker's own messages.
	exhaustedDepth = 1 << 20
)

func (dg *diskGuard) isFull() bool      { return dg.full != "" }
func (dg *diskGuard) isExhausted() bool { return dg.exhausted }
func (dg *diskGuard) whyFull() string   { return dg.full }

func (dg *diskGuard) noteWritten(bytes int) { dg.unwatched += bytes }

// watchIfWritten looks at the disk between ticks, if much has been written since the last look.
func (dg *diskGuard) watchIfWritten() {
	if dg.unwatched >= watchDiskAfter {
		dg.watch()
	}
}

// holdsUp reports whether a queue is already waiting for room.
func (dg *diskGuard) holdsUp(q *queue) bool {
	_, waiting := dg.awaiting[q]
	return waiting
}

func (dg *diskGuard) watch() {
	if dg.DiskFull == nil {
		return
	}
	wasFull, wasExhausted := dg.full != "", dg.exhausted
	dg.full = dg.DiskFull()
	dg.unwatched = 0
	full := dg.full != ""
	dg.exhausted = full && dg.DiskExhausted != nil && dg.DiskExhausted()
	switch {
	case dg.exhausted && !wasExhausted:
		dg.Log.Warn("holding producers, dead letters and scheduled messages back", "reason", dg.full)
	case full && !wasFull:
		dg.Log.Warn("holding producers back", "reason", dg.full)
	case wasFull && !full:
		dg.Log.Info("there is room on disk again; producers may go on")
	}
	if wasFull && !full || wasExhausted && !dg.exhausted {
		dg.limits.tellUnblocked(dg.heldBack, math.MaxInt32)
		for _, q := range inOrder(dg.awaiting) {
			dg.agenda.wake(q)
		}
		dg.heldBack, dg.awaiting = nil, nil
	}
}

// admits reports whether there is room for a client's Send. A forced one has been accepted already.
func (dg *diskGuard) admits(c *link.Command) bool {
	return dg.full == "" || c.Flags&link.Force != 0 && !dg.exhausted
}

// mayMove reports whether there is room for a queue to send its messages on. If not, it will be woken.
func (dg *diskGuard) mayMove(q *queue) bool {
	if dg.exhausted {
		put(&dg.awaiting, q, struct{}{})
	}
	return !dg.exhausted
}

// mayAdd is asked for every message that is published to a queue, and counts one that is dropped. One that is moved
// unread, as by a commit, is on disk already.
func (dg *diskGuard) mayAdd(q *queue, p *parcel) bool {
	if !dg.exhausted || p.message == nil || q.Bytes() < exhaustedDepth {
		return true
	}
	dg.directory.countLoss(q.address, state.Dropped, q.readers(math.MaxUint64))
	return false
}

func (dg *diskGuard) refusal() *link.Error {
	return link.Errorf(link.OverLimit, "%s: consume or purge messages, or free some space", dg.full)
}

// holdBack blocks a Send until there is room. One in a transaction cannot wait, and is refused.
func (dg *diskGuard) holdBack(p *producer, c *link.Command) *link.Error {
	if d := p.targets[0]; dg.now-d.fullAt >= adviseFullEvery {
		d.fullAt = dg.now
		notice := fullNotice(d)
		notice.headers[slices.Index(notice.headers, advisory.HeaderUsageName)+1] = "default:store"
		dg.advisor.advise(notice)
	}
	refusal := dg.refusal()
	if sender := (blockedSender{edge: p.connection.edge, id: p.id}); c.Tx == 0 {
		refusal.Code = link.Blocked
		if !slices.Contains(dg.heldBack, sender) {
			dg.heldBack = append(dg.heldBack, sender)
		}
	}
	return refusal
}
