package dispatch

import (
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/internal/stats"
)

// A rate is over the time since an earlier reading, which is this old at least and at most, in milliseconds.
const (
	shortestRateSpan = 900
	usualRateSpan    = 4000
	longestRateSpan  = 30_000
)

// Rates is how many messages a destination takes and gives each second.
type Rates struct{ In, Out float64 }

// meter finds a destination's rates from its counters. It is read only when an operator looks, so it costs messages nothing.
type meter struct{ older, newer reading }

type reading struct{ time, in, out int64 }

// read returns nil unless the meter has been read a little earlier.
func (m *meter) read(now int64, f *stats.Figures) *Rates {
	latest := reading{now, f.Counters[state.Enqueued], f.Counters[state.Dequeued]}
	// A topic's counters fall when a subscription goes.
	if now-m.newer.time > longestRateSpan || latest.in < m.newer.in || latest.out < m.newer.out {
		*m = meter{latest, latest}
	} else if now-m.newer.time >= usualRateSpan {
		*m = meter{m.newer, latest}
	}
	span := now - m.older.time
	if span < shortestRateSpan {
		return nil
	}
	return &Rates{In: float64(latest.in-m.older.in) * 1000 / float64(span), Out: float64(latest.out-m.older.out) * 1000 / float64(span)}
}
