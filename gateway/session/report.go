package session

import (
	"time"

	"github.com/sluicemq/sluice/engine/link"
)

// report tells the leader what only the edge knows of a consumer, if that has changed. A busy consumer of a
// queue has nothing to tell.
func (k *Consumer) report() {
	var p link.Progress
	if s := k.subscriber; s != nil {
		p = s.progress
		p.Pending = int64(s.backlog.len + s.again.len)
	}
	c := k.c
	if !c.deaf {
		p.SilentSince = c.lasting(c.heard)
	}
	p.StalledSince = c.lasting(c.writeBegan)
	if p != k.reported {
		k.reported = p
		c.issue(link.Command{Op: link.Report, ID: k.id, Data: link.Encode(p)})
	}
}

// lasting is since in Unix milliseconds, or 0 if that is unset or too recent to be worth a report.
func (c *Conn) lasting(since time.Time) int64 {
	if since.IsZero() || c.now.Sub(since) < upkeepInterval {
		return 0
	}
	return since.UnixMilli()
}
