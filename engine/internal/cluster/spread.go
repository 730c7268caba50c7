package cluster

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/link"
)

const (
	// A queue weighs 1, and 1 more for each of these.
	bytesToWeight = 64 << 20
	rateToWeight  = 1000 // messages a second

	// Two shards are uneven if they differ by this share of the heavier, and by two idle queues.
	tolerance = 0.25
	leastGap  = 2

	movesAtOnce = 16
)

// queueMove is a set of queues that go to another shard together.
type queueMove struct {
	Queues   []string
	From, To link.ShardID
	Bytes    int64

	weight float64
	pinned bool
}

func weigh(q admin.Queue) float64 { return 1 + float64(q.Bytes)/bytesToWeight + q.Rate/rateToWeight }

func uneven(heavy, light float64) bool { return heavy-light >= max(leastGap, tolerance*heavy) }

func (m *queueMove) add(q admin.Queue) {
	m.Queues, m.From, m.Bytes = append(m.Queues, q.Name), link.ShardID(q.Shard), m.Bytes+q.Bytes
	m.weight, m.pinned = m.weight+weigh(q), m.pinned || q.Pinned
}

func gather(queues []admin.Queue, belongs func(admin.Queue) bool) (set queueMove) {
	for _, q := range queues {
		if belongs(q) {
			set.add(q)
		}
	}
	return set
}

// spreadQueues plans the moves that empty home and even out the other shards. Only the open shards take queues,
// and only the queues that may move do. Each move makes the sum of the squared weights smaller, so they end.
func spreadQueues(queues []admin.Queue, open []link.ShardID, mayMove func(queue string) bool) (moves []queueMove) {
	weights := map[link.ShardID]float64{}
	for _, q := range queues {
		weights[link.ShardID(q.Shard)] += weigh(q)
	}
	sets := slices.DeleteFunc(setsOf(queues), func(s queueMove) bool {
		return s.pinned || slices.ContainsFunc(s.Queues, func(name string) bool { return !mayMove(name) })
	})
	for len(moves) < movesAtOnce && len(open) > 0 {
		to := slices.MinFunc(open, func(a, b link.ShardID) int { return cmp.Compare(weights[a], weights[b]) })
		best, bestGain := -1, 0.0
		for i, s := range sets {
			gap := weights[s.From] - weights[to]
			gain := s.weight * (gap - s.weight)
			if s.From == link.Home {
				gain = math.MaxFloat32 * s.weight
			} else if !uneven(weights[s.From], weights[to]) || s.weight > gap*(1-tolerance) {
				continue
			}
			if gain > bestGain {
				best, bestGain = i, gain
			}
		}
		if best < 0 {
			break
		}
		move := sets[best]
		move.To, weights[move.From], weights[to] = to, weights[move.From]-move.weight, weights[to]+move.weight
		moves, sets = append(moves, move), slices.Delete(sets, best, best+1)
	}
	return moves
}

// setsOf groups the queues of each shard that a policy keeps together.
func setsOf(queues []admin.Queue) (sets []queueMove) {
	type key struct {
		shard    int
		together string
	}
	kept := map[key]*queueMove{}
	for _, q := range queues {
		set, k := &queueMove{}, key{q.Shard, q.Together}
		if q.Together == "" {
			set.add(q)
			sets = append(sets, *set)
			continue
		}
		kept[k] = cmp.Or(kept[k], set)
		kept[k].add(q)
	}
	for _, set := range slices.SortedFunc(maps.Values(kept), func(a, b *queueMove) int { return cmp.Compare(a.Queues[0], b.Queues[0]) }) {
		sets = append(sets, *set)
	}
	return sets
}
