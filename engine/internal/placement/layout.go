package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/link"
)

const (
	// learnerGrace is how long a node may be away before a copy that was on its way there is given up.
	learnerGrace = 10 * time.Second
	// Crowded is the share of its disk limit above which a node gives up replicas.
	Crowded = 0.85
	// A node is given a replica for the sake of balance only if it then stays below roomy. The gap between the two
	// keeps replicas from going to and fro.
	roomy = 0.70
)

// Outlook is what the layout is planned from, besides the roster. Of a node that it lacks, the best is assumed.
type Outlook struct {
	Nodes        map[string]NodeOutlook
	Shards       map[link.ShardID]ShardOutlook // Only the shards that have a leader are listed.
	ReplaceAfter time.Duration
}

// NodeOutlook is how a node is.
type NodeOutlook struct {
	Away  time.Duration
	Limit int64
	Bytes map[link.ShardID]int64 // The size of each replica, which may include some that the roster has taken away.
}

// ShardOutlook is how a shard is, as its leader sees it.
type ShardOutlook struct {
	Leader string
	Voters []string
	Bytes  int64 // The size of one replica on disk.
}

// layout decides how many shards there are, and which nodes should hold and lead each. It only writes the
// target into the roster: each shard's leader then takes safe steps toward it (plan.go).
type layout struct {
	*Roster
	nodes        map[string]NodeOutlook
	shards       map[link.ShardID]ShardOutlook
	replaceAfter time.Duration
}

// Arrange brings the target up to date. It changes nothing in a cluster that is balanced or cannot do better.
func (r *Roster) Arrange(o Outlook) {
	l := layout{r, o.Nodes, o.Shards, o.ReplaceAfter}
	for shard := range r.ShardIDs() {
		l.pickHolders(shard)
	}
	known := len(r.Shards)
	for added := true; added && len(r.Shards) <= r.queueShards(); {
		added = l.addShard()
	}
	if l.atRest() {
		if moved := l.relieve(); !moved {
			l.even()
		}
	}
	l.spreadLeaders()
	for shard := range r.ShardIDs() {
		l.assignWanted(shard, int(shard) >= known)
	}
}

// queueShards is how many shards there should be besides home.
func (r *Roster) queueShards() int {
	if staying := len(r.Where(Member.MayVote)); r.ShardCount == 0 && staying > 1 {
		return staying
	}
	return r.ShardCount
}

func (l layout) addShard() bool {
	l.Shards = append(l.Shards, Shard{Holders: map[string]uint64{}})
	last := len(l.Shards) - 1
	l.pickHolders(link.ShardID(last))
	if len(l.Shards[last].Wanted) == 0 {
		l.Shards = l.Shards[:last]
	}
	return len(l.Shards) > last
}

// assignWanted gives a replica to each wanted node and each remote one. The wanted nodes of a new shard found it, its
// leader first.
func (l layout) assignWanted(shard link.ShardID, founding bool) {
	p := &l.Shards[shard]
	for _, node := range slices.Concat([]string{p.Leader}, p.Wanted) {
		if node != "" && p.Holders[node] == 0 {
			l.assign(shard, node)
			if founding {
				p.Founders = append(p.Founders, Holder{*l.Find(node), p.LastReplica}.AsReplica())
			}
		}
	}
	for _, m := range l.Where(Member.copiesAll) {
		if p.Holders[m.ID] == 0 {
			l.assign(shard, m.ID)
		}
	}
}

