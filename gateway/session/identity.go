package session

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/fanout"
	"github.com/sluicemq/sluice/gateway/route"
)

var errExpired = link.Errorf(link.Unavailable,
	"the leader was out of reach for so long that it closed this connection's subscriptions: connect again")

// identity is the edge as the leaders know it, with all that is lost when one of them expires it.
type identity struct {
	routes   *route.Edge
	feed     *fanout.Feed
	life     context.Context
	end      context.CancelFunc
	wakeHome chan struct{} // makes the home shard's event loop run a batch
}

func randomID() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return binary.LittleEndian.Uint64(b[:]) | 1
}

// newIdentity starts to attach. The holder must be locked, so that no event is handled before the identity is complete.
func (e *Edge) newIdentity() *identity {
	limits, b := &e.config.Limits, e.budget
	id := &identity{wakeHome: make(chan struct{}, 1)}
	id.life, id.end = context.WithCancel(e.life)
	id.feed = fanout.New(fanout.Config{
		Limit:        func() int64 { return min(limits.MaxTopicBytes, b.topicLimit()) },
		BacklogShare: backlogShare * b.unit,
		Window:       b.window(),
		Throttle:     e.throttle,
		Wake:         func() { signal(id.wakeHome) },
		Log:          e.config.Log,
	})
	id.routes = route.NewEdge(route.Config{
		ID: randomID(), Name: e.config.Name, Seat: e.config.Seat, Window: b.window(), LeaderTimeout: limits.LeaderTimeout,
		Now: time.Now, NewID: e.newID,
		Attach: func(u *route.Uplink) {
			if id.life.Err() == nil {
				e.workers.Go(newEventLoop(e, id, u).run)
			}
		},
	})
	return id
}

// startOver takes a new identity, and drops the clients of the old one.
func (e *Edge) startOver(old *identity) {
	old.end()
	old.routes.Expire()
	fresh := e.newIdentity()
	e.mu.Lock()
	clear(e.listeners)
	e.identity = fresh
	e.mu.Unlock()
	e.each(func(c *Conn) {
		if c.identity == old {
			c.orphan(errExpired)
		}
	})
}

// throttle holds back a publisher for a time, if it is on this edge, or with zero lets it go on. It is for event loops.
func (e *Edge) throttle(id message.ConnectionID, length time.Duration) {
	if c := e.find(id); c != nil {
		e.holder.hold(c)
		c.reader.throttle(length)
	}
}
