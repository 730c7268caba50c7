package charts

import "github.com/sluicemq/sluice/internal/waits"

// Dashboard is a page of panels, which fill rows of 24 columns in order.
type Dashboard struct {
	Name        string     `json:"name"`
	Title       string     `json:"title"`
	Description string     `json:"description"`
	Variables   []Variable `json:"variables"`
	Panels      []Panel    `json:"panels"`
}

// Variable is a filter that the viewer sets for all the queries of a dashboard.
type Variable struct {
	Filter string `json:"filter"`
	Single bool   `json:"single"` // The variable takes exactly one value.
}

// Panel is one chart, figure or table. The series of all its queries are drawn together.
type Panel struct {
	Title       string  `json:"title"`
	Description string  `json:"description"`
	Look        Look    `json:"look"`
	Width       int     `json:"width"`
	Queries     []Query `json:"queries"`
	Warning     float64 `json:"warning,omitempty"`  // From this value on, somebody should take a look.
	Critical    float64 `json:"critical,omitempty"` // From this value on, somebody should act.
	Empty       string  `json:"empty,omitempty"`    // The panel says this when there is no value.
}

// Look is how a panel is drawn.
type Look string

// The looks of panels.
const (
	Lines   Look = "lines"
	Stacked Look = "stacked"
	Bars    Look = "bars"
	Stat    Look = "stat"
	Table   Look = "table"
)

func each(kind, metric string) Query  { return Query{Kind: kind, Metric: metric} }
func total(kind, metric string) Query { return Query{Kind: kind, Metric: metric, Total: true} }

func panel(look Look, width int, title, description string, queries ...Query) Panel {
	return Panel{Title: title, Description: description, Look: look, Width: width, Queries: queries}
}

func stat(title, description, kind, metric string) Panel {
	return panel(Stat, 4, title, description, Query{Kind: kind, Metric: metric, Total: true, Latest: true})
}

func (p Panel) thresholds(warning, critical float64) Panel {
	p.Warning = warning
	p.Critical = critical
	return p
}

func (p Panel) wide(width int) Panel {
	p.Width = width
	return p
}

func (p Panel) or(empty string) Panel {
	p.Empty = empty
	return p
}

// These appear on several dashboards.
var (
	inNow        = stat("In", "Messages put into queues each second.", "throughput", "in")
	outNow       = stat("Out", "Messages taken from queues each second.", "throughput", "out")
	depthNow     = stat("Depth", "Messages in queues, whether waiting or delivered and not yet acknowledged.", "queues", "depth")
	oldestNow    = stat("Oldest message", "How long the oldest message has been in its queue.", "queues", "oldest_age").thresholds(300, 900)
	openNow      = stat("Connections", "Open client connections, of all users, without the collector's own.", "connections", "open")
	zombieNow    = stat("Zombies", "Connections that are open and do not do their job.", "zombies", "count").thresholds(0, 1)
	consumersNow = stat("Consumers", "Consumers of queues, of all users.", "queues", "consumers")
	producersNow = stat("Producers", "Producers that have named a queue, of all users.", "queues", "producers")
	upNow        = stat("Nodes up", "Members of the cluster that answer.", "cluster", "nodes_up")
	downNow      = stat("Nodes down", "Members of the cluster that do not answer.", "cluster", "nodes_down").thresholds(0, 1)

	inAndOut = panel(Lines, 12, "In and out", "Messages put into queues, and taken from them, each second.",
		total("throughput", "in"), total("throughput", "out"))
	fanOut = panel(Lines, 12, "Topic traffic", "Messages published each second, and their deliveries: one to each subscriber.",
		total("throughput", "published"), total("throughput", "delivered")).or("No topics")
	backlog = panel(Stacked, 12, "Backlog", "Messages that wait for a consumer, and those that a consumer holds.",
		total("queues", "ready"), total("queues", "in_flight"))
	failures = panel(Lines, 12, "Failed deliveries", "Messages that were delivered again, given up as dead letters, or left to expire.",
		total("throughput", "redelivered"), total("throughput", "dead_lettered"), total("throughput", "expired"))
	churn = panel(Bars, 12, "Connection churn", "Connections opened and closed in each step. Steady churn means that clients do not keep theirs.",
		each("connections", "opened"), each("connections", "closed"))
)

