package route

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
)

// Resume goes on over an attachment that has been welcomed, in the order that package link lays down. No connection
// may be held. each visits the router of every connection, with that connection locked.
func (u *Uplink) Resume(attachment link.Attachment, each func(visit func(*Router))) {
	held := Claims{Shard: u.shard}
	each(func(r *Router) { r.suspend(&held) })
	u.sendAgain(attachment, held.runs)
	each(func(r *Router) { r.resume(u.shard) })
	u.welcomed = true
	u.mu.Lock()
	defer u.mu.Unlock()
	u.outage = nil
	u.down.Store(false)
}

func (u *Uplink) sendAgain(attachment link.Attachment, held []link.Command) {
	u.mu.Lock()
	defer u.mu.Unlock()
	var settled, again []link.Command
	all := u.sent.all()
	for i, kept := range all {
		if kept.Op == link.Settle && kept.ID != link.Feed {
			settled = append(settled, link.Command{Op: link.Claim, ID: kept.ID, Tag: kept.Tag, Count: kept.Count})
		}
		kept.dropped = kept.volatile && kept.submitted
		kept.submitted = true
		if kept.answeredEarly() {
			kept.Flags |= link.Early
		}
		switch {
		case !kept.dropped:
			again = append(again, kept.Command)
		case i == len(all)-1: // Something must bring the Done that covers the gap.
			again = append(again, link.Command{Op: link.Sync, Seq: kept.Seq, From: kept.From})
		}
	}
	attachment.Submit(slices.Concat(settled, held, again, []link.Command{{Op: link.Resumed}}))
	u.attachment = attachment
}

// recall takes back the commands that a parting leader has not acted on, so that even volatile ones go again.
func (u *Uplink) recall() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.attachment = nil
	for _, kept := range u.sent.all() {
		kept.submitted = kept.dropped
	}
}

// Detach says why an attachment has ended or could not be had, and reports whether that begins an outage.
func (u *Uplink) Detach(reason error) (began bool) {
	u.answers.Truncate(0) // The next leader may decide otherwise.
	clear(u.laggards)
	u.mu.Lock()
	defer u.mu.Unlock()
	began = u.outage == nil
	if began {
		u.downSince = u.edge.config.Now()
	}
	u.attachment = nil
	u.outage = reason
	return began
}

// suspend claims what the connection holds on a shard, and drops the commands that were meant for the last attachment.
func (r *Router) suspend(held *Claims) {
	l := r.findLeg(held.Shard)
	if l == nil {
		return
	}
	l.suspended = true
	r.pending.Retain(func(command *link.Command) bool {
		if command.Op == link.Settle && command.ID != link.Feed {
			for i := range command.Count {
				held.Add(command.ID, link.Tag{Queue: command.Tag.Queue, Key: command.Tag.Key + i})
			}
		}
		return !slices.Contains([]link.Op{link.Credit, link.Drain, link.Fetch}, command.Op) || ShardOf(command.Tag) != held.Shard
	})
	r.client.Suspend(held)
}

func (r *Router) resume(shard link.ShardID) {
	if l := r.findLeg(shard); l != nil {
		l.suspended = false
		r.client.Resume()
	}
}

// Claims gathers the deliveries that an edge holds from one shard.
type Claims struct {
	Shard link.ShardID
	runs  []link.Command
}

// Add claims a delivery, unless it came from another shard.
func (c *Claims) Add(consumer uint64, tag link.Tag) {
	switch last, local := len(c.runs)-1, withoutShard(tag); {
	case ShardOf(tag) != c.Shard:
	case last >= 0 && Continues(&c.runs[last], consumer, local):
		c.runs[last].Count++
	default:
		c.runs = append(c.runs, link.Command{Op: link.Claim, ID: consumer, Tag: local, Count: 1})
	}
}
