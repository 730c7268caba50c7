package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// scrapePatience is below Prometheus's own, so that a broker without a leader is reported rather than timed out.
const scrapePatience = 8 * time.Second

// counted is a figure that the broker has in total, and each destination has for itself.
var counted = []struct {
	name, help string
	kind       prometheus.ValueType
	of         func(Counts) int64
}{
	{"messages", "Messages waiting or in flight.", prometheus.GaugeValue, func(c Counts) int64 { return c.Messages }},
	{"message_bytes", "Their size.", prometheus.GaugeValue, func(c Counts) int64 { return c.Bytes }},
	{"in_flight", "Messages delivered and not yet settled.", prometheus.GaugeValue, func(c Counts) int64 { return c.InFlight }},
	{"oldest_age_seconds", "How long the oldest message has waited.", prometheus.GaugeValue, waited},
	{"consumers", "Consumers.", prometheus.GaugeValue, func(c Counts) int64 { return c.Consumers }},
	{"producers", "Producers.", prometheus.GaugeValue, func(c Counts) int64 { return c.Producers }},
	{"enqueued_total", "Messages taken.", prometheus.CounterValue, func(c Counts) int64 { return c.Enqueued }},
	{"dequeued_total", "Messages acknowledged, moved or replayed.", prometheus.CounterValue, func(c Counts) int64 { return c.Dequeued }},
	{"redelivered_total", "Deliveries that were not the first.", prometheus.CounterValue, func(c Counts) int64 { return c.Redelivered }},
	{"expired_total", "Messages that expired.", prometheus.CounterValue, func(c Counts) int64 { return c.Expired }},
	{"dead_lettered_total", "Messages that became dead letters.", prometheus.CounterValue, func(c Counts) int64 { return c.DeadLettered }},
	{"dropped_total", "Messages purged, deleted, or pushed out by a limit.", prometheus.CounterValue, func(c Counts) int64 { return c.Dropped }},
	{"refused_total", "Messages that a full queue rejected.", prometheus.CounterValue, func(c Counts) int64 { return c.Refused }},
	{"duplicates_total", "Sends that were confirmed but not stored, because they repeated an earlier one.", prometheus.CounterValue, func(c Counts) int64 { return c.Duplicates }},
}

func waited(c Counts) int64 {
	if c.Oldest == 0 {
		return 0
	}
	return max(0, time.Now().UnixMilli()-c.Oldest) / 1000
}

// Metrics serves the metrics of the process and, unless b is nil, of the whole broker and its cluster.
func Metrics(b Broker, status func() Status) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if b != nil {
		registry.MustRegister(brokerMetrics{b, status})
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type brokerMetrics struct {
	Broker
	status func() Status
}

// Describe implements prometheus.Collector. It describes nothing, so that registering it causes no scrape.
func (brokerMetrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (b brokerMetrics) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapePatience)
	defer cancel()
	gauge := func(name, help string, value int64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("sluice_"+name, help, nil, nil), prometheus.GaugeValue, float64(value))
	}
	collectCluster(out, b.status())
	o, err := b.Overview(ctx)
	gauge("up", "Whether the broker has a leader.", flag(err == nil))
	if err != nil {
		return
	}
	gauge("queues", "Queues.", o.Queues)
	gauge("topics", "Topics.", o.Topics)
	gauge("subscriptions", "Durable and shared subscriptions.", o.Subscriptions)
	gauge("connections", "Clients' connections.", o.Connections)
	gauge("scheduled", "Messages waiting for their time.", o.Scheduled)
	gauge("disk_bytes", "The size of one replica of each shard.", o.DiskBytes)
	gauge("disk_full", "Whether producers are held back for want of disk space.", flag(o.DiskFull != ""))
	gauge("shards_missing", "Shards that did not answer.", int64(len(o.Missing)))
	// Totals that left a shard out would look like counters that were reset.
	if len(o.Missing) == 0 {
		collectCounts(out, "", nil, []Destination{{Counts: o.Counts}})
	}
	for _, kind := range []string{"queue", "topic"} {
		if page, err := b.Destinations(ctx, kind == "topic", Listing{Sort: "messages", Limit: MaxPage}); err == nil {
			collectCounts(out, kind, []string{kind}, page.Items)
			collectWaits(out, page.Items)
		}
	}
}

// collectCluster needs no leader, so it tells which nodes are missing even then, and a remote replica that is cut off
// still reports on itself.
func collectCluster(out chan<- prometheus.Metric, status Status) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		if m, err := prometheus.NewConstMetric(prometheus.NewDesc("sluice_"+name, help, nil, labels), prometheus.GaugeValue, value); err == nil {
			out <- m // It fails only for a name that is not UTF-8.
		}
	}
	gauge("cluster_info", "The cluster's name and id.", 1, prometheus.Labels{"name": status.Title, "id": status.Cluster})
	gauge("replicas_wanted", "How many replicas each shard is to have.", float64(status.Replicas), nil)
	gauge("replicas_up", "The replicas at work, in the shard that has fewest.", float64(status.ReplicasUp()), nil)
	for process, expires := range status.Certificates {
		gauge("certificate_expiry_timestamp_seconds", "When the certificate of a node or a gateway ends.", seconds(expires), prometheus.Labels{"process": process})
	}
	for _, m := range status.Members {
		node := prometheus.Labels{"node": m.Name, "id": m.ID} // Two members may have one name.
		gauge("node_up", "Whether a node is in touch.", float64(flag(m.Up)), node)
		if m.Up {
			gauge("node_disk_stalled", "Whether a node cannot write.", float64(flag(m.Stalled)), node)
			gauge("node_disk_room_bytes", "How much more a node can store before it holds producers back.", float64(m.DiskRoom), node)
		}
		if m.FullIn > 0 {
			gauge("node_disk_seconds_left", "How long that room will last, while the disk is filling.", seconds(m.FullIn), node)
		}
		if m.Role == Remote {
			gauge("remote_up", "Whether a remote replica is in touch.", float64(flag(m.Up)), node)
			gauge("remote_lag_seconds", "The age of the oldest change that a remote replica lacks.", seconds(m.Behind), node)
		}
	}
}

func seconds(milliseconds int64) float64 { return float64(milliseconds) / 1000 }

func collectCounts(out chan<- prometheus.Metric, subsystem string, labels []string, rows []Destination) {
	for _, c := range counted {
		desc := prometheus.NewDesc(prometheus.BuildFQName("sluice", subsystem, c.name), c.help, labels, nil)
		for _, row := range rows {
			out <- prometheus.MustNewConstMetric(desc, c.kind, float64(c.of(row.Counts)), []string{row.Name}[:len(labels)]...)
		}
	}
}

var waitSeconds = prometheus.NewDesc("sluice_queue_wait_seconds",
	"In the last minute or two, the time to first delivery, and from delivery to acknowledgement. Quantile 1 is the longest.", []string{"queue", "stage", "quantile"}, nil)

func collectWaits(out chan<- prometheus.Metric, rows []Destination) {
	for _, row := range rows {
		for stage, w := range row.Waits {
			for quantile, wait := range map[string]int64{"0.5": w.P50, "0.99": w.P99, "1": w.Max} {
				out <- prometheus.MustNewConstMetric(waitSeconds, prometheus.GaugeValue, seconds(wait), row.Name, stage, quantile)
			}
		}
	}
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}
