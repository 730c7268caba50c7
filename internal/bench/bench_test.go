package bench

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestAChangeToAnyBitOrToTheLengthOfABodyIsSeen(t *testing.T) {
	b, sent := newBodies(100), stamp{producer: 3, sequence: 1 << 40, due: time.Hour}
	var head [stampLen]byte
	filler := b.write(&head, sent)
	body := slices.Concat(head[:], filler)
	if got, intact := b.read(body); !intact || got != sent {
		t.Fatalf("read %+v, intact %t", got, intact)
	}
	wrong := [][]byte{nil, body[:10], body[:99], append(slices.Clone(body), 0)}
	for bit := range 8 * len(body) {
		wrong = append(wrong, slices.Clone(body))
		wrong[len(wrong)-1][bit/8] ^= 1 << (bit % 8)
	}
	for _, each := range wrong {
		if _, intact := b.read(each); intact {
			t.Errorf("%x passes for %x", each, body)
		}
	}
	if _, intact := newBodies(100).read(body); intact {
		t.Error("a body passes in another run")
	}
}

func TestPercentilesAreWithinOnePercent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.SliceOfN(rapid.Int64Range(0, math.MaxInt64/2), 1, 200).Draw(t, "durations")
		var h histogram
		for _, d := range all {
			h.add(time.Duration(d))
		}
		slices.Sort(all)
		for _, percent := range []int{1, 50, 99, 100} {
			got, want := float64(h.percentile(float64(percent))), float64(all[(len(all)*percent+99)/100-1])
			if math.Abs(got-want) > want/100 {
				t.Fatalf("percentile %d is %v, want %v", percent, got, want)
			}
		}
	})
}

func TestASequenceSetKnowsRepeatsAndGapsAfterItHasForgottenItsStart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set sequenceSet
		seen, missing := map[int64]bool{}, int64(0)
		for range 20 {
			from := max(missing+rapid.Int64Range(-200, 100).Draw(t, "from"), 0)
			for n, end := from, from+rapid.Int64Range(1, 400).Draw(t, "run"); n < end; n++ {
				if set.add(n) == seen[n] {
					t.Fatalf("%d was seen before: %t", n, seen[n])
				}
				seen[n] = true
			}
			for seen[missing] {
				missing++
			}
			if got := set.firstMissing(); got != missing {
				t.Fatalf("the first missing is %d, want %d", got, missing)
			}
		}
	})
}
