package placement

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
)

// spreadLeaders names a leader for each shard but home, so that no node that is up leads two more than another
// could. A leadership moves only if that makes the spread more even.
func (l layout) spreadLeaders() {
	led := map[string][]link.ShardID{}
	for shard := link.Home + 1; int(shard) < len(l.Shards); shard++ {
		p, able := &l.Shards[shard], l.ableToLead(shard)
		switch actual := l.shards[shard].Leader; {
		case len(able) == 0:
			p.Leader = ""
			continue
		case slices.Contains(able, p.Leader):
		case slices.Contains(able, actual):
			p.Leader = actual
		default:
			p.Leader = able[0]
		}
		led[p.Leader] = append(led[p.Leader], shard)
	}
	for better := true; better; {
		better = slices.ContainsFunc(l.Members, func(m Member) bool { return l.shed(m.ID, len(led[m.ID])-2, led, map[string]bool{}) })
	}
}

func (l layout) ableToLead(shard link.ShardID) []string {
	return slices.DeleteFunc(slices.Clone(l.Shards[shard].Wanted), func(node string) bool { return l.nodes[node].Away != 0 })
}

// shed passes one of a node's leaderships to a node that has at most so many, if need be along a chain of nodes
// that each pass one on.
func (l layout) shed(node string, most int, led map[string][]link.ShardID, tried map[string]bool) bool {
	tried[node] = true
	for _, direct := range []bool{true, false} {
		for i, shard := range led[node] {
			for _, successor := range l.ableToLead(shard) {
				if tried[successor] {
					continue
				}
				hasRoom := len(led[successor]) <= most
				if !direct {
					hasRoom = l.shed(successor, most, led, tried)
				}
				if !hasRoom {
					continue
				}
				l.Shards[shard].Leader = successor
				led[node] = slices.Delete(led[node], i, i+1)
				led[successor] = append(led[successor], shard)
				return true
			}
		}
	}
	return false
}
