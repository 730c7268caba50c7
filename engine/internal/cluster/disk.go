package cluster

import (
	"cmp"
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
)

const (
	// The reserve is many times what the log can grow by between two looks at the disk.
	defaultReserve = 1 << 30
	watchDiskEvery = 50 * time.Millisecond
)

// Limits are a node's own. Zero is no limit, but for MinFreeDisk, where it is the default.
type Limits struct {
	MaxDestinations     int
	MaxTransactionBytes int64
	MinFreeDisk         int64
}

func (n *Node) shardLimits(shard link.ShardID) dispatch.Limits {
	l := n.config.Limits
	return dispatch.Limits{MaxDestinations: l.MaxDestinations, MaxTransactionBytes: l.MaxTransactionBytes, DiskFull: func() string { return n.fullDisk(shard) }}
}

// watchDisk keeps n.cramped up to date, until ctx ends.
func (n *Node) watchDisk(ctx context.Context) {
	for again := true; again; again = pause(ctx, nil, watchDiskEvery) {
		var disk syscall.Statfs_t
		if syscall.Statfs(n.config.Dir, &disk) != nil {
			continue // the log will fail too, and say why
		}
		free, was := int64(disk.Bavail*uint64(disk.Bsize)), n.cramped.Load()
		reserve := cmp.Or(n.config.Limits.MinFreeDisk, min(defaultReserve, int64(disk.Blocks*uint64(disk.Bsize))/4))
		if was {
			reserve += reserve / 8 // so as not to flap
		}
		if n.cramped.Store(free < reserve); was != (free < reserve) {
			n.survey.changed.ring()
		}
	}
}

// fullDisk names a node that holds a shard and is nearly out of space. It does no I/O.
func (n *Node) fullDisk(shard link.ShardID) string {
	p := n.survey.look()
	for _, h := range p.holders(shard, holds) {
		if seen := p.up(h.ID); seen != nil && seen.Cramped {
			return fmt.Sprintf("the disk of node %s has less than min-free-disk left", h.Name)
		}
	}
	return ""
}
