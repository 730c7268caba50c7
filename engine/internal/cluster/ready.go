package cluster

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/link"
)

// Ready reports why the node cannot serve clients, if it cannot. That takes only home: if another shard lacks its
// majority, every node lacks it alike, and the queues of the rest still work. After a start the node first waits
// for its replicas to catch up, so that the cluster can lean on it while the next is restarted.
func (n *Node) Ready() error {
	p := n.watcher.view()
	trouble, shortage := n.config.Disk.Trouble(), p.at(inProcess).shortage()
	switch {
	case n.stopping.Load():
		return errors.New("the node is stopping")
	case trouble != nil:
		return trouble
	case shortage != "":
		return errors.New(shortage)
	case p.Cluster == "":
		_, err := n.founders(p)
		return cmp.Or(err, errors.New("the cluster is being founded"))
	case p.HasRemoved(n.self.ID):
		return placement.ErrRemoved
	case p.leader(link.Home) == nil:
		return p.whyLeaderless(link.Home)
	case p.Find(n.self.ID) == nil:
		return errors.New("the leader has yet to add this node")
	case n.settled.Load():
		return nil
	}
	for shard := range p.ShardIDs() {
		if err := n.caughtUp(p, shard); err != nil {
			return fmt.Errorf("shard %d: %w", shard, err)
		}
	}
	n.settled.Store(true)
	return nil
}

func (n *Node) caughtUp(p view, shard link.ShardID) error {
	leader, id := p.leader(shard), p.Replica(shard, n.self.ID)
	held, _ := n.slots.held(shard)
	switch {
	case id != 0 && held == nil:
		return cmp.Or(n.directory.quarantined(shard), errors.New("this node's replica is being opened"))
	case leader == nil && !p.hasMajority(shard) && !p.stillLooking():
		return nil
	case leader == nil:
		return p.whyLeaderless(shard)
	case int(shard) > p.leader(link.Home).OpenShards:
		return errors.New("it takes no queues yet")
	case id == 0:
		return nil
	}
	status := held.Status()
	self := placement.FindReplica(status.Members, id)
	current := self.Voter && status.Applied >= leader.Shards[shard].Applied
	if p.Find(n.self.ID).Remote {
		seen := placement.FindReplica(leader.Shards[shard].Group, id)
		current = seen.Match != 0 && seen.Behind < silence
	}
	if copying := status.Snapshot; copying.Total > 0 {
		return fmt.Errorf("this node is copying its data: %d%%", 100*copying.Done/copying.Total)
	} else if !current || status.Leader == 0 {
		return errors.New("this node's replica is catching up")
	}
	return nil
}

// stillLooking reports whether some member has yet to be tried.
func (p view) stillLooking() bool {
	return len(p.Where(func(m placement.Member) bool { return p.up(m.ID) == nil && errors.Is(p.fault(m), errUntried) })) > 0
}
