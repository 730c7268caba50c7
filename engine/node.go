// Package engine is a broker node: its data directory, its replicas of the shards, and the port on which
// other nodes and gateways reach it. It speaks no client protocol. Edges talk to it through package link.
package engine

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/engine/internal/cluster"
	"github.com/sluicemq/sluice/engine/internal/wire"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/policy"
)

// Config describes a node.
type Config struct {
	// Dir is the data directory, which the node locks. Its own files are in a folder "engine".
	Dir  string
	Name string
	// Policies, unless nil, are proposed before the first client is let in.
	Policies *policy.Set
	Log      *slog.Logger

	// Cluster, unless nil, is where nodes and gateways reach this node. Run closes it.
	Cluster net.Listener
	// Advertise is the address that they dial, if it is not the listener's.
	Advertise string
	// Clients has the address at which the node's edge takes each protocol, for other edges to pass on.
	Clients map[string]string
	// Peers are the founders of a new cluster, this node among them, and Join some members of a running one.
	// To a node that has a cluster, both are only places to look for it.
	Peers, Join []string
	// Remote has a new node join as a remote replica, which copies every shard and never votes.
	Remote bool
	// Secret is shared by all nodes and gateways. Without one they must be on the same machine.
	Secret string
	// FormerSecret is taken too, while the cluster changes its secret.
	FormerSecret string
	// ClusterName, unless empty, replaces the name of the cluster.
	ClusterName string
	// Replicas, unless zero, replaces the number of replicas that the cluster keeps.
	Replicas int
	// Shards, unless zero, replaces the number of shards for queues, which is otherwise that of the nodes.
	Shards int
	// DiskLimit, unless zero, is the size near which data moves to other nodes, if the disk does not fill first.
	DiskLimit int64
	// ReplaceAfter, unless zero, is how long a member may be down before this node, as leader, moves its replica.
	ReplaceAfter time.Duration
	// ReconnectTimeout, unless zero, is how long this node, as a new leader, keeps what the last one's edges held.
	ReconnectTimeout time.Duration

	Limits Limits

	// SharedStore says that other nodes may take Dir over.
	SharedStore bool
	// Lock, unless nil, is Dir's, which the caller has waited for. The node closes it.
	Lock *Lock
	// Interrupt, once it is closed, ends any wait for room on the disk, which even Open may have to make.
	Interrupt <-chan struct{}
}

// Limits are those that a node sets as a leader.
type Limits = cluster.Limits

// Node is a running member of a cluster, which may be a cluster of one.
type Node struct {
	*cluster.Node
	dir      directory
	policies *proposer
	users    *proposer
}

// Open locks the data directory and recovers what is in it. Run must follow.
func Open(config Config) (*Node, error) {
	secret, err := wire.NewSecret(config.Secret, config.FormerSecret)
	if err != nil {
		return nil, err
	}
	log := cmp.Or(config.Log, slog.Default())
	member := cluster.Config{
		Name: config.Name, ClusterName: config.ClusterName, Log: log, ReconnectTimeout: config.ReconnectTimeout, Limits: config.Limits,
		Listener: config.Cluster, Advertise: config.Advertise, Clients: config.Clients, Peers: config.Peers, Join: config.Join, Remote: config.Remote,
		Secret: secret, Replicas: config.Replicas, Shards: config.Shards, DiskLimit: config.DiskLimit, ReplaceAfter: config.ReplaceAfter,
	}
	if err := member.Check(); err != nil {
		return nil, err
	}
	dir, err := openDirectory(config, log)
	if err != nil {
		return nil, err
	}
	n := &Node{dir: dir, policies: newProposer("policies", "sluice policy list", log), users: newProposer("users", "sluice user list", log)}
	if config.Policies != nil {
		n.ProposePolicies(Source{}, config.Policies)
	}
	member.Dir = dir.Engine()
	member.Disk = dir.disk
	member.Fence = dir.fence
	n.Node, err = cluster.Open(member)
	if err != nil {
		return nil, dir.release(err)
	}
	return n, nil
}

// Run serves until ctx ends or the node fails, and then releases the data directory. Before a clean end it
// writes every waiting message to disk.
func (n *Node) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.Node.Run(ctx) })
	group.Go(func() error { return n.policies.run(ctx, n.Node) })
	group.Go(func() error { return n.users.run(ctx, n.Node) })
	group.Go(func() error { return n.dir.guard(ctx) })
	return n.dir.release(group.Wait())
}

// Ready reports why the node cannot serve clients, if it cannot.
func (n *Node) Ready() error { return cmp.Or(n.Node.Ready(), n.policies.ready(), n.users.ready()) }

// Attach implements link.Leader for the edge in the node's own process.
func (n *Node) Attach(ctx context.Context, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	if err := cmp.Or(n.policies.ready(), n.users.ready()); err != nil && !hello.Resume {
		return nil, cmp.Or(n.Node.Ready(), err) // The first client must already meet the configured policies and users.
	}
	hello.Seat = n.ID()
	return n.Node.Attach(ctx, hello, sink)
}
