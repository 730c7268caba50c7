package cluster

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
)

// wouldChange reports whether the layout is out of date.
func (p picture) wouldChange(replaceAfter time.Duration) bool {
	var next roster
	now := encode(p.roster)
	if json.Unmarshal(now, &next) != nil {
		return false
	}
	next.arrange(p.outlook(replaceAfter))
	return !bytes.Equal(encode(next), now)
}

func (p picture) outlook(replaceAfter time.Duration) outlook {
	o := outlook{map[string]nodeOutlook{}, map[link.ShardID]shardOutlook{}, replaceAfter}
	for _, m := range p.Members {
		node := nodeOutlook{away: p.absence(m)}
		if seen := p.up(m.ID); seen != nil {
			node.replicas, node.limit = seen.Shards, seen.DiskLimit
		}
		o.nodes[m.ID] = node
	}
	for shard := range p.shardIDs() {
		if leader := p.leader(shard); leader != nil {
			s := shardOutlook{leader: leader.Node, bytes: leader.Shards[shard].Bytes}
			for _, h := range p.holders(shard, func(h holder) bool { return findReplica(leader.Shards[shard].Group, h.Replica).Voter }) {
				s.voters = append(s.voters, h.ID)
			}
			o.shards[shard] = s
		}
	}
	return o
}

// used is what a node's replicas take, without any that it is about to delete.
func (r roster) used(node string, replicas map[link.ShardID]replicaReport) (bytes int64) {
	for _, shard := range r.heldBy(node) {
		bytes += replicas[shard].Bytes
	}
	return bytes
}

func (p picture) crowded(node string) bool {
	seen := p.up(node)
	return seen != nil && seen.DiskLimit > 0 && float64(p.used(node, seen.Shards)) >= crowded*float64(seen.DiskLimit)
}

// loads describes the other shards to home. It has none until one of them could take a queue.
func (p picture) loads() (loads []dispatch.ShardLoad) {
	anyLed := false
	for shard := link.Home + 1; int(shard) < len(p.Shards); shard++ {
		load := dispatch.ShardLoad{ID: shard, Shunned: true}
		if leader := p.leader(shard); leader != nil {
			anyLed, load.Bytes, load.Shunned = true, leader.Shards[shard].Backlog, slices.ContainsFunc(p.Shards[shard].Wanted, p.crowded)
		}
		loads = append(loads, load)
	}
	if !anyLed {
		return nil
	}
	return loads
}
