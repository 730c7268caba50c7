package session

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
)

// source is a shard that may deliver to a consumer. Each is granted the consumer's whole credit, since none
// can be known to have messages.
type source struct {
	*leg
	ration
	retired bool // the consumer's one queue is no longer there
	browsed bool
}

func (s *source) active() bool { return !s.retired && !s.down.Load() }

func (k *Consumer) source(shard link.ShardID) *source {
	for i := range k.sources {
		if k.sources[i].shard == shard {
			return &k.sources[i]
		}
	}
	return nil
}

// follow subscribes on a shard that home says has, or is getting, one of the consumer's queues.
func (k *Consumer) follow(shard link.ShardID) {
	c := k.c
	if k.stopped {
		return
	}
	if k.source(shard) == nil {
		l := c.leg(shard)
		k.sources = append(k.sources, source{leg: l})
		c.openPath(k.id).add(l)
		c.inform(l, link.Command{Op: link.Subscribe, ID: k.id, Data: k.terms})
	}
	for i := range k.sources {
		k.sources[i].retired = k.narrow && k.sources[i].shard != shard
	}
	k.thirst()
}

func (k *Consumer) everywhere(holds func(*source) bool) bool {
	for i := range k.sources {
		if s := &k.sources[i]; s.active() && !holds(s) {
			return false
		}
	}
	return true
}

// consumesFrom reports whether a consumer would get nothing without a shard.
func (c *Conn) consumesFrom(shard link.ShardID) bool {
	for _, k := range c.consumers {
		if s := k.source(shard); s != nil && !s.retired && (k.narrow || k.onTopic && shard == link.Home) {
			return true
		}
	}
	return false
}

// suspend claims what the connection holds on a shard, and forgets what a new attachment has forgotten.
func (c *Conn) suspend(held *claims) {
	l := c.findLeg(held.shard)
	if l == nil {
		return
	}
	l.suspended = true
	c.pending.retain(func(command *link.Command) bool {
		if command.Op == link.Settle && command.ID != link.Feed {
			for i := range command.Count {
				held.add(command.ID, link.Tag{Queue: command.Tag.Queue, Key: command.Tag.Key + i})
			}
		}
		return !slices.Contains([]link.Op{link.Credit, link.Drain, link.Fetch}, command.Op) || shardOf(command.Tag) != held.shard
	})
	for _, t := range c.txs {
		t.claim(held)
	}
	for _, f := range c.flying {
		held.add(f.consumer.id, f.tag)
	}
	for _, k := range c.consumers {
		k.suspend(held)
	}
}
