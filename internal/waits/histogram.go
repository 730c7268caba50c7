// Package waits measures how long messages wait, in histograms that add up over time, queues and shards.
//
// A queue keeps only its last two windows of a minute each. So an idle one has nothing to keep or to report, and a
// reader that polls can tell exactly what is new, whichever leader counted it.
package waits

import (
	"cmp"
	"iter"
	"math"
	"math/bits"
	"slices"
)

// Each doubling of a wait has 1<<precision buckets, so a bucket's bound is at most an eighth above any wait in it.
const precision = 3

// Histogram counts waits in milliseconds. It has only the buckets that are in use. The zero value is empty.
type Histogram struct {
	buckets []bucket // in rising order
	last    int      // the bucket that was counted in last, which is the likeliest next
}

type bucket struct {
	longest int64 // It also says which bucket this is.
	count   int64
}

// bound is the longest wait that shares a bucket with this one.
func bound(wait int64) int64 {
	return wait | (1<<max(bits.Len64(uint64(wait))-1-precision, 0) - 1)
}

// Add counts one wait. A negative one, from a clock that was set back, counts as none.
func (h *Histogram) Add(wait int64) { h.add(bucket{max(wait, 0), 1}) }

func (h *Histogram) add(b bucket) {
	if h.last >= len(h.buckets) || bound(h.buckets[h.last].longest) != bound(b.longest) {
		var found bool
		h.last, found = h.find(b.longest)
		if !found {
			h.buckets = slices.Insert(h.buckets, h.last, bucket{})
		}
	}
	at := &h.buckets[h.last]
	at.longest = max(at.longest, b.longest)
	at.count += b.count
}

func (h *Histogram) find(wait int64) (at int, found bool) {
	return slices.BinarySearchFunc(h.buckets, bound(wait), func(b bucket, wanted int64) int { return cmp.Compare(bound(b.longest), wanted) })
}

// addSince adds what later has counted since it was earlier.
func (h *Histogram) addSince(later, earlier *Histogram) {
	for _, b := range later.buckets {
		if at, found := earlier.find(b.longest); found {
			b.count -= earlier.buckets[at].count
		}
		if b.count > 0 {
			h.add(b)
		}
	}
}

// Buckets yields the bound and the count of each that is in use.
func (h *Histogram) Buckets() iter.Seq2[uint64, uint64] {
	return func(yield func(bound, count uint64) bool) {
		for _, b := range h.buckets {
			if !yield(uint64(bound(b.longest)), uint64(b.count)) {
				return
			}
		}
	}
}

// Count is the number of waits.
func (h *Histogram) Count() (count int64) {
	for _, b := range h.buckets {
		count += b.count
	}
	return count
}

// Quantile is a wait that this share of them did not exceed. For 1 it is the longest, and it is zero if there are none.
func (h *Histogram) Quantile(share float64) int64 {
	rank := int64(math.Ceil(share * float64(h.Count())))
	for _, b := range h.buckets {
		rank -= b.count
		if rank <= 0 {
			return b.longest
		}
	}
	return 0
}
