package cluster

import (
	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/budget"
	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/link"
)

// statistics describes each member from its latest report. It does no I/O, so a leader may call it.
func (n *Node) statistics() (nodes []advisory.Node) {
	p := n.watcher.view()
	for _, m := range p.Members {
		node, seen := advisory.Node{Name: m.Name, Cluster: p.Cluster}, p.up(m.ID)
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
			node.Stalled, node.Problem = seen.Trouble != "", seen.Trouble
			node.DiskRoom, node.FullIn, node.DiskFull = seen.DiskRoom, seen.FullIn, seen.Disk >= budget.Low
			node.Address = p.port(seen).Address
			for shard, r := range seen.Shards {
				p.addReplica(&node, m, shard, r)
			}
		} else {
			node.DownFor, node.Problem = p.absence(m), p.fault(m).Error()
		}
		if m.Name == n.self.Name {
			node.DataDirectory, node.DiskRoom = n.config.Dir, n.config.Disk.Space().Room()
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// clusterStatistics does no I/O either.
func (n *Node) clusterStatistics() advisory.Cluster {
	status := n.Status()
	return advisory.Cluster{Name: status.Title, ReplicasWanted: int64(status.Replicas), ReplicasUp: int64(status.ReplicasUp()), Certificates: status.Certificates}
}

func (p view) addReplica(node *advisory.Node, m placement.Member, shard link.ShardID, r replicaReport) {
	if leader := p.leader(shard); leader != nil && leader.Node == m.ID {
		node.ShardsLed++
	}
	node.DiskBytes, node.Elections = node.DiskBytes+r.Bytes, node.Elections+int64(r.Elections)
	node.Syncs, node.SyncTime = node.Syncs+r.Syncs.Count, node.SyncTime+r.Syncs.Time
}
