package cluster

import (
	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/link"
)

// statistics describes each member from its latest report. It does no I/O, so a leader may call it.
func (n *Node) statistics() (nodes []advisory.Node) {
	p := n.watcher.view()
	for _, m := range p.Members {
		node, seen := advisory.Node{Name: m.Name}, p.up(m.ID)
		for _, shard := range p.HeldBy(m.ID) {
			r, _ := p.replicaOf(shard, m)
			node.Voter = node.Voter || r.Voter
			node.ReplicaLag += int64(r.Lag)
		}
		if m.Remote {
			node.Remote, node.Behind = true, p.behind(m)
		}
		if seen != nil {
			node.Reachable, node.MemoryBytes = true, seen.Memory
			for shard, r := range seen.Shards {
				p.addReplica(&node, m, shard, r)
			}
		}
		if m.Name == n.self.Name {
			space := n.config.Disk.Space()
			node.DataDirectory, node.DiskRoom = n.config.Dir, max(space.Free-space.Reserve, 0)
		}
		nodes = append(nodes, node)
	}
	return nodes
}

func (p view) addReplica(node *advisory.Node, m placement.Member, shard link.ShardID, r replicaReport) {
	if leader := p.leader(shard); leader != nil && leader.Node == m.ID {
		node.ShardsLed++
	}
	node.DiskBytes, node.Elections = node.DiskBytes+r.Bytes, node.Elections+int64(r.Elections)
	node.Syncs, node.SyncTime = node.Syncs+r.Syncs.Count, node.SyncTime+r.Syncs.Time
}
