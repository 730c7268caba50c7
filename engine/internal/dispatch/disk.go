package dispatch

import (
	"math"
	"slices"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/link"
)

// diskGuard keeps new messages out while a disk that the shard is on is nearly full. What consuming, purging and
// the catalogue write is small, and fits into the rest.
type diskGuard struct {
	diskFull string // why, or empty
	heldBack []blockedSender
}

func (l *Leader) watchDisk() {
	if l.DiskFull == nil {
		return
	}
	was := l.diskFull
	switch l.diskFull = l.DiskFull(); {
	case was == "" && l.diskFull != "":
		l.Log.Warn("holding producers back", "shard", l.Shard, "reason", l.diskFull)
	case was != "" && l.diskFull == "":
		l.Log.Info("there is room on disk again; producers may go on", "shard", l.Shard)
		l.unblock(&queue{blocked: l.heldBack}, math.MaxInt32)
		l.heldBack = nil
	}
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
		if refusal.Code = link.Blocked; !slices.Contains(l.heldBack, sender) {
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
