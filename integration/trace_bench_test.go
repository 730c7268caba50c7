package integration_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/harness"
)

type benchResult struct{ Deliveries, PerSecond float64 }

func benchOnce(b *testing.B, up *harness.Server, args ...string) (result benchResult) {
	p := harness.Run(b, append([]string{"bench", "--json", "--server", "stomp://" + up.STOMP}, args...)...)
	if err := json.Unmarshal([]byte(p.Stdout()), &result); err != nil || p.Wait() != 0 {
		b.Fatal(err, p.Stderr())
	}
	return result
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkTraceCost saturates `sluice up` with the trace off and on by turns, and reports the medians. Run it with a
// count of turns: -benchtime 5x.
func BenchmarkTraceCost(b *testing.B) {
	for _, scenario := range []string{"transient", "durable", "fanout", "many-queues", "durable-sync"} {
		b.Run(scenario, func(b *testing.B) {
			up := harness.Up(b)
			rates := map[string][]float64{}
			for b.Loop() {
				for _, on := range []string{"false", "true"} {
					for _, pattern := range []string{"queue://>", "topic://>"} {
						if p := harness.Run(b, "policy", "set", pattern, "--trace", on, "--url", up.URL("")); p.Wait() != 0 {
							b.Fatal(p.Stderr())
						}
					}
					rates[on] = append(rates[on], benchOnce(b, up, scenario).PerSecond)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(rates["false"]), "off/s")
			b.ReportMetric(median(rates["true"]), "on/s")
			b.ReportMetric(100*(1-median(rates["true"])/median(rates["false"])), "%cost")
		})
	}
}

// BenchmarkTraceCompleteness checks that 50,000 persistent messages a second leave all their steps, and reports what that
// takes. Run it with a count of seconds: -benchtime 40x.
func BenchmarkTraceCompleteness(b *testing.B) {
	if b.N == 1 {
		return // The testing package tries that first.
	}
	up, count := harness.Up(b), 50_000*b.N
	result := benchOnce(b, up, "durable", "--rate", "50000", "--count", strconv.Itoa(count))
	ended := time.Now()
	awaitRows(b, up, "SELECT event, count() FROM trace GROUP BY event ORDER BY event",
		fmt.Sprint("acknowledged ", count), fmt.Sprint("delivered ", count), fmt.Sprint("sent ", count))
	b.ReportMetric(time.Since(ended).Seconds(), "s-behind")
	awaitRows(b, up, "SELECT count() FROM trace_gaps", "0")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(result.PerSecond, "msg/s")
	b.ReportMetric(float64(up.WrittenByChildren())/float64(count), "B-written/msg")
}
