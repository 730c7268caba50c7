package cluster

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/internal/budget"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/backoff"
)

// Limits are a node's own. Zero is no limit, but for MinFreeDisk, where it is the default.
type Limits struct {
	MaxDestinations     int
	MaxTransactionBytes int64
	MinFreeDisk         int64
	MaxMemory           int64 // of the process, of which duplicate keys may take an eighth, and XA branches a quarter
}

// branchCost is about what an XA branch with one message takes of a node's memory.
const branchCost = 4 << 10

func (n *Node) shardLimits(shard link.ShardID) dispatch.Limits {
	l := n.config.Limits
	return dispatch.Limits{
		MaxDestinations: l.MaxDestinations, MaxTransactionBytes: l.MaxTransactionBytes, MaxBranches: int(l.MaxMemory / 4 / branchCost),
		KeyMemory: func() int64 {
			return cmp.Or(l.MaxMemory, math.MaxInt64) / 8 / int64(max(len(n.slots.all()), 1))
		},
		DiskFull: func() string {
			if node := n.diskAt(shard, budget.Low); node != "" {
				return fmt.Sprintf("the disk of node %s has less than min-free-disk left", node)
			}
			return ""
		},
		DiskExhausted: func() bool { return n.diskAt(shard, budget.Exhausted) != "" },
	}
}

// diskAt names a node that stores a shard's log on a disk which is at least so full. It does no I/O. A node that cannot
// write, or has no room for its snapshot, takes no log. Like one that is down or remote, it holds nobody back.
func (n *Node) diskAt(shard link.ShardID, level budget.Level) string {
	if n.config.Disk.Level() >= level {
		return n.self.Name // This node's own report may be behind, or not yet made.
	}
	p := n.watcher.view()
	for _, h := range p.Holders(shard, placement.HoldsLocally) {
		if seen := p.up(h.ID); seen != nil && seen.Disk >= level && seen.stores(shard) {
			return h.Name
		}
	}
	return ""
}

// diskLimit is the most that the replicas can take: what they have and what is free, or less if that is configured.
func (n *Node) diskLimit(used int64) int64 {
	possible := used + n.config.Disk.Space().Free
	return min(possible, cmp.Or(n.config.DiskLimit, possible))
}

// watchDisk makes news of each change in the state of the disk, until ctx ends.
func (n *Node) watchDisk(ctx context.Context) {
	for backoff.Sleep(ctx, time.Hour, n.config.Disk.Changes()) {
		n.watcher.changed.notify()
	}
}

// yieldWhenStalled hands a shard's leadership over whenever this node's disk stalls and others can go on without it.
func (n *Node) yieldWhenStalled(ctx context.Context, s *slot) {
	for news := n.watcher.changed.next(); backoff.Sleep(ctx, reportEvery, news); {
		news = n.watcher.changed.next()
		held := s.Load()
		if held == nil || !n.config.Disk.Stalled() {
			continue
		}
		if successor := n.watcher.view().successor(s.shard, n.self.ID); placement.Holds(successor) {
			trying, cancel := context.WithTimeout(ctx, stepPatience)
			if held.TransferLeadership(trying, successor.Replica) == nil {
				s.log.Warn("handed the leadership over, because this node cannot write", "node", successor.Name)
			}
			cancel()
		}
	}
}

// successor picks a successor for a node that leads a shard, provided that a majority of the voters can write without it.
func (p view) successor(shard link.ShardID, node string) placement.Holder {
	leader := p.leader(shard)
	if leader == nil || leader.Node != node {
		return placement.Holder{}
	}
	group := leader.Shards[shard].Group
	sound := slices.DeleteFunc(p.soundVoters(shard, group, p.Replica(shard, node)), func(h placement.Holder) bool {
		return placement.FindReplica(group, h.Replica).Lag > placement.MaxLag
	})
	if len(sound) <= countVoters(group)/2 {
		return placement.Holder{}
	}
	return slices.MaxFunc(sound, func(a, b placement.Holder) int {
		return cmp.Compare(placement.FindReplica(group, a.Replica).Match, placement.FindReplica(group, b.Replica).Match)
	})
}
