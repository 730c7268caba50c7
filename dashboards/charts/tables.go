package charts

import (
	"fmt"
	"strings"
	"time"
)

// destinationTable stands in a definition for the polls of destinations, in whichever form is cheapest to read.
const destinationTable = "<destinations>"

// totalsTable has a row for each poll and sort of destination.
const totalsTable = "destination_totals"

// grain is a table with a row for each destination and so much time.
type grain struct {
	table  string
	length time.Duration // zero for a poll
}

var (
	polls   = grain{"destination_stats", 0}
	minutes = grain{"destination_minutes", time.Minute}
	hours   = grain{"destination_hours", time.Hour}
)

// sharedColumns are those that all grains have, and the one more that totalsTable has.
const sharedColumns = `time, broker, destination, depth, in_flight, consumers, producers, bytes, oldest_age_ms, seconds, depth_delta,
	enqueued_delta, dequeued_delta, expired_delta, redelivered_delta, dead_lettered_delta, if(consumers = 0, depth, 0) AS unserved`

// rows has one row for each destination and grain.
func (g grain) rows() string {
	table := g.table
	if g != polls {
		table += " FINAL"
	}
	return "(SELECT " + sharedColumns + " FROM " + table + ")"
}

// summary has the same sums and peaks over a range as rows has, in far fewer rows: it takes the whole hours
// from their roll-up, the whole minutes on either side from theirs, and only the rest from g.
func (g grain) summary(r Range) string {
	var parts []string
	var covered string // by the coarser parts
	for _, part := range []grain{hours, minutes, polls} {
		rows := "SELECT " + sharedColumns + " FROM " + part.table + " WHERE true"
		if covered != "" {
			rows += " AND NOT (" + covered + ")"
		}
		if part == g {
			parts = append(parts, rows)
			break
		}
		from, to := r.From.Add(part.length-1).Truncate(part.length), r.To.Truncate(part.length)
		if from.Before(to) {
			covered = fmt.Sprintf("time >= toDateTime(%d) AND time < toDateTime(%d)", from.Unix(), to.Unix())
			parts = append(parts, rows+" AND "+covered)
		}
	}
	return "(" + strings.Join(parts, "\nUNION ALL ") + ")"
}

func reading(table, statement string) string {
	return strings.ReplaceAll(statement, destinationTable, table)
}
