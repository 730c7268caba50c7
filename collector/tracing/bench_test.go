package tracing_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector/chdb"
	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/collector/tracing"
	"github.com/sluicemq/sluice/engine/message/trace"
)

func TestMain(m *testing.M) {
	chdb.RunIfChild()
	os.Exit(m.Run())
}

// There are so many lots of so many messages, from 64 producers over six days. Each message has three steps.
const lots, lotSize = 334, 100_000

var key = trace.KeyOf("secret")

// fill gives each message a digest of its own, and that of region=eu. The first of each lot has orderId=LOT.
func fill(b *testing.B, conn clickhouse.Conn) {
	began := time.Now().Add(-6 * 24 * time.Hour).UnixMilli()
	for lot := range lots {
		messages := fmt.Sprintf(`(SELECT number AS n, cityHash64(n %% 64) + intDiv(n, 64) AS message, fromUnixTimestamp64Milli(toInt64(%d + n * 15)) AS time
			FROM numbers(%d, %d))`, began, lot*lotSize, lotSize)
		for _, statement := range []string{
			`INSERT INTO sluice.trace (time, broker, message, sequence, event, destination, client_id, peer, message_id)
			SELECT time, 'a', message, 3 * n + step, ['sent', 'delivered', 'acknowledged'][step], concat('queue://q', n % 64), concat('client', n % 64, step),
				concat('10.0.0.1:', n % 64), if(step = 1, concat('ID:', hex(cityHash64(n % 64)), ':', intDiv(n, 64)), '')
			FROM ` + messages + ` ARRAY JOIN [1, 2, 3] AS step`,
			fmt.Sprintf(`INSERT INTO sluice.trace_digests SELECT arrayJoin([if(n %% %d = 0, %d, cityHash64(n)), %d]), time, message FROM %s`,
				lotSize, key.Digest("orderId", fmt.Append(nil, lot)), key.Digest("region", []byte("eu")), messages),
		} {
			if err := conn.Exec(b.Context(), statement); err != nil {
				b.Fatal(err)
			}
		}
	}
}

// BenchmarkSearch times searches among 100 million steps, with the memory that `sluice up` has by default.
func BenchmarkSearch(b *testing.B) {
	server := chdbtest.StartWithin(b, clickhouse.HTTP, chdb.Limits{Tight: true})
	const month = 30 * 24 * time.Hour
	recorder, err := history.NewRecorder(history.Config{Server: server.Writer(), Dir: b.TempDir(), SpoolSize: 1 << 20, Log: slog.Default(),
		Retention: history.Retention{Events: month, Polls: month, Minutes: month, Hours: month, Trace: month}})
	if err != nil {
		b.Fatal(err)
	}
	defer recorder.Close()
	defer chdbtest.Background(b, recorder.Run)()
	chdbtest.Await(b, time.Minute, recorder.Ready)
	conn, err := clickhouse.Open(new(server.Writer()))
	if err != nil {
		b.Fatal(err)
	}
	defer conn.Close()
	fill(b, conn)
	var size string
	if err := conn.QueryRow(b.Context(), `SELECT concat(count(), ' parts, ', formatReadableSize(sum(bytes_on_disk))) FROM system.parts WHERE active`).Scan(&size); err != nil {
		b.Fatal(err)
	}
	b.Log(size)

	handler, err := tracing.NewHandler(tracing.Config{Server: server.Reader(), Keys: func() []trace.Key { return []trace.Key{key} },
		Readable: recorder.Readable, Current: recorder.Ready})
	if err != nil {
		b.Fatal(err)
	}
	defer handler.Close()
	for name, found := range map[string]int{"orderId": 1, "region": tracing.DefaultLimit, "absent": 0} {
		b.Run(name, func(b *testing.B) {
			var longest time.Duration
			for n := 0; b.Loop(); n++ {
				value := fmt.Sprint(n * 37 % lots)
				if name == "region" {
					value = "eu"
				}
				began, w := time.Now(), httptest.NewRecorder()
				handler.ServeHTTP(w, httptest.NewRequestWithContext(b.Context(), http.MethodGet, "/?q="+name+"="+value, nil))
				longest = max(longest, time.Since(began))
				var answer tracing.Answer
				if err := json.Unmarshal(w.Body.Bytes(), &answer); err != nil || w.Code != http.StatusOK || len(answer.Messages) != found {
					b.Fatalf("the answer is %.900s", w.Body)
				}
			}
			b.ReportMetric(float64(longest.Milliseconds()), "longest-ms")
		})
	}
}
