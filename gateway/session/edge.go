package session

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
)

const (
	upkeepInterval = time.Second
	stopPatience   = 2 * time.Second        // how long Stop bears being without a leader
	farewell       = 500 * time.Millisecond // how long Stop lets clients read their last frame
)

var errStopping = link.Errorf(link.Unavailable, "the broker is shutting down: connect again later")

// Config describes an edge.
type Config struct {
	Leader     link.Leader
	Name, Seat string // see link.Hello
	Limits     Limits
	// Gate checks logins, and is given the cluster's users by the edge. Nil stands for a new one.
	Gate *access.Gate
	Log  *slog.Logger
}

// Edge is one process's connections and their link to the leader.
type Edge struct {
	config Config
	life   context.Context // its end stops the router and the upkeep, and closes every socket
	kill   context.CancelFunc

	workers, sockets sync.WaitGroup
	writers          writers

	lastID    atomic.Uint64 // of producers, consumers, uploads and transactions
	budget    *budget
	sharded   atomic.Bool
	routing   sync.Mutex // a router's turn; taken before a connection's lock
	strangers strangers

	mu        sync.Mutex // taken after a connection's lock
	home      *router
	conns     map[message.ConnectionID]*Conn
	listeners map[uint64]listener
	broker    link.Broker
	users     *string // as the gate last got them; under routing
	stopping  bool
}

// listener is a consumer, producer or transaction, to which the leader addresses events.
type listener interface {
	conn() *Conn
	hear(event *link.Event)
}

// Start starts an edge, which attaches in the background.
func Start(config Config) *Edge {
	config.Log = cmp.Or(config.Log, slog.Default())
	config.Limits, config.Gate = config.Limits.withDefaults(), cmp.Or(config.Gate, access.NewGate())
	e := &Edge{config: config, budget: newBudget(config.Limits.MaxMemory), conns: map[message.ConnectionID]*Conn{}, listeners: map[uint64]listener{}}
	e.life, e.kill = context.WithCancel(context.Background())
	e.writers.work, e.writers.end = make(chan *Conn), e.life.Done()
	e.startOver(nil)
	e.workers.Go(e.keepUp)
	return e
}

func (l Limits) withDefaults() Limits {
	l.MaxMemory = cmp.Or(l.MaxMemory, 512<<20)
	l.MaxMessageSize = cmp.Or(l.MaxMessageSize, 100<<20)
	l.LoginTimeout = cmp.Or(l.LoginTimeout, 30*time.Second)
	l.IdleTimeout = cmp.Or(l.IdleTimeout, 30*time.Second)
	l.WebSocketGrace = cmp.Or(l.WebSocketGrace, time.Minute)
	l.LeaderTimeout = cmp.Or(l.LeaderTimeout, 10*time.Second)
	l.MaxTopicBytes = cmp.Or(l.MaxTopicBytes, 256<<20)
	l.MaxTemporaries = cmp.Or(l.MaxTemporaries, 100_000)
	l.MaxTxSettled = cmp.Or(l.MaxTxSettled, 1_000_000)
	l.MaxConnections = cmp.Or(l.MaxConnections, 250_000)
	l.MaxLinks = cmp.Or(l.MaxLinks, 100_000)
	return l
}

// Ready returns nil, or why clients cannot be served now.
func (e *Edge) Ready() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.stopping:
		return errStopping
	case e.home.outage != nil:
		return fmt.Errorf("no leader: %w", e.home.outage)
	}
	return nil
}

// Transport says how a client came.
type Transport struct {
	Scheme    string // of the listener: "stomp", "amqp" or "ws"
	WebSocket bool
	// OnlyCollector marks the private listener of this process's collector.
	OnlyCollector bool
}

// Serve runs a connection until its socket is closed. start is called under the lock, like the Protocol.
func (e *Edge) Serve(socket net.Conn, via Transport, start func(*Conn) Protocol) {
	hangUp := func() { _ = socket.Close() } // the reader and writer report what matters
	defer hangUp()
	c := newConn(e, socket, via)
	c.lock()
	if !e.admit(c) {
		c.mu.Unlock()
		return
	}
	defer e.sockets.Done()
	defer context.AfterFunc(e.life, hangUp)()
	c.awaitLogin()
	c.guard(func() { c.protocol = start(c) })
	c.unlock()
	c.read()
	<-c.flushed
	c.stopTimers()
}

