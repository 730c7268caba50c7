package integration_test

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// stage is three nodes and a gateway, with traffic.
type stage struct {
	*harness.Cluster
	gateway *harness.Server
	network *harness.Network // nil unless asked for
	load    *traffic
}

// BenchmarkPause reports the longest that a gateway's client waits for a confirm or a message. Each iteration is
// one fault, so run it with a count: -benchtime 20x.
func BenchmarkPause(b *testing.B) {
	for _, c := range []struct {
		name    string
		backlog int
		relayed bool
		flooded bool
		inflict func(stage)
	}{
		{name: "no-fault", inflict: func(stage) { time.Sleep(time.Second) }},
		{name: "no-fault-in-flood", flooded: true, inflict: func(stage) { time.Sleep(time.Second) }},
		{name: "kill", inflict: stage.killLeader},
		{name: "kill-with-backlog", backlog: 1_000_000, inflict: stage.killLeader},
		{name: "kill-in-flood", flooded: true, inflict: stage.killLeader},
		{name: "freeze", inflict: stage.freezeLeader},
		{name: "cut-off", relayed: true, inflict: stage.cutOffLeader},
		{name: "rolling-restart", inflict: stage.restartEach},
		{name: "rolling-restart-with-backlog", backlog: 1_000_000, inflict: stage.restartEach},
		{name: "rolling-restart-in-flood", flooded: true, inflict: stage.restartEach},
	} {
		b.Run(c.name, func(b *testing.B) {
			var s stage
			if c.relayed {
				s.Cluster, s.network = harness.FoundOnNetwork(b, nil)
			} else {
				s.Cluster = harness.Found(b, 3)
			}
			s.gateway = s.Gateway()
			storeBacklog(b, s.gateway, c.backlog)
			s.load = startTraffic(b, s.gateway)
			if c.flooded {
				began, stop := time.Now(), flood(b, s.gateway, "/queue/flood", "/queue/flood")
				defer func() { b.ReportMetric(float64(stop())/time.Since(began).Seconds(), "flood-msgs/s") }()
			}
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

// flood has one more pair of clients move persistent 1 KiB messages as fast as they can, and checks their order.
func flood(b *testing.B, front *harness.Server, to, from string, headers ...string) (stop func() (moved int)) {
	sender, receiver := stomptest.Dial(b, front.STOMP), stomptest.Dial(b, front.STOMP, "client-id", from)
	receiver.Subscribe(from, headers...)
	const batch = 1000
	var moving sync.WaitGroup
	var stopped atomic.Bool
	padding, window := strings.Repeat(".", 1024), make(chan int, 4)
	moving.Go(func() {
		defer close(window)
		for first := 0; !stopped.Load(); first += batch {
			window <- first
			frames := make([]*frame.Frame, batch)
			for i := range frames {
				frames[i] = stomptest.Message(to, padding, "persistent", "true", "n", strconv.Itoa(first+i))
			}
			_ = sender.Write(frames...) // the receiver misses them
		}
	})
	moved := 0
	moving.Go(func() {
		for first := range window {
			for ; moved < first+batch && !b.Failed(); moved++ {
				if f, err := receiver.Read(); err != nil || f.Get("n") != strconv.Itoa(moved) {
					b.Errorf("message %d of the flood: got %v, %v", moved, f, err)
				}
			}
		}
	})
	return func() int {
		stopped.Store(true)
		moving.Wait()
		return moved
	}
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
	awaitBalance(s.load.t, s.gateway, "[n1 n2 n3]", leaders)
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
	heal := s.network.CutOff(leader)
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
	awaitBalance(s.load.t, s.gateway, "[n1 n2 n3]", leaders)
}
