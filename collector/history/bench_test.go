package history

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// monthOfHistory is what 1,000 queues with a consumer each leave in 30 days at the default retention, with a
// million connections. The roll-ups of the last two days come from the polls. Left out are the raw frames,
// and all but two hours of the subscriptions, which no view reads.
var monthOfHistory = []string{
	rolledUp("minutes", 60), rolledUp("hours", 3600),
	`INSERT INTO sluice.destination_stats (time, broker, destination, depth, consumers, enqueued, dequeued, seconds, enqueued_delta, dequeued_delta)
	SELECT $now - 5 * (34559 - intDiv(number, 1000)), 'a', concat('queue://q', number % 1000), rand() % 100, number % 10 > 0, number, number, 5,
		(number % 10 > 0) * (rand(1) % 100), (number % 10 > 0) * (rand(2) % 100) FROM system.numbers LIMIT 34560000`,
	`INSERT INTO sluice.subscription_stats (time, broker, destination, connection_id, delivered, acknowledged)
	SELECT $now - 5 * (1439 - intDiv(number, 1000)), 'a', concat('queue://q', number % 1000), concat('ID:', number % 1000), number, number
	FROM system.numbers LIMIT 1440000`,
	`INSERT INTO sluice.lifetimes (broker, object, object_id, connection_id, client_id, peer, destination, opened, closed)
	SELECT 'a', ['connection', 'consumer'][number % 2 + 1], concat('ID:', hex(cityHash64(intDiv(number, 2)))) AS id, id, concat('worker-', number),
		concat('10.0.0.', number % 200, ':1234'), if(number % 2, concat('queue://q', number % 1000), ''),
		$now - intDiv(number * 13, 10) - 30 AS began, if(number < 2000, NULL, began + 20) FROM system.numbers LIMIT 2000000`,
	`INSERT INTO sluice.lifetimes (broker, object, object_id, destination, opened)
	SELECT 'a', 'destination', concat('queue://q', number) AS name, name, $now - number * 2500 FROM system.numbers LIMIT 1000`,
	`INSERT INTO sluice.events (time, broker, kind) SELECT $now - intDiv(number * 13, 20), 'a', 'connection_opened' FROM system.numbers LIMIT 4000000`,
	`INSERT INTO sluice.alerts (time, broker, rule, subject, state)
	SELECT $now - number * 25, 'a', 'inflow', concat('queue://q', number % 999), ['firing', 'resolved'][number % 2 + 1] FROM system.numbers LIMIT 100000`,
	`INSERT INTO sluice.watches SELECT 'a', $now - 86400 * number - 86000, $now - 86400 * number, '' FROM system.numbers LIMIT 30`,
}

func rolledUp(table string, step int) string {
	return fmt.Sprintf(`INSERT INTO sluice.destination_%s (time, broker, destination, depth, consumers, seconds, enqueued_delta, dequeued_delta)
	SELECT $now - 30 * 86400 + %d * intDiv(number, 1000), 'a', concat('queue://q', number %% 1000), rand() %% 100, number %% 10 > 0, %[2]d,
		(number %% 10 > 0) * (rand(1) %% 1000), (number %% 10 > 0) * (rand(2) %% 1000) FROM system.numbers LIMIT %d`, table, step, 28*86400/step*1000)
}

// BenchmarkViews reads each view whole, within the limits of /sql. Filling the tables takes minutes: run it
// once, with -benchtime 3x.
func BenchmarkViews(b *testing.B) {
	r := newRig(b, clickhouse.HTTP)
	options := r.Writer()
	options.ReadTimeout = time.Hour
	r.conn, _ = clickhouse.Open(&options) // newRig has opened the same
	defer r.conn.Close()
	fill := func(statement string, now time.Time) {
		if err := r.conn.Exec(b.Context(), strings.ReplaceAll(statement, "$now", fmt.Sprintf("toDateTime(%d)", now.Unix()))); err != nil {
			b.Fatal(err)
		}
	}
	if err := migrate(b.Context(), r.conn, usualRetention); err != nil {
		b.Fatal(err)
	}
	now := time.Now()
	for _, statement := range monthOfHistory {
		fill(statement, now)
	}
	// A bulk load sets off merges that real polls would have spread out.
	for before := time.Duration(0); r.CPUTime()-before > 200*time.Millisecond; time.Sleep(10 * time.Second) {
		before = r.CPUTime()
	}
	queries := [][2]string{
		{"a day of one queue", "SELECT toStartOfFiveMinutes(time) t, max(depth) FROM sluice.destination_minutes WHERE destination = 'queue://q1' AND time > now() - 86400 GROUP BY t"},
		{"a month of all queues", "SELECT time, sum(enqueued_delta) FROM sluice.destination_hours GROUP BY time"},
	}
	for _, name := range viewNames() {
		queries = append(queries, [2]string{name, "SELECT * FROM sluice." + name})
	}
	ctx := clickhouse.Context(b.Context(), clickhouse.WithSettings(clickhouse.Settings{"max_threads": 2, "max_memory_usage": 512 << 20}))
	for _, query := range queries {
		// The views of the present need polls in the last minute.
		fill(`INSERT INTO sluice.destination_stats (time, broker, destination, depth, seconds)
			SELECT $now, 'a', concat('queue://q', number), 1, 5 FROM system.numbers LIMIT 1000`, time.Now())
		fill(`INSERT INTO sluice.watches SELECT 'a', $now - 86000, max(time), '' FROM sluice.destination_stats WHERE time > now() - 60`, now)
		b.Run(query[0], func(b *testing.B) {
			var rows uint64
			before := r.CPUTime()
			for b.Loop() {
				if err := r.conn.QueryRow(ctx, "SELECT countIf(NOT ignore(*)) FROM ("+query[1]+")").Scan(&rows); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64((r.CPUTime()-before).Milliseconds())/float64(b.N), "cpu-ms/op")
			b.ReportMetric(float64(rows), "rows")
		})
	}
}