// Dashboards are the pages that Sluice ships.
var Dashboards = []Dashboard{
	{"overview", "Overview", "Whether messages flow, and where they pile up.", []Variable{{Filter: "broker"}}, []Panel{
		inNow, outNow, depthNow, oldestNow, openNow, zombieNow,
		stat("Unacknowledged", "Messages that consumers hold.", "queues", "in_flight"),
		stat("Without a consumer", "Messages in queues that nobody consumes, dead letters included.", "queues", "unserved").thresholds(1, 0),
		consumersNow, producersNow, upNow, downNow,
		inAndOut, backlog,
		panel(Table, 24, "Open alerts", "What the collector is alerting on now.", each("alerts", "now")).or("No open alerts"),
		panel(Lines, 12, "Deepest queues", "The ten queues that were deepest in the time range.", each("queues", "depth")),
		panel(Lines, 12, "Oldest messages", "The age of the oldest message, for the ten queues where it was highest.", each("queues", "oldest_age")).thresholds(300, 900),
		panel(Table, 24, "Queues", "Queues now, deepest first, with rates over the last minute.", each("queues", "now")).or("No queues"),
		fanOut, failures, churn.wide(24),
	}},
	{"queue", "Queue", "One queue or topic, and each of its consumers.", []Variable{{Filter: "broker"}, {Filter: "destination", Single: true}}, []Panel{
		depthNow, inNow, outNow, oldestNow,
		stat("Time to drain", "How long until the queue is empty, if it goes on shrinking as it does now.", "queues", "drain").thresholds(300, 3600).or("Not draining"),
		stat("Consumers", "Consumers of this queue.", "queues", "consumers"),
		backlog,
		panel(Lines, 12, "In and out", "Messages accepted and acknowledged each second. A topic's message goes out once to each subscriber.", inAndOut.Queries...),
		waitPanel(waits.Delivery, "Time to first delivery", "How long the messages had waited that were delivered in each step."),
		waitPanel(waits.Acknowledgement, "Time to acknowledge", "How long consumers had held the messages that they acknowledged in each step."),
		panel(Lines, 12, "Age of the oldest message", "How far behind the consumers are.", total("queues", "oldest_age")).thresholds(300, 900),
		panel(Lines, 12, "Time to drain, over time", "How long the backlog would have lasted. The line breaks while the queue does not shrink.", total("queues", "drain")).or("Not draining"),
		panel(Lines, 12, "Acknowledged by each consumer", "How the work is shared among the ten busiest consumers.", each("consumers", "acknowledged")).or("No consumers"),
		panel(Lines, 12, "Held by each consumer", "Unacknowledged messages. A flat line at the prefetch is a consumer that is stuck or saturated.", each("consumers", "unacknowledged")).or("No consumers"),
		panel(Table, 24, "Consumers now", "Who consumes, how much each holds, and when it last acknowledged.", each("consumers", "now")).or("No consumers"),
		failures,
		panel(Lines, 12, "Size", "Bytes of the messages in the queue.", total("queues", "bytes")),
		panel(Table, 24, "Events", "What happened to the queue, newest first.", each("events", "log")).or("No events"),
	}},
	{"connections", "Connections and zombies", "Who is connected, who is stuck, and why connections end.", []Variable{{Filter: "broker"}, {Filter: "user"}}, []Panel{
		openNow.wide(6), zombieNow.wide(6), consumersNow.wide(6), producersNow.wide(6),
		panel(Table, 24, "Zombies now", "Each zombie, the evidence against it, and the messages that it keeps from others.", each("zombies", "now")).or("No zombies"),
		panel(Lines, 12, "Open connections", "Connections of all users. A line that only rises is a leak.", each("connections", "open")), churn,
		panel(Lines, 12, "Zombies over time", "How many connections were zombies.", each("zombies", "count")),
		panel(Table, 12, "Why connections ended", "Connections that closed in the time range, by the broker's reason.", each("connections", "endings")).or("None ended"),
		panel(Table, 24, "Ended connections", "Each connection that closed in the time range, latest first.", each("connections", "ended")).or("None ended"),
		panel(Table, 24, "Flapping clients", "Clients with ten or more short connections in the last ten minutes.", each("connections", "flapping")).or("No client is flapping"),
		panel(Table, 24, "Connections now", "Open connections, oldest first.", each("connections", "now")).or("Nobody is connected"),
	}},
	{"throughput", "Throughput", "How many messages move, and through which queues and topics.", []Variable{{Filter: "broker"}, {Filter: "destination"}}, []Panel{
		inNow, outNow,
		stat("Growth", "How fast the queues deepen. Below zero they drain.", "queues", "growth"),
		stat("Redelivered", "Messages delivered again each second.", "throughput", "redelivered").thresholds(0.01, 0),
		stat("Dead-lettered", "Messages given up each second.", "throughput", "dead_lettered").thresholds(0, 0.01),
		stat("Expired", "Messages that outlive their time to live each second.", "throughput", "expired").thresholds(0.01, 0),
		inAndOut, fanOut,
		panel(Lines, 12, "In, by queue", "The ten queues that took the most.", each("throughput", "in")),
		panel(Lines, 12, "Out, by queue", "The ten queues whose consumers acknowledged the most.", each("throughput", "out")),
		panel(Lines, 12, "Published, by topic", "The ten topics that took the most.", each("throughput", "published")).or("No topics"),
		failures,
		panel(Table, 24, "Totals", "Messages counted in the time range, busiest first.", each("throughput", "totals")).or("No destinations"),
	}},
	{"cluster", "Cluster health", "Whether each node is up, keeps pace and has room.", []Variable{{Filter: "broker"}, {Filter: "node"}}, []Panel{
		upNow, downNow,
		panel(Stat, 4, "Last poll", "How long ago the collector last heard from the broker.", each("cluster", "watch")).thresholds(30, 60).or("Not observed"),
		stat("Worst replica lag", "Log entries that the slowest node that answers is behind.", "cluster", "worst_lag").thresholds(1000, 10_000),
		stat("Stored", "The size of the broker's store on disk.", "cluster", "stored"),
		openNow,
		panel(Table, 24, "Nodes", "Each member now.", each("cluster", "now")).or("No nodes are reported"),
		panel(Stacked, 8, "Shards led", "Which node leads how many shards. A change of colour is a failover.", each("cluster", "shards_led")),
		panel(Lines, 8, "Replica lag", "Log entries that each node is behind its leaders.", each("cluster", "lag")),
		panel(Bars, 8, "Elections", "Elections that each node saw in a step. A healthy cluster has none.", each("cluster", "elections")),
		panel(Lines, 8, "Disk sync", "The mean time of a sync, in the slowest poll of each step. Each durable send waits for one.", each("cluster", "sync")).thresholds(20, 100),
		panel(Lines, 8, "Disk", "What each node keeps on disk.", each("cluster", "disk")),
		panel(Lines, 8, "Memory", "The memory of each node's process.", each("cluster", "memory")),
		panel(Table, 24, "Gaps in the history", "When a broker was not observed, and why. Charts are blank there.", each("cluster", "gaps")).or("No gaps"),
	}},
}
