package charts_test

import (
	"fmt"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/collector/sqlhttp"
	"github.com/sluicemq/sluice/dashboards/charts"
)

// polled is what $queues queues, with a consumer each, leave from $from until $to.
var polled = []string{
	`INSERT INTO sluice.stored_stats (time, broker, destination, depth, consumers, seconds, enqueued_delta, dequeued_delta)
	SELECT $from + 5 * intDiv(number, $queues), 'a', concat('queue://q', number % $queues), rand() % 100, 1, 5, rand(1) % 100, rand(2) % 100
	FROM system.numbers LIMIT intDiv($to - $from, 5) * $queues`,
	`INSERT INTO sluice.subscription_stats (time, broker, destination, connection_id, consumer_id, unacknowledged, acknowledged)
	SELECT $from + 5 * intDiv(number, $queues), 'a', concat('queue://q', number % $queues), concat('ID:', number % $queues) AS id, concat(id, ':1'),
		rand() % 10, number FROM system.numbers LIMIT intDiv($to - $from, 5) * $queues`,
	`INSERT INTO sluice.watches SELECT 'a', $start, $to - 5, ''`,
}

// month is the 30 days before those. Each table is filled only as far back as the ranges of the benchmark read it.
var month = []string{
	rolledUp("minutes", 25*3600, 60), rolledUp("hours", 30*86400, 3600),
	`INSERT INTO sluice.broker_stats (time, broker, connections) SELECT $to - 5 * number, 'a', rand() % 100 FROM system.numbers LIMIT 518400`,
	`INSERT INTO sluice.node_stats (time, broker, node, reachable, elections, sync_ms)
	SELECT $to - 5 * intDiv(number, 3), 'a', concat('n', number % 3), true, 4, rand() % 9 FROM system.numbers LIMIT 3 * 518400`,
	`INSERT INTO sluice.lifetimes (broker, object, object_id, connection_id, client_id, user, peer, destination, opened, closed)
	SELECT 'a', ['connection', 'consumer'][number % 2 + 1], concat('ID:', hex(cityHash64(intDiv(number, 2)))) AS id, id, concat('worker-', number),
		concat('user', number % 50), concat('10.0.0.', number % 200, ':1234'), if(number % 2, concat('queue://q', number % $queues), ''),
		$to - intDiv(number * 12960, $queues) - 30 AS began, if(number % 20 < 2, NULL, began + 20) FROM system.numbers LIMIT 200 * $queues`,
	`INSERT INTO sluice.lifetimes (broker, object, object_id, destination, opened)
	SELECT 'a', 'destination', concat('queue://q', number) AS name, name, $to - number * 250 FROM system.numbers LIMIT $queues`,
	`INSERT INTO sluice.events (time, broker, kind, destination, client_id)
	SELECT $to - intDiv(number * 6480, $queues), 'a', ['connection_opened', 'consumer_added', 'consumer_removed', 'connection_closed'][number % 4 + 1],
		if(number % 4 IN (1, 2), concat('queue://q', intDiv(number, 4) % $queues), ''), concat('worker-', intDiv(number, 4))
	FROM system.numbers LIMIT 400 * $queues`,
	`INSERT INTO sluice.alerts (time, broker, rule, subject, state) SELECT $to - intDiv(number * 25920, $queues), 'a', 'inflow',
		concat('queue://q', number % ($queues - 1)), ['firing', 'resolved'][number % 2 + 1] FROM system.numbers LIMIT 100 * $queues`,
	`INSERT INTO sluice.stored_totals (time, broker, destination, depth, seconds, enqueued_delta, dequeued_delta)
	SELECT $from - 5 * (number + 1), 'a', 'queue://', rand() % 100000, 5, rand(1) % 100000, rand(2) % 100000 FROM system.numbers LIMIT 518400`,
}

// idleMonth is 30 days of $queues queues that each take messages at one poll in six hours, and are idle in between.
var idleMonth = []string{
	`INSERT INTO sluice.idle_periods (broker, destination, first_poll, opened, closed, depth, consumers)
	SELECT 'a', concat('queue://q', number % $queues), $to - 2592000 AS first, first + intDiv(number, $queues) * 21600 + number % $queues % 4000 * 5 AS began,
		if(began + 21595 < $to, began + 21595, NULL), rand() % 100, 1 FROM system.numbers LIMIT 120 * $queues`,
	`INSERT INTO sluice.stored_stats (time, broker, destination, depth, consumers, seconds, enqueued_delta)
	SELECT opened, broker, destination, depth, 1, 5, rand() % 100 FROM sluice.idle_periods`,
	`INSERT INTO sluice.polls SELECT grain, toDateTime(intDiv(toUnixTimestamp(ended), greatest(grain, 1)) * greatest(grain, 1)), 'a', $to - 2592000, ended - 5, ended
	FROM (SELECT $to - 5 * number AS ended FROM system.numbers LIMIT 518400) ARRAY JOIN [0, 60, 3600] AS grain`,
	`INSERT INTO sluice.stored_totals (time, broker, destination, depth, seconds)
	SELECT $to - 5 * number, 'a', 'queue://', rand() % 100000, 5 FROM system.numbers LIMIT 518400`,
	`INSERT INTO sluice.watches SELECT 'a', $to - 2592000, $to, ''`,
}

