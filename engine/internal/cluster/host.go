package cluster

import (
	"context"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/shard"
)

// followRoster saves each new roster, and starts a slot for each new shard, until ctx ends.
func (n *Node) followRoster(ctx context.Context, start func(*slot)) error {
	for {
		news := n.watcher.changed.next()
		if r := n.watcher.currentRoster(); r.Version > n.saved.Load().Version {
			if err := n.remember(r); err != nil {
				return err
			}
			if r.HasRemoved(n.self.ID) {
				close(n.removed)
				return nil
			}
			for len(n.slots.all()) < len(r.Shards) {
				start(n.slots.add(n.config.Log))
			}
		}
		select {
		case <-news:
		case <-ctx.Done():
			return nil
		}
	}
}

// remember saves a roster before the node acts on it or passes it on, so that no founding is heard of and
// then forgotten.
func (n *Node) remember(r placement.Roster) error {
	if err := n.directory.change(func(id *identity) { id.Roster = r }); err != nil {
		return err
	}
	n.saved.Store(&r)
	n.watcher.changed.notify()
	return nil
}

// host runs whichever replica the roster puts in a slot, until ctx ends or the replica fails.
func (n *Node) host(ctx context.Context, s *slot) error {
	for {
		running, stop := context.WithCancel(ctx)
		ended := make(chan error, 1)
		go func() {
			if held := s.Load(); held != nil {
				defer stop()
				ended <- held.Run(running)
			}
			close(ended)
		}()
		n.awaitReassignment(running, s)
		stop()
		if err := n.quarantine(s, <-ended); err != nil || ctx.Err() != nil {
			return err
		}
		if err := n.fill(s); err != nil {
			return err
		}
	}
}

// awaitReassignment returns when the slot is to hold something else. Meanwhile it makes news of each election.
func (n *Node) awaitReassignment(ctx context.Context, s *slot) {
	for changed := s.status().Changed; ; {
		news, r := n.watcher.changed.next(), n.saved.Load()
		if !r.HasRemoved(n.self.ID) && r.Replica(s.shard, n.self.ID) != n.directory.replica(s.shard) {
			return
		}
		select {
		case <-news:
		case <-changed:
			changed = s.status().Changed
			n.watcher.changed.notify()
		case <-ctx.Done():
			return
		}
	}
}

// fill opens the replica that the saved roster gives a slot, after deleting any other.
func (n *Node) fill(s *slot) error {
	r, dir := n.saved.Load(), n.directory.path(s.shard)
	wanted, held := r.Replica(s.shard, n.self.ID), n.directory.replica(s.shard)
	record := func(replica uint64) error {
		return n.directory.change(func(id *identity) { id.Replicas[s.shard] = replica })
	}
	s.Store(nil)
	if held != wanted && held != 0 {
		s.log.Info("this node's replica has moved to other nodes; deleting its copy")
		if err := record(0); err != nil {
			return err
		}
	}
	if held != wanted || wanted == 0 {
		if err := n.directory.files.Remove(dir); err != nil || wanted == 0 {
			return err
		}
	}
	if reason := n.directory.quarantined(s.shard); reason != nil {
		s.log.Warn(reason.Error())
		return nil
	}
	config := replica.Config{Dir: dir, ID: wanted, Shard: uint64(s.shard), Transport: n.transport, Log: s.log, Fence: n.config.Fence, Disk: n.config.Disk}
	if founders := r.Shards[s.shard].Founders; slices.ContainsFunc(founders, func(m replica.Member) bool { return m.ID == wanted }) {
		config.Founders = founders
	}
	opened, err := shard.Open(shard.Config{
		Replica: config, Others: &n.Client, Node: n.self.Name, Nodes: n.statistics, Cluster: n.clusterStatistics,
		ReconnectTimeout: n.config.ReconnectTimeout, Log: s.log,
		Limits: n.shardLimits(s.shard),
	})
	if err != nil {
		return n.quarantine(s, err)
	}
	s.Store(opened)
	if held == wanted {
		return nil
	}
	return record(wanted)
}
