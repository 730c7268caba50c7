package charts

import (
	"cmp"
	"context"
	"time"
)

const (
	defaultPoints = 300
	maxPoints     = 1500
	defaultPoll   = 5 * time.Second
	day           = 24 * time.Hour
)

// Each of steps divides a day, and from a minute or an hour up is a whole number of them.
var steps = []time.Duration{
	time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 15 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day,
}

// RoundStep is the shortest round step that gives no more points than the range asks for.
func (r Range) RoundStep() time.Duration {
	points := min(max(cmp.Or(r.Points, defaultPoints), 1), maxPoints)
	least := max(r.Step, r.To.Sub(r.From)/time.Duration(points))
	for _, step := range steps {
		if step >= least {
			return step
		}
	}
	return min(least, 100*365*day).Truncate(day) + day
}

// extent is what the history holds. Retention and the poll interval are the collector's settings, so they
// are read off the tables.
type extent struct {
	asOf                    time.Time
	poll                    time.Duration
	destinations, consumers reach
	totals                  time.Time // This is the time of that table's oldest row.
}

// reach has the time of the oldest row in each grain.
type reach struct{ polls, minutes, hours time.Time }

func (held reach) oldest(g grain) time.Time {
	return map[grain]time.Time{polls: held.polls, minutes: held.minutes, hours: held.hours}[g]
}

// finest is the first grain that has all of a range that any has.
func (held reach) finest(r Range) grain {
	switch {
	case !lacks(r, held.polls, held.minutes, minutes) && !lacks(r, held.polls, held.hours, hours):
		return polls
	case !lacks(r, held.minutes, held.hours, hours):
		return minutes
	}
	return hours
}

const extentSQL = `SELECT
	least((SELECT nullIf(min(time), toDateTime(0)) FROM stored_stats), (SELECT minOrNull(time) FROM polls WHERE grain = 0)),
	least((SELECT nullIf(min(time), toDateTime(0)) FROM stored_minutes), (SELECT minOrNull(time) FROM polls WHERE grain = 60)),
	least((SELECT nullIf(min(time), toDateTime(0)) FROM stored_hours), (SELECT minOrNull(time) FROM polls WHERE grain = 3600)),
	(SELECT min(time) FROM stored_totals),
	(SELECT min(time) FROM subscription_stats), (SELECT min(time) FROM subscription_minutes), (SELECT min(time) FROM subscription_hours),
	(SELECT max(usual) FROM (
		SELECT arrayReduce('medianExact', arrayPopFront(arrayDifference(arraySort(groupArray(toUnixTimestamp64Milli(time)))))) AS usual
		FROM (SELECT broker, time FROM broker_stats ORDER BY time DESC LIMIT 200) GROUP BY broker HAVING count() > 3))`

func (h *History) measure(ctx context.Context) (extent, error) {
	h.mu.Lock()
	known := h.extent
	h.mu.Unlock()
	if time.Since(known.asOf) < 30*time.Second {
		return known, nil
	}
	row, err := h.Select(ctx, extentSQL, nil, 1)
	if err != nil {
		return extent{}, err
	}
	oldest := func(column int) time.Time {
		t, _ := row.Columns[column].Values[0].(time.Time)
		return t
	}
	millis, _ := row.Columns[7].Values[0].(float64)
	known = extent{time.Now(), cmp.Or(time.Duration(millis)*time.Millisecond, defaultPoll),
		reach{oldest(0), oldest(1), oldest(2)}, reach{oldest(4), oldest(5), oldest(6)}, oldest(3)}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.extent = known
	return known, nil
}

// lacks reports whether a table that begins at fine is without a part of the range that a roll-up has.
func lacks(r Range, fine, rollUp time.Time, of grain) bool {
	return rollUp.Unix() > 0 && (fine.Unix() <= 0 || r.From.Before(fine) && rollUp.Before(fine.Truncate(of.length)))
}

func (e extent) hasTotals(r Range) bool {
	return !lacks(r, e.totals, e.destinations.hours, hours) && !lacks(r, e.totals, e.destinations.minutes, minutes)
}

// plan chooses the step, which is no finer than a grain, and the coarsest grain that serves it.
func (e extent) plan(r Range, finest grain) (step time.Duration, table grain) {
	// A step must hold a poll even when that comes late, or a line would break where nothing was missed.
	r.Step = max(r.Step, e.poll*3/2, finest.length)
	step = r.RoundStep()
	switch {
	case step >= time.Hour:
		return step, hours
	case step >= time.Minute:
		return step, minutes
	}
	return step, polls
}
