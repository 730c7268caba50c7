package history

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// A destination that is used again soon after it went idle must stay unchanged for longer the next time. So one that
// is used every few minutes is stored poll by poll, and none leaves more than a few periods an hour.
const (
	firstIdleAfter = time.Minute
	longPeriod     = time.Hour // This is also the longest that a destination must stay unchanged.
)

// IdleTracker turns the polls of one watch into rows. It stores a destination whose figures stay the same as one idle
// period, so that such a destination costs nothing at a poll, and need not even be reported.
type IdleTracker struct {
	watch  Watch
	index  map[string]int
	latest []DestinationStats // These rows have no Raw.
	states []idleState        // Each has the same index as its row in latest.
}

// idleState is what an IdleTracker knows of a destination besides its figures.
type idleState struct {
	present   bool // The destination had figures at the last poll.
	reported  bool // The poll under way has dealt with it.
	changed   time.Time
	idleAfter time.Duration // It must stay unchanged for this long to count as idle.
	idleSince time.Time     // This is zero unless the destination has an open period.
	idleAge   sql.NullInt64
}

// Ledger is the former name of IdleTracker.
type Ledger = IdleTracker

// NewLedger is the former name of NewIdleTracker.
var NewLedger = NewIdleTracker

// NewIdleTracker begins a watch.
func NewIdleTracker(broker string, firstPoll time.Time) *IdleTracker {
	return &IdleTracker{watch: Watch{Broker: broker, FirstPoll: firstPoll}, index: map[string]int{}}
}

// Watch is the period that has been observed. Its LastPoll is zero until a poll has ended.
func (tr *IdleTracker) Watch() Watch { return tr.watch }

// Created notes a destination that has come from nothing since the last poll, so that all its traffic counts.
func (tr *IdleTracker) Created(destination string) {
	if _, known := tr.index[destination]; !known && !tr.watch.LastPoll.IsZero() {
		tr.latest[tr.indexOf(destination)].Time = tr.watch.LastPoll
	}
}

func (tr *IdleTracker) indexOf(destination string) int {
	i, known := tr.index[destination]
	if !known {
		i = len(tr.latest)
		tr.index[destination] = i
		tr.latest = append(tr.latest, DestinationStats{Destination: destination})
		tr.states = append(tr.states, idleState{})
	}
	return i
}

// Report takes a destination's figures in the poll under way.
func (tr *IdleTracker) Report(row DestinationStats, to *Batch) {
	if i := tr.indexOf(row.Destination); !tr.states[i].reported {
		tr.enter(i, row, to)
	}
}

func (tr *IdleTracker) enter(i int, row DestinationStats, to *Batch) {
	last, a := &tr.latest[i], &tr.states[i]
	if !last.Time.IsZero() {
		row.Change = change(last, &row)
	}
	if !a.present || !sameFigures(last, &row) {
		tr.endPeriod(i, to)
		a.changed = row.Time
	} else if a.idleSince.IsZero() && row.Time.Sub(a.changed) > a.idleAfter {
		a.idleSince = last.Time
		a.idleAge = last.OldestAge
		to.addPeriod(tr.period(i))
	}
	if a.idleSince.IsZero() {
		to.addDestination(row)
	}
	a.present = true
	a.reported = true
	row.Raw = ""
	*last = row
}

func sameFigures(a, b *DestinationStats) bool {
	figures := func(row DestinationStats) DestinationStats {
		row.Time = time.Time{}
		row.Change = Change{}
		row.Raw = ""
		row.OldestAge.Int64 = 0
		return row
	}
	return figures(*a) == figures(*b)
}

// change is the difference between two polls. It is zero if a counter has fallen, since nobody knows how far it rose around its reset.
func change(from, to *DestinationStats) Change {
	c := Change{
		Seconds: to.Time.Sub(from.Time).Seconds(), DepthDelta: to.Depth - from.Depth,
		EnqueuedDelta: to.Enqueued - from.Enqueued, DequeuedDelta: to.Dequeued - from.Dequeued,
		ExpiredDelta: to.Expired - from.Expired, DeadLetteredDelta: to.DeadLettered - from.DeadLettered,
		RedeliveredDelta: sql.NullInt64{Int64: to.Redelivered.Int64 - from.Redelivered.Int64, Valid: to.Redelivered.Valid},
	}
	if min(c.EnqueuedDelta, c.DequeuedDelta, c.ExpiredDelta, c.DeadLetteredDelta, c.RedeliveredDelta.Int64) < 0 {
		return Change{}
	}
	return c
}

func (tr *IdleTracker) period(i int) IdlePeriod {
	row, a := &tr.latest[i], &tr.states[i]
	return IdlePeriod{
		Broker: row.Broker, Destination: row.Destination, FirstPoll: tr.watch.FirstPoll, Opened: a.idleSince,
		Depth: row.Depth, InFlight: row.InFlight, Consumers: row.Consumers, Producers: row.Producers, Bytes: row.Bytes, OldestAge: a.idleAge,
		Enqueued: row.Enqueued, Dequeued: row.Dequeued, Dispatched: row.Dispatched, Expired: row.Expired,
		Redelivered: row.Redelivered, DeadLettered: row.DeadLettered,
	}
}

