package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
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
	Log        *slog.Logger
}

// Edge is one process's connections and their link to the leader.
type Edge struct {
	config Config
	life   context.Context // its end stops the router and the upkeep, and closes every socket
	kill   context.CancelFunc

	workers, sockets sync.WaitGroup

	lastID      atomic.Uint64 // of producers, consumers, uploads and transactions
	parkedBytes atomic.Int64
	topics      topicGauges
	alarm       chan struct{} // wakes the router

	mu        sync.Mutex // taken after a connection's lock
	uplink    *uplink
	conns     map[*Conn]struct{}
	listeners map[uint64]listener
	broker    link.Broker
	outage    error // why there is no leader
	downSince time.Time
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
	e := &Edge{
		config: config, alarm: make(chan struct{}, 1), uplink: newUplink(),
		conns: map[*Conn]struct{}{}, listeners: map[uint64]listener{},
		outage: errors.New("still attaching"), downSince: time.Now(),
	}
	e.life, e.kill = context.WithCancel(context.Background())
	e.workers.Go(newRouter(e).run)
	e.workers.Go(e.keepUp)
	return e
}

func (l Limits) withDefaults() Limits {
	return Limits{
		MaxMessageSize: cmp.Or(l.MaxMessageSize, 100<<20),
		LoginTimeout:   cmp.Or(l.LoginTimeout, 30*time.Second),
		IdleTimeout:    cmp.Or(l.IdleTimeout, 30*time.Second),
		WebSocketGrace: cmp.Or(l.WebSocketGrace, time.Minute),
		LeaderTimeout:  cmp.Or(l.LeaderTimeout, 10*time.Second),
		MaxTopicBytes:  cmp.Or(l.MaxTopicBytes, 256<<20),
		MaxTemporaries: cmp.Or(l.MaxTemporaries, 100_000),
		MaxTxSettled:   cmp.Or(l.MaxTxSettled, 1_000_000),
	}
}

// Ready returns nil, or why clients cannot be served now.
func (e *Edge) Ready() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.stopping:
		return errStopping
	case e.outage != nil:
		return fmt.Errorf("no leader: %w", e.outage)
	}
	return nil
}

// Transport says how a client came.
type Transport struct {
	Scheme    string // of the listener: "stomp", "amqp" or "ws"
	WebSocket bool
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
	c.uplink = e.uplink
	e.conns[c] = struct{}{}
	e.sockets.Add(1)
	return true
}

func (e *Edge) forget(c *Conn) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.conns, c)
}

// each visits the connections, one at a time and under its lock.
func (e *Edge) each(visit func(*Conn)) {
	e.mu.Lock()
	conns := slices.Collect(maps.Keys(e.conns))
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

// checkRoute refuses addresses that are malformed or that no link of this edge reaches.
func checkRoute(addresses []message.Address) *link.Error {
	if len(addresses) == 0 {
		return link.Errorf(link.Invalid, "no destination is named")
	}
	for _, address := range addresses {
		if err := address.Check(); err != nil {
			return link.Errorf(link.Invalid, "%v", err)
		}
		if shard := link.ShardOf(address); shard != link.Home {
			return link.Errorf(link.Unavailable, "%s is on shard %d, to which this edge has no link", address, shard)
		}
	}
	return nil
}

// setOutage records why there is no leader, or nil, and reports whether that began or ended an outage.
func (e *Edge) setOutage(reason error) (changed bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if changed = (e.outage == nil) != (reason == nil); changed {
		e.downSince = time.Now()
	}
	e.outage = reason
	return changed
}

// leaderless returns the refusal that clients get, if there has been no leader for at least so long.
func (e *Edge) leaderless(patience time.Duration) *link.Error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.outage == nil || time.Since(e.downSince) < patience {
		return nil
	}
	return link.Errorf(link.Unavailable, "the broker has had no leader for %v (%v): connect again later or to another node",
		time.Since(e.downSince).Round(100*time.Millisecond), e.outage)
}

// keepUp does what is due by the clock and for all connections.
func (e *Edge) keepUp() {
	ticker := time.NewTicker(min(upkeepInterval, e.config.Limits.LeaderTimeout))
	defer ticker.Stop()
	for refusing := false; ; {
		select {
		case <-e.life.Done():
			return
		case <-ticker.C:
		}
		refusal := e.leaderless(e.config.Limits.LeaderTimeout)
		if refusal != nil && !refusing {
			e.config.Log.Warn("turning clients away", "reason", e.Ready())
		}
		refusing = refusal != nil
		e.each(func(c *Conn) {
			// A client that is yet to log in is refused when it does, in words that its protocol allows.
			if refusal != nil && c.stage != greeting {
				c.dismiss(refusal, link.Release)
			}
			c.keepUp()
		})
		e.wakeRouter()
	}
}

func (e *Edge) wakeRouter() { signal(e.alarm) }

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
	e.mu.Lock()
	up := e.uplink
	e.mu.Unlock()
	up.submit(nil, []link.Command{{Op: link.Leave}})
	_ = e.await(ctx, func() bool { return e.outage != nil || up.idle() })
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
		if err := e.leaderless(stopPatience); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		}
	}
}