func (e *Edge) admit(c *Conn) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopping {
		return false
	}
	c.legs = []*leg{{router: e.home}}
	e.conns[c.id] = c
	e.budget.connections.Store(int64(len(e.conns)))
	e.sockets.Add(1)
	return true
}

// crowded refuses the login of a connection past the limit.
func (e *Edge) crowded() *link.Error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if limit := e.config.Limits.MaxConnections; len(e.conns) > limit {
		return link.Errorf(link.OverLimit, "%s has its limit of %d connections: use another node or gateway, or raise max-connections", e.config.Name, limit)
	}
	return nil
}

func (e *Edge) forget(c *Conn) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.conns, c.id)
	e.budget.connections.Store(int64(len(e.conns)))
}

func (e *Edge) find(id message.ConnectionID) *Conn {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.conns[id]
}

// each visits the connections, one at a time and under its lock.
func (e *Edge) each(visit func(*Conn)) {
	e.mu.Lock()
	conns := slices.Collect(maps.Values(e.conns))
	e.mu.Unlock()
	for _, c := range conns {
		c.lock()
		c.guard(func() { visit(c) })
		c.unlock()
	}
}

func (e *Edge) listen(id uint64, l listener) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listeners[id] = l
}

func (e *Edge) ignore(id uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.listeners, id)
}

// checkAddresses refuses addresses that are malformed.
func checkAddresses(addresses []message.Address) *link.Error {
	if len(addresses) == 0 {
		return link.Errorf(link.Invalid, "no destination is named")
	}
	for _, address := range addresses {
		if err := address.Check(); err != nil {
			return link.Errorf(link.Invalid, "%v", err)
		}
	}
	return nil
}

// keepUp does what is due by the clock and for all connections.
func (e *Edge) keepUp() {
	ticker := time.NewTicker(min(upkeepInterval, e.config.Limits.LeaderTimeout))
	defer ticker.Stop()
	for {
		select {
		case <-e.life.Done():
			return
		case <-ticker.C:
		}
		e.markOutages()
		e.each((*Conn).keepUp)
		e.wakeRouter()
	}
}

// giveWay lets other goroutines run while many consumers are busy. One whose socket never makes it wait keeps its core
// for 10 ms, and a dozen such would make everybody else wait long. A few are faster without it.
func (e *Edge) giveWay() {
	const few = 4
	if e.budget.busyConsumers.Load() > few {
		runtime.Gosched()
	}
}

func (e *Edge) wakeRouter() { signal(e.homeRouter().alarm) }

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Stop tells the clients, hands the leader all that was received, and leaves.
func (e *Edge) Stop(ctx context.Context) error {
	e.mu.Lock()
	again := e.stopping
	e.stopping = true
	e.mu.Unlock()
	if again {
		return nil
	}
	e.each((*Conn).shutDown)
	err := e.await(ctx, func() bool { return len(e.conns) == 0 })
	if err != nil {
		err = fmt.Errorf("stopped before the leader had taken all that clients sent: %w", err)
		e.each(func(c *Conn) { c.dismiss(errStopping, link.Release) })
	} else {
		e.leave(ctx)
	}
	defer time.AfterFunc(farewell, e.kill).Stop()
	e.sockets.Wait()
	e.kill()
	e.workers.Wait()
	return err
}

// leave is a courtesy: a leader that does not hear it expires the edge by itself.
func (e *Edge) leave(ctx context.Context) {
	routers := e.routers()
	for _, r := range routers {
		r.uplink.submit(nil, []link.Command{{Op: link.Leave}})
	}
	for _, r := range routers {
		_ = e.await(ctx, func() bool { return r.outage != nil || r.uplink.idle() })
	}
}

// await polls a condition, under the edge's lock, for as long as there is hope.
func (e *Edge) await(ctx context.Context, reached func() bool) error {
	ticker := time.NewTicker(2 * time.Millisecond)
	defer ticker.Stop()
	for {
		e.mu.Lock()
		ok := reached()
		e.mu.Unlock()
		if ok {
			return nil
		}
		for _, r := range e.routers() {
			if err := r.leaderless(stopPatience); err != nil && (r.shard == link.Home || !r.uplink.idle()) {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		}
	}
}
