// Package rebalance decides which queues move between shards, and when. It does no I/O and reads no clock.
package rebalance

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
	rateToWeight  = 1000 // It is in messages a second.

	// Two shards are uneven if they differ by this share of the heavier, and by two idle queues.
	tolerance = 0.25
	leastGap  = 2

	movesAtOnce = 16
)

// Move is a set of queues that go to another shard together.
type Move struct {
	Queues   []string
	From, To link.ShardID
	Bytes    int64

	weight   float64
	together string
	pinned   bool
}

// Weigh gives the load that a queue puts on its shard.
func Weigh(q admin.Queue) float64 { return 1 + float64(q.Bytes)/bytesToWeight + q.Rate/rateToWeight }

// Uneven reports whether two shards differ by enough in weight for a queue to move.
func Uneven(heavy, light float64) bool { return heavy-light >= max(leastGap, tolerance*heavy) }

func (m *Move) add(q admin.Queue) {
	m.Queues = append(m.Queues, q.Name)
	m.From = link.ShardID(q.Shard)
	m.Bytes += q.Bytes
	m.weight += Weigh(q)
	m.together = q.Together
	m.pinned = m.pinned || q.Pinned
}

// SetOf lists a queue with those that are kept together with it, as far as they are not yet on a shard, and reports
// whether any of them is pinned.
func SetOf(queue admin.Queue, queues []admin.Queue, to int) (names []string, pinned bool) {
	var set Move
	for _, q := range queues {
		if q.Shard != to && (q.Name == queue.Name || q.Together != "" && q.Together == queue.Together) {
			set.add(q)
		}
	}
	return set.Queues, set.pinned
}

// Plan returns the moves that empty home, reunite what is kept together, and even out the other shards. Only the open shards take queues,
// and only the queues that may move do. Each of the last kind makes the sum of the squared weights smaller, so they end.
func Plan(queues []admin.Queue, open []link.ShardID, mayMove func(queue string) bool) (moves []Move) {
	weights := map[link.ShardID]float64{}
	for _, q := range queues {
		weights[link.ShardID(q.Shard)] += Weigh(q)
	}
	company := meetingPlaces(queues, open)
	sets := slices.DeleteFunc(setsOf(queues), func(s Move) bool {
		return s.pinned || slices.ContainsFunc(s.Queues, func(name string) bool { return !mayMove(name) })
	})
	for len(moves) < movesAtOnce && len(open) > 0 {
		to := slices.MinFunc(open, func(a, b link.ShardID) int { return cmp.Compare(weights[a], weights[b]) })
		best, bestGain := -1, 0.0
		for i, s := range sets {
			gap := weights[s.From] - weights[to]
			gain := s.weight * (gap - s.weight)
			if place, kept := company[s.together]; s.From == link.Home || kept && place != s.From {
				gain = math.MaxFloat32 * s.weight
			} else if !Uneven(weights[s.From], weights[to]) || s.weight > gap*(1-tolerance) {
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
		move.To = to
		if place, kept := company[move.together]; kept && place != move.From {
			move.To = place
		}
		weights[move.From] -= move.weight
		weights[move.To] += move.weight
		moves = append(moves, move)
		sets = slices.Delete(sets, best, best+1)
	}
	return moves
}

// meetingPlaces picks a shard for each label, among the open ones that have it: the first on which something with that
// label is pinned, or else the first.
func meetingPlaces(queues []admin.Queue, open []link.ShardID) map[string]link.ShardID {
	places, pinned := map[string]link.ShardID{}, map[string]bool{}
	for _, q := range queues {
		at := link.ShardID(q.Shard)
		place, found := places[q.Together]
		if q.Together != "" && slices.Contains(open, at) && (!found || q.Pinned && !pinned[q.Together] || q.Pinned == pinned[q.Together] && at < place) {
			places[q.Together], pinned[q.Together] = at, q.Pinned
		}
	}
	return places
}

// setsOf groups the queues of each shard that a policy keeps together.
func setsOf(queues []admin.Queue) (sets []Move) {
	type key struct {
		shard    int
		together string
	}
	kept := map[key]*Move{}
	for _, q := range queues {
		set, k := &Move{}, key{q.Shard, q.Together}
		if q.Together == "" {
			set.add(q)
			sets = append(sets, *set)
			continue
		}
		kept[k] = cmp.Or(kept[k], set)
		kept[k].add(q)
	}
	for _, set := range slices.SortedFunc(maps.Values(kept), func(a, b *Move) int { return cmp.Compare(a.Queues[0], b.Queues[0]) }) {
		sets = append(sets, *set)
	}
	return sets
}
