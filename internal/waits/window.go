package waits

import (
	"errors"
	"slices"

	"github.com/sluicemq/sluice/engine/packed"
)

// Stage is a part of a message's way through its queue.
type Stage int

// The stages.
const (
	Delivery        Stage = iota // from its arrival to its first delivery
	Acknowledgement              // from its last delivery to its acknowledgement
)

func (s Stage) String() string { return [...]string{"delivery", "acknowledgement"}[s] }

// Stages has a histogram for each.
type Stages [Acknowledgement + 1]Histogram

const (
	windowLength = 60_000
	// Life is for how many milliseconds from its start a window is reported. A reader that polls more often than
	// once a minute thus sees each when it is complete.
	Life = 2 * windowLength
)

// Window is the waits that have ended within a minute.
type Window struct {
	Start int64 // when the first did, in Unix milliseconds
	Stages
}

// Recent is a queue's latest windows.
type Recent struct{ present, previous Window }

// Add counts a wait that ends now.
func (r *Recent) Add(stage Stage, wait, now int64) {
	if !r.present.within(windowLength, now) {
		r.previous = r.present
		r.present = Window{Start: now}
	}
	r.present.Stages[stage].Add(wait)
}

// within is false for a window that begins in the future, since the clock has then been set back.
func (w *Window) within(length, now int64) bool { return uint64(now-w.Start) < uint64(length) }

// Report is any number of encoded windows. Two are merged by joining them.
type Report string

// Report is empty once the queue has been idle for a while.
func (r *Recent) Report(now int64) Report {
	var out packed.Writer
	for _, w := range []*Window{&r.previous, &r.present} {
		if !w.within(Life, now) {
			continue
		}
		out = out.Int(w.Start)
		for _, h := range w.Stages {
			out = out.Uint(uint64(len(h.buckets)))
			for _, b := range h.buckets {
				out = out.Int(b.longest).Int(b.count)
			}
		}
	}
	return Report(out)
}

// Windows decodes a report.
func (r Report) Windows() (all []Window, err error) {
	in := packed.NewReader([]byte(r))
	for in.More() {
		w := Window{Start: in.Int()}
		for stage := range w.Stages {
			for range in.Count() {
				w.Stages[stage].add(bucket{longest: max(in.Int(), 0), count: max(in.Int(), 0)})
			}
		}
		all = append(all, w)
	}
	if in.Failed() {
		return nil, errors.New("the histograms of waits are malformed")
	}
	return all, nil
}

// Sum adds up some windows, less what an earlier report had of them.
func Sum(windows, earlier []Window) (sum Stages) {
	for _, w := range windows {
		var seen Stages
		if i := slices.IndexFunc(earlier, func(e Window) bool { return e.Start == w.Start }); i >= 0 {
			seen = earlier[i].Stages
		}
		for stage := range sum {
			sum[stage].addSince(&w.Stages[stage], &seen[stage])
		}
	}
	return sum
}
