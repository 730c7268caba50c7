package alert

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/history"
)

// clusterTrends is what is remembered of a Sluice's cluster.
type clusterTrends struct {
	name       string // It is empty for a broker that is called as in the history.
	shortSince time.Time
	stalled    map[string]time.Time // by node
}

func clusterNote(broker string) string { return "cluster name of " + broker }

// title is the subject of the alerts about a whole cluster.
func (w *watch) title() string { return cmp.Or(w.cluster.name, w.broker) }

// learnName stores the name, since a collector that starts during an outage cannot ask for it.
func (m *Monitor) learnName(w *watch, name string) {
	if name != w.cluster.name && m.store.Write(&history.Batch{}, history.Notes{clusterNote(w.broker): name}) == nil {
		w.cluster.name = name
	}
}

func (w *watch) checkCluster(round *Round, found findings) {
	l, now, c := w.settings.of(w.broker, "", ""), round.Time, &round.Cluster
	// report notes a condition that fires once it has lasted, unless its rule is off.
	report := func(rule, subject string, since time.Time, patience time.Duration, summary string) {
		if patience > 0 && !since.IsZero() {
			found[key{rule, subject}] = finding{since, now.Sub(since) >= patience, summary, l.resolveAfter}
		}
	}
	stalled := map[string]time.Time{}
	for _, n := range round.Nodes {
		if !n.Reachable {
			report("node_down", n.Name, now.Add(-n.DownFor), l.nodeDown, withCause("down for "+inSeconds(n.DownFor), n.Problem))
		}
		if n.Stalled {
			stalled[n.Name] = heldSince(w.cluster.stalled[n.Name], true, now)
			report("disk_stalled", n.Name, stalled[n.Name], l.diskStalled, withCause("cannot write", n.Problem))
		}
		if n.Remote && l.remoteLag > 0 && n.Behind >= l.remoteLag {
			found[key{"remote_lag", n.Name}] = finding{now.Add(-n.Behind), true, describeLag(n), l.resolveAfter}
		}
		if l.diskFilling > 0 && (n.DiskFull || n.FullIn > 0 && n.FullIn <= l.diskFilling) {
			found[key{"disk_filling", n.Name}] = finding{now, true, describeRoom(n), l.resolveAfter}
		}
	}
	w.cluster.stalled = stalled

	// A node that runs alone wants three replicas too, for when others join it.
	w.cluster.shortSince = heldSince(w.cluster.shortSince, c.ReplicasUp < c.ReplicasWanted && countLocal(round.Nodes) > 1, now)
	report("too_few_replicas", w.title(), w.cluster.shortSince, l.tooFewReplicas, fmt.Sprintf("a shard has %d of %d replicas at work", c.ReplicasUp, c.ReplicasWanted))

	for process, expires := range c.Certificates {
		if end := time.UnixMilli(expires); l.certificateExpiring > 0 && end.Sub(now) <= l.certificateExpiring {
			found[key{"certificate_expiring", process}] = finding{now, true, "its certificate is valid until " + end.UTC().Format(time.RFC3339), l.resolveAfter}
		}
	}
}

func countLocal(nodes []advisory.Node) (count int) {
	for _, n := range nodes {
		if !n.Remote {
			count++
		}
	}
	return count
}

func withCause(summary, cause string) string {
	if cause == "" {
		return summary
	}
	return summary + ": " + cause
}

func describeLag(n advisory.Node) string {
	if !n.Reachable {
		return inSeconds(n.Behind) + " behind, and out of reach"
	}
	return inSeconds(n.Behind) + " behind"
}

func describeRoom(n advisory.Node) string {
	if n.DiskFull {
		return "full: it has less than min-free-disk left"
	}
	return fmt.Sprintf("full in %s at this rate, with %d MiB left", inSeconds(n.FullIn), n.DiskRoom>>20)
}
