package simulation

import (
	"flag"
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/engine/link"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed to simulate")
	seeds     = flag.Uint64("seeds", 40, "how many seeds to simulate")
)

const (
	stormLength = 12_000
	// quietLength outlasts every time-out after which something could still come back.
	quietLength = 7_000
	// undoRole begins the spec of a queue of the undo log, which keeps what has left for minutes.
	undoRole = 10
)

// simulate returns the world as it ends, and the promise that was broken, if any.
func simulate(seed uint64) (w *world, err error) {
	w = newWorld(seed)
	defer func() {
		for _, e := range w.edges {
			e.quit()
		}
		if r := recover(); r != nil {
			if _, ours := r.(violation); !ours {
				panic(fmt.Sprintf("seed %d: %v", seed, r))
			}
			err = fmt.Errorf("%s\nreplay it with: go test ./engine/internal/simulation -seed %d -seeds 1", r, seed)
		}
	}()
	w.after(1000, w.strike)
	w.after(1000, w.moveTopics)
	w.run(stormLength)
	w.calm = true
	for round, last := 0, uint64(0); last != w.trace.Sum64() || w.outstanding() != nil; round++ {
		if r := w.outstanding(); r != nil && round == 10 {
			fail("message %s is lost: %+v", r.text, *r)
		} else if round == 1000 {
			fail("the world does not come to rest")
		}
		last = w.trace.Sum64()
		w.run(quietLength)
	}
	w.checkVisitors()
	for shard := range link.ShardID(shards) {
		w.agree(shard)
		for _, q := range w.leaderOf(shard).state.Queues {
			if q.Length > 0 && q.Spec[0] != undoRole {
				fail("shard %d still has %d messages in queue %q", shard, q.Length, q.Spec)
			}
		}
	}
	return w, nil
}

func TestClusterKeepsItsPromisesUnderFaults(t *testing.T) {
	var confirmed, early, faults, copies, offHome, between int
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		w, err := simulate(seed)
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range w.records {
			if r.subscription != nil {
				copies += min(r.deliveries, 1)
			} else if r.confirmed {
				confirmed++
			}
		}
		faults += w.faults
		early += w.early
		offHome += w.moves[0]
		between += w.moves[1]
	}
	t.Logf("%d seeds, %d faults and changes, %d confirmed messages, %d early answers", *seeds, faults, confirmed, early)
	t.Logf("%d copies of topics' messages, %d moves of topics off home and %d between other shards", copies, offHome, between)
	if min(confirmed, early, copies) < int(*seeds) {
		t.Fatal("hardly anything was confirmed, copied or answered early, so the run shows nothing")
	}
	if min(offHome, between) == 0 && *seeds >= 10 { // One seed that is replayed may well have none.
		t.Fatal("no topic has moved off home, or none between other shards, so the run shows nothing about that")
	}
}

func TestSeedReplaysTheSameHistory(t *testing.T) {
	traces := map[uint64]int{}
	for _, seed := range []uint64{1, 2, 3, 1, 2, 3} {
		w, _ := simulate(seed)
		traces[w.trace.Sum64()]++
	}
	if len(traces) != 3 {
		t.Fatalf("three seeds, twice each, gave %d histories", len(traces))
	}
}
