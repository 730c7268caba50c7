package simulation

import (
	"errors"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/route"
)

// leaderTimeout is short enough for some outages to outlast it.
const leaderTimeout = 2 * time.Second

var errLinkLost = errors.New("the link is lost")

// edge is a gateway with one lasting client, a few visitors and the clients of topics. It connects package route to
// the simulated network, as package session does to a real one.
type edge struct {
	world    *world
	place    int
	id       uint64
	lastID   uint64
	dead     bool
	routes   *route.Edge
	clients  []*client
	visiting int // how many of them are visitors
}

func (w *world) startEdge(place int) {
	w.lastEdge += 2
	e := &edge{world: w, place: place, id: 1001 + w.lastEdge}
	w.edges[place] = e
	e.routes = route.NewEdge(route.Config{ID: e.id, LeaderTimeout: leaderTimeout, NewID: e.newID,
		Now:    func() time.Time { return time.UnixMilli(w.now) },
		Attach: func(u *route.Uplink) { e.after(1, (&attachment{edge: e, uplink: u}).dial) },
	})
	e.connect((*client).stay)
	e.startTopicClients()
	e.every(25, e.runScripts)
	e.every(1000, e.keepUp)
}

func (e *edge) runScripts() {
	if e.visiting < visitors && !e.world.calm {
		e.visiting++
		e.connect(func(c *client) {
			c.visit()
			e.visiting--
		})
	}
	e.clients = slices.DeleteFunc(e.clients, func(c *client) bool {
		_, more := c.resume()
		return !more
	})
}

func (e *edge) quit() {
	for _, c := range e.clients {
		c.quit()
	}
}

func (e *edge) flush() {
	for _, c := range e.clients {
		c.flush()
	}
}

func (e *edge) newID() uint64 {
	e.lastID++
	return e.lastID
}

// step does something unless the edge is dead, and then routes the commands that follow from it.
func (e *edge) step(do func()) {
	if !e.dead {
		do()
		e.flush()
	}
}

func (e *edge) after(delay int64, do func()) { e.world.after(delay, func() { e.step(do) }) }

func (e *edge) every(longest int64, do func()) {
	e.after(5+e.world.random.Int64N(longest), func() {
		do()
		e.every(longest, do)
	})
}

func (e *edge) keepUp() {
	for _, u := range e.routes.Uplinks() {
		_ = u.MarkDown() // A real edge logs the reason.
	}
	for _, c := range e.clients {
		if c.router.CheckShards(func(link.ShardID) bool { return false }) != nil && !c.dismissed {
			c.dismissed = true
			e.after(e.world.random.Int64N(3000), e.die) // Until then, the router finishes what it has begun.
		}
	}
}

func (e *edge) die() {
	if !e.dead {
		e.dead = true
		e.world.after(0, e.quit)
		e.world.breakWires(func(l *wire) bool { return l.from == nodes+e.place })
		e.world.after(e.world.random.Int64N(500), func() { e.world.startEdge(e.place) })
	}
}

// attachment keeps an uplink attached.
type attachment struct {
	*edge
	uplink  *route.Uplink
	wire    *wire
	nextKey uint64 // Lower keys of the feed have been seen.
}

func (a *attachment) dial() {
	a.wire = a.world.dial(nodes+a.place, a.uplink.Hello(), a)
	if a.wire == nil {
		a.after(tick, a.dial)
	}
}

func (a *attachment) Closed(error) {
	a.uplink.Detach(errLinkLost)
	a.after(1, a.dial)
}

func (a *attachment) Events(events []link.Event) {
	a.step(func() {
		for i := 0; i < len(events) && !a.dead; i++ {
			a.handle(&events[i])
		}
		a.uplink.Flush()
	})
}

func (a *attachment) handle(event *link.Event) {
	a.uplink.Receive(event)
	switch event.Kind {
	case link.Welcome:
		a.learn(event.Data)
		a.flush()
		a.uplink.Resume(a.wire, func(visit func(*route.Router)) {
			for _, c := range a.clients {
				visit(c.router)
			}
		})
		a.uplink.Submit(link.Command{Op: link.Credit, ID: link.Feed, Count: 1 << 62, Bytes: 1 << 62})
	case link.Acted:
		a.world.early++
		if !a.world.calm && a.world.oneIn(150) {
			a.world.strikeLeader(a.wire.to)
		}
	case link.Changed:
		a.learn(event.Data)
	case link.Expired:
		a.die()
	default:
		if event.Kind == link.Deliver && event.ID == link.Feed {
			a.feed(event)
			return
		}
		event.Tag = route.WithShard(event.Tag, a.uplink.Shard())
		for _, c := range a.clients {
			c.hear(event)
		}
	}
}

func (a *attachment) learn(data []byte) {
	broker, err := link.Decode[link.Broker](data)
	check(err)
	if a.uplink.Shard() == link.Home {
		a.routes.SetSharded(broker.Sharded)
	}
}
