// Package engine is a broker node: its data directory, its replicas of the shards, and the port on which
// other nodes and gateways reach it. It speaks no client protocol. Edges talk to it through package link.
package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/shard"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/policy"
)

// Config describes a node.
type Config struct {
	// Dir is the data directory, which the node locks. Its own files are in the folder "engine".
	Dir  string
	Name string
	// Policies, unless nil, replace those that the cluster has.
	Policies *policy.Set
	// Cluster, unless nil, is where nodes and gateways reach this node. Run closes it.
	Cluster net.Listener
	Log     *slog.Logger
}

// Node is a running member of a cluster, which may be a cluster of one.
type Node struct {
	config   Config
	lock     *os.File
	home     *shard.Shard
	policies policyProposer
}

// Open locks the data directory and recovers what is in it. Run must follow.
func Open(config Config) (*Node, error) {
	config.Log = cmp.Or(config.Log, slog.Default())
	lock, err := lockDirectory(config.Dir, config.Name)
	if err != nil {
		return nil, err
	}
	n := &Node{config: config, lock: lock, policies: policyProposer{changed: make(chan struct{}, 1)}}
	n.home, err = shard.Open(shard.Config{Node: config.Name, Log: config.Log, Replica: replica.Config{
		Dir: filepath.Join(config.Dir, "engine", "shard-0"), ID: 1, Log: config.Log,
		Founders: []replica.Member{{ID: 1, Name: config.Name}},
	}})
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	if config.Policies != nil {
		n.SetPolicies(*config.Policies)
	}
	return n, nil
}

// Run serves until ctx ends or the node fails, and then releases the data directory. Before a clean end it
// writes every waiting message to disk.
func (n *Node) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.home.Run(ctx) })
	group.Go(func() error {
		n.policies.run(ctx, n.home)
		return nil
	})
	if n.config.Cluster != nil {
		group.Go(func() error { return n.serveEdges(ctx) })
	}
	return errors.Join(group.Wait(), n.lock.Close())
}

// Ready reports why the node cannot serve clients, if it cannot.
func (n *Node) Ready() error {
	if !n.home.Status().Leading {
		return errors.New("the node is still recovering its log")
	}
	return n.policies.ready()
}

// SetPolicies proposes a set of policies for the whole cluster.
func (n *Node) SetPolicies(set policy.Set) { n.policies.propose(set) }

// Attach implements link.Leader for the edge in the node's own process.
func (n *Node) Attach(ctx context.Context, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	if err := n.policies.ready(); err != nil && !hello.Resume {
		return nil, err // the first client must already meet the configured policies
	}
	hello.Seat = "node 1"
	return n.home.Attach(ctx, hello, sink)
}
