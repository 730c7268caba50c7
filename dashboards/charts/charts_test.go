package charts_test

import (
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector/chdb"
	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/dashboards/charts"
)

func TestMain(m *testing.M) {
	chdb.RunIfChild()
	m.Run()
}

const (
	day = 24 * time.Hour
	// odd would break a query into which it was spliced, and any encoding that forgot a character.
	odd = "queue://it's \\ {from:UInt8} ?\t'] OR 1 --\n"
)

var start = time.Now().Add(-3 * time.Hour).Truncate(time.Hour).UTC()

func at(second int) time.Time { return start.Add(time.Duration(second) * time.Second) }

// story is three minutes of polls, five seconds apart, of which the second minute was not observed.
func story() (b history.Batch) {
	for second := 0; second < 180; second += 5 {
		if second/60 == 1 {
			continue
		}
		now, n := at(second), int64(second)
		queue := func(broker, name string, depth, in, out int64) {
			row := history.DestinationStats{Time: now, Broker: broker, Destination: name, Depth: depth, InFlight: 1}
			if second%120 > 0 {
				row.Change = history.Change{Seconds: 5, EnqueuedDelta: 5 * in, DequeuedDelta: 5 * out, DepthDelta: 5 * (in - out)}
			}
			b.Destinations = append(b.Destinations, row)
		}
		queue("a", "queue://filling", 2*n, 3, 1)
		queue("a", "queue://draining", 1000-4*n, 0, 4)
		queue("a", "topic://news", 0, 10, 30)
		queue("b", odd, 7, 0, 0)
		b.Brokers = append(b.Brokers, history.BrokerStats{Time: now, Broker: "a"})
		b.Subscriptions = append(b.Subscriptions, history.SubscriptionStats{
			Time: now, Broker: "a", Client: history.Client{ClientID: "worker"}, ConsumerID: "ID:x:1", Acknowledged: 500 + 4*n,
		})
		for queue, slowest := range map[string]int64{"queue://filling": 1000 + n/60*2000, "queue://draining": 5} {
			b.Waits = append(b.Waits, history.Waits{Time: now, Broker: "a", Destination: queue, Stage: "delivery", Longest: slowest,
				Histogram: map[uint64]uint64{2: 60, uint64(slowest | 1): 40}})
		}
		b.Nodes = append(b.Nodes, history.NodeStats{
			Time: now, Broker: "a", Node: "n1", Reachable: true, Elections: sql.NullInt64{Int64: 5 + min(n/30, 1)*2, Valid: true},
		})
	}
	b.Zombies = []history.Zombie{{Time: at(125), Broker: "a"}, {Time: at(125), Broker: "a"}, {Time: at(130), Broker: "a"}}
	b.Alerts = []history.Alert{{Time: at(10), Broker: "a", Rule: "no_consumer", State: "firing", Subject: "queue://<b>", Summary: "waits"}}
	b.Watches = []history.Watch{{Broker: "a", FirstPoll: at(0), LastPoll: at(175)}}
	return b
}

// record returns a server that holds the batch, and a connection that may write.
func record(t testing.TB, protocol clickhouse.Protocol, batch history.Batch) (server *chdbtest.Server, writer clickhouse.Conn) {
	server = chdbtest.Start(t, protocol)
	recorder, err := history.NewRecorder(history.Config{
		Server: server.Writer(), Dir: t.TempDir(), SpoolSize: 1 << 30, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Retention: history.Retention{Events: 90 * day, Polls: 2 * day, Minutes: 31 * day, Hours: 90 * day, Trace: 7 * day},
	})
	must(t, err)
	t.Cleanup(func() { _ = recorder.Close() })
	chdbtest.Background(t, recorder.Run)
	must(t, recorder.Write(&batch, nil))
	writer, err = clickhouse.Open(new(server.Writer()))
	must(t, err)
	t.Cleanup(func() { _ = writer.Close() })
	chdbtest.Await(t, time.Minute, func() error {
		return writer.QueryRow(t.Context(), "SELECT broker FROM sluice.watches").Scan(new(string))
	})
	return server, writer
}

