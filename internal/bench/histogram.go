package bench

import (
	"math"
	"math/bits"
	"time"
)

// steps is the number of buckets from one power of two to the next, so a percentile is right within 1%.
const (
	stepBits = 7
	steps    = 1 << stepBits
)

// histogram counts durations.
type histogram struct {
	count   int64
	buckets [64 * steps]int64
}

func (h *histogram) add(d time.Duration) {
	n := uint64(max(d, 0))
	dropped := bits.Len64(n >> (stepBits + 1))
	h.buckets[dropped*steps+int(n>>dropped)]++
	h.count++
}

// percentile is the middle of the bucket that so many percent do not exceed, or zero if nothing was counted.
func (h *histogram) percentile(percent float64) time.Duration {
	left := int64(math.Ceil(float64(h.count) * percent / 100))
	for i, n := range &h.buckets {
		left -= n
		if left <= 0 {
			dropped := max(i/steps-1, 0)
			return time.Duration(i-dropped*steps)<<dropped + 1<<dropped/2
		}
	}
	return 0
}
