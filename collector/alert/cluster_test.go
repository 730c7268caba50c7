package alert

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/advisory"
)

// withNode is a cluster of two sound nodes and one more.
func withNode(n advisory.Node, replicasUp int64) func(*Round) {
	return func(r *Round) {
		r.Nodes = []advisory.Node{{Name: "n1", Reachable: true}, {Name: "n2", Reachable: true}, n}
		r.Cluster = advisory.Cluster{ReplicasWanted: 3, ReplicasUp: replicasUp}
	}
}

func TestRestartPagesNobodyButAnOutageDoes(t *testing.T) {
	s := newScene(t)
	for _, outage := range []time.Duration{25 * time.Second, 2 * time.Minute} {
		began := s.elapsed
		s.play(outage, func(r *Round) { withNode(advisory.Node{Name: "n3", DownFor: s.elapsed - began}, 2)(r) })
		s.play(95*time.Second, withNode(advisory.Node{Name: "n3", Reachable: true}, 3))
	}
	s.expect("2m30s node_down firing", "3m0s too_few_replicas firing", "5m0s node_down resolved", "5m0s too_few_replicas resolved")
}

func TestSingleNodeHasEnoughReplicas(t *testing.T) {
	s := newScene(t)
	s.play(time.Hour, func(r *Round) {
		r.Nodes = []advisory.Node{{Name: "n1", Reachable: true}, {Name: "copy", Reachable: true, Remote: true}}
		r.Cluster = advisory.Cluster{ReplicasWanted: 3, ReplicasUp: 1}
	})
	s.expect()
}

func TestDiskPagesWhenItStaysStalledOrWillSoonBeFull(t *testing.T) {
	s := newScene(t)
	disk := func(stalled bool, fullIn time.Duration) func(*Round) {
		return withNode(advisory.Node{Name: "n3", Reachable: true, Stalled: stalled, FullIn: fullIn, DiskRoom: 900 << 20}, 3)
	}
	s.play(10*time.Second, disk(true, 0))
	s.play(50*time.Second, disk(false, 5*time.Hour))
	s.play(time.Minute, disk(true, 90*time.Minute))
	s.expect("1m0s disk_filling firing", "1m10s disk_stalled firing")
	if got := s.watches["b"].firing[key{"disk_filling", "n3"}].Summary; got != "full in 1h30m0s at this rate, with 900 MiB left" {
		t.Errorf("the summary is %q", got)
	}
}

func TestCertificatePagesTwoWeeksBeforeItsEndUntilItIsRenewed(t *testing.T) {
	s := newScene(t)
	for _, left := range []time.Duration{14*24*time.Hour + time.Minute - time.Second, 90 * 24 * time.Hour} {
		s.play(2*time.Minute, func(r *Round) { r.Cluster.Certificates = map[string]int64{"front": s.start.Add(left).UnixMilli()} })
	}
	s.expect("1m0s certificate_expiring firing", "3m0s certificate_expiring resolved")
}
