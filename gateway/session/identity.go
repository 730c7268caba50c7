package session

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/link"
)

var errExpired = link.Errorf(link.Unavailable,
	"the leader was out of reach for so long that it closed this connection's subscriptions: connect again")

// identity is the edge as the leaders know it. It lasts until one of them expires it.
type identity struct {
	id      uint64
	life    context.Context
	end     context.CancelFunc
	routers map[link.ShardID]*router // under the edge's lock
}

// startOver takes a new identity, and drops the clients of the old one, if there is one.
func (e *Edge) startOver(old *identity) {
	fresh := &identity{id: randomID(), routers: map[link.ShardID]*router{}}
	fresh.life, fresh.end = context.WithCancel(e.life)
	e.mu.Lock()
	if old != nil {
		old.end()
		for _, r := range old.routers {
			r.uplink.expire()
			r.down.Store(true)
		}
	}
	clear(e.listeners)
	e.home = e.startRouter(fresh, link.Home)
	e.mu.Unlock()
	e.each(func(c *Conn) {
		if c.home().identity == old {
			c.orphan(errExpired)
		}
	})
}

// routerTo attaches to a shard at first use.
func (e *Edge) routerTo(as *identity, shard link.ShardID) *router {
	e.mu.Lock()
	defer e.mu.Unlock()
	if r := as.routers[shard]; r != nil {
		return r
	}
	return e.startRouter(as, shard)
}

func (e *Edge) startRouter(as *identity, shard link.ShardID) *router {
	r := &router{edge: e, identity: as, shard: shard, uplink: &uplink{window: e.budget.window()}, laggards: laggards{}, alarm: make(chan struct{}, 1),
		outage: errors.New("still attaching"), downSince: time.Now()}
	r.feed.reset(r)
	as.routers[shard] = r
	if as.life.Err() == nil {
		e.workers.Go(r.run)
	} else {
		r.uplink.expire()
		r.down.Store(true)
	}
	return r
}

// setOutage records why there is no leader, or nil, and reports whether that began or ended an outage.
func (r *router) setOutage(reason error) (changed bool) {
	r.edge.mu.Lock()
	defer r.edge.mu.Unlock()
	changed = (r.outage == nil) != (reason == nil)
	if changed {
		r.downSince = time.Now()
	}
	r.outage = reason
	if reason == nil {
		r.down.Store(false)
	}
	return changed
}

// leaderless returns the refusal that clients get, if there has been no leader for at least so long.
func (r *router) leaderless(patience time.Duration) *link.Error {
	r.edge.mu.Lock()
	defer r.edge.mu.Unlock()
	if r.outage == nil || time.Since(r.downSince) < patience {
		return nil
	}
	what := "the broker"
	if r.shard != link.Home {
		what = fmt.Sprintf("shard %d, which has this queue,", r.shard)
	}
	return link.Errorf(link.Unavailable, "%s has had no leader for %v (%v): connect again later or to another node",
		what, time.Since(r.downSince).Round(100*time.Millisecond), r.outage)
}

// markOutages marks the shards that have been without a leader for too long.
func (e *Edge) markOutages() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, r := range e.home.routers {
		if r.outage != nil && time.Since(r.downSince) >= e.config.Limits.LeaderTimeout && !r.down.Swap(true) {
			e.config.Log.Warn("turning clients away", "shard", r.shard, "reason", r.outage)
		}
	}
}

func (e *Edge) homeRouter() *router {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.home
}

func (e *Edge) routers() []*router {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.home.routers))
}
