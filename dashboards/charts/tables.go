package charts

import (
	"fmt"
	"strings"
	"time"
)

// destinationTable stands in a definition for the polls of destinations, in whichever form is cheapest to read.
const destinationTable = "<destinations>"

// totalsTable has, for each poll and sort of destination, a few rows that add up.
const totalsTable = "stored_totals"

// grain is a view with a row for each destination and each poll, minute or hour.
type grain struct {
	stored string        // This table is behind the view, and lacks the idle destinations.
	length time.Duration // The length is zero for a poll.
	// These tables have the same grain.
	waits, consumers string
}

var (
	polls   = grain{"stored_stats", 0, "wait_stats", "subscription_stats"}
	minutes = grain{"stored_minutes", time.Minute, "wait_minutes", "subscription_minutes"}
	hours   = grain{"stored_hours", time.Hour, "wait_hours", "subscription_hours"}
)

// sharedColumns are those that all grains have, and the one more that totalsTable has.
const sharedColumns = `toDateTime64(time, 3, 'UTC') AS time, broker, destination, depth, in_flight, consumers, producers, bytes, oldest_age_ms,
	seconds, depth_delta, enqueued_delta, dequeued_delta, expired_delta, redelivered_delta, dead_lettered_delta, if(consumers = 0, depth, 0) AS unserved`

// rows has one row for each destination and grain, or more for one that was idle for only a part of it.
func (g grain) rows(r Range) string {
	table := g.stored
	if g != polls {
		table += " FINAL"
	}
	return fmt.Sprintf("(SELECT %[1]s FROM (SELECT * FROM %[2]s WHERE %[3]s)\nUNION ALL SELECT %[1]s FROM (SELECT * FROM idle_stats WHERE grain = %.0[4]f AND %[3]s))",
		sharedColumns, table, r.bounds(), g.length.Seconds())
}

// merged has exactly one row for each destination and grain, as a sum over destinations needs.
func (g grain) merged(r Range) string {
	return `(SELECT time, broker, destination, max(depth) AS depth, max(in_flight) AS in_flight, max(consumers) AS consumers,
		max(producers) AS producers, max(bytes) AS bytes, max(oldest_age_ms) AS oldest_age_ms, sum(seconds) AS seconds,
		sum(depth_delta) AS depth_delta, sum(enqueued_delta) AS enqueued_delta, sum(dequeued_delta) AS dequeued_delta,
		sum(expired_delta) AS expired_delta, sum(redelivered_delta) AS redelivered_delta, sum(dead_lettered_delta) AS dead_lettered_delta,
		max(unserved) AS unserved FROM ` + g.rows(r) + " GROUP BY time, broker, destination)"
}

// bounds is a little wider than the range, in a form that every table's key can use.
func (r Range) bounds() string {
	return between(r.From.Unix(), r.To.Unix()+1)
}

// between matches the time from one Unix second until before another. Compared with a DateTime, ClickHouse's indexes
// take "before T" for "up to T - 1", and so lose the milliseconds in between.
func between(from, to int64) string {
	return fmt.Sprintf("time >= toDateTime64(%d, 3) AND time < toDateTime64(%d, 3)", max(from, 0), max(to, 0))
}

// idleSummary has one row for the part of each idle period that is in the range.
const idleSummary = `SELECT least(until, {to:DateTime64(3, 'UTC')}) AS time, broker, destination, depth, in_flight, consumers, producers, bytes,
	oldest_age_ms + if(depth > 0, dateDiff('millisecond', opened, time), 0), dateDiff('millisecond', greatest(opened, {from:DateTime64(3, 'UTC')}), time) / 1000,
	0, 0, 0, 0, redelivered_delta, 0, if(consumers = 0, depth, 0)
	FROM idle_destinations WHERE opened < time AND time >= {from:DateTime64(3, 'UTC')}`

// summary has the same sums and peaks over a range as rows has, in far fewer rows: it takes the whole hours
// from their roll-up, the whole minutes on either side from theirs, and only the rest from g.
func (g grain) summary(r Range) string {
	var parts []string
	var covered string // This condition matches the time that the coarser parts cover.
	for _, part := range []grain{hours, minutes, polls} {
		rows := "SELECT " + sharedColumns + " FROM (SELECT * FROM " + part.stored + " WHERE " + r.bounds()
		if covered != "" {
			rows += " AND NOT (" + covered + ")"
		}
		if part == g {
			parts = append(parts, rows+")")
			break
		}
		from, to := r.From.Add(part.length-1).Truncate(part.length), r.To.Truncate(part.length)
		if from.Before(to) {
			covered = between(from.Unix(), to.Unix())
			parts = append(parts, rows+" AND "+covered+")")
		}
	}
	return "(" + strings.Join(append(parts, idleSummary), "\nUNION ALL ") + ")"
}

func reading(table, statement string) string {
	return strings.ReplaceAll(statement, destinationTable, table)
}
