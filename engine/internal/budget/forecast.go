package budget

import (
	"math"
	"slices"
	"time"
)

const (
	forecastStep = 10 * time.Second
	// A trend must hold from each of so many parts of its time to the next, so that one large write is none.
	trendParts = 4
	// longestPart, in steps, makes the longest trend 43 minutes.
	longestPart = 64
	// A trend is believed for so many times as long as it has lasted. So a short burst foretells only a near end.
	trendReach = 30
)

// forecast works out when the room on a disk will run out. It goes by the most room in each step, since a log that
// grows and is reclaimed by turns fills nothing.
type forecast struct {
	peaks     []int64 // of the steps that have ended, oldest first
	peak      int64
	stepBegan time.Time
}

// add takes a measurement, and reports whether that has ended a step.
func (f *forecast) add(now time.Time, room int64) (ended bool) {
	switch passed := now.Sub(f.stepBegan); {
	case passed < forecastStep:
		f.peak = max(f.peak, room)
		return false
	case passed < 2*forecastStep:
		f.peaks = append(f.peaks[max(0, len(f.peaks)+1-trendParts*longestPart):], f.peak)
	default: // Nothing was measured for a while.
		f.peaks = nil
	}
	f.peak = room
	f.stepBegan = now
	return true
}

// timeLeft is zero unless the disk is filling. The shortest trend that reaches the end counts, since it is the latest.
func (f *forecast) timeLeft() time.Duration {
	for steps := 1; trendParts*steps <= len(f.peaks); steps *= 2 {
		part := time.Duration(steps) * forecastStep
		if loss := leastLoss(f.peaks[len(f.peaks)-trendParts*steps:], steps); loss > 0 {
			if parts := float64(f.peak) / float64(loss); parts <= trendReach*trendParts {
				return max(time.Duration(parts*float64(part)), time.Second)
			}
		}
	}
	return 0
}

// leastLoss is the least by which the room has fallen from one run of steps to the next.
func leastLoss(peaks []int64, steps int) int64 {
	least := int64(math.MaxInt64)
	for ; len(peaks) > steps; peaks = peaks[steps:] {
		least = min(least, slices.Max(peaks[:steps])-slices.Max(peaks[steps:2*steps]))
	}
	return least
}