func (tr *IdleTracker) endPeriod(i int, to *Batch) {
	a := &tr.states[i]
	if a.idleSince.IsZero() {
		return
	}
	period := tr.period(i)
	period.Closed = sql.NullTime{Time: tr.latest[i].Time, Valid: true}
	to.addPeriod(period)
	a.idleAfter = min(max(4*a.idleAfter, firstIdleAfter), longPeriod)
	if period.Closed.Time.Sub(a.idleSince) >= longPeriod {
		a.idleAfter = 0
	}
	a.idleSince = time.Time{}
}

// Missing notes that the poll under way has no figures of a destination. It keeps its last ones, to compare the next with.
func (tr *IdleTracker) Missing(destination string, to *Batch) {
	if i := tr.indexOf(destination); !tr.states[i].reported {
		tr.endPeriod(i, to)
		tr.states[i].present = false
		tr.states[i].reported = true
	}
}

// Removed forgets a destination.
func (tr *IdleTracker) Removed(destination string, to *Batch) {
	i, known := tr.index[destination]
	if !known {
		return
	}
	tr.endPeriod(i, to)
	end := len(tr.latest) - 1
	tr.latest[i] = tr.latest[end]
	tr.states[i] = tr.states[end]
	tr.index[tr.latest[end].Destination] = i
	tr.latest = tr.latest[:end]
	tr.states = tr.states[:end]
	delete(tr.index, destination)
}

// Silence says why a poll has not mentioned a destination.
type Silence int

// The meanings of silence.
const (
	MeansMissing Silence = iota
	MeansUnchanged
	MeansRemoved
)

// EndPoll completes a poll. The result has the figures of all that are present, until the IdleTracker is next used.
func (tr *IdleTracker) EndPoll(now time.Time, silence func(destination string) Silence, to *Batch) []DestinationStats {
	idle, present := idleTotals{}, 0
	var removed []string
	for i := range tr.latest {
		row, a := &tr.latest[i], &tr.states[i]
		switch meaning := silence(row.Destination); {
		case a.reported:
		case meaning == MeansUnchanged && a.present:
			tr.enter(i, row.later(now), to)
		case meaning == MeansRemoved:
			removed = append(removed, row.Destination)
			fallthrough
		default:
			tr.Missing(row.Destination, to)
		}
		if !a.idleSince.IsZero() {
			idle.add(row)
		}
		a.reported = false
		if a.present {
			tr.swap(i, present)
			present++
		}
	}
	for _, destination := range removed {
		tr.Removed(destination, to)
	}
	for _, totals := range idle {
		to.IdleTotals = append(to.IdleTotals, *totals)
	}
	to.Polls = append(to.Polls, tr.polls(now)...)
	tr.watch.LastPoll = now
	to.Watches = append(to.Watches, tr.watch)
	return tr.latest[:present]
}

func (tr *IdleTracker) swap(i, j int) {
	if i != j {
		tr.latest[i], tr.latest[j] = tr.latest[j], tr.latest[i]
		tr.states[i], tr.states[j] = tr.states[j], tr.states[i]
		tr.index[tr.latest[i].Destination] = i
		tr.index[tr.latest[j].Destination] = j
	}
}

// later returns the row that the destination will have at a later time if nothing happens to it.
func (row *DestinationStats) later(now time.Time) DestinationStats {
	next := *row
	next.Time = now
	if row.Depth > 0 && row.OldestAge.Valid {
		next.OldestAge.Int64 += now.UnixMilli() - row.Time.UnixMilli()
	}
	return next
}

func (tr *IdleTracker) polls(now time.Time) (rows []Poll) {
	if tr.watch.LastPoll.IsZero() {
		return nil
	}
	for _, grain := range []time.Duration{0, time.Minute, time.Hour} {
		rows = append(rows, Poll{Grain: uint16(grain.Seconds()), Time: now.Truncate(grain), Broker: tr.watch.Broker,
			FirstPoll: tr.watch.FirstPoll, Began: tr.watch.LastPoll, Ended: now})
	}
	return rows
}

// idleTotals sums up the idle destinations of a poll, by sort.
type idleTotals map[string]*Totals

func (all idleTotals) add(row *DestinationStats) {
	sort, _, _ := strings.Cut(row.Destination, ":")
	t := all[sort]
	if t == nil {
		t = &Totals{Time: row.Time, Broker: row.Broker, Destination: sort + "://", Change: row.Change}
		all[sort] = t
	}
	t.Depth += row.Depth
	t.InFlight += row.InFlight
	t.Consumers += row.Consumers
	t.Producers += row.Producers
	t.Bytes += row.Bytes
	if row.Consumers == 0 {
		t.Unserved += row.Depth
	}
	if row.OldestAge.Valid {
		t.OldestAge = sql.NullInt64{Int64: max(t.OldestAge.Int64, row.OldestAge.Int64), Valid: true}
	}
}

// closeOldPeriods ends the periods that earlier watches have left open, so that they expire in time.
func closeOldPeriods(ctx context.Context, conn clickhouse.Conn, watches []Watch) error {
	for _, w := range watches {
		if !w.FirstPoll.Equal(w.LastPoll) {
			continue
		}
		err := conn.Exec(ctx, `INSERT INTO sluice.idle_periods
			SELECT period.* REPLACE (greatest(opened, last_poll) AS closed)
			FROM (SELECT * FROM sluice.idle_periods FINAL WHERE closed IS NULL AND broker = ? AND first_poll < fromUnixTimestamp64Milli(?)) AS period
			JOIN (SELECT * FROM sluice.watches FINAL) AS watch USING (broker, first_poll)`, w.Broker, w.FirstPoll.UnixMilli())
		if err != nil {
			return err
		}
	}
	return nil
}
