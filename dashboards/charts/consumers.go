package charts

import (
	"fmt"
	"strings"
	"time"
)

// consumerSummary stands in a definition for rows that each sum up one or more polls of a consumer.
const consumerSummary = "<consumers>"

// peakLength is how much time a row of subscription_peaks covers.
const peakLength = 10 * time.Minute

const consumerName = `concat(if(client_id = '', connection_id, client_id), ' #', if(subscription = '', substringIndex(consumer_id, ':', -1), subscription))`

// The ranks of consumers, in terms of highestConsumers.
const (
	byUnacknowledged = "max(held)"
	byRate           = "sum(gained) / nullIf(sum(span), 0)"
)

var (
	consumerPolls = "SELECT time, broker, destination, consumer_id, subscription, unacknowledged, acknowledged, " + consumerName + ` AS name
	FROM subscription_stats` + where(inRange, ofDestination, ofUser, matches("connection", "connection_id"), matches("consumer", "name"))

	consumers = samples{each: "consumer", rows: consumerPolls, shortList: consumerShortList(byUnacknowledged)}

	// Only the polls of the busiest consumers are put in order. Those of all would take more memory than a query has.
	acknowledgements = samples{each: "consumer", shortList: consumerShortList(byRate), rows: `SELECT time, broker, name,
		acknowledged - lagInFrame(toNullable(acknowledged)) OVER earlier AS acknowledged_delta,
		if(acknowledged_delta >= 0, dateDiff('millisecond', lagInFrame(time) OVER earlier, time) / 1000, 0) AS seconds
		FROM (` + consumerPolls + `) WHERE (broker, name) IN (SELECT broker, name FROM (` + highestConsumers(byRate) + `))
		WINDOW earlier AS (PARTITION BY broker, destination, consumer_id, subscription ORDER BY time)`}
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

// readingConsumers fills in consumerSummary. It takes from subscription_peaks the rows that lie wholly within the range, and
// the rest from the polls.
func (e extent) readingConsumers(r Range, statement string) string {
	const identity = "broker, destination, connection_id, consumer_id, subscription, client_id, user"
	covered := "false"
	if e.peaks.Unix() > 0 {
		// The oldest row may lack polls that were stored before the table existed, or have some that have expired.
		from := max(r.From.Add(peakLength-1).Truncate(peakLength).Unix(), e.peaks.Truncate(peakLength).Add(peakLength).Unix())
		covered = between(from, r.To.Truncate(peakLength).Unix())
	}
	return strings.ReplaceAll(statement, consumerSummary, fmt.Sprintf(`(
		SELECT %[1]s, unacknowledged, least_acknowledged, most_acknowledged, began, ended FROM subscription_peaks WHERE %[2]s
		UNION ALL SELECT %[1]s, unacknowledged, acknowledged, acknowledged, time, time FROM subscription_stats WHERE %[3]s AND NOT (%[2]s))`,
		identity, covered, inRange))
}
