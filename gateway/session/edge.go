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
	"github.com/sluicemq/sluice/gateway/route"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/backoff"
)

const (
	upkeepInterval = time.Second
	// The upkeep rests between slices of work, so that neither it nor the reports that it sends hold up a message.
	upkeepSlice, upkeepRest = time.Millisecond, 5 * time.Millisecond
	upkeepConsumers         = 1024 // in one hold of their connection's lock

	stopPatience = 2 * time.Second        // how long Stop bears being without a leader
	farewell     = 500 * time.Millisecond // how long Stop lets clients read their last frame
)

var errStopping = link.Errorf(link.Unavailable, "the broker is shutting down: connect again later")

// Config describes an edge.
type Config struct {
	Leader     link.Leader
	Name, Seat string // see link.Hello
	Limits     Limits
	// Delete removes a queue or a topic, on whichever shard it is.
	Delete func(context.Context, message.Address) (messages int64, err error)
	// Gate checks logins, and is given the cluster's users by the edge. Nil stands for a new one.
	Gate *access.Gate
	Log  *slog.Logger
}

// Edge is one process's connections and their links to the leaders.
type Edge struct {
	config Config
	life   context.Context // Its end stops the event loops and the upkeep, and closes every socket.
	kill   context.CancelFunc

	workers, sockets sync.WaitGroup
	writers          writers
	bulk             bulkLine

	lastID    atomic.Uint64 // of producers, consumers, uploads and transactions
	budget    *budget
	strangers strangers
	holder    holder
	users     *string // as the gate last got them; under the holder's lock

	mu        sync.Mutex // taken after a connection's lock
	identity  *identity
	conns     map[message.ConnectionID]*Conn
	listeners map[uint64]listener
	broker    link.Broker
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
	config.Limits = config.Limits.withDefaults()
	config.Gate = cmp.Or(config.Gate, access.NewGate())
	e := &Edge{config: config, budget: newBudget(config.Limits.MaxMemory), conns: map[message.ConnectionID]*Conn{}, listeners: map[uint64]listener{}}
	e.life, e.kill = context.WithCancel(context.Background())
	e.writers = writers{work: make(chan *writer), end: e.life.Done()}
	e.bulk.free = runtime.GOMAXPROCS(0)
	e.holder.mu.Lock()
	defer e.holder.mu.Unlock()
	e.identity = e.newIdentity()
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
	if e.stopping {
		return errStopping
	}
	if outage := e.identity.routes.Home().Outage(); outage != nil {
		return fmt.Errorf("no leader: %w", outage)
	}
	return nil
}

// Transport says how a client came.
type Transport struct {
	Scheme    string // of the listener, such as "stomp" or "ws"
	WebSocket bool
	// OnlyCollector marks the private listener of this process's collector.
	OnlyCollector bool
}

// Serve runs a connection until its socket is closed. start is called under the lock, like the Protocol.
func (e *Edge) Serve(socket net.Conn, via Transport, start func(*Conn) Protocol) {
	hangUp := func() { _ = socket.Close() } // The reader and writer report what matters.
	defer hangUp()
	c := newConn(e, e.currentIdentity(), socket, via)
	c.lock()
	if !e.admit(c) {
		c.mu.Unlock()
		return
	}
	defer e.sockets.Done()
	defer context.AfterFunc(e.life, hangUp)()
	c.timers.awaitLogin()
	c.guard(func() { c.protocol = start(c) })
	c.unlock()
	c.reader.run()
	<-c.writer.finished
	c.timers.stopAll()
}

func (e *Edge) admit(c *Conn) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopping || c.identity != e.identity {
		return false
	}
	e.conns[c.id] = c
	e.budget.connections.Store(int64(len(e.conns)))
	e.sockets.Add(1)
	return true
}

// crowded refuses the login of a connection past the limit.
func (e *Edge) crowded() *link.Error {
	if limit := e.config.Limits.MaxConnections; e.budget.connections.Load() > int64(limit) {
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
	for _, c := range e.connections() {
		c.locked(func() { visit(c) })
	}
}

func (e *Edge) connections() []*Conn {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.conns))
}

func (e *Edge) newID() uint64 { return e.lastID.Add(1) }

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

// keepUp does what is due by the clock and for all connections.
func (e *Edge) keepUp() {
	interval := min(upkeepInterval, e.config.Limits.LeaderTimeout)
	for began := time.Now(); backoff.Sleep(e.life, interval-time.Since(began), nil); {
		began = time.Now()
		current := e.currentIdentity()
		for _, u := range current.routes.Uplinks() {
			if reason := u.MarkDown(); reason != nil {
				e.config.Log.Warn("turning clients away", "shard", u.Shard(), "reason", reason)
			}
		}
		rested := began
		rest := func() {
			if time.Since(rested) > upkeepSlice {
				backoff.Sleep(e.life, upkeepRest, nil)
				rested = time.Now()
			}
		}
		for _, c := range e.connections() {
			c.locked(func() { c.keepUp(rest) })
			rest()
		}
		signal(current.wakeHome)
	}
}

// busy reports whether so many consumers are busy that long reads and writes must take turns.
func (e *Edge) busy() bool { return e.budget.busyConsumers.Load() > fewBusyConsumers }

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
	err := e.await(ctx, func() bool { return e.budget.connections.Load() == 0 })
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

// leave tells the leaders that the edge has ended. One that does not hear it expires the edge by itself.
func (e *Edge) leave(ctx context.Context) {
	uplinks := e.routes().Uplinks()
	for _, u := range uplinks {
		u.Submit(link.Command{Op: link.Leave})
	}
	for _, u := range uplinks {
		_ = e.await(ctx, func() bool { return u.Outage() != nil || u.Idle() })
	}
}

// await polls a condition, and gives up when a shard that it may depend on has been without a leader for too long.
func (e *Edge) await(ctx context.Context, reached func() bool) error {
	for !reached() {
		for _, u := range e.routes().Uplinks() {
			if err := u.Leaderless(stopPatience); err != nil && (u.Shard() == link.Home || !u.Idle()) {
				return err
			}
		}
		if !backoff.Sleep(ctx, 2*time.Millisecond, nil) {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (e *Edge) currentIdentity() *identity {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.identity
}

func (e *Edge) routes() *route.Edge { return e.currentIdentity().routes }
