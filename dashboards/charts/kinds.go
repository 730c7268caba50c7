package charts

import "github.com/sluicemq/sluice/internal/waits"

var (
	inRange       = during("time")
	ofDestination = matches("destination", "destination")
	ofUser        = matches("user", "user")
	ofNode        = matches("node", "node")
	// A topic counts as a queue only if it is asked for by name.
	ofQueue = ofDestination + " AND (startsWith(destination, 'queue://') OR destination IN {destination:Array(String)})"
	ofTopic = ofDestination + " AND startsWith(destination, 'topic://')"
)

func destinations(which string) samples {
	rows := "SELECT *, destination AS name FROM " + destinationTable + where(inRange, which)
	return samples{
		each: "destination",
		rows: rows,
		totals: `SELECT time, broker, '' AS name, sum(depth) AS depth, sum(in_flight) AS in_flight, sum(consumers) AS consumers,
			sum(producers) AS producers, sum(bytes) AS bytes, max(oldest_age_ms) AS oldest_age_ms, max(seconds) AS seconds,
			sum(depth_delta) AS depth_delta, sum(enqueued_delta) AS enqueued_delta, sum(dequeued_delta) AS dequeued_delta,
			sum(expired_delta) AS expired_delta, sum(redelivered_delta) AS redelivered_delta,
			sum(dead_lettered_delta) AS dead_lettered_delta, sum(unserved) AS unserved FROM (` + rows + ") GROUP BY time, broker",
	}
}

// counted adds a sample of nothing at each poll, so that a count is zero while its broker was observed.
func counted(rows string) samples {
	return samples{rows: "SELECT time, broker, '' AS name, toUInt64(0) AS n FROM broker_stats" + where(inRange) + "UNION ALL " + rows}
}

func connectionEvents(kind string) samples {
	// A connection that was merely found open did not open then.
	return counted("SELECT time, broker, '' AS name, 1 AS n FROM events" + where(inRange, ofUser, "kind = '"+kind+"'", "origin != 'found'"))
}

// perSecond divides by the time that was observed, not by the step.
func perSecond(change string) string { return "sum(" + change + ") / nullIf(sum(seconds), 0)" }

var (
	queues  = destinations(ofQueue)
	topics  = destinations(ofTopic)
	traffic = destinations(ofDestination)
	brokers = samples{rows: "SELECT *, '' AS name FROM broker_stats" + where(inRange)}
	nodes   = samples{each: "node", rows: `SELECT *, node AS name,
		elections - lagInFrame(elections) OVER (PARTITION BY broker, node ORDER BY time) AS new_elections
		FROM (SELECT * EXCEPT raw FROM node_stats` + where(inRange, ofNode) + ")"}
	zombies = counted("SELECT time, broker, '' AS name, count() AS n FROM zombie_sightings" + where(inRange, ofUser) + "GROUP BY time, broker")
	events  = samples{each: "event", rows: "SELECT time, broker, kind AS name FROM events" + where(inRange, ofDestination, ofUser, matches("event", "kind"))}
)

