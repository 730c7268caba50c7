package cluster

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/link"
)

const (
	// learnerGrace is how long a node may be away before a copy that was on its way there is given up.
	learnerGrace = 10 * time.Second
	// A node sheds replicas above the first share of its disk limit, and is given one for the sake of balance
	// only if it then stays below the second. The gap keeps replicas from going to and fro.
	crowded = 0.85
	roomy   = 0.70
)

// outlook is what the layout is planned from, besides the roster. Of what it lacks, the best is assumed.
type outlook struct {
	nodes        map[string]nodeOutlook
	shards       map[link.ShardID]shardOutlook // those that have a leader
	replaceAfter time.Duration
}

type nodeOutlook struct {
	away     time.Duration
	limit    int64
	replicas map[link.ShardID]replicaReport // may include some that the roster has since taken away
}

type shardOutlook struct {
	leader string
	voters []string
	bytes  int64 // of one replica on disk
}

// layout decides how many shards there are, and which nodes should hold and lead each. It only writes wishes
// into the roster: each shard's leader then takes safe steps toward them (plan.go).
type layout struct {
	*roster
	outlook
}

// arrange brings the wishes up to date. It changes nothing in a cluster that is balanced or cannot do better.
func (r *roster) arrange(o outlook) {
	l := layout{r, o}
	for shard := range r.shardIDs() {
		l.staff(shard)
	}
	known := len(r.Shards)
	for added := true; added && len(r.Shards) <= r.queueShards(); {
		added = l.addShard()
	}
	if l.atRest() && !l.relieve() {
		l.even()
	}
	l.spreadLeaders()
	for shard := range r.shardIDs() {
		l.assignWanted(shard, int(shard) >= known)
	}
}

// queueShards is how many shards there should be besides home.
func (r *roster) queueShards() int {
	if staying := len(r.where(func(m member) bool { return !m.Draining })); r.ShardCount == 0 && staying > 1 {
		return staying
	}
	return r.ShardCount
}

func (l layout) addShard() bool {
	l.Shards = append(l.Shards, placement{Holders: map[string]uint64{}})
	last := len(l.Shards) - 1
	l.staff(link.ShardID(last))
	if len(l.Shards[last].Wanted) == 0 {
		l.Shards = l.Shards[:last]
	}
	return len(l.Shards) > last
}

// assignWanted gives each wanted node a replica. Those of a new shard found it, its leader first.
func (l layout) assignWanted(shard link.ShardID, founding bool) {
	p := &l.Shards[shard]
	for _, node := range slices.Concat([]string{p.Leader}, p.Wanted) {
		if node != "" && p.Holders[node] == 0 {
			l.assign(shard, node)
			if founding {
				p.Founders = append(p.Founders, holder{*l.find(node), p.LastReplica}.asReplica())
			}
		}
	}
}

// staff picks the nodes that ought to have a shard's replicas. It prefers to leave them where they are.
func (l layout) staff(shard link.ShardID) {
	const unfit = 9
	p := &l.Shards[shard]
	rank := func(m member) int {
		wanted, voter, away := slices.Contains(p.Wanted, m.ID), l.votes(shard, m.ID), l.nodes[m.ID].away
		switch {
		case m.Draining:
			return unfit
		case wanted && m.ID == l.shards[shard].leader:
			return 0
		case wanted && voter && away == 0:
			return 1
		case wanted && voter && away < l.replaceAfter:
			return 2
		case wanted && !voter && away < learnerGrace:
			return 3
		case voter && away == 0:
			return 4 // it was to go, but has the data
		case away == 0 && l.fullness(m.ID, l.shards[shard].bytes) < crowded:
			return 5
		case voter:
			return 6 // long gone, but nobody can take its place
		}
		return unfit
	}
	ranks, held := map[string]int{}, l.held()
	for _, m := range l.Members {
		ranks[m.ID] = rank(m)
	}
	fit := l.where(func(m member) bool { return ranks[m.ID] != unfit })
	slices.SortStableFunc(fit, func(a, b member) int { return cmp.Or(ranks[a.ID]-ranks[b.ID], len(held[a.ID])-len(held[b.ID])) })
	p.Wanted = nil
	for _, m := range fit[:min(len(fit), l.Replicas)] {
		p.Wanted = append(p.Wanted, m.ID)
	}
	slices.Sort(p.Wanted)
}

