// Package route takes the commands of an edge's connections to the shards, by the rules that package link lays down.
// To each connection there seems to be one leader that never fails: its commands are done in order and once.
//
// An Edge has an Uplink to each shard that it uses, which numbers commands and sends them again after a failover. Each
// connection has a Router, which finds the shards of its queues and commits transactions across them.
//
// The package has no sockets, goroutines or clock of its own, so that a simulation can run it from a seed. A Router is
// used under its connection's lock. One goroutine for each Uplink gives it the leader's events.
package route

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/link"
)

// Config describes an Edge.
type Config struct {
	ID         uint64 // as in link.Hello
	Name, Seat string
	// Window is how many bytes of commands may be on their way to one shard before heavy senders have to wait.
	Window int
	// LeaderTimeout is how long a shard may be without a leader before it counts as down.
	LeaderTimeout time.Duration

	Now func() time.Time
	// NewID returns an id that no producer, consumer, upload or transaction has had.
	NewID func() uint64
	// Attach is called once for each new Uplink, and must keep it attached from then on. It must not block.
	Attach func(*Uplink)
}

// Edge is an edge as the leaders know it. It lasts until one of them expires it.
type Edge struct {
	config  Config
	home    *Uplink
	sharded atomic.Bool

	mu      sync.Mutex // taken before an uplink's
	uplinks map[link.ShardID]*Uplink
	expired bool
}

// NewEdge starts to attach to the home shard.
func NewEdge(config Config) *Edge {
	e := &Edge{config: config, uplinks: map[link.ShardID]*Uplink{}}
	e.home = e.uplink(link.Home)
	return e
}

// Home is the uplink to the home shard.
func (e *Edge) Home() *Uplink { return e.home }

// SetSharded takes home's word on whether there are other shards.
func (e *Edge) SetSharded(sharded bool) { e.sharded.Store(sharded) }

// uplink attaches to a shard at first use.
func (e *Edge) uplink(shard link.ShardID) *Uplink {
	e.mu.Lock()
	defer e.mu.Unlock()
	if u := e.uplinks[shard]; u != nil {
		return u
	}
	u := &Uplink{edge: e, shard: shard, laggards: laggards{}, outage: errors.New("still attaching"), downSince: e.config.Now()}
	e.uplinks[shard] = u
	if e.expired {
		u.expire()
	} else {
		e.config.Attach(u)
	}
	return u
}

// Uplinks lists the uplinks that are in use.
func (e *Edge) Uplinks() []*Uplink {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.uplinks))
}

// Expire drops all commands, present and future, for a leader has given up on the edge.
func (e *Edge) Expire() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.expired = true
	for _, u := range e.uplinks {
		u.expire()
	}
}
