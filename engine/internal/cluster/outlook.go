package cluster

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/link"
)

// wouldChange reports whether the layout is out of date.
func (p view) wouldChange(replaceAfter time.Duration) bool {
	var next placement.Roster
	now := encode(p.Roster)
	if json.Unmarshal(now, &next) != nil {
		return false
	}
	next.Arrange(p.outlook(replaceAfter))
	return !bytes.Equal(encode(next), now)
}

func (p view) outlook(replaceAfter time.Duration) placement.Outlook {
	o := placement.Outlook{Nodes: map[string]placement.NodeOutlook{}, Shards: map[link.ShardID]placement.ShardOutlook{}, ReplaceAfter: replaceAfter}
	for _, m := range p.Members {
		node := placement.NodeOutlook{Away: p.absence(m)}
		if seen := p.up(m.ID); seen != nil {
			node.Bytes, node.Limit = seen.replicaBytes(), seen.DiskLimit
		}
		o.Nodes[m.ID] = node
	}
	for shard := range p.ShardIDs() {
		if leader := p.leader(shard); leader != nil {
			s := placement.ShardOutlook{Leader: leader.Node, Bytes: leader.Shards[shard].Bytes}
			for _, h := range p.Holders(shard, func(h placement.Holder) bool {
				return placement.FindReplica(leader.Shards[shard].Group, h.Replica).Voter
			}) {
				s.Voters = append(s.Voters, h.ID)
			}
			o.Shards[shard] = s
		}
	}
	return o
}

func (p view) crowded(node string) bool {
	seen := p.up(node)
	return seen != nil && seen.DiskLimit > 0 && float64(p.Used(node, seen.replicaBytes())) >= placement.Crowded*float64(seen.DiskLimit)
}

// loads describes the other shards to home. It has none until one of them could take a queue.
func (p view) loads() (loads []dispatch.ShardLoad) {
	anyLed := false
	for shard := link.Home + 1; int(shard) < len(p.Shards); shard++ {
		load := dispatch.ShardLoad{ID: shard, Shunned: true}
		if leader := p.leader(shard); leader != nil {
			anyLed = true
			load.Bytes = leader.Shards[shard].Backlog
			load.Shunned = slices.ContainsFunc(p.Shards[shard].Wanted, p.crowded)
		}
		loads = append(loads, load)
	}
	if !anyLed {
		return nil
	}
	return loads
}
