package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/shard"
)

// host keeps the node's directory in step with the roster, and runs the replica that it is given, until ctx
// ends or the replica fails. It alone uses n.identity.
func (n *Node) host(ctx context.Context) error {
	for {
		running, stop := context.WithCancel(ctx)
		var failure error
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			if s := n.home.Load(); s != nil {
				failure = s.Run(running)
				stop()
			}
		}()
		err := n.followRoster(running)
		stop()
		if <-ended; err != nil || failure != nil || ctx.Err() != nil {
			return errors.Join(err, failure)
		}
		if err := n.openReplica(); err != nil {
			return err
		}
	}
}

// followRoster saves each new roster, until one gives this node another replica than it has, or none.
func (n *Node) followRoster(ctx context.Context) error {
	for {
		news := n.survey.changed.next()
		if r := n.survey.currentRoster(); r.Version > n.identity.Roster.Version {
			if err := n.remember(r); err != nil {
				return err
			}
		}
		if n.identity.Roster.hasRemoved(n.self.ID) {
			n.dismiss()
		} else if n.assigned() != n.identity.Replica {
			return nil
		}
		select {
		case <-news:
		case <-ctx.Done():
			return nil
		}
	}
}

// remember saves a roster and only then passes it on, so that no founding is heard of and then forgotten.
func (n *Node) remember(r roster) error {
	n.identity.Roster = r
	if err := n.identity.save(n.config.Dir); err != nil {
		return err
	}
	n.saved.Store(&r)
	n.survey.changed.ring()
	return nil
}

func (n *Node) assigned() uint64 {
	if m := n.identity.Roster.find(n.self.ID); m != nil {
		return m.Replica
	}
	return 0
}

// openReplica opens the replica that the saved roster gives this node, after deleting any other.
func (n *Node) openReplica() (err error) {
	id, dir := n.assigned(), filepath.Join(n.config.Dir, homeName)
	n.home.Store(nil)
	if n.identity.Replica != id && n.identity.Replica != 0 {
		n.config.Log.Info("this node's replica has moved to other nodes; deleting its copy")
		if err := n.recordReplica(0); err != nil {
			return err
		}
	}
	if n.identity.Replica == 0 {
		if err := os.RemoveAll(dir); err != nil || id == 0 {
			return err
		}
	}
	config := replica.Config{Dir: dir, ID: id, Transport: n.transport, Log: n.config.Log}
	if founders := n.identity.Roster.Founders; slices.ContainsFunc(founders, func(m replica.Member) bool { return m.ID == id }) {
		config.Founders = founders
	}
	s, err := shard.Open(shard.Config{Replica: config, Node: n.self.Name, Log: n.config.Log})
	if err != nil {
		return err
	}
	n.home.Store(s)
	n.survey.changed.ring()
	if n.identity.Replica == id {
		return nil
	}
	return n.recordReplica(id)
}

func (n *Node) recordReplica(id uint64) error {
	n.identity.Replica = id
	return n.identity.save(n.config.Dir)
}