// stillIdle is all that further polls of idle queues need for the views of the present.
var stillIdle = []string{`INSERT INTO sluice.watches SELECT broker, first_poll, $to, '' FROM sluice.watches LIMIT 1`}

func rolledUp(table string, span, step int) string {
	return fmt.Sprintf(`INSERT INTO sluice.stored_%s (time, broker, destination, depth, consumers, seconds, enqueued_delta, dequeued_delta)
	SELECT $from - %[2]d + %[3]d * intDiv(number, $queues), 'a', concat('queue://q', number %% $queues), rand() %% 100, 1, %[3]d,
		rand(1) %% 1000, rand(2) %% 1000 FROM system.numbers LIMIT %[4]d * $queues`, table, span, step, span/step)
}

// largeHistory is a made-up history, which can be kept up to date.
type largeHistory struct {
	writer       clickhouse.Conn
	queues       int
	start, until time.Time
}

func (l *largeHistory) fill(b *testing.B, statements ...string) {
	to := time.Now().Truncate(5 * time.Second)
	moment := func(t time.Time) string { return fmt.Sprintf("toDateTime(%d)", t.Unix()) }
	values := strings.NewReplacer("$queues", strconv.Itoa(l.queues), "$start", moment(l.start), "$from", moment(l.until), "$to", moment(to))
	for _, statement := range statements {
		must(b, l.writer.Exec(b.Context(), values.Replace(statement)))
	}
	l.until = to
}

// BenchmarkHistory times each dashboard, each metric and each view through /sql, and so within its limits. Filling the
// tables takes a minute or two: run it with -benchtime 1x.
func BenchmarkHistory(b *testing.B) {
	for _, size := range []struct {
		name        string
		queues      int
		past, polls []string
	}{{"1000", 1000, month, polled}, {"10000", 10_000, month, polled}, {"idle", 10_000, idleMonth, stillIdle}} {
		b.Run(size.name, func(b *testing.B) {
			start := time.Now().Add(-time.Hour).Truncate(time.Hour)
			server, writer := record(b, clickhouse.HTTP, history.Batch{Watches: []history.Watch{{Broker: "a", FirstPoll: start, LastPoll: start}}})
			large := &largeHistory{writer: writer, queues: size.queues, start: start, until: start}
			must(b, writer.Exec(b.Context(), "TRUNCATE TABLE sluice.watches"))
			large.fill(b, append(size.past, size.polls...)...)
			// A bulk load sets off merges that real polls would have spread out.
			for before, waits := time.Duration(0), 0; server.CPUTime()-before > 200*time.Millisecond && waits < 100; waits++ {
				before = server.CPUTime()
				time.Sleep(3 * time.Second)
			}
			handler, err := sqlhttp.NewHandler(server.Reader(), true, server.Ready)
			must(b, err)
			defer handler.Close()
			front := httptest.NewServer(handler)
			defer front.Close()
			h, err := charts.Open(clickhouse.Options{Protocol: clickhouse.HTTP, Addr: []string{front.Listener.Addr().String()}})
			must(b, err)
			defer h.Close()

			eachQuestion(b, h, func(name string, ask func() error) {
				b.Run(name, func(b *testing.B) {
					if time.Since(large.until) > 10*time.Second { // The views of the present need recent polls.
						large.fill(b, size.polls...)
					}
					before := server.CPUTime()
					for b.Loop() {
						must(b, ask())
					}
					b.ReportMetric(float64((server.CPUTime()-before).Milliseconds())/float64(b.N), "cpu-ms/op")
				})
			})
		})
	}
}

func eachQuestion(b *testing.B, h *charts.History, measure func(name string, ask func() error)) {
	for _, span := range []time.Duration{time.Hour, day, 30 * day} {
		run := func(q charts.Query) error {
			_, err := h.Run(b.Context(), q, charts.Range{From: time.Now().Add(-span), To: time.Now(), Points: 1000})
			return err
		}
		for _, dashboard := range charts.Dashboards {
			measure(fmt.Sprintf("dashboard/%s/%.0fh", dashboard.Name, span.Hours()), func() error { return draw(dashboard, run) })
		}
		for _, kind := range charts.Kinds {
			for _, metric := range kind.Metrics {
				measure(fmt.Sprintf("metric/%s.%s/%.0fh", kind.Name, metric.Name, span.Hours()), func() error {
					return run(charts.Query{Kind: kind.Name, Metric: metric.Name})
				})
			}
		}
	}
	views, err := h.Select(b.Context(), "SHOW TABLES WHERE engine = 'View'", nil, charts.MaxRows)
	must(b, err)
	for _, view := range views.Columns[0].Values {
		measure(fmt.Sprint("view/", view), func() error {
			_, err := h.Select(b.Context(), fmt.Sprint("SELECT countIf(NOT ignore(*)) FROM ", view), nil, 1)
			return err
		})
	}
}

// draw runs all of a dashboard's queries at once, as a browser does.
func draw(dashboard charts.Dashboard, run func(charts.Query) error) error {
	var queries errgroup.Group
	for _, panel := range dashboard.Panels {
		for _, q := range panel.Queries {
			if dashboard.Name == "queue" {
				q.Filters = charts.Filters{"destination": {"queue://q1"}}
			}
			queries.Go(func() error {
				if err := run(q); err != nil {
					return fmt.Errorf("%s: %w", panel.Title, err)
				}
				return nil
			})
		}
	}
	return queries.Wait()
}