// votes reports whether a node is a voter. While a shard has no leader to say, every holder counts as one.
func (l layout) votes(shard link.ShardID, node string) bool {
	if s, led := l.shards[shard]; led {
		return slices.Contains(s.voters, node) && l.replica(shard, node) != 0
	}
	return l.replica(shard, node) != 0
}

// held lists the shards, home aside, that each node ought to hold.
func (l layout) held() map[string][]link.ShardID {
	held := map[string][]link.ShardID{}
	for shard := link.Home + 1; int(shard) < len(l.Shards); shard++ {
		for _, node := range l.Shards[shard].Wanted {
			held[node] = append(held[node], shard)
		}
	}
	return held
}

// fullness is the share of its limit that a node will use once its copies have arrived, with so many more bytes.
func (l layout) fullness(node string, more int64) float64 {
	n := l.nodes[node]
	if n.limit == 0 {
		return 0
	}
	for shard := range l.shardIDs() {
		if slices.Contains(l.Shards[shard].Wanted, node) && !l.votes(shard, node) {
			more += l.shards[shard].bytes
		}
	}
	return float64(l.used(node, n.replicas)+more) / float64(n.limit)
}

// atRest reports whether no replica is on its way. Moves that can wait go one at a time, which bounds their rate.
func (l layout) atRest() bool {
	for shard := range l.shards {
		if int(shard) >= len(l.Shards) {
			return false
		}
		p := l.Shards[shard]
		if len(p.Holders) != len(p.Wanted) || slices.ContainsFunc(p.Wanted, func(node string) bool { return !l.votes(shard, node) }) {
			return false
		}
	}
	return true
}

// present lists the members that are up and staying, those with the fewest replicas first.
func (l layout) present() []member {
	members := l.where(func(m member) bool { return !m.Draining && l.nodes[m.ID].away == 0 })
	held := l.held()
	slices.SortStableFunc(members, func(a, b member) int { return len(held[a.ID]) - len(held[b.ID]) })
	return members
}

// relieve moves the largest replica that it can from a node that is near its limit.
func (l layout) relieve() (moved bool) {
	shards := slices.Collect(l.shardIDs())
	slices.SortStableFunc(shards, func(a, b link.ShardID) int { return cmp.Compare(l.shards[b].bytes, l.shards[a].bytes) })
	members := l.present()
	for _, from := range members {
		if l.fullness(from.ID, 0) < crowded {
			continue
		}
		for _, shard := range shards {
			worthIt := l.shards[shard].bytes >= l.nodes[from.ID].limit/100
			if worthIt && slices.ContainsFunc(members, func(to member) bool { return l.move(shard, from, to) }) {
				return true
			}
		}
	}
	return false
}

// even moves the smallest replica that it can from a node that has at least two more than another.
func (l layout) even() {
	members, held := l.present(), l.held()
	for _, from := range slices.Backward(members) {
		shards := held[from.ID]
		slices.SortStableFunc(shards, func(a, b link.ShardID) int { return cmp.Compare(l.shards[a].bytes, l.shards[b].bytes) })
		for _, to := range members {
			if len(shards)-len(held[to.ID]) >= 2 && slices.ContainsFunc(shards, func(shard link.ShardID) bool { return l.move(shard, from, to) }) {
				return
			}
		}
	}
}

// move wishes a replica from one node to another, if that is safe and leaves room.
func (l layout) move(shard link.ShardID, from, to member) bool {
	wanted := l.Shards[shard].Wanted
	s, led := l.shards[shard]
	at := slices.Index(wanted, from.ID)
	if !led || at < 0 || slices.Contains(wanted, to.ID) || l.fullness(to.ID, s.bytes) >= roomy ||
		slices.ContainsFunc(wanted, func(node string) bool { return l.nodes[node].away != 0 }) {
		return false
	}
	wanted[at] = to.ID
	slices.Sort(wanted)
	return true
}