// Kinds lists all that can be asked. A level is its peak within a step. A table whose title ends in "now"
// shows the latest poll, whatever the time range.
var Kinds = []Kind{
	{"queues", "Queues", []Metric{
		queues.metric("depth", "Depth", Count, "max(depth)"),
		queues.metric("ready", "Ready", Count, "max(greatest(depth - in_flight, 0))"),
		queues.metric("in_flight", "Unacknowledged", Count, "max(in_flight)"),
		queues.metric("oldest_age", "Oldest message", Seconds, "max(oldest_age_ms) / 1000"),
		queues.metric("drain", "Time to drain", Seconds,
			"multiIf(argMax(depth, time) = 0, 0, sum(depth_delta) < 0, argMax(depth, time) * sum(seconds) / -sum(depth_delta), NULL)").rankedBy("max(depth)"),
		queues.metric("growth", "Growth", MessageRate, perSecond("depth_delta")),
		queues.metric("consumers", "Consumers", Count, "max(consumers)"),
		queues.metric("producers", "Producers", Count, "max(producers)"),
		queues.metric("bytes", "Size", Bytes, "max(bytes)"),
		queues.metric("unserved", "Waiting with no consumer", Count, "max(unserved)"),
		table("now", "Queues now", `SELECT broker, destination, depth, in_flight AS unacknowledged, consumers, in_rate AS "in", out_rate AS "out",
			oldest_age_seconds AS oldest, drain_seconds AS drains_in FROM destinations_now`+where(ofQueue)+"ORDER BY depth DESC, destination",
			units{"depth": Count, "unacknowledged": Count, "in": MessageRate, "out": MessageRate, "oldest": Seconds, "drains_in": Seconds}),
	}},
	{"throughput", "Throughput", []Metric{
		// Topics are apart, since their fan-out would hide a queue that falls behind.
		queues.metric("in", "In", MessageRate, perSecond("enqueued_delta")),
		queues.metric("out", "Out", MessageRate, perSecond("dequeued_delta")),
		topics.metric("published", "Published", MessageRate, perSecond("enqueued_delta")),
		topics.metric("delivered", "Delivered", MessageRate, perSecond("dequeued_delta")),
		traffic.metric("redelivered", "Redelivered", MessageRate, perSecond("redelivered_delta")),
		traffic.metric("dead_lettered", "Dead-lettered", MessageRate, perSecond("dead_lettered_delta")),
		traffic.metric("expired", "Expired", MessageRate, perSecond("expired_delta")),
		table("totals", "Messages in the time range", `SELECT broker, destination, sum(enqueued_delta) AS "in", sum(dequeued_delta) AS "out",
			sum(redelivered_delta) AS redelivered, sum(dead_lettered_delta) AS dead_lettered, sum(expired_delta) AS expired
			FROM `+destinationTable+where(inRange, ofDestination)+`GROUP BY broker, destination ORDER BY "in" DESC, destination`,
			units{"in": Count, "out": Count, "redelivered": Count, "dead_lettered": Count, "expired": Count}),
	}},
	{"waits", "Wait times", append(waitMetrics(waits.Delivery), waitMetrics(waits.Acknowledgement)...)},
	{"consumers", "Consumers", []Metric{
		consumers.metric("unacknowledged", "Unacknowledged", Count, "max(unacknowledged)"),
		acknowledgements.metric("acknowledged", "Acknowledged", MessageRate, perSecond("greatest(acknowledged_delta, 0)")),
		table("now", "Consumers now", `SELECT broker, destination, client_id AS client, peer, prefetch, unacknowledged, acknowledged,
			if(last_ack > time, 0, dateDiff('millisecond', last_ack, time) / 1000) AS since_last_ack, selector FROM subscriptions`+where(ofDestination, ofUser)+
			"ORDER BY unacknowledged DESC, client", units{"acknowledged": Count, "since_last_ack": Seconds}),
	}},
	{"connections", "Connections", []Metric{
		brokers.metric("open", "Connections", Count, "max(connections)"),
		connectionEvents("connection_opened").metric("opened", "Opened", Count, "sum(n)"),
		connectionEvents("connection_closed").metric("closed", "Closed", Count, "sum(n)"),
		table("now", "Connections now", `SELECT broker, client_id AS client, user, peer, protocol, node, seconds AS open_for
			FROM connections`+where(ofUser, "closed IS NULL")+"ORDER BY opened, client", units{"open_for": Seconds}),
		table("endings", "Why connections ended", "SELECT "+closeReason+` AS reason, count() AS connections,
			median(seconds) AS usual_life FROM connections`+where(ofUser, during("closed"))+"GROUP BY reason ORDER BY connections DESC, reason",
			units{"connections": Count, "usual_life": Seconds}),
		table("ended", "Ended connections", "SELECT closed AS ended, if(client_id = '', connection_id, client_id) AS client, "+closeReason+
			" AS reason, broker, user, peer, seconds AS lasted FROM connections"+where(ofUser, during("closed"))+"ORDER BY ended DESC", units{"lasted": Seconds}),
		table("flapping", "Flapping clients now", `SELECT broker, client, host, user, connections, mean_seconds AS mean_life, usual_reason
			FROM flapping_clients`+where(ofUser)+"ORDER BY connections DESC", units{"mean_life": Seconds}),
	}},
	{"zombies", "Zombies", []Metric{
		zombies.metric("count", "Zombies", Count, "max(n)"),
		table("now", "Zombies now", `SELECT broker, client_id AS client, peer, destination, reason, detail, unacknowledged,
			dateDiff('millisecond', since, time) / 1000 AS lasted FROM zombies`+where(ofDestination, ofUser)+"ORDER BY since", units{"lasted": Seconds}),
	}},
	{"alerts", "Alerts", []Metric{
		table("now", "Alerts now", "SELECT since, broker, rule, subject, summary FROM open_alerts"+where()+"ORDER BY since, rule", nil),
		table("changes", "Alerts raised and resolved", "SELECT time, broker, state, rule, subject, summary FROM alerts"+where(inRange)+"ORDER BY time DESC", nil),
		table("annotations", "Alerts, as annotations", `SELECT time, concat(rule, ' ', state) AS title, `+plain("concat(subject, ': ', summary)")+` AS text
			FROM alerts`+where(inRange, matches("destination", "subject"))+"ORDER BY time DESC", nil),
	}},
	{"events", "Events", []Metric{
		events.metric("count", "Events", Count, "count()").upTo(30),
		table("log", "Events", "SELECT time, broker, kind AS event, destination, client_id AS client, peer, reason FROM events"+
			where(inRange, ofDestination, ofUser, matches("event", "kind"))+"ORDER BY time DESC", nil),
		table("annotations", "Events, as annotations", `SELECT time, replaceAll(kind, '_', ' ') AS title, `+
			plain("arrayStringConcat(arrayFilter(part -> part != '', [destination, client_id, reason]), ', ')")+" AS text FROM events"+
			where(inRange, ofDestination, ofUser, matches("event", "kind"))+"ORDER BY time DESC", nil),
	}},
	{"cluster", "Cluster", []Metric{
		nodes.metric("up", "Reachable", Count, "min(toUInt8(reachable))").inOrder(),
		nodeCounts.metric("nodes_up", "Nodes up", Count, "min(up)"),
		nodeCounts.metric("nodes_down", "Nodes down", Count, "max(down)"),
		// The peaks of the nodes would count a shard twice in the step of a failover.
		nodes.metric("shards_led", "Shards led", Count, "argMax(shards_led, time)").inOrder(),
		nodes.metric("lag", "Replica lag", Count, "maxOrNullIf(replica_lag, reachable)").inOrder(),
		nodeCounts.metric("worst_lag", "Worst replica lag", Count, "max(lag)"),
		nodes.metric("elections", "Elections", Count, "sum(if(new_elections < 0, NULL, new_elections))").inOrder(),
		nodes.metric("sync", "Disk sync", Milliseconds, "max(sync_ms)").inOrder(),
		nodes.metric("disk", "Disk", Bytes, "max(disk_bytes)").inOrder(),
		nodes.metric("memory", "Memory", Bytes, "max(memory_bytes)").inOrder(),
		brokers.metric("stored", "Stored", Bytes, "max(store_bytes)"),
		brokers.metric("memory_used", "Memory used", Fraction, "max(bytes / nullIf(bytes_limit, 0))"),
		brokers.metric("store_used", "Store used", Fraction, "max(store_bytes / nullIf(store_limit, 0))"),
		table("now", "Nodes now", `SELECT broker, node, reachable, voter, shards_led, replica_lag, sync_ms AS sync, disk_bytes AS disk, memory_bytes AS memory
			FROM nodes`+where(ofNode)+"ORDER BY broker, node", units{"sync": Milliseconds, "disk": Bytes, "memory": Bytes}),
		table("watch", "Age of the last poll now", "SELECT broker, dateDiff('millisecond', last_poll, now64()) / 1000 AS age FROM brokers"+
			where(alive("last_poll"))+"ORDER BY broker", units{"age": Seconds}),
		table("observed", "Brokers now", "SELECT broker, last_poll, toBool(watched) AS watched, dateDiff('second', last_poll, now64()) AS age "+
			"FROM brokers"+where()+"ORDER BY broker", units{"age": Seconds}),
		table("gaps", "Gaps in the history", "SELECT began, broker, seconds AS lasted, reason FROM gaps"+where(overlaps)+"ORDER BY began DESC", units{"lasted": Seconds}),
		table("annotations", "Gaps, as annotations", "SELECT began AS time, ifNull(ended, now64()) AS timeEnd, 'not observed' AS title, "+
			plain("concat(broker, ': ', reason)")+" AS text FROM gaps"+where(overlaps)+"ORDER BY began DESC", nil),
	}},
	{"names", "Names, for variables", []Metric{
		names("broker", "Brokers", "brokers\n"),
		names("destination", "Queues and topics", "destinations"+where(alive("removed"), "NOT startsWith(destination, 'temp-')")),
		names("node", "Nodes", "node_stats"+where(inRange)),
		names("user", "Users", "connections"+where(alive("closed"), "user != ''")),
		names("event", "Kinds of event", "(SELECT kind AS event FROM events"+where(inRange)+")"),
	}},
}

// closeReason leaves out the ports that a network's error names, so that like reasons are equal.
const closeReason = `if(close_reason = '', 'not given', replaceRegexpAll(close_reason, '(\\d\\.\\d+|\\]):\\d+', '\\1'))`

var nodeCounts = samples{sumsPolls: true, rows: `SELECT time, broker, '' AS name, countIf(reachable) AS up, countIf(NOT reachable) AS down,
	maxOrNullIf(replica_lag, reachable) AS lag FROM node_stats` + where(inRange, ofNode) + "GROUP BY time, broker"}

var overlaps = "began <= {to:DateTime64(3, 'UTC')} AND " + alive("ended")

// alive keeps what had not ended when the time range began.
func alive(end string) string {
	return "(" + end + " IS NULL OR " + end + " >= {from:DateTime64(3, 'UTC')})"
}

// plain keeps users' text from being read as the HTML that Grafana takes an annotation for.
func plain(text string) string { return "encodeXMLComponent(" + text + ")" }

func names(column, title, from string) Metric {
	return table(column, title, "SELECT DISTINCT "+column+" FROM "+from+" ORDER BY "+column, nil).upTo(MaxRows)
}
