package integration_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// BenchmarkPolling reports what each poll of so many queues costs in CPU time, and so what share of one of the
// broker's cores watching takes: a collector adds no work for each message. Run it with a count of polls: -benchtime 6x.
func BenchmarkPolling(b *testing.B) {
	const interval = 5 * time.Second
	for _, queues := range []int{1000, 10_000} {
		b.Run(strconv.Itoa(queues), func(b *testing.B) {
			node := harness.Node(b)
			client := stomptest.Dial(b, node.STOMP)
			for q := range queues {
				client.Post(stomptest.Message(fmt.Sprint("/queue/q", q), "waiting"))
			}
			client.Disconnect()
			measure := func(servers ...*harness.Server) (perPoll []float64) {
				for _, s := range servers {
					perPoll = append(perPoll, -s.CPUTime().Seconds())
				}
				time.Sleep(time.Duration(b.N) * interval)
				for i, s := range servers {
					perPoll[i] = (perPoll[i] + s.CPUTime().Seconds()) / float64(b.N)
				}
				return perPoll
			}
			idle := measure(node)[0]
			collect := harness.Launch(b, "collect", "--broker", "stomp://"+node.STOMP).AwaitReady()
			awaitRows(b, collect, "SELECT count() FROM queues", strconv.Itoa(queues))
			watched := measure(node, collect)
			awaitRows(b, collect, fmt.Sprintf("SELECT min(n), count() >= %d, (SELECT count() FROM gaps) FROM "+
				"(SELECT count() AS n FROM destination_stats GROUP BY time)", b.N), fmt.Sprint(queues, " 1 0"))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(1000*(watched[0]-idle), "broker-ms/poll")
			b.ReportMetric(100*(watched[0]-idle)/interval.Seconds(), "broker-%core")
			b.ReportMetric(1000*watched[1], "collector-ms/poll")
		})
	}
}

// BenchmarkWatchedBroker reports the broker's CPU time for each persistent message of 1 KiB while it is
// flooded, with and without a collector. Run it with a count of seconds: -benchtime 20x.
func BenchmarkWatchedBroker(b *testing.B) {
	for _, name := range []string{"alone", "watched"} {
		b.Run(name, func(b *testing.B) {
			node := harness.Node(b)
			if name == "watched" {
				harness.Launch(b, "collect", "--broker", "stomp://"+node.STOMP).AwaitReady()
			}
			b.ReportMetric(costs(b, node, throughQueues, 4, node)[0], "broker-µs/msg")
		})
	}
}

// BenchmarkHistoryWrites reports what ClickHouse writes while the demo runs and 20 clients a second
// come and go. Run it with a count of seconds: -benchtime 600x.
func BenchmarkHistoryWrites(b *testing.B) {
	for name, readEvery := range map[string]time.Duration{"unread": 0, "read": 5 * time.Second} {
		b.Run(name, func(b *testing.B) {
			up := harness.Up(b)
			startDemo(b, up)
			before, visits, reads := up.WrittenByChildren(), time.Tick(50*time.Millisecond), time.Tick(readEvery)
			for n := 0; n < 20*b.N; {
				select {
				case <-visits:
					n++
					client := stomptest.Dial(b, up.STOMP)
					client.Subscribe(fmt.Sprint("/queue/visit", n%50))
					client.Send("/topic/visits", "here")
					client.Disconnect()
				case <-reads:
					awaitRows(b, up, "SELECT count() >= 0 FROM queues", "1")
				}
			}
			awaitRows(b, up, "SELECT count() FROM events WHERE kind = 'producer_removed' AND destination = 'topic://visits'", strconv.Itoa(20*b.N))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(up.WrittenByChildren()-before)/1e6, "MB-written")
		})
	}
}