// pickHolders picks the nodes that ought to have a shard's replicas. It prefers to leave them where they are.
func (l layout) pickHolders(shard link.ShardID) {
	const unfit = 9
	p := &l.Shards[shard]
	rank := func(m Member) int {
		wanted, voter, away := slices.Contains(p.Wanted, m.ID), l.votes(shard, m.ID), l.nodes[m.ID].Away
		switch {
		case !m.MayVote():
			return unfit
		case wanted && m.ID == l.shards[shard].Leader:
			return 0
		case wanted && voter && away == 0:
			return 1
		case wanted && voter && away < l.replaceAfter:
			return 2
		case wanted && !voter && away < learnerGrace:
			return 3
		case voter && away == 0:
			return 4 // It was to go, but it has the data.
		case away == 0 && l.fullness(m.ID, l.shards[shard].Bytes) < Crowded:
			return 5
		case voter:
			return 6 // It is long gone, and stays only if nobody can take its place.
		}
		return unfit
	}
	ranks, held := map[string]int{}, l.held()
	for _, m := range l.Members {
		ranks[m.ID] = rank(m)
	}
	fit := l.Where(func(m Member) bool { return ranks[m.ID] != unfit })
	slices.SortStableFunc(fit, func(a, b Member) int { return cmp.Or(ranks[a.ID]-ranks[b.ID], len(held[a.ID])-len(held[b.ID])) })
	p.Wanted = nil
	for _, m := range fit[:min(len(fit), l.Replicas)] {
		p.Wanted = append(p.Wanted, m.ID)
	}
	slices.Sort(p.Wanted)
}

// votes reports whether a node is a voter. While a shard has no leader to say, every holder counts as one.
func (l layout) votes(shard link.ShardID, node string) bool {
	if s, led := l.shards[shard]; led {
		return slices.Contains(s.Voters, node) && l.Replica(shard, node) != 0
	}
	return l.Replica(shard, node) != 0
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
	if n.Limit == 0 {
		return 0
	}
	for shard := range l.ShardIDs() {
		if slices.Contains(l.Shards[shard].Wanted, node) && !l.votes(shard, node) {
			more += l.shards[shard].Bytes
		}
	}
	return float64(l.Used(node, n.Bytes)+more) / float64(n.Limit)
}

// atRest reports whether no replica is on its way. Moves that can wait go one at a time, which bounds their rate.
func (l layout) atRest() bool {
	for shard := range l.shards {
		if int(shard) >= len(l.Shards) {
			return false
		}
		wanted := l.Shards[shard].Wanted
		if len(l.Holders(shard, HoldsLocally)) != len(wanted) || slices.ContainsFunc(wanted, func(node string) bool { return !l.votes(shard, node) }) {
			return false
		}
	}
	return true
}

// present lists the members that are up and staying, those with the fewest replicas first.
func (l layout) present() []Member {
	members := l.Where(func(m Member) bool { return m.MayVote() && l.nodes[m.ID].Away == 0 })
	held := l.held()
	slices.SortStableFunc(members, func(a, b Member) int { return len(held[a.ID]) - len(held[b.ID]) })
	return members
}

// relieve moves the largest replica that it can from a node that is near its limit.
func (l layout) relieve() (moved bool) {
	shards := slices.Collect(l.ShardIDs())
	slices.SortStableFunc(shards, func(a, b link.ShardID) int { return cmp.Compare(l.shards[b].Bytes, l.shards[a].Bytes) })
	members := l.present()
	for _, from := range members {
		if l.fullness(from.ID, 0) < Crowded {
			continue
		}
		for _, shard := range shards {
			worthIt := l.shards[shard].Bytes >= l.nodes[from.ID].Limit/100
			for _, to := range members {
				if worthIt && l.canMove(shard, from, to) {
					l.move(shard, from, to)
					return true
				}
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
		slices.SortStableFunc(shards, func(a, b link.ShardID) int { return cmp.Compare(l.shards[a].Bytes, l.shards[b].Bytes) })
		for _, to := range members {
			for _, shard := range shards {
				if len(shards)-len(held[to.ID]) >= 2 && l.canMove(shard, from, to) {
					l.move(shard, from, to)
					return
				}
			}
		}
	}
}

// canMove reports whether moving a replica from one node to another is safe, and leaves room.
func (l layout) canMove(shard link.ShardID, from, to Member) bool {
	wanted := l.Shards[shard].Wanted
	s, led := l.shards[shard]
	return led && slices.Contains(wanted, from.ID) && !slices.Contains(wanted, to.ID) && l.fullness(to.ID, s.Bytes) < roomy &&
		!slices.ContainsFunc(wanted, func(node string) bool { return l.nodes[node].Away != 0 })
}

func (l layout) move(shard link.ShardID, from, to Member) {
	wanted := l.Shards[shard].Wanted
	wanted[slices.Index(wanted, from.ID)] = to.ID
	slices.Sort(wanted)
}
