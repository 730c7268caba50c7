package integration_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/internal/bench"
	"github.com/sluicemq/sluice/internal/client"
)

// benchResults runs `sluice bench`, which must succeed.
func benchResults(t *testing.T, args ...string) (results []bench.Result) {
	t.Helper()
	p := harness.Start(t, append([]string{"bench", "--json"}, args...)...)
	if p.Wait() != 0 {
		t.Fatalf("%s failed", p)
	}
	for line := range strings.Lines(p.Stdout()) {
		results = append(results, bench.Result{})
		if err := json.Unmarshal([]byte(line), &results[len(results)-1]); err != nil {
			t.Fatal(err)
		}
	}
	return results
}

// benchLeftovers lists the queues, topics and subscriptions of `sluice bench` that a node has.
func benchLeftovers(t *testing.T, node *harness.Server) []string {
	t.Helper()
	var lists string
	for _, list := range []string{"queues", "topics", "subscriptions"} {
		p := harness.Start(t, list, "--url", node.HTTP)
		if p.Wait() != 0 {
			t.Fatalf("%s failed", p)
		}
		lists += p.Stdout()
	}
	return regexp.MustCompile(`(?m)^.*sluice-bench-.*$`).FindAllString(lists, -1)
}

func TestBenchRunsEveryScenarioAndLeavesNothing(t *testing.T) {
	t.Parallel()
	// A flag makes the scenario small enough for a test.
	smaller := map[string][]string{"large": {"--count", "40"}, "idle": {"--destinations", "4"}, "wildcards": {"--destinations", "30"}, "churn": {"--count", "40"}}
	for _, name := range []string{"connect-send", "connect-send-busy", "subscribe", "request-reply", "receive-send"} {
		smaller[name] = []string{"--count", "40"}
	}
	copies := map[string]int64{"fanout": 20, "durable-subscriptions": 4, "virtual-topics": 4}
	for _, protocol := range []string{"STOMP", "AMQP", "OpenWire"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			node := harness.Node(t)
			server := map[string]string{"STOMP": "stomp://" + node.STOMP, "AMQP": "amqp://" + node.AMQP, "OpenWire": "tcp://" + node.OpenWire}[protocol]
			for _, set := range bench.Sets {
				for _, s := range set.Scenarios {
					got := benchResults(t, append([]string{s.Name, "--server", server, "--url", node.HTTP, "--count", "450", "--warm-up", "0"}, smaller[s.Name]...)...)
					want := 450 * max(copies[s.Name], 1)
					if slices.Contains(smaller[s.Name], "--count") {
						want = 40
					}
					if len(got) != 1 || got[0].Scenario != s.Name || got[0].Protocol != protocol || got[0].Deliveries != want || got[0].Rate+got[0].ConnectRate <= 0 {
						t.Errorf("%s: got %+v, want %d deliveries", s.Name, got, want)
					}
				}
			}
			if left := benchLeftovers(t, node); left != nil {
				t.Errorf("these are left: %q", left)
			}
		})
	}
}

func TestBenchCombinesFeaturesAcrossProtocolsAndWebSockets(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	stomp, amqp := "ws://"+node.HTTP+"/ws", "amqp+ws://"+node.HTTP+"/ws"
	for protocols, way := range map[string][2]string{
		"STOMP to AMQP": {stomp, amqp}, "AMQP to STOMP": {amqp, stomp},
		"OpenWire to AMQP": {"tcp://" + node.OpenWire, amqp}, "STOMP to OpenWire": {stomp, "tcp://" + node.OpenWire},
	} {
		got := benchResults(t, "selectors", "--server", way[0], "--consume-from", way[1], "--count", "333", "--groups", "3", "--priorities", "2",
			"--transaction", "7", "--ahead", "7", "--producers", "3", "--destinations", "2", "--connections", "2", "--size", "5KiB")
		if got[0].Protocol != protocols || got[0].Deliveries != 333 {
			t.Errorf("got %+v", got)
		}
	}
}

func TestBenchWorksAgainstActiveMQ(t *testing.T) {
	t.Parallel()
	mq := newActiveMQ(t)
	mq.start(t)
	scenarios := []string{"transient", "durable", "fanout", "selectors", "transactions", "groups", "durable-subscriptions", "virtual-topics"}
	for _, server := range []string{"stomp://" + mq.classic, "tcp://" + mq.openWire[mq.classic]} {
		if got := benchResults(t, strings.Join(scenarios, ","), "--server", server, "--count", "50"); len(got) != len(scenarios) {
			t.Errorf("%s: got %+v", server, got)
		}
	}
}

