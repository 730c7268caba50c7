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

	"github.com/sluicemq/sluice/engine/internal/budget"
	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/internal/profile"
	"github.com/sluicemq/sluice/engine/internal/transport"
	"github.com/sluicemq/sluice/engine/internal/vfs"
	"github.com/sluicemq/sluice/engine/internal/wire"
	"github.com/sluicemq/sluice/engine/link/tcplink"
)

const defaultReplaceAfter = 5 * time.Minute

// Config describes a node. The fields are explained in engine.Config.
type Config struct {
	Dir, Name        string
	ClusterName      string
	Listener         net.Listener
	Advertise        string
	Clients          map[string]string
	Peers, Join      []string
	Secret           *wire.Secret
	Remote           bool
	Replicas, Shards int
	DiskLimit        int64
	ReplaceAfter     time.Duration
	Log              *slog.Logger

	Disk             *budget.Disk
	Limits           Limits
	ReconnectTimeout time.Duration
	Fence            func() error // It is passed to replica.Config, and is set only on a shared store.
}

// Check finds the faults that need no look at the disk.
func (c Config) Check() error {
	if c.Remote && (len(c.Peers) > 0 || len(c.Join) == 0) {
		return errors.New("a remote replica copies a cluster that is running: give it --join, and no --peers")
	}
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
	self      placement.Member
	directory *directory
	server    wire.Server
	transport *transport.Transport
	slots     slots
	profiles  profile.Server
	balancer  balancer
	gateways  callerCertificates
	offers    offers

	saved    atomic.Pointer[placement.Roster]
	latest   atomic.Pointer[report]
	reported notifier
	settled  atomic.Bool // The node has caught up since it started.
	stopping atomic.Bool
	removed  chan struct{}
}

// Open recovers a node from its directory. With neither Peers nor Join, a new one is a cluster by itself.
// The config must have passed Check, and Run must follow.
func Open(config Config) (n *Node, err error) {
	config.ReplaceAfter = cmp.Or(config.ReplaceAfter, defaultReplaceAfter)
	n = &Node{config: config, self: placement.Member{Name: config.Name, Remote: config.Remote}, removed: make(chan struct{})}
	n.balancer.moved = map[string]time.Time{}
	n.gateways.byStream = map[net.Conn]certificate{}
	if config.Listener != nil {
		n.self.Address = cmp.Or(config.Advertise, config.Listener.Addr().String())
	}
	n.directory, err = openDirectory(config.Dir, config.Disk.Account(context.Background(), budget.Recording).FS(vfs.OS{}))
	if err != nil {
		return nil, err
	}
	if err := n.checkAlone(); err != nil {
		return nil, err
	}
	n.self.ID = n.directory.identity.Node
	if err := n.checkRemote(); err != nil {
		return nil, err
	}
	n.Client = Client{watcher: newWatcher(config.Secret, slices.Concat(config.Peers, config.Join), n.self, config.Log), local: n}
	n.transport = transport.New(func(ctx context.Context, node string) (net.Conn, error) {
		return n.watcher.dialNode(ctx, node, forRaft)
	})
	n.server = wire.Server{
		Secret: config.Secret, Log: config.Log, Cluster: func() string { return n.watcher.currentRoster().Cluster },
		Former:   func() []string { return n.watcher.currentRoster().Former },
		Handlers: map[wire.Purpose]wire.Handler{forReports: n.serveReports, forRaft: n.serveRaft, forLink: n.serveLink, forRequests: n.serveRequest},
	}
	n.profiles.Transact = n.slots.add(config.Log).transact
	n.server.Handlers[forProfiles] = n.serveProfiles
	n.server.Handlers[forOperators] = n.serveOperator
	n.server.Handlers[forBackups] = n.serveBackup
	n.offers.spare = make(chan net.Conn)
	n.server.Handlers[forOffers] = n.offers.hold
	n.server.Handlers[forCollector] = n.offers.connect
	if err := n.restore(); err != nil {
		return nil, err
	}
	for len(n.slots.all()) < len(n.saved.Load().Shards) {
		n.slots.add(config.Log)
	}
	for _, s := range n.slots.all() {
		if err := n.fill(s); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func (n *Node) restore() error {
	r := n.directory.identity.Roster
	n.saved.Store(&r)
	if r.Cluster == "" && len(n.watcher.seeds) == 0 {
		if err := n.remember(n.firstRoster([]placement.Member{n.self})); err != nil {
			return err
		}
	}
	if n.config.Listener == nil && slices.ContainsFunc(r.Members, func(m placement.Member) bool { return m.ID != n.self.ID }) {
		return fmt.Errorf("the node in %s is part of a cluster: give it its --cluster address", n.config.Dir)
	}
	if err := n.watcher.adopt(*n.saved.Load()); err != nil {
		return err
	}
	return n.checkSeeds()
}

// Run works until ctx ends or a replica fails. The port stays open until the replicas have handed over.
func (n *Node) Run(ctx context.Context) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	for _, run := range []func(context.Context){n.watcher.run, n.announce, n.config.Disk.Run, n.watchDisk, n.enrol, n.profiles.Run, n.balance, n.balanceQueues} {
		helpers.Go(func() { run(lasting) })
	}
	if n.config.Listener != nil {
		helpers.Go(func() { n.server.Serve(lasting, n.config.Listener) })
	}
	work, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() {
		n.stopping.Store(true)
		n.watcher.changed.notify()
	})
	start := func(s *slot) {
		helpers.Go(func() { n.keepReplicas(lasting, s) })
		helpers.Go(func() { s.countQueues(lasting, &n.watcher.changed) })
		helpers.Go(func() { n.heal(ctx, s) })
		helpers.Go(func() { n.yieldWhenStalled(lasting, s) })
		work.Go(func() error { return n.host(ctx, s) })
	}
	for _, s := range n.slots.all() {
		start(s)
	}
	work.Go(func() error { return n.followRoster(ctx, start) })
	return work.Wait()
}

// ID is the node's for the life of its directory, and never another's.
func (n *Node) ID() string { return n.self.ID }

// Removed is closed when the node hears that it is no longer a member.
func (n *Node) Removed() <-chan struct{} { return n.removed }

func (n *Node) serveRaft(_ context.Context, conn net.Conn, caller wire.Greeting) {
	n.watcher.calledBy(caller)
	if err := n.transport.Serve(conn); err != nil {
		n.config.Log.Debug("a replication stream failed", "reason", err) // Its sender warns.
	}
}

func (n *Node) serveLink(ctx context.Context, conn net.Conn, _ wire.Greeting) {
	if err := tcplink.Serve(ctx, conn, &n.slots); err != nil {
		n.config.Log.Debug("an edge's link ended", "reason", err) // The edge warns.
	}
}
