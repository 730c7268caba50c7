package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/shard"
	"github.com/sluicemq/sluice/engine/internal/vfs"
	"github.com/sluicemq/sluice/engine/link"
)

// Holdings is what the directories of some stopped members hold of their cluster.
type Holdings struct {
	// Shards are indexed by id.
	Shards []ShardCopies
	roster placement.Roster // the newest
	first  string           // the directory that was added first
}

// ShardCopies is the copies of one shard.
type ShardCopies struct {
	// Copies are those that can be used, the newest first.
	Copies []MemberCopy
	// Unusable says what is wrong with each of the others.
	Unusable []string
}

// MemberCopy is one member's copy of a shard.
type MemberCopy struct {
	replica.Copy
	Dir string // as the operator named it
}

// Complete reports whether the newest copy has all that the shard ever confirmed.
func (s ShardCopies) Complete() bool {
	var replicas []uint64
	for _, c := range s.Copies {
		replicas = append(replicas, c.ID)
	}
	return len(s.Copies) > 0 && s.Copies[0].IsMajority(replicas)
}

// Cluster is the id of the cluster that the members belonged to.
func (s *Holdings) Cluster() string { return s.roster.Cluster }

// Bytes is how much a restore has to copy.
func (s *Holdings) Bytes() (total int64) {
	for _, found := range s.Shards {
		if len(found.Copies) > 0 {
			total += found.Copies[0].Bytes
		}
	}
	return total
}

// Add examines a stopped member's files, which are in the data directory root, and changes none of them.
func (s *Holdings) Add(root, files string) error {
	d := &directory{dir: files, files: vfs.Untouched{}}
	if err := d.readIdentity(); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is not a node's data directory: name what was its --data", root)
	} else if err != nil {
		return err
	}
	switch r := d.identity.Roster; {
	case r.Cluster == "":
		return fmt.Errorf("the node in %s never joined a cluster, and has no data: leave it out", root)
	case s.first == "":
		s.first, s.roster = root, r
	case r.Cluster != s.roster.Cluster:
		return fmt.Errorf("%s belongs to cluster %s, and %s to cluster %s: name the members of one cluster only", s.first, s.roster.Cluster, root, r.Cluster)
	case r.Version > s.roster.Version:
		s.roster = r
	}
	s.Shards = append(s.Shards, make([]ShardCopies, max(0, len(s.roster.Shards)-len(s.Shards)))...)
	for id := range d.identity.Roster.ShardIDs() {
		if held := d.identity.Replicas[id]; held != 0 {
			s.Shards[id].examine(root, d.path(id), held)
		}
	}
	return nil
}

func (s *ShardCopies) examine(root, dir string, id uint64) {
	c, err := replica.Examine(dir, id)
	if err == nil && c.Last.Index == 0 {
		err = errors.New("its first copy had yet to arrive")
	}
	if err != nil {
		s.Unusable = append(s.Unusable, fmt.Sprintf("%s: %v", root, err))
		return
	}
	s.Copies = append(s.Copies, MemberCopy{c, root})
	slices.SortStableFunc(s.Copies, func(a, b MemberCopy) int { return b.Compare(a.Copy) })
}

// Restore fills an empty directory from the newest copy of each shard. Its node is the only member of a new cluster,
// which knows the old one's members and gateways, so as to tell them why it refuses them.
func (s *Holdings) Restore(ctx context.Context, dir, name string, progress func(bytes int64)) (done dispatch.Reconciled, err error) {
	remnants := make([]shard.Remnant, len(s.Shards))
	for id, found := range s.Shards {
		if len(found.Copies) > 0 {
			remnants[id] = shard.Remnant{Copy: &found.Copies[0].Copy, Complete: found.Complete()}
		}
	}
	d, err := openDirectory(dir, vfs.OS{})
	if err != nil {
		return done, err
	}
	self := placement.Holder{Member: placement.Member{ID: d.identity.Node, Name: name}, Replica: 1} // A new roster counts from there.
	done, err = shard.Restoration{Self: self.AsReplica(), Dir: d.path, Progress: progress}.Run(ctx, remnants)
	if err != nil {
		return done, err
	}
	s.Shards = append(s.Shards, make([]ShardCopies, len(done.Messages)-len(s.Shards))...)
	r := placement.NewRoster(newID(), []placement.Member{self.Member}, s.roster.Replicas, len(s.Shards)-1)
	r.Name = s.roster.Title()
	r.Former = append(slices.Clone(s.roster.Former), s.roster.Cluster)
	return done, d.holdAll(r)
}

// holdAll records that the node is alone in a roster, and has all its shards.
func (d *directory) holdAll(r placement.Roster) error {
	return d.change(func(id *identity) {
		id.Roster = r
		id.Replicas = map[link.ShardID]uint64{}
		for shard := range r.ShardIDs() {
			id.Replicas[shard] = r.Replica(shard, id.Node)
		}
	})
}
