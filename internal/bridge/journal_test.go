package bridge

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// crashThrough moves messages, which are their own fingerprints, by the steps of a pump that keeps dying at a random one.
// The source misses a random part of the last acknowledgements. It returns what a target that drops repeats has stored.
func crashThrough(t *testing.T, random *rand.Rand, source []uint64) (stored []uint64) {
	path, keys := filepath.Join(t.TempDir(), "keys"), map[uint64]bool{}
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	for delivered := 0; len(source) > 0; {
		j := &journal{path: path}
		var given []uint64
		sent, acked, fresh := 0, 0, delivered
		for range random.IntN(40) {
			switch random.IntN(3) {
			case 0:
				for range min(random.IntN(5), len(source)-len(given)) {
					key, err := j.keyFor(source[len(given)], len(given) >= fresh)
					must(err)
					given = append(given, key)
					must(j.save())
				}
			case 1:
				for until := sent + random.IntN(len(given)-sent+1); sent < until; sent++ {
					if !keys[given[sent]] {
						keys[given[sent]], stored = true, append(stored, source[sent])
					}
				}
			case 2:
				if count := min(sent, len(given)-1) - acked; count > 0 {
					must(j.acknowledging(count))
					acked += count
				}
			}
		}
		heard := random.IntN(acked + 1)
		if sent == len(source) && acked == sent-1 {
			must(j.clear())
			heard = sent
		}
		j.close()
		delivered = max(delivered, len(given)+random.IntN(3)) - heard // The source had sent more than the pump has seen.
		source = source[heard:]
	}
	return stored
}

func TestAJournalRepeatsNoDistinctMessageAndLosesNoneThatAreAlike(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		var distinct, alike []uint64
		for i := range uint64(30) {
			distinct, alike = append(distinct, i), append(alike, random.Uint64N(1+seed%3))
		}
		if stored := crashThrough(t, random, distinct); !slices.Equal(stored, distinct) {
			t.Fatalf("seed %d stored %v", seed, stored)
		}
		balance := map[uint64]int{}
		for _, m := range crashThrough(t, random, alike) {
			balance[m]++
		}
		for _, m := range alike {
			balance[m]--
			if balance[m] < 0 {
				t.Fatalf("seed %d lost a message %d of %v", seed, m, alike)
			}
		}
	}
}

func TestAJournalWhoseLastWriteIsTornHasTheKeysBeforeIt(t *testing.T) {
	j := &journal{path: filepath.Join(t.TempDir(), "keys")}
	first, _ := j.keyFor(1, true)
	if err := j.save(); err != nil {
		t.Fatal(err)
	}
	_, _ = j.keyFor(2, true)
	if err := j.save(); err != nil {
		t.Fatal(err)
	}
	j.close()
	data, _ := os.ReadFile(j.path)
	data[20]++
	if err := os.WriteFile(j.path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	j = &journal{path: j.path}
	defer j.close()
	if again, err := j.keyFor(1, false); again != first || err != nil || len(j.entries) != 1 {
		t.Errorf("got the key %d of %v (%v), want %d alone", again, j.entries, err, first)
	}
}