func TestBenchWithoutArgumentsPrintsATableForTheLocalBroker(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	p := harness.Start(t, "SLUICE_STOMP="+node.STOMP, "SLUICE_URL="+node.HTTP, "bench", "--warm-up", "10ms", "--duration", "1s")
	if p.Wait() != 0 || !regexp.MustCompile(`^SCENARIO +DELIVERIES/S .*\ntransient .*\d\ndurable .*\d\nlatency-persistent .*\d\n$`).MatchString(p.Stdout()) {
		t.Error("want a heading and three rows")
	}
}

func TestBenchKeepsToItsRateAndMeasuresTheBroker(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("--pid reads /proc")
	}
	node := harness.Node(t)
	got := benchResults(t, "durable", "--server", "amqp://"+node.AMQP, "--rate", "200", "--producers", "3", "--count", "101", "--pid", fmt.Sprint(node.PID()))[0]
	if got.Rate > 202 || got.P50 <= 0 || got.P99 < got.P50 || got.PeakMB < 1 {
		t.Errorf("got %+v", got)
	}
}

func TestAnInterruptedBenchLeavesNoMessages(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	p := harness.Start(t, "bench", "backlog", "--rate", "2000", "--server", "stomp://"+node.STOMP)
	harness.Eventually(t, func() error {
		if left := benchLeftovers(t, node); left == nil || strings.Fields(left[0])[1] == "0" {
			return errors.New("there is no backlog yet")
		}
		return nil
	})
	p.Signal(os.Interrupt)
	if p.Wait() != 1 || !strings.Contains(p.Stderr(), "backlog: interrupted") {
		t.Fatal("want it to say that it was interrupted")
	}
	if left := benchLeftovers(t, node); len(left) != 1 || strings.Fields(left[0])[1] != "0" {
		t.Errorf("want one empty queue, got %q", left)
	}
}

// It is not parallel, for it counts the allocations of the whole process.
func TestBenchAllocatesNothingForAMessage(t *testing.T) {
	node := harness.Node(t)
	scenarios, err := bench.Choose([]string{"durable"}, new(pflag.FlagSet))
	if err != nil {
		t.Fatal(err)
	}
	s := scenarios[0]
	s.Size, s.Count = 32, 20_000
	for _, url := range []string{"stomp://" + node.STOMP, "amqp://" + node.AMQP, "tcp://" + node.OpenWire} {
		servers, err := client.ParseServers(url, client.Login{})
		if err != nil {
			t.Fatal(err)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err = bench.Run(t.Context(), bench.Broker{Producers: servers, Consumers: servers}, s, bench.Timing{Patience: time.Minute})
		runtime.ReadMemStats(&after)
		if err != nil || after.Mallocs-before.Mallocs > uint64(s.Count/4) {
			t.Errorf("%s: %d allocations for %d messages, and the error %v", url, after.Mallocs-before.Mallocs, s.Count, err)
		}
	}
}

func TestBenchExplainsBadFlags(t *testing.T) {
	t.Parallel()
	nobody := harness.FreeAddress(t)
	for args, want := range map[string]string{
		"durabel":                   `did you mean "durable"?`,
		"durable --size 8":          "durable: --size is from 24",
		"durable --size 4K":         `"4K" is not a size`,
		"durable --window -1":       `"-1" is not a count`,
		"durable --consumers 0":     "are at least 1",
		"idle --consumers 99999999": "at most a million",
		"backlog --kind topic":      "a backlog needs --kind queue",
		"transient --reconnect 1":   "--reconnect needs confirms",
		"transactions --ahead 10":   "must fit in --ahead",
		"subscribe --producers 2":   "but not --producers",
		"--duration 0":              "--duration and --timeout are above zero",
		"--consume-from udp://x":    "--consume-from: a server is a URL",
		"--queue-type quorum":       "--queue-type needs --rabbitmq",
		"--pid 0":                   "--pid 0 is no process",
		"durable":                   "cannot connect to stomp://" + nobody,

		"durable --server nats://" + nobody:  "core NATS only passes",
		"--consume-from nats://" + nobody:    "only from NATS",
		"groups --rabbitmq amqp://" + nobody: "which RabbitMQ does not speak",
	} {
		p := harness.Start(t, append([]string{"bench", "--server", "stomp://" + nobody}, strings.Fields(args)...)...)
		if p.Wait() != 1 || !strings.Contains(p.Stderr(), want) {
			t.Errorf("%s: got %q, want %q", args, p.Stderr(), want)
		}
	}
}
