package waits

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestQuantilesAreAtMostAnEighthTooHigh(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.SliceOfN(rapid.Int64Range(0, 1<<40), 1, 300).Draw(t, "waits")
		var h Histogram
		for _, wait := range all {
			h.Add(wait)
		}
		slices.Sort(all)
		for _, share := range []float64{0.5, 0.99} {
			exact := all[int(math.Ceil(share*float64(len(all))))-1]
			if got := h.Quantile(share); got < exact || got > exact+exact/8 {
				t.Fatalf("quantile %v is %d, want about %d", share, got, exact)
			}
		}
		if got := h.Quantile(1); got != all[len(all)-1] {
			t.Fatalf("the longest is %d, want %d", got, all[len(all)-1])
		}
	})
}

func TestReaderThatPollsCountsEachWaitOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var r Recent
		var seen []Window
		var added, read int64
		now := int64(1_700_000_000_000)
		for range 50 {
			for range rapid.IntRange(0, 4).Draw(t, "waits") {
				now += rapid.Int64Range(1, 10_000).Draw(t, "pause")
				r.Add(Delivery, rapid.Int64Range(0, 40).Draw(t, "wait"), now)
				added++
			}
			now += rapid.Int64Range(1, 15_000).Draw(t, "pause")
			windows, err := r.Report(now).Windows()
			news := Sum(windows, seen)
			read += news[Delivery].Count()
			if err != nil || read != added {
				t.Fatalf("read %d of %d: %v", read, added, err)
			}
			seen = windows
			if rapid.IntRange(0, 9).Draw(t, "failover") == 0 {
				r = Recent{}
			}
		}
		if report := r.Report(now + Life); report != "" {
			t.Fatalf("an idle queue reports %q", report)
		}
	})
}

func TestTruncatedReportIsRefused(t *testing.T) {
	var r Recent
	r.Add(Acknowledgement, 500, 1e12)
	whole := r.Report(1e12)
	if _, err := whole[:len(whole)-1].Windows(); err == nil {
		t.Error("it was read")
	}
}
