package main

import (
	"errors"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/internal/bench"
	"github.com/sluicemq/sluice/internal/bench/load"
	"github.com/sluicemq/sluice/internal/client"
)

func TestMain(m *testing.M) { harness.Main(m) }

func compare(t *testing.T, args ...string) string {
	t.Helper()
	data := t.TempDir()
	c, err := readFlags(append([]string{"--sluice", harness.Binary(t), "--source", "../..", "--data", data, "--runs", "1", "--count", "50"}, args...))
	if err != nil {
		t.Fatal(err)
	}
	// Other tests are using the cores, and taking ports.
	c.cores, c.freePort = cores{}, func() int { return int(netip.MustParseAddrPort(harness.FreeAddress(t)).Port()) }
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	var out strings.Builder
	if err := c.run(t.Context(), &out); err != nil {
		t.Fatal(err, out.String())
	}
	if left, _ := os.ReadDir(data); len(left) > 0 {
		t.Errorf("%v is left behind", left)
	}
	return out.String()
}

func TestEveryRouteIsMeasured(t *testing.T) {
	out := compare(t, "--topology", "routes", "--scenarios", "durable")
	if rows := regexp.MustCompile(`(?m)(STOMP|AMQP) \| [\d,]+ \|( [\d,]+ \([\d.]+\) \|){6}$`).FindAllString(out, -1); len(rows) != 2 {
		t.Errorf("want two rows of seven figures:\n%s", out)
	}
	if !regexp.MustCompile(`(?m)OpenWire \| [\d,]+ \|( [\d,]+ \([\d.]+\) \|){3} \|( [\d,]+ \([\d.]+\) \|){2}$`).MatchString(out) {
		t.Errorf("want a row of OpenWire that lacks only the WebSocket:\n%s", out)
	}
}

func TestAPeerThatIsNotInstalledIsSkippedWithAdvice(t *testing.T) {
	out := compare(t, "--topology", "cluster", "--scenarios", "durable", "--rabbitmq", t.TempDir())
	if !regexp.MustCompile(`(?s)\| Three nodes: durable, count=50, msg/s \| STOMP \| [\d,]+ \|\n.*RabbitMQ quorum was skipped: .*micromamba`).MatchString(out) {
		t.Error(out)
	}
}

// The comparison itself fails if a sync is quicker than it should be.
func TestASlowDiskIsMountedForEveryRunAndThenRemoved(t *testing.T) {
	harness.Need(t, "FUSE", "test", "-w", "/dev/fuse")
	out := compare(t, "--topology", "slow-disk", "--beside", "none", "--scenarios", "receive-send", "--protocols", "stomp", "--runs", "2", "--count", "3")
	if !regexp.MustCompile(`transaction, count=3, median ms \| STOMP \| [\d,.]+ ±\d+% \|\n\n`).MatchString(out) {
		t.Error(out)
	}
}

func TestRatiosAreOfMediansAndToTheBestPeer(t *testing.T) {
	scenarios, err := bench.Choose([]string{"durable", "latency-transient"}, new(pflag.FlagSet))
	if err != nil {
		t.Fatal(err)
	}
	columns := []column{{title: "Sluice"}, {title: "Three nodes"}, {title: "A", role: peer}, {title: "B", role: peer}, {title: "C", role: peer}, {title: "Ceiling", role: ceiling}}
	for i := range columns {
		columns[i].key = columns[i].title
	}
	got := &table{columns: columns, scenarios: scenarios, protocols: []client.Protocol{client.STOMP, client.AMQP}, cells: map[cellKey]cell{}}
	for i, runs := range [][]bench.Result{
		{{Rate: 1_500_000, P50: 400, P99: 1000}, {Rate: 1_020_000, P50: 400, P99: 1000}, {Rate: 1_200_000, P50: 400, P99: 3000}},
		{{Rate: 600_000, P50: 100, P99: 500}},
		{{Rate: 50_000, P50: 300, P99: 9000}},
		{{Rate: 90_000, P50: 450, P99: 2500}, {Rate: 110_000, P50: 450, P99: 2500}},
	} {
		for _, r := range runs {
			got.enter(columns[i], scenarios[0], client.STOMP, r)
			got.enter(columns[i], scenarios[1], client.STOMP, r)
		}
	}
	got.enter(columns[5], scenarios[1], load.NATS, bench.Result{P50: 200, P99: 300})
	got.cells[cellKey{"C", "durable", client.STOMP}] = cell{failed: true}
	got.failed(columns[4], " over STOMP", errors.New("lost"))
	want := `| Scenario | Protocol | Sluice | Three nodes | A | B | C | Ceiling | Ratio | Ratio, three nodes |
|---|---|--:|--:|--:|--:|--:|--:|--:|--:|
| Durable, msg/s | STOMP | 1,200,000 ±20% | 600,000 | 50,000 | 100,000 ±10% | failed | | 12.0 | 6.0 |
| | AMQP | | | | | | | | |
| Transient latency, p50 / p99 µs | STOMP | 400 ±0% / 1,000 ±100% | 100 / 500 | 300 / 9,000 | 450 ±0% / 2,500 ±0% | | 200 / 300 | 0.75 / 2.5 | 3.0 / 5.0 |
| | AMQP | | | | | | 200 / 300 | | |

- C failed over STOMP: lost
`
	if got.String() != want || got.sluiceFailed {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
