package cluster

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/internal/budget"
	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/internal/rebalance"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/wire"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/backoff"
	"github.com/sluicemq/sluice/internal/lifecycle"
)

// A node reports at once when its part in the cluster changes, and otherwise every reportEvery.
const (
	reportEvery = 250 * time.Millisecond
	silence     = 2 * time.Second
)

// report is what a node says about itself.
type report struct {
	Node, Name, Address string
	Clients             map[string]string // The address at which its edge takes each protocol.
	Peers               []string          // The node means to found a cluster with these.
	Ready               bool
	Collector           bool // A collector can be reached through the node.
	Disk                budget.Level
	Trouble             string // It says why the node cannot write, if it cannot.
	Memory, DiskLimit   int64
	DiskRoom            int64
	FullIn              time.Duration // It is zero unless the disk is filling.
	Certificates        []certificate // These are its own and its gateways'.
	// OpenShards and Planned come from home's leader: the shards that it gives queues to, and the moves that it has in mind.
	OpenShards int
	Planned    []rebalance.Move
	Shards     map[link.ShardID]replicaReport
	Roster     *placement.Roster // It is nil if the stream has had this version.
}

type replicaReport struct {
	Term      uint64 // It is the term in which the replica leads, or zero.
	Applied   uint64
	Bytes     int64
	Elections uint64
	Syncs     replica.Syncs
	Group     []replica.MemberStatus
	Obstacle  string // It says what keeps the leader from moving replicas.
	// These are those of replica.Status.
	Shortage      string
	SnapshotBytes int64
	queueTotals
}

// stores reports whether the node is able to store a shard's log.
func (r report) stores(shard link.ShardID) bool {
	return r.Trouble == "" && r.Shards[shard].Shortage == ""
}

// replicaBytes gives the size on disk of each of the node's replicas.
func (r report) replicaBytes() map[link.ShardID]int64 {
	sizes := map[link.ShardID]int64{}
	for shard, held := range r.Shards {
		sizes[shard] = held.Bytes
	}
	return sizes
}

// shortage says which of the node's replicas has no room to catch up, if any.
func (r report) shortage() string {
	for _, shard := range slices.Sorted(maps.Keys(r.Shards)) {
		if shortage := r.Shards[shard].Shortage; shortage != "" {
			return fmt.Sprintf("shard %d: %s", shard, shortage)
		}
	}
	return ""
}

// differs reports whether more than figures have changed.
func (r report) differs(old report) bool {
	return r.Node != old.Node || r.Ready != old.Ready || r.Disk != old.Disk || r.Trouble != old.Trouble || r.OpenShards != old.OpenShards ||
		!maps.EqualFunc(r.Shards, old.Shards, func(a, b replicaReport) bool { return a.Term == b.Term && slices.EqualFunc(a.Group, b.Group, sameSeat) })
}

func sameSeat(a, b replica.MemberStatus) bool { return a.ID == b.ID && a.Voter == b.Voter }

// announce keeps the node's report up to date.
func (n *Node) announce(ctx context.Context) {
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	for due := true; ; {
		news, r := n.watcher.changed.next(), n.describe()
		n.watcher.noteSelf(r)
		old := n.latest.Swap(&r)
		if due || r.differs(*old) || r.Roster != old.Roster {
			n.reported.notify()
		}
		select {
		case <-news:
			due = false
		case <-ticker.C:
			due = true
		case <-ctx.Done():
			return
		}
	}
}

func (n *Node) describe() report {
	r := report{
		Node: n.self.ID, Name: n.self.Name, Address: n.self.Address, Clients: map[string]string{}, Peers: n.config.Peers,
		Ready: n.Ready() == nil, Disk: n.config.Disk.Level(), Memory: lifecycle.MemoryInUse(), Shards: map[link.ShardID]replicaReport{}, Roster: n.saved.Load(),
	}
	for protocol, listener := range n.config.Clients {
		r.Clients[protocol] = asSeenFrom(n.self.Address, listener)
	}
	if trouble := n.config.Disk.Trouble(); trouble != nil {
		r.Trouble = trouble.Error()
	}
	r.DiskRoom, r.FullIn = n.config.Disk.Space().Room(), n.config.Disk.TimeLeft()
	r.Certificates = n.gateways.all()
	if own := n.watcher.certificate.Load(); own != nil {
		r.Certificates = append(r.Certificates, *own)
	}
	r.Collector = n.offers.recent()
	r.OpenShards = int(n.balancer.openShards.Load())
	r.Planned, _ = n.balancer.planned.Load().([]rebalance.Move)
	var used int64
	for _, s := range n.slots.all() {
		status := s.status()
		if status.ID == 0 {
			continue
		}
		held := replicaReport{Applied: status.Applied, Bytes: status.DiskBytes, Elections: status.Term, Syncs: status.Syncs, Group: status.Members}
		held.Shortage, held.SnapshotBytes = status.Shortage, status.SnapshotBytes
		if status.Leading {
			held.Term = status.Term
			held.Obstacle, _ = s.obstacle.Load().(string)
			if queueCount := s.queueCount.Load(); queueCount != nil {
				held.queueTotals = queueCount.queueTotals
			}
		}
		r.Shards[s.shard] = held
		used += held.Bytes
	}
	r.DiskLimit = n.diskLimit(used)
	return r
}

// asSeenFrom is a listener's address for those who reach its node at clusterAddress, or "" if it has none.
func asSeenFrom(clusterAddress, listener string) string {
	node, _, _ := net.SplitHostPort(clusterAddress)
	switch host, port, _ := net.SplitHostPort(listener); {
	case net.ParseIP(host).IsUnspecified():
		return net.JoinHostPort(node, port)
	case net.ParseIP(host).IsLoopback() && node != "localhost" && !net.ParseIP(node).IsLoopback():
		return ""
	}
	return listener
}

func (n *Node) serveReports(ctx context.Context, conn net.Conn, caller wire.Greeting) {
	n.watcher.calledBy(caller)
	go n.gateways.follow(conn)
	var sent *placement.Roster
	for {
		news := n.reported.next()
		if latest := n.latest.Load(); latest != nil {
			r := *latest
			if r.Roster == sent {
				r.Roster = nil
			}
			sent = latest.Roster
			_ = conn.SetWriteDeadline(time.Now().Add(silence)) // If this fails, so does the write.
			if wire.Send(conn, r) != nil {
				return
			}
		}
		if !backoff.Sleep(ctx, silence, news) {
			return
		}
	}
}
