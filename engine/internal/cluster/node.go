package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/engine/internal/profile"
	"github.com/sluicemq/sluice/engine/internal/transport"
	"github.com/sluicemq/sluice/engine/internal/wire"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/link/tcplink"
)

const defaultReplaceAfter = 5 * time.Minute

// Config describes a node. The fields are those of engine.Config.
type Config struct {
	Dir, Name       string
	Listener        net.Listener
	Advertise, AMQP string
	Peers, Join     []string
	Secret          *wire.Secret
	Replicas        int
	ReplaceAfter    time.Duration
	Log             *slog.Logger

	ReconnectTimeout time.Duration
	Fence            func() error // that of replica.Config; set on a shared store
}

// Check finds the faults that need no look at the disk.
func (c Config) Check() error {
	if c.Listener == nil {
		if len(c.Peers)+len(c.Join) > 0 || c.Advertise != "" {
			return errors.New("--peers, --join and --advertise need --cluster: the address on which this node listens for the others")
		}
		return nil
	}
	bound := c.Listener.Addr().String()
	if err := c.Secret.Allows(bound); err != nil {
		return fmt.Errorf("--cluster %s: %w", bound, err)
	}
	if host, _, _ := net.SplitHostPort(bound); c.Advertise == "" && net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("--cluster %s does not say where other nodes reach this one: add --advertise HOST:PORT", bound)
	}
	return nil
}

// Node is a member of a cluster, or is about to be one.
type Node struct {
	Client
	config    Config
	self      member
	directory *directory
	server    wire.Server
	transport *transport.Transport
	slots     slots
	desk      profile.Desk

	saved    atomic.Pointer[roster]
	latest   atomic.Pointer[report]
	reported bell
	settled  atomic.Bool // it has caught up since it started
	removed  chan struct{}
}

// Open recovers a node from its directory. With neither Peers nor Join, a new one is a cluster by itself.
// The config must have passed Check, and Run must follow.
func Open(config Config) (n *Node, err error) {
	config.ReplaceAfter = cmp.Or(config.ReplaceAfter, defaultReplaceAfter)
	n = &Node{config: config, self: member{Name: config.Name}, slots: slots{{shard: link.Home}}, removed: make(chan struct{})}
	if config.Listener != nil {
		n.self.Address = cmp.Or(config.Advertise, config.Listener.Addr().String())
	}
	if n.directory, err = openDirectory(config.Dir); err != nil {
		return nil, err
	}
	if err := n.checkAlone(); err != nil {
		return nil, err
	}
	n.self.ID = n.directory.identity.Node
	n.Client = Client{survey: newSurvey(config.Secret, slices.Concat(config.Peers, config.Join), n.self, config.Log), local: n}
	n.transport = transport.New(func(ctx context.Context, node string) (net.Conn, error) { return n.survey.dialNode(ctx, node, forRaft) })
	n.server = wire.Server{
		Secret: config.Secret, Log: config.Log, Cluster: func() string { return n.survey.currentRoster().Cluster },
		Handlers: map[wire.Purpose]wire.Handler{forReports: n.serveReports, forRaft: n.serveRaft, forLink: n.serveLink, forRequests: n.serveRequest},
	}
	n.desk.Transact, n.server.Handlers[forProfiles] = n.slots[link.Home].transact, n.serveProfiles
	if err := n.restore(); err != nil {
		return nil, err
	}
	return n, n.fill(n.slots[link.Home])
}

func (n *Node) restore() error {
	r := n.directory.identity.Roster
	n.saved.Store(&r)
	if r.Cluster == "" && len(n.survey.seeds) == 0 {
		if err := n.remember(newRoster([]member{n.self}, cmp.Or(n.config.Replicas, defaultReplicas))); err != nil {
			return err
		}
	}
	if n.config.Listener == nil && slices.ContainsFunc(r.Members, func(m member) bool { return m.ID != n.self.ID }) {
		return fmt.Errorf("the node in %s is part of a cluster: give it its --cluster address", n.config.Dir)
	}
	if err := n.survey.adopt(*n.saved.Load()); err != nil {
		return err
	}
	return n.checkSeeds()
}

// Run works until ctx ends or the replica fails. The port stays open until the replica has handed over.
func (n *Node) Run(ctx context.Context) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	for _, run := range []func(context.Context){n.survey.run, n.announce, n.enrol, n.desk.Run} {
		helpers.Go(func() { run(lasting) })
	}
	if n.config.Listener != nil {
		helpers.Go(func() { n.server.Serve(lasting, n.config.Listener) })
	}
	work, ctx := errgroup.WithContext(ctx)
	work.Go(func() error { return n.followRoster(ctx) })
	for _, s := range n.slots {
		helpers.Go(func() { n.keepReplicas(ctx, s) })
		work.Go(func() error { return n.host(ctx, s) })
	}
	return work.Wait()
}

// ID is the node's for the life of its directory, and never another's.
func (n *Node) ID() string { return n.self.ID }

// Removed is closed when the node hears that it is no longer a member.
func (n *Node) Removed() <-chan struct{} { return n.removed }

// Ready reports why the node cannot serve clients, if it cannot. After a start it first waits for its replica
// to catch up, so that a ready node is one that the cluster can lean on while the next is restarted.
func (n *Node) Ready() error {
	p := n.survey.look()
	switch {
	case p.Cluster == "":
		_, err := n.founders(p)
		return cmp.Or(err, errors.New("the cluster is being founded"))
	case p.hasRemoved(n.self.ID):
		return errRemoved
	case p.leader(link.Home) == nil:
		return p.whyLeaderless(link.Home)
	case p.find(n.self.ID) == nil:
		return errors.New("the leader has yet to add this node")
	case n.settled.Load():
		return nil
	}
	for _, s := range n.slots {
		if err := n.caughtUp(p, s); err != nil {
			return err
		}
	}
	n.settled.Store(true)
	return nil
}

func (n *Node) caughtUp(p picture, s *slot) error {
	id, status, leader := p.replica(s.shard, n.self.ID), s.status(), p.leader(s.shard)
	switch copying := status.Snapshot; {
	case id == 0:
	case copying.Total > 0:
		return fmt.Errorf("this node is copying the cluster's data: %d%%", 100*copying.Done/copying.Total)
	case !findReplica(status.Members, id).Voter || status.Leader == 0 || leader == nil || status.Applied < leader.Shards[s.shard].Applied:
		return errors.New("this node's replica is catching up")
	}
	return nil
}

func (n *Node) serveRaft(_ context.Context, conn net.Conn, caller wire.Greeting) {
	n.survey.calledBy(caller)
	if err := n.transport.Serve(conn); err != nil {
		n.config.Log.Debug("a replication stream failed", "reason", err) // its sender warns
	}
}

func (n *Node) serveLink(ctx context.Context, conn net.Conn, _ wire.Greeting) {
	if err := tcplink.Serve(ctx, conn, n.slots); err != nil {
		n.config.Log.Debug("an edge's link ended", "reason", err) // the edge warns
	}
}
