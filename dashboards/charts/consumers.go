package charts

import (
	"strings"
)

// These stand in a definition for rows that each sum up one or more polls of a consumer, within the range.
const (
	consumerTable   = "<consumers>"        // in the finest grain that reaches back far enough
	consumerSummary = "<consumer summary>" // in as few rows as can be
)

const consumerName = `concat(if(client_id = '', connection_id, client_id), ' #', if(subscription = '', substringIndex(consumer_id, ':', -1), subscription))`

// The ranks of consumers, in terms of highestConsumers.
const (
	byUnacknowledged = "max(held)"
	byRate           = "sum(gained) / nullIf(sum(span), 0)"
)

var (
	consumerPolls = "SELECT *, least(ended, {to:DateTime64(3, 'UTC')}) AS time, " + consumerName + " AS name FROM " + consumerTable +
		where(ofDestination, ofUser, matches("connection", "connection_id"), matches("consumer", "name"))

	consumers = samples{each: "consumer", rows: consumerPolls, shortList: consumerShortList(byUnacknowledged)}

	// Only the polls of the busiest consumers are put in order. Those of all would take more memory than a query has.
	acknowledgements = samples{each: "consumer", shortList: consumerShortList(byRate), rows: `SELECT time, broker, name,
		most_acknowledged - ifNull(lagInFrame(toNullable(most_acknowledged)) OVER earlier, least_acknowledged) AS acknowledged_delta,
		if(acknowledged_delta >= 0, dateDiff('millisecond', ifNull(lagInFrame(toNullable(ended)) OVER earlier, began), ended) / 1000, 0) AS seconds
		FROM (` + consumerPolls + `) WHERE (broker, name) IN (SELECT broker, name FROM (` + highestConsumers(byRate) + `))
		WINDOW earlier AS (PARTITION BY broker, destination, consumer_id, subscription ORDER BY ended)`}
)

// highestConsumers selects the names that rank highest, each with the destinations and connections that it has had.
func highestConsumers(rank string) string {
	return `SELECT broker, name, groupUniqArray((destination, connection_id)) AS places FROM (
		SELECT broker, destination, connection_id, ` + consumerName + ` AS name, max(unacknowledged) AS held,
			max(most_acknowledged) - min(least_acknowledged) AS gained, dateDiff('millisecond', min(began), max(ended)) AS span
		FROM ` + consumerSummary + where(ofDestination, ofUser, matches("connection", "connection_id")) + `
		GROUP BY broker, destination, connection_id, consumer_id, subscription, client_id)
	GROUP BY broker, name ORDER BY ` + rank + " DESC NULLS LAST, broker, name LIMIT {limit:UInt32}"
}

func consumerShortList(rank string) string {
	return "SELECT name AS consumer, place.1 AS destination, place.2 AS connection FROM (" + highestConsumers(rank) + ") ARRAY JOIN places AS place"
}

// consumerRows has the columns of the roll-ups in every grain.
func (g grain) consumerRows(condition string) string {
	figures := "least_acknowledged, most_acknowledged, began, ended"
	if g == polls {
		figures = "acknowledged AS least_acknowledged, acknowledged AS most_acknowledged, time AS began, time AS ended"
	}
	return "SELECT broker, destination, connection_id, consumer_id, subscription, client_id, user, unacknowledged, " + figures +
		" FROM " + g.consumers + " WHERE " + condition
}

// readingConsumers fills in consumerTable and consumerSummary. The summary takes the whole hours of the range from their
// roll-up, the whole minutes on either side from theirs, and only the rest from g.
func (e extent) readingConsumers(g grain, r Range, statement string) string {
	var parts []string
	covered := "false"
	for _, part := range []grain{hours, minutes} {
		oldest := e.consumers.oldest(part)
		if part.length <= g.length || oldest.Unix() <= 0 {
			continue
		}
		// The oldest row may lack polls that were stored before the table existed.
		from := max(r.From.Add(part.length-1).Truncate(part.length).Unix(), oldest.Add(part.length).Unix())
		whole := between(from, r.To.Truncate(part.length).Unix())
		parts = append(parts, part.consumerRows(whole+" AND NOT ("+covered+")"))
		covered += " OR " + whole
	}
	parts = append(parts, g.consumerRows(inRange+" AND NOT ("+covered+")"))
	return strings.NewReplacer(consumerTable, "("+g.consumerRows(inRange)+")", consumerSummary, "("+strings.Join(parts, "\nUNION ALL ")+")").Replace(statement)
}
