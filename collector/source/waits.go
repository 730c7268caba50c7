package source

import (
	"encoding/base64"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/collector/alert"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/internal/waits"
)

// waitReports has the latest report of each queue that has been busy lately.
type waitReports struct {
	byQueue map[string]waitReport
	// An earlier session may have recorded any window that began up to this time.
	resumed time.Time
}

type waitReport struct {
	windows []waits.Window
	polled  time.Time
}

// addWaits records what is new in a queue's report.
func (w *session) addWaits(queue, encoded string) {
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	var windows []waits.Window
	if err == nil {
		windows, err = waits.Report(data).Windows()
	}
	if err != nil {
		w.warnOnce("unreadable wait times are skipped", "error", err)
		return
	}
	last, known := w.waits.byQueue[queue]
	if !known {
		last.windows = slices.DeleteFunc(slices.Clone(windows), func(window waits.Window) bool { return window.Start > w.waits.resumed.UnixMilli() })
	}
	w.waits.byQueue[queue] = waitReport{windows, w.round.Time}
	recent := waits.Sum(windows, nil)
	for stage, news := range waits.Sum(windows, last.windows) {
		if news.Count() == 0 {
			continue
		}
		w.rows.AddWaits(history.Waits{Time: w.round.Time, Broker: w.name, Destination: queue, Stage: waits.Stage(stage).String(),
			Histogram: maps.Collect(news.Buckets()), Longest: news.Quantile(1)})
		p99 := time.Duration(recent[stage].Quantile(0.99)) * time.Millisecond
		w.round.Waits = append(w.round.Waits, alert.Wait{Queue: queue, Stage: waits.Stage(stage), P99: p99})
	}
}

// forgetOld drops the reports whose windows the broker has dropped too.
func (all *waitReports) forgetOld(now time.Time) {
	maps.DeleteFunc(all.byQueue, func(_ string, r waitReport) bool { return now.Sub(r.polled) > 2*waits.Life*time.Millisecond })
}
