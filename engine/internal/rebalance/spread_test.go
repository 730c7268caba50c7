package rebalance

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/link"
)

var threeShards = []link.ShardID{1, 2, 3}

func anyQueue(string) bool { return true }

func describeMoves(moves []Move) (lines []string) {
	for _, m := range moves {
		lines = append(lines, fmt.Sprint(m.Queues, " to ", m.To))
	}
	return lines
}

func TestWhichQueuesMove(t *testing.T) {
	const large = 10 * bytesToWeight
	for name, c := range map[string]struct {
		queues []admin.Queue
		want   []string
	}{
		"a small difference is left alone":      {queues: []admin.Queue{{Name: "a", Shard: 1}, {Name: "b", Shard: 2, Bytes: 1 << 20}}},
		"one large queue would only move a gap": {queues: []admin.Queue{{Name: "a", Shard: 1, Bytes: large}}},
		"backlogs part": {
			[]admin.Queue{{Name: "a", Shard: 1, Bytes: large}, {Name: "b", Shard: 1, Bytes: large}, {Name: "c", Shard: 2}}, []string{"[a] to 3"},
		},
		"busy queues part": {
			[]admin.Queue{{Name: "a", Shard: 2, Rate: 9000}, {Name: "b", Shard: 2, Rate: 9000}, {Name: "c", Shard: 3}}, []string{"[a] to 1"},
		},
		"a split set meets where a part of it is pinned": {
			[]admin.Queue{{Name: "a", Together: "x"}, {Name: "b", Together: "x", Shard: 1}, {Name: "c", Together: "x", Shard: 2, Pinned: true}},
			[]string{"[a] to 2", "[b] to 2"},
		},
		"home is emptied of all that is not pinned, and a set stays whole": {
			[]admin.Queue{{Name: "a", Together: "x"}, {Name: "b"}, {Name: "c", Together: "x"}, {Name: "d", Together: "y"}, {Name: "e", Together: "y", Pinned: true}},
			[]string{"[a c] to 1", "[b] to 2"},
		},
	} {
		if got := describeMoves(Plan(c.queues, threeShards, anyQueue)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAQueueThatHasJustMovedStaysAndAClosedShardGetsNone(t *testing.T) {
	queues := []admin.Queue{{Name: "a"}, {Name: "b"}, {Name: "c"}}
	got := describeMoves(Plan(queues, []link.ShardID{2}, func(queue string) bool { return queue != "b" }))
	if want := []string{"[a] to 2", "[c] to 2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPlansComeToAnEndWithSimilarQueuesEvenlySpread(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		queues := make([]admin.Queue, rapid.IntRange(30, 90).Draw(t, "queues"))
		for i := range queues {
			queues[i] = admin.Queue{Name: fmt.Sprint(i), Shard: rapid.IntRange(0, 3).Draw(t, "shard"), Rate: rapid.Float64Range(5000, 9000).Draw(t, "rate")}
		}
		for round := 0; ; round++ {
			moves := Plan(queues, threeShards, anyQueue)
			if len(moves) == 0 {
				break
			} else if round > len(queues) {
				t.Fatal("the queues do not come to rest")
			}
			for _, m := range moves {
				queues[slices.IndexFunc(queues, func(q admin.Queue) bool { return q.Name == m.Queues[0] })].Shard = int(m.To)
			}
		}
		var weights [4]float64
		for _, q := range queues {
			weights[q.Shard] += Weigh(q)
		}
		if weights[0] != 0 || Uneven(slices.Max(weights[1:]), slices.Min(weights[1:])) {
			t.Fatalf("the shards weigh %v", weights)
		}
	})
}
