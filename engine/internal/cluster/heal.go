package cluster

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/vfs"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/backoff"
)

// quarantineName is a file in a replica's folder that says why it must not run again. It goes with the folder.
const quarantineName = "damaged"

// renewal asks for a node's replica of a shard to be replaced by an empty one.
type renewal struct {
	Node    string
	Shard   link.ShardID
	Replica uint64
}

// quarantine empties a slot whose replica has failed for damage, if others have the data. It returns any other
// failure, which ends the node.
func (n *Node) quarantine(s *slot, failure error) error {
	damage, damaged := errors.AsType[*seglog.DamageError](failure)
	others := n.saved.Load().Holders(s.shard, func(h placement.Holder) bool { return h.ID != n.self.ID && placement.HoldsLocally(h) })
	if !damaged || len(others) == 0 {
		return failure
	}
	s.Store(nil)
	n.settled.Store(false)
	s.log.Error("this node's replica is damaged, and neither votes nor leads until it has healed", "damage", damage.Finding())
	return vfs.Replace(n.directory.files, n.directory.quarantinePath(s.shard), func(file vfs.File) error {
		return file.Write(0, []byte(damage.Finding()))
	})
}

func (d *directory) quarantinePath(shard link.ShardID) string {
	return filepath.Join(d.path(shard), quarantineName)
}

// quarantined says why a shard's replica here is out of service, if it is.
func (d *directory) quarantined(shard link.ShardID) error {
	finding, err := vfs.ReadFile(d.files, d.quarantinePath(shard))
	if err != nil {
		return nil
	}
	return fmt.Errorf("this node's replica is damaged, and waits for a majority of the others to copy from (%s)", finding)
}

// heal asks for a replica that cannot go on to be replaced by an empty one, until ctx ends. That deletes it, so it waits
// until the others have shown that they can do without.
func (n *Node) heal(ctx context.Context, s *slot) {
	for backoff.Sleep(ctx, reportEvery, nil) {
		damaged := s.Load() == nil && n.directory.quarantined(s.shard) != nil
		if !damaged && !n.blocksItself(s) {
			continue
		}
		old := n.directory.replica(s.shard)
		if !n.watcher.view().standsWithout(s.shard, old) {
			continue
		}
		err := n.ask(ctx, request{Renew: &renewal{n.self.ID, s.shard, old}}) // After a failure, the next round asks again.
		if err == nil && !damaged {
			n.settled.Store(false)
			s.log.Warn("this node has no room to catch up beside its stale replica, so that is deleted and copied afresh")
		}
	}
}

// blocksItself reports whether a replica has no room to catch up, and would have if it were deleted first.
func (n *Node) blocksItself(s *slot) bool {
	held := s.Load()
	if held == nil {
		return false
	}
	status := held.Status()
	if status.Applied == 0 || status.Shortage == "" && !n.config.Disk.StalledForSpace() {
		return false
	}
	leader := n.watcher.view().leader(s.shard)
	if leader == nil {
		return false
	}
	current := leader.Shards[s.shard]
	return status.Applied < current.Applied && current.SnapshotBytes > 0 && current.SnapshotBytes <= status.DiskBytes+n.config.Disk.Room()
}

// standsWithout reports whether a shard has a leader and a majority that do not include one replica.
func (p view) standsWithout(shard link.ShardID, replica uint64) bool {
	leader := p.leader(shard)
	if leader == nil || p.Replica(shard, leader.Node) == replica {
		return false
	}
	group := leader.Shards[shard].Group
	return len(p.soundVoters(shard, group, replica)) > countVoters(group)/2
}

// soundVoters lists the voters, but one, that their leader reaches and that are able to store its log.
func (p view) soundVoters(shard link.ShardID, group []replica.MemberStatus, but uint64) []placement.Holder {
	return p.Holders(shard, func(h placement.Holder) bool {
		r, seen := placement.FindReplica(group, h.Replica), p.up(h.ID)
		return h.Replica != but && r.Voter && r.Reachable && seen != nil && seen.stores(shard)
	})
}
