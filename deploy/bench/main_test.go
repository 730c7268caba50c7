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
	"github.com/sluicemq/sluice/internal/client"
)

func TestMain(m *testing.M) { harness.Main(m) }

func compare(t *testing.T, args ...string) string {
	t.Helper()
	data := t.TempDir()
	c, err := readFlags(append(args, "--sluice", harness.Binary(t), "--data", data, "--scenarios", "durable", "--count", "50"))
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
	out := compare(t, "--topology", "routes")
	if rows := regexp.MustCompile(`(?m)(STOMP|AMQP) \| [\d,]+ \|( [\d,]+ \([\d.]+\) \|){6}$`).FindAllString(out, -1); len(rows) != 2 {
		t.Errorf("want two rows of seven figures:\n%s", out)
	}
	if !regexp.MustCompile(`(?m)OpenWire \| [\d,]+ \|( [\d,]+ \([\d.]+\) \|){3} \|( [\d,]+ \([\d.]+\) \|){2}$`).MatchString(out) {
		t.Errorf("want a row of OpenWire that lacks only the WebSocket:\n%s", out)
	}
}

func TestAPeerThatIsNotInstalledIsSkippedWithAdvice(t *testing.T) {
	out := compare(t, "--topology", "cluster", "--rabbitmq", t.TempDir())
	if !regexp.MustCompile(`(?s)\| Three nodes: durable, count=50, msg/s \| STOMP \| [\d,]+ \|\n.*RabbitMQ quorum was skipped: .*micromamba`).MatchString(out) {
		t.Error(out)
	}
}

func TestTheRatioIsToTheBestPeer(t *testing.T) {
	scenarios, err := bench.Choose([]string{"transient", "latency-transient"}, new(pflag.FlagSet))
	if err != nil {
		t.Fatal(err)
	}
	got := &table{columns: single, scenarios: scenarios, cells: map[cellKey]cell{}}
	for i, r := range []bench.Result{{Rate: 1_200_000, P50: 80, P99: 100}, {Rate: 50_000, P50: 60, P99: 900}, {Rate: 100_000, P50: 90, P99: 250}} {
		got.enter(single[i], scenarios[0], client.STOMP, r)
		got.enter(single[i], scenarios[1], client.STOMP, r)
	}
	got.cells[cellKey{"quorum", "transient", client.STOMP}] = cell{failed: true}
	got.failed(single[3], " over STOMP", errors.New("lost"))
	want := `| Scenario | Protocol | Sluice | ActiveMQ | RabbitMQ classic | RabbitMQ quorum | Ratio |
|---|---|--:|--:|--:|--:|--:|
| Transient, msg/s | STOMP | 1,200,000 | 50,000 | 100,000 | failed | 12.0 |
| | AMQP | | | | | |
| | OpenWire | | | | | |
| Transient latency, p50 / p99 µs | STOMP | 80 / 100 | 60 / 900 | 90 / 250 | | 0.75 / 2.5 |
| | AMQP | | | | | |
| | OpenWire | | | | | |

- RabbitMQ quorum failed over STOMP: lost
`
	if got.String() != want || got.sluiceFailed {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
