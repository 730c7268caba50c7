package integration_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/integration/harness"
)

// route is where a flood is sent, and how it is read. The destinations' names end with their number.
type route struct {
	to, from string
	headers  []string
}

var throughQueues = route{to: "/queue/q", from: "/queue/q"}

// costs floods destinations for a second each iteration, and returns each server's CPU microseconds per message.
func costs(b *testing.B, gateway *harness.Server, r route, destinations int, servers ...*harness.Server) []float64 {
	var before []time.Duration
	for _, s := range servers {
		before = append(before, s.CPUTime())
	}
	var stops []func() int
	for n := range destinations {
		stops = append(stops, flood(b, gateway, fmt.Sprint(r.to, n), fmt.Sprint(r.from, n), r.headers...))
	}
	for b.Loop() {
		time.Sleep(time.Second)
	}
	moved := 0
	for _, stop := range stops {
		moved += stop()
	}
	var perMessage []float64
	for i, s := range servers {
		perMessage = append(perMessage, float64((s.CPUTime()-before[i]).Microseconds())/float64(moved))
	}
	b.ReportMetric(0, "ns/op")
	return perMessage
}

// BenchmarkCPU reports the CPU time that it takes to send, store and deliver a persistent message of 1 KiB
// through a gateway in front of three nodes. Run it with a count of seconds: -benchtime 10x.
func BenchmarkCPU(b *testing.B) {
	start := func(b *testing.B, queues int) (*harness.Cluster, *harness.Server, admin.Status) {
		cluster := harness.Found(b, 3)
		gateway := cluster.Gateway()
		status := awaitBalance(b, gateway, "[n1 n2 n3]", leaders)
		fillQueues(b, gateway, queues, "first")
		for q := range queues {
			expectQueue(b, gateway, fmt.Sprint("/queue/q", q), "first")
		}
		return cluster, gateway, status
	}
	b.Run("one-queue", func(b *testing.B) {
		cluster, gateway, status := start(b, 1)
		name := status.Name(status.Shards[shardsOfQueues(b, gateway)["q0"]].Leader)
		leader := cluster.Nodes[slices.IndexFunc(cluster.Nodes, func(s *harness.Server) bool { return s.Name == name })]
		cost := costs(b, gateway, throughQueues, 1, append(cluster.Others(leader), leader, gateway)...)
		b.ReportMetric((cost[0]+cost[1])/2, "follower-µs/msg")
		b.ReportMetric(cost[2], "leader-µs/msg")
		b.ReportMetric(cost[3], "gateway-µs/msg")
	})
	for name, r := range map[string]route{
		"queues":         throughQueues,
		"topics":         {to: "/topic/t", from: "/topic/t"},
		"durable-topics": {to: "/topic/t", from: "/topic/t", headers: []string{"activemq.subscriptionName", "all"}},
		"virtual-topics": {to: "/topic/VirtualTopic.t", from: "/queue/Consumer.a.VirtualTopic.t"},
	} {
		b.Run("thirty-"+name, func(b *testing.B) {
			cluster, gateway, _ := start(b, 0)
			cost := costs(b, gateway, r, 30, cluster.Nodes...)
			b.ReportMetric(slices.Max(cost), "busiest-µs/msg")
			b.ReportMetric(slices.Max(cost)/slices.Min(cost), "busiest/idlest")
		})
	}
}
