package jms_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/jvm"
)

func TestMain(m *testing.M) { harness.Main(m) }

// warmUp lets the JVMs compile what they run, ActiveMQ's among them.
const warmUp = 20 * time.Second

// BenchmarkJavaClient reports the rate, and the broker's CPU time for each message, with ActiveMQ's own client on ActiveMQ 6 and on
// a node. The load is that of client/Load.java. Run it with a count of seconds: -benchtime 10x.
func BenchmarkJavaClient(b *testing.B) {
	for _, load := range []struct{ name, batch string }{{"transactions", "100"}, {"synchronous", "0"}} {
		b.Run(load.name+"/ActiveMQ", func(b *testing.B) {
			address := harness.FreeAddress(b)
			measure(b, jvm.ActiveMQ(b, "tcp://"+address), address, load.batch)
		})
		b.Run(load.name+"/Sluice", func(b *testing.B) {
			node := harness.Node(b)
			measure(b, node.Process, node.OpenWire, load.batch)
		})
	}
}

func measure(b *testing.B, broker *harness.Process, address, batch string) {
	load := jvm.Build(b, "client").Start(b, "Load", "tcp://"+address, batch)
	received := func() float64 {
		counts := strings.Fields(load.Stdout())
		if !load.Running() || len(counts) == 0 {
			b.Fatal("the load is not running")
		}
		count, err := strconv.ParseFloat(counts[len(counts)-1], 64)
		if err != nil {
			b.Fatal(err)
		}
		return count
	}
	time.Sleep(warmUp)
	before, brokerBefore, clientBefore := received(), broker.CPUTime(), load.CPUTime()
	for b.Loop() {
		time.Sleep(time.Second)
	}
	messages := received() - before
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(messages/b.Elapsed().Seconds(), "msg/s")
	b.ReportMetric(float64((broker.CPUTime()-brokerBefore).Microseconds())/messages, "broker-µs/msg")
	b.ReportMetric(float64((load.CPUTime()-clientBefore).Microseconds())/messages, "client-µs/msg")
}
