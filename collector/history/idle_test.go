package history

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

func unchanged(string) Silence { return MeansUnchanged }

func TestCounterResetGivesNoRateRatherThanAWrongOne(t *testing.T) {
	before := DestinationStats{Time: time.Unix(0, 0), Depth: 9, Enqueued: 100, Dequeued: 91}
	after := DestinationStats{Time: time.Unix(5, 0), Depth: 4, Enqueued: 110, Dequeued: 106}
	if got, want := change(&before, &after), (Change{Seconds: 5, DepthDelta: -5, EnqueuedDelta: 10, DequeuedDelta: 15}); got != want {
		t.Errorf("got %+v", got)
	}
	after.Dequeued = 3
	if got := change(&before, &after); got != (Change{}) {
		t.Errorf("across a reset: %+v", got)
	}
}

func TestIdleDestinationsAddNoRowsToAPoll(t *testing.T) {
	now := time.Now()
	tracker := NewIdleTracker("a", now)
	for i := range 100 {
		tracker.Report(DestinationStats{Time: now, Destination: fmt.Sprint("queue://", i), Depth: 1}, new(Batch))
	}
	for poll := range 5 {
		var b Batch
		present := tracker.EndPoll(now.Add(time.Duration(poll)*time.Second), unchanged, &b)
		if rows := len(b.Destinations) + len(b.IdlePeriods); len(present) != 100 || poll > 1 && rows > 0 {
			t.Errorf("poll %d has %d destinations in %d rows", poll, len(present), rows)
		}
	}
}

// twin polls queues that are more or less busy. Broker "full" gets a row for each at each poll, and "lean" goes through an IdleTracker.
type twin struct {
	random  *rand.Rand
	queues  map[string]DestinationStats
	tracker *IdleTracker
	rows    Batch
}

// changeChance is the chance, at each poll, that a queue changes.
var changeChance = map[string]float64{"queue://busy": 1, "queue://often": 0.3, "queue://rare": 0.02, "queue://still": 0, "queue://gone": 0, "topic://still": 0}

func (w *twin) poll(now time.Time, first bool) {
	for name, last := range w.queues {
		row := last.later(now)
		changes := w.random.Float64() < changeChance[name]
		if changes {
			row.Enqueued += 3
			row.Depth += w.random.Int64N(3)
			row.Consumers = w.random.Int64N(2)
		}
		if changes || first {
			row.Broker = "lean"
			row.Change = Change{}
			w.tracker.Report(row, &w.rows)
		}
		row.Broker = "full"
		row.Change = change(&last, &row)
		if first {
			row.Change = Change{}
		}
		w.queues[name] = row
		w.rows.Destinations = append(w.rows.Destinations, row)
	}
	w.tracker.EndPoll(now, unchanged, &w.rows)
	full := w.tracker.Watch()
	full.Broker = "full"
	w.rows.Watches = append(w.rows.Watches, full)
}

func TestViewsShowIdleDestinationsAsIfEachPollWereStored(t *testing.T) {
	t.Parallel()
	const interval, polls = 20 * time.Second, 600
	start := time.Now().Truncate(time.Second).Add(-polls * interval)
	w := twin{random: rand.New(rand.NewPCG(1, 2)), queues: map[string]DestinationStats{}}
	for name := range changeChance {
		w.queues[name] = DestinationStats{Time: start, Destination: name, Depth: 7, Bytes: 70,
			OldestAge: sql.NullInt64{Int64: 1000, Valid: true}, Redelivered: sql.NullInt64{Valid: name != "topic://still"}}
	}
	for i := range polls + 1 {
		now, first := start.Add(time.Duration(i)*interval), i == 0 || i == 350
		if first {
			w.tracker = NewIdleTracker("lean", now)
		}
		if i == 400 {
			delete(w.queues, "queue://gone")
			w.tracker.Removed("queue://gone", &w.rows)
		}
		if i < 300 || i >= 350 { // The collector is down in between.
			w.poll(now, first)
		}
	}
	r := newRig(t, clickhouse.HTTP)
	recorder, _ := r.record()
	r.write(recorder, w.rows)
	r.expect("SELECT count() FROM sluice.brokers WHERE watched", "2")

	const summed = `time, destination, max(depth), max(consumers), max(bytes), max(oldest_age_ms), sum(seconds), sum(enqueued_delta), sum(redelivered_delta)`
	for view, columns := range map[string]string{
		"destination_stats": "* EXCEPT broker", "destination_totals": "* EXCEPT broker", "destination_minutes": summed, "destination_hours": summed,
		"destinations_now": "destination, time, depth, consumers, oldest_age_seconds, redelivered, in_rate = 0, redelivery_rate",
	} {
		of := func(broker string) string {
			if columns == summed {
				return fmt.Sprintf("(SELECT %s FROM sluice.%s WHERE broker = '%s' GROUP BY time, destination)", columns, view, broker)
			}
			return fmt.Sprintf("(SELECT %s FROM sluice.%s WHERE broker = '%s')", columns, view, broker)
		}
		r.expect("SELECT count() >= 5 AND count() = (SELECT count() FROM "+of("lean")+") FROM "+of("full"), "1")
		r.expect("SELECT groupArray(3)(toString(tuple(*))) FROM ("+of("full")+" EXCEPT "+of("lean")+")", "[]")
	}
	r.expect("SELECT count() FROM sluice.stored_stats WHERE broker = 'lean' AND destination = 'queue://still'", "2")
	r.expect("SELECT count() < 12 FROM sluice.idle_periods FINAL WHERE destination = 'queue://often'", "1")
	r.expect("SELECT count(), count(closed) FROM sluice.idle_periods FINAL WHERE destination = 'queue://still'", "(2,1)")
}
