package integration_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/harness"
)

// stage is three nodes and a gateway, with traffic.
type stage struct {
	*harness.Cluster
	gateway *harness.Server
	network *relays // nil unless asked for
	load    *traffic
}

// BenchmarkPause reports the longest that a gateway's client waits for a confirm or a message. Each iteration is
// one fault, so run it with a count: -benchtime 20x.
func BenchmarkPause(b *testing.B) {
	for _, c := range []struct {
		name    string
		backlog int
		relayed bool
		inflict func(stage)
	}{
		{name: "no-fault", inflict: func(stage) { time.Sleep(time.Second) }},
		{name: "kill", inflict: stage.killLeader},
		{name: "kill-with-backlog", backlog: 1_000_000, inflict: stage.killLeader},
		{name: "freeze", inflict: stage.freezeLeader},
		{name: "cut-off", relayed: true, inflict: stage.cutOffLeader},
		{name: "rolling-restart", inflict: stage.restartEach},
		{name: "rolling-restart-with-backlog", backlog: 1_000_000, inflict: stage.restartEach},
	} {
		b.Run(c.name, func(b *testing.B) {
			var s stage
			if c.relayed {
				s.Cluster, s.network = foundBehindRelays(b)
			} else {
				s.Cluster = harness.Found(b, 3)
			}
			s.gateway = s.Gateway()
			storeBacklog(b, s.gateway, c.backlog)
			s.load = startTraffic(b, s.gateway)
			reportWaits(b, func() time.Duration {
				s.load.longestPause()
				c.inflict(s)
				s.load.flow()
				return s.load.longestPause()
			})
			s.load.finish()
		})
	}
}

// BenchmarkRedelivery reports how long a message stays with a consumer that was connected to a leader that is killed.
func BenchmarkRedelivery(b *testing.B) {
	cluster := harness.Found(b, 3)
	gateway := cluster.Gateway()
	reportWaits(b, func() time.Duration {
		leader := cluster.Leader()
		defer leader.Restart()
		return handOnHeldMessage(b, leader, gateway)
	})
}

func reportWaits(b *testing.B, measure func() time.Duration) {
	var longest, sum time.Duration
	for b.Loop() {
		wait := measure()
		longest, sum = max(longest, wait), sum+wait
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(longest.Seconds()*1000, "longest-ms")
	b.ReportMetric(sum.Seconds()*1000/float64(b.N), "mean-ms")
}

func (s stage) killLeader() {
	leader := s.Leader()
	leader.Kill()
	s.load.flow()
	leader.Restart()
}

func (s stage) freezeLeader() {
	leader := s.Leader()
	leader.Signal(syscall.SIGSTOP)
	s.load.flow()
	leader.Signal(syscall.SIGCONT)
	s.load.flow()
	leader.AwaitReady()
}

func (s stage) cutOffLeader() {
	leader := s.Leader()
	heal := s.network.cutOff(leader)
	s.load.flow()
	heal()
	s.load.flow()
	leader.AwaitReady()
}

func (s stage) restartEach() {
	for _, node := range s.Nodes {
		node.Stop()
		node.Restart()
	}
}
