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
	firstPatience = time.Minute
	longPeriod    = time.Hour // also the most patience
)

// Ledger turns the polls of one watch into rows. It stores a destination whose figures stay the same as one idle
// period, so that such a destination costs nothing at a poll, and need not even be reported.
type Ledger struct {
	watch    Watch
	places   map[string]int
	latest   []DestinationStats // without Raw
	accounts []account          // in the same places
}

// account is what a Ledger knows of a destination besides its figures.
type account struct {
	present   bool // at the last poll
	reported  bool // in the poll under way
	changed   time.Time
	patience  time.Duration
	idleSince time.Time // zero unless it has an open period
	idleAge   sql.NullInt64
}

// NewLedger begins a watch.
func NewLedger(broker string, firstPoll time.Time) *Ledger {
	return &Ledger{watch: Watch{Broker: broker, FirstPoll: firstPoll}, places: map[string]int{}}
}

// Watch is the period that has been observed. Its LastPoll is zero until a poll has ended.
func (l *Ledger) Watch() Watch { return l.watch }

// Created notes a destination that has come from nothing since the last poll, so that all its traffic counts.
func (l *Ledger) Created(destination string) {
	if _, known := l.places[destination]; !known && !l.watch.LastPoll.IsZero() {
		l.latest[l.place(destination)].Time = l.watch.LastPoll
	}
}

func (l *Ledger) place(destination string) int {
	i, known := l.places[destination]
	if !known {
		i = len(l.latest)
		l.places[destination] = i
		l.latest, l.accounts = append(l.latest, DestinationStats{Destination: destination}), append(l.accounts, account{})
	}
	return i
}

// Report takes a destination's figures in the poll under way.
func (l *Ledger) Report(row DestinationStats, to *Batch) {
	if i := l.place(row.Destination); !l.accounts[i].reported {
		l.enter(i, row, to)
	}
}

func (l *Ledger) enter(i int, row DestinationStats, to *Batch) {
	last, a := &l.latest[i], &l.accounts[i]
	if !last.Time.IsZero() {
		row.Change = change(last, &row)
	}
	if !a.present || !sameFigures(last, &row) {
		l.endPeriod(i, to)
		a.changed = row.Time
	} else if a.idleSince.IsZero() && row.Time.Sub(a.changed) > a.patience {
		a.idleSince, a.idleAge = last.Time, last.OldestAge
		to.addPeriod(l.period(i))
	}
	if a.idleSince.IsZero() {
		to.addDestination(row)
	}
	a.present, a.reported = true, true
	row.Raw = ""
	*last = row
}

func sameFigures(a, b *DestinationStats) bool {
	figures := func(row DestinationStats) DestinationStats {
		row.Time, row.Change, row.Raw, row.OldestAge.Int64 = time.Time{}, Change{}, "", 0
		return row
	}
	return figures(*a) == figures(*b)
}

// change is zero if a counter has fallen: by how much it rose before and after its reset, nobody knows.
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

func (l *Ledger) period(i int) IdlePeriod {
	row, a := &l.latest[i], &l.accounts[i]
	return IdlePeriod{
		Broker: row.Broker, Destination: row.Destination, FirstPoll: l.watch.FirstPoll, Opened: a.idleSince,
		Depth: row.Depth, InFlight: row.InFlight, Consumers: row.Consumers, Producers: row.Producers, Bytes: row.Bytes, OldestAge: a.idleAge,
		Enqueued: row.Enqueued, Dequeued: row.Dequeued, Dispatched: row.Dispatched, Expired: row.Expired,
		Redelivered: row.Redelivered, DeadLettered: row.DeadLettered,
	}
}

func (l *Ledger) endPeriod(i int, to *Batch) {
	a := &l.accounts[i]
	if a.idleSince.IsZero() {
		return
	}
	period := l.period(i)
	period.Closed = sql.NullTime{Time: l.latest[i].Time, Valid: true}
	to.addPeriod(period)
	a.patience = min(max(4*a.patience, firstPatience), longPeriod)
	if period.Closed.Time.Sub(a.idleSince) >= longPeriod {
		a.patience = 0
	}
	a.idleSince = time.Time{}
}

// Missing notes that the poll under way has no figures of a destination. It keeps its last ones, to compare the next with.
func (l *Ledger) Missing(destination string, to *Batch) {
	if i := l.place(destination); !l.accounts[i].reported {
		l.endPeriod(i, to)
		l.accounts[i].present, l.accounts[i].reported = false, true
	}
}

// Removed forgets a destination.
func (l *Ledger) Removed(destination string, to *Batch) {
	i, known := l.places[destination]
	if !known {
		return
	}
	l.endPeriod(i, to)
	end := len(l.latest) - 1
	l.latest[i], l.accounts[i], l.places[l.latest[end].Destination] = l.latest[end], l.accounts[end], i
	l.latest, l.accounts = l.latest[:end], l.accounts[:end]
	delete(l.places, destination)
}

// Silence is what it means that a poll has not mentioned a destination.
type Silence int

// The meanings of silence.
const (
	MeansMissing Silence = iota
	MeansUnchanged
	MeansRemoved
)

// EndPoll completes a poll. The result has the figures of all that are present, until the Ledger is next used.
func (l *Ledger) EndPoll(now time.Time, silence func(destination string) Silence, to *Batch) []DestinationStats {
	idle, present := idleTotals{}, 0
	var removed []string
	for i := range l.latest {
		row, a := &l.latest[i], &l.accounts[i]
		switch meaning := silence(row.Destination); {
		case a.reported:
		case meaning == MeansUnchanged && a.present:
			l.enter(i, row.later(now), to)
		case meaning == MeansRemoved:
			removed = append(removed, row.Destination)
			fallthrough
		default:
			l.Missing(row.Destination, to)
		}
		if !a.idleSince.IsZero() {
			idle.add(row)
		}
		a.reported = false
		if a.present {
			l.swap(i, present)
			present++
		}
	}
	for _, destination := range removed {
		l.Removed(destination, to)
	}
	for _, totals := range idle {
		to.IdleTotals = append(to.IdleTotals, *totals)
	}
	to.Polls = append(to.Polls, l.polls(now)...)
	l.watch.LastPoll = now
	to.Watches = append(to.Watches, l.watch)
	return l.latest[:present]
}

func (l *Ledger) swap(i, j int) {
	if i != j {
		l.latest[i], l.latest[j], l.accounts[i], l.accounts[j] = l.latest[j], l.latest[i], l.accounts[j], l.accounts[i]
		l.places[l.latest[i].Destination], l.places[l.latest[j].Destination] = i, j
	}
}

// later is the row of a destination to which nothing happens until a time.
func (row *DestinationStats) later(now time.Time) DestinationStats {
	next := *row
	next.Time = now
	if row.Depth > 0 && row.OldestAge.Valid {
		next.OldestAge.Int64 += now.UnixMilli() - row.Time.UnixMilli()
	}
	return next
}

func (l *Ledger) polls(now time.Time) (rows []Poll) {
	if l.watch.LastPoll.IsZero() {
		return nil
	}
	for _, grain := range []time.Duration{0, time.Minute, time.Hour} {
		rows = append(rows, Poll{Grain: uint16(grain.Seconds()), Time: now.Truncate(grain), Broker: l.watch.Broker,
			FirstPoll: l.watch.FirstPoll, Began: l.watch.LastPoll, Ended: now})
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