func open(t *testing.T, server *chdbtest.Server) *charts.History {
	h, err := charts.Open(server.Writer())
	must(t, err)
	t.Cleanup(func() { _ = h.Close() })
	return h
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sketch writes a result in one line, with _ where there is no value.
func sketch(result charts.Result) string {
	var parts []string
	for _, s := range result.Series {
		line := s.Name + ":"
		for _, value := range s.Values {
			if value == nil {
				line += " _"
			} else {
				line += fmt.Sprint(" ", *value)
			}
		}
		parts = append(parts, line)
	}
	for _, column := range result.Columns {
		if column.Type != charts.Time {
			parts = append(parts, fmt.Sprint(column.Name, ": ", column.Values))
		}
	}
	return strings.TrimSpace(strings.Join(parts, "; ") + " " + result.Notice)
}

func expect(t *testing.T, h *charts.History, q charts.Query, r charts.Range, want string) {
	t.Helper()
	result, err := h.Run(t.Context(), q, r)
	if got := sketch(result); err != nil || got != want {
		t.Errorf("%+v\n got %q, %v\nwant %q", q, got, err, want)
	}
}

func TestQueries(t *testing.T) {
	server, writer := record(t, clickhouse.HTTP, story())
	h := open(t, server)
	a := charts.Filters{"broker": {"a"}}
	filling := charts.Filters{"destination": {"queue://filling"}}
	every := func(step time.Duration) charts.Range { return charts.Range{From: at(0), To: at(179), Step: step} }
	halves, minutes := every(30*time.Second), every(time.Minute)

	t.Run("a gap has no value, in polls and in roll-ups", func(t *testing.T) {
		depth := charts.Query{Kind: "queues", Metric: "depth", Filters: filling}
		expect(t, h, depth, halves, "filling: 50 110 _ _ 290 350")
		expect(t, h, depth, minutes, "filling: 110 _ 350")
		expect(t, h, depth, every(time.Hour), "filling: 350")
		expect(t, h, charts.Query{Kind: "zombies", Metric: "count"}, halves, "Zombies: 0 0 _ _ 2 0")
		expect(t, h, charts.Query{Kind: "connections", Metric: "opened"}, minutes, "Opened: 0 _ 0")
	})
	t.Run("a rate is over the time observed", func(t *testing.T) {
		in := charts.Query{Kind: "throughput", Metric: "in", Total: true, Filters: a}
		expect(t, h, in, halves, "In: 3 3 _ _ 3 3")
		expect(t, h, in, every(time.Hour), "In: 3")
		expect(t, h, charts.Query{Kind: "consumers", Metric: "acknowledged"}, minutes, "worker #1: 4 _ 4")
	})
	t.Run("a topic's fan-out is not among what leaves the queues", func(t *testing.T) {
		for metric, want := range map[string]string{"out": "Out: 5 _ 5", "published": "Published: 10 _ 10", "delivered": "Delivered: 30 _ 30"} {
			expect(t, h, charts.Query{Kind: "throughput", Metric: metric, Total: true, Filters: a}, minutes, want)
		}
		expect(t, h, charts.Query{Kind: "throughput", Metric: "out", Total: true, Filters: charts.Filters{"destination": {"topic://news"}}}, minutes, "Out: 30 _ 30")
	})
	t.Run("a total's peak is one that it had, not the sum of its queues' peaks", func(t *testing.T) {
		expect(t, h, charts.Query{Kind: "queues", Metric: "depth", Total: true, Filters: a}, every(time.Hour), "Depth: 1000")
		expect(t, h, charts.Query{Kind: "queues", Metric: "unserved", Total: true, Filters: a}, minutes, "Waiting with no consumer: 1000 _ 760")
	})
	t.Run("the highest are those of the range, not of the hour around it", func(t *testing.T) {
		in := charts.Query{Kind: "throughput", Metric: "totals", Filters: filling}
		expect(t, h, in, charts.Range{From: at(50), To: at(125)},
			"broker: [a]; destination: [queue://filling]; in: [45]; out: [15]; redelivered: [<nil>]; dead_lettered: [0]; expired: [0]")
		expect(t, h, in, charts.Range{From: at(-20), To: at(125)},
			"broker: [a]; destination: [queue://filling]; in: [180]; out: [60]; redelivered: [<nil>]; dead_lettered: [0]; expired: [0]")
		expect(t, h, in, charts.Range{From: at(-20), To: at(3700)},
			"broker: [a]; destination: [queue://filling]; in: [330]; out: [110]; redelivered: [<nil>]; dead_lettered: [0]; expired: [0]")
		expect(t, h, charts.Query{Kind: "queues", Metric: "depth", Limit: 1}, charts.Range{From: at(170), To: at(179), Step: 10 * time.Second},
			"filling: 350 Only the highest 1 are shown.")
	})
	t.Run("a counter's first value is no change", func(t *testing.T) {
		expect(t, h, charts.Query{Kind: "cluster", Metric: "elections"}, halves, "n1: 0 2 _ _ 0 0")
	})
	t.Run("each broker has its own total", func(t *testing.T) {
		expect(t, h, charts.Query{Kind: "queues", Metric: "depth", Total: true, Filters: charts.Filters{"broker": {charts.Everything}}},
			halves, "Depth · a: 1000 940 _ _ 760 700; Depth · b: 7 7 _ _ 7 7")
	})
	t.Run("a limit keeps the highest and says so", func(t *testing.T) {
		expect(t, h, charts.Query{Kind: "queues", Metric: "depth", Limit: 1}, minutes, "draining: 1000 _ 520 Only the highest 1 are shown.")
		expect(t, h, charts.Query{Kind: "throughput", Metric: "totals", Limit: 1}, minutes,
			"broker: [a]; destination: [topic://news]; in: [1100]; out: [3300]; redelivered: [<nil>]; dead_lettered: [0]; expired: [0] Only the first 1 rows are shown.")
	})
	t.Run("only a shrinking queue has a time to drain", func(t *testing.T) {
		expect(t, h, charts.Query{Kind: "queues", Metric: "drain", Filters: a, Latest: true}, halves, "draining: 75; filling: _")
	})
	t.Run("the latest value is never a stale one", func(t *testing.T) {
		depth := charts.Query{Kind: "queues", Metric: "depth", Filters: filling, Latest: true}
		expect(t, h, depth, charts.Range{From: at(0), To: at(62)}, "filling: 110")
		expect(t, h, depth, charts.Range{From: at(0), To: at(110)}, "")
	})
	t.Run("histograms add up over time and queues", func(t *testing.T) {
		p99 := charts.Query{Kind: "waits", Metric: "delivery_p99"}
		expect(t, h, p99, halves, "filling: 1 1 _ _ 5 5; draining: 0.005 0.005 _ _ 0.005 0.005")
		expect(t, h, p99, every(time.Hour), "filling: 5; draining: 0.005")
		expect(t, h, charts.Query{Kind: "waits", Metric: "delivery_p50", Total: true}, minutes, "Median to delivery: 0.002 _ 0.002")
		expect(t, h, charts.Query{Kind: "waits", Metric: "acknowledgement_max"}, minutes, "")
	})
	t.Run("consumers outlast their polls", func(t *testing.T) {
		rate := charts.Query{Kind: "consumers", Metric: "acknowledged"}
		must(t, writer.Exec(t.Context(), "TRUNCATE TABLE sluice.subscription_stats"))
		expect(t, open(t, server), rate, halves, "worker #1: 4 _ 4")
		must(t, writer.Exec(t.Context(), "TRUNCATE TABLE sluice.subscription_minutes"))
		expect(t, open(t, server), rate, halves, "worker #1: 4")
	})
	t.Run("names stay values", func(t *testing.T) { expectOddName(t, h) })
	t.Run("an annotation is not HTML", func(t *testing.T) {
		expect(t, h, charts.Query{Kind: "alerts", Metric: "annotations"}, minutes, "title: [no_consumer firing]; text: [queue://&lt;b&gt;: waits]")
	})
	t.Run("a step holds a poll", func(t *testing.T) {
		expect(t, h, charts.Query{Kind: "queues", Metric: "depth", Filters: filling}, charts.Range{From: at(0), To: at(29), Points: 1000}, "filling: 10 30 50")
	})
	t.Run("every metric runs", func(t *testing.T) {
		for _, kind := range charts.Kinds {
			for _, metric := range kind.Metrics {
				if _, err := h.Run(t.Context(), charts.Query{Kind: kind.Name, Metric: metric.Name}, minutes); err != nil {
					t.Errorf("%s %s: %v", kind.Name, metric.Name, err)
				}
			}
		}
	})
	t.Run("reasons that differ only in a port are one", func(t *testing.T) {
		must(t, writer.Exec(t.Context(), `INSERT INTO sluice.lifetimes (broker, object, object_id, opened, closed, close_reason)
			SELECT 'a', 'connection', toString(number), ?, ?, format('read tcp [::1]:61613->10.0.0.7:{}: reset', 40000 + number) FROM numbers(3)`, at(1), at(3)))
		expect(t, h, charts.Query{Kind: "connections", Metric: "endings"}, minutes, "reason: [read tcp [::1]->10.0.0.7: reset]; connections: [3]; usual_life: [2]")
	})
	t.Run("nothing can be written", func(t *testing.T) {
		if _, err := h.Select(t.Context(), "TRUNCATE TABLE alerts", nil, 1); err == nil || !strings.Contains(err.Error(), "readonly") {
			t.Errorf("got %v, want a refusal", err)
		}
	})
	t.Run("a roll-up stands in for what has expired", func(t *testing.T) {
		depth := charts.Query{Kind: "queues", Metric: "depth", Filters: filling}
		must(t, writer.Exec(t.Context(), "TRUNCATE TABLE sluice.stored_stats"))
		expect(t, open(t, server), depth, halves, "filling: 110 _ 350")
		must(t, writer.Exec(t.Context(), "TRUNCATE TABLE sluice.stored_minutes"))
		expect(t, open(t, server), depth, halves, "filling: 350")
		must(t, writer.Exec(t.Context(), "TRUNCATE TABLE sluice.stored_totals"))
		expect(t, open(t, server), charts.Query{Kind: "throughput", Metric: "in", Total: true, Filters: a}, halves, "In: 3")
	})
}

func expectOddName(t *testing.T, h *charts.History) {
	expect(t, h, charts.Query{Kind: "queues", Metric: "depth", Filters: charts.Filters{"destination": {odd, "none"}}},
		charts.Range{From: at(0), To: at(59), Step: time.Minute}, strings.TrimPrefix(odd, "queue://")+": 7")
}

func TestNamesStayValuesOverTheNativeProtocol(t *testing.T) {
	server, _ := record(t, clickhouse.Native, story())
	expectOddName(t, open(t, server))
}

func TestStepFollowsTheRange(t *testing.T) {
	for length, want := range map[time.Duration]time.Duration{
		0: time.Second, time.Hour: 15 * time.Second, day: 5 * time.Minute, 30 * day: 3 * time.Hour, 730 * day: 3 * day,
	} {
		if got := (charts.Range{From: start.Add(-length), To: start}).RoundStep(); got != want {
			t.Errorf("%v has steps of %v, want %v", length, got, want)
		}
	}
}

func TestAWrongQueryIsToldTheChoices(t *testing.T) {
	for want, q := range map[string]charts.Query{
		`"queue" is no kind of query: use one of queues, `: {Kind: "queue"},
		`"size" is no metric of queues: use one of depth`:  {Kind: "queues", Metric: "size"},
		`no filter "queue": use one of broker, `:           {Filters: charts.Filters{"queue": nil}},
		"the limit is -1: use 1 to 10000":                  {Limit: -1},
	} {
		if _, err := q.Find(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAnIdleQueueStaysInEveryChart(t *testing.T) {
	var b history.Batch
	tracker := history.NewIdleTracker("a", at(0))
	for second := 0; second < 180; second += 5 {
		row := history.DestinationStats{Time: at(second), Broker: "a", Destination: "queue://idle", Depth: 7, OldestAge: sql.NullInt64{Valid: true}}
		if second == 0 {
			tracker.Report(row, &b)
		}
		row.Destination = "queue://wakes"
		row.Depth = 1
		row.Enqueued = 1
		row.OldestAge = sql.NullInt64{}
		if second >= 90 {
			row.Depth = 4
			row.Enqueued = 61
		}
		tracker.Report(row, &b)
		tracker.EndPoll(row.Time, func(string) history.Silence { return history.MeansUnchanged }, &b)
		b.Brokers = append(b.Brokers, history.BrokerStats{Time: row.Time, Broker: "a"})
	}
	server, writer := record(t, clickhouse.HTTP, b)
	h := open(t, server)
	halves, minutes := charts.Range{From: at(0), To: at(179), Step: 30 * time.Second}, charts.Range{From: at(0), To: at(179), Step: time.Minute}
	depth, both := charts.Query{Kind: "queues", Metric: "depth"}, charts.Filters{"destination": {"queue://idle", "queue://wakes"}}

	expect(t, h, depth, halves, "idle: 7 7 7 7 7 7; wakes: 1 1 1 4 4 4")
	expect(t, h, depth, minutes, "idle: 7 7 7; wakes: 1 4 4")
	expect(t, h, depth, charts.Range{From: at(0), To: at(179), Step: time.Hour}, "idle: 7; wakes: 4")
	expect(t, h, charts.Query{Kind: "queues", Metric: "depth", Limit: 1}, charts.Range{From: at(120), To: at(179), Step: time.Minute},
		"idle: 7 Only the highest 1 are shown.")
	expect(t, h, charts.Query{Kind: "queues", Metric: "depth", Latest: true}, halves, "idle: 7; wakes: 4")
	expect(t, h, charts.Query{Kind: "queues", Metric: "oldest_age"}, minutes, "idle: 55 115 175")
	expect(t, h, charts.Query{Kind: "throughput", Metric: "in"}, minutes, "wakes: 0 1 0; idle: 0 0 0")
	for _, filters := range []charts.Filters{nil, both} {
		expect(t, h, charts.Query{Kind: "queues", Metric: "depth", Total: true, Filters: filters}, minutes, "Depth: 8 11 11")
		expect(t, h, charts.Query{Kind: "throughput", Metric: "in", Total: true, Filters: filters}, minutes, "In: 0 1 0")
	}

	t.Log("once the only rows that were stored of it have expired")
	must(t, writer.Exec(t.Context(), "TRUNCATE TABLE sluice.stored_stats"))
	expect(t, open(t, server), charts.Query{Kind: "queues", Metric: "depth", Limit: 1}, charts.Range{From: at(120), To: at(179), Step: 30 * time.Second},
		"idle: 7 7 Only the highest 1 are shown.")
}

func TestALongRangeIsSummedInSlicesWithoutASeam(t *testing.T) {
	// There is a poll on either side of each hour's end, and so of each slice's, for two weeks.
	b := history.Batch{Watches: []history.Watch{{Broker: "a", FirstPoll: start, LastPoll: start}}}
	whole := charts.Range{From: start.Add(-14 * day), To: start.Add(-time.Millisecond), Step: time.Hour, Points: 1000}
	want := map[string]string{}
	for hour := range int64(14 * 24) {
		began := whole.From.Add(time.Duration(hour) * time.Hour)
		for _, broker := range []string{"a", "b"} {
			for i, now := range []time.Time{began, began.Add(time.Hour - time.Millisecond)} {
				change := history.Change{Seconds: 1, EnqueuedDelta: 2*hour + 2*int64(i)}
				b.IdleTotals = append(b.IdleTotals, history.Totals{Time: now, Broker: broker, Destination: "queue://", Change: change})
			}
			want[broker] += fmt.Sprint(" ", 2*hour+1)
		}
	}
	server, _ := record(t, clickhouse.HTTP, b)
	expect(t, open(t, server), charts.Query{Kind: "throughput", Metric: "in", Total: true}, whole, "In · a:"+want["a"]+"; In · b:"+want["b"])
}

func TestAPartThatBeginsJustBeforeAWholeMinuteIsCounted(t *testing.T) {
	b := history.Batch{Watches: []history.Watch{{Broker: "a", FirstPoll: start, LastPoll: start}}}
	for _, now := range []time.Time{at(60).Add(-time.Millisecond), at(65)} {
		b.Destinations = append(b.Destinations, history.DestinationStats{Time: now, Broker: "a", Destination: "queue://q",
			Change: history.Change{Seconds: 5, EnqueuedDelta: 1}})
	}
	server, _ := record(t, clickhouse.HTTP, b)
	expect(t, open(t, server), charts.Query{Kind: "throughput", Metric: "totals"}, charts.Range{From: at(50), To: at(130)},
		"broker: [a]; destination: [queue://q]; in: [2]; out: [0]; redelivered: [<nil>]; dead_lettered: [0]; expired: [0]")
}

func TestConsumersAreRankedOverExactlyTheRange(t *testing.T) {
	// Each consumer is busy for ten minutes, and those that are busy later are the busier.
	b := history.Batch{Watches: []history.Watch{{Broker: "a", FirstPoll: start, LastPoll: start}}}
	for minute := range int64(60) {
		for n := range int64(6) {
			row := history.SubscriptionStats{
				Time: at(60 * int(minute)), Broker: "a", Destination: fmt.Sprint("queue://", n), ConsumerID: "ID:x:1",
				Client: history.Client{ConnectionID: fmt.Sprint("c", n)}, Acknowledged: 60 * (n + 1) * min(max(minute-10*n, 0), 9),
			}
			if minute == 10*n+5 {
				row.Unacknowledged = n + 1
			}
			b.Subscriptions = append(b.Subscriptions, row)
		}
	}
	server, writer := record(t, clickhouse.HTTP, b)
	check := func() {
		h := open(t, server)
		held, rate := charts.Query{Kind: "consumers", Metric: "unacknowledged", Limit: 1}, charts.Query{Kind: "consumers", Metric: "acknowledged", Limit: 1}
		until := func(minute int) charts.Range { return charts.Range{From: at(0), To: at(60 * minute), Step: time.Hour} }
		const notice = " Only the highest 1 are shown."
		expect(t, h, held, until(44), "c3 #1: 4"+notice)
		expect(t, h, held, until(45), "c4 #1: 5"+notice)
		expect(t, h, rate, until(45), "c3 #1: 0.8"+notice)
		expect(t, h, rate, until(50), "c4 #1: 0.9"+notice)
	}
	check()
	t.Log("as after an upgrade, when the older polls have no roll-up")
	must(t, writer.Exec(t.Context(), "ALTER TABLE sluice.subscription_minutes DELETE WHERE time < ? SETTINGS mutations_sync = 1", at(40*60)))
	check()
}
