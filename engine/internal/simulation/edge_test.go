package simulation

import (
	"maps"
	"math"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const (
	consumerID = 1
	prefetch   = 12
)

// edge is a gateway with one client, which consumes from every queue and runs a script.
type edge struct {
	world   *world
	place   int
	id      uint64
	dead    bool
	uplinks [shards]*uplink
	held    []*delivery
	stale   map[uint64]bool // producers that have been told to go elsewhere

	resume func() (struct{}, bool)
	quit   func()
	yield  func(struct{}) bool
}

type delivery struct {
	*record
	from *uplink
	tag  link.Tag
}

// uplink follows package link's rules for numbering and resuming.
type uplink struct {
	*edge
	shard           link.ShardID
	wire            *wire
	known, welcomed bool
	seq, done       uint64
	undone          []link.Command
	whenDone        map[uint64]func()
	answers         map[uint64]link.Event
	subscribed      bool
	received        uint64
}

func (e *edge) connection() message.ConnectionID { return message.ConnectionID(e.id) }

// on registers the client on a shard at first use.
func (e *edge) on(shard link.ShardID) *uplink {
	if e.uplinks[shard] == nil {
		u := &uplink{edge: e, shard: shard, whenDone: map[uint64]func(){}, answers: map[uint64]link.Event{}}
		e.uplinks[shard] = u
		u.push(link.Command{Op: link.OpenConnection, ID: e.id, Data: link.Encode(link.Connection{})})
		e.world.after(1, u.dial)
	}
	return e.uplinks[shard]
}

func (e *edge) die() {
	if !e.dead {
		e.dead = true
		e.world.after(0, e.quit)
		e.world.breakWires(func(l *wire) bool { return l.from == nodes+e.place })
		e.world.after(e.world.random.Int64N(500), func() { e.world.startEdge(e.place) })
	}
}

func (u *uplink) dial() {
	if u.dead {
		return
	}
	u.wire = u.world.dial(nodes+u.place, link.Hello{Shard: u.shard, Edge: u.id, Resume: u.known}, u)
	if u.wire == nil {
		u.world.after(tick, u.dial)
	}
}

func (u *uplink) Closed(error) {
	u.welcomed = false
	u.world.after(1, u.dial)
}

func (u *uplink) push(c link.Command) uint64 {
	if c.Op.Numbered() {
		u.seq++
		c.Seq = u.seq
		u.undone = append(u.undone, c)
	}
	if u.welcomed {
		u.wire.Submit([]link.Command{c})
	}
	return c.Seq
}

func (u *uplink) Events(events []link.Event) {
	for _, event := range events {
		if u.dead {
			return
		}
		switch event.Kind {
		case link.Welcome:
			u.finish(event.Count)
			u.claim()
		case link.Done:
			u.finish(event.Count)
		case link.Answer:
			u.answers[event.Count] = event
		case link.Deliver:
			u.received++
			u.held = append(u.held, &delivery{u.world.delivered(u, &event), u, event.Tag})
		case link.Elsewhere:
			u.stale[event.ID] = true
			if event.ID == consumerID {
				u.on(link.ShardID(event.Count)).subscribe()
			}
		case link.Fence:
			u.push(link.Command{Op: link.Fenced, Count: event.Count})
		case link.Expired:
			u.die()
		default:
		}
	}
}

func (u *uplink) finish(upTo uint64) {
	for ; u.done < upTo; u.done++ {
		if _, answered := u.answers[u.done+1]; answered {
			u.push(link.Command{Op: link.Seen, Count: u.done + 1})
		}
		if then := u.whenDone[u.done+1]; then != nil && u.answers[u.done+1].Code == 0 {
			then()
		}
		u.undone = u.undone[1:]
	}
}

func (u *uplink) claim() {
	var commands []link.Command
	for _, d := range u.held {
		if d.from == u {
			commands = append(commands, link.Command{Op: link.Claim, ID: consumerID, Tag: d.tag, Count: 1})
		}
	}
	for _, c := range u.undone {
		if c.Op == link.Settle {
			commands = append(commands, link.Command{Op: link.Claim, ID: consumerID, Tag: c.Tag, Count: 1})
		}
	}
	maps.DeleteFunc(u.answers, func(seq uint64, _ link.Event) bool { return seq > u.done }) // another leader may decide otherwise
	u.wire.Submit(append(append(commands, u.undone...), link.Command{Op: link.Resumed}))
	u.known, u.welcomed, u.received = true, true, 0
	u.grant()
}

func (u *uplink) subscribe() {
	if !u.subscribed {
		u.subscribed = true
		u.push(link.Command{Op: link.Subscribe, ID: consumerID,
			Data: link.Encode(link.Subscription{Connection: u.connection(), Sources: []message.Address{"queue://>"}})})
		u.grant()
	}
}

func (u *uplink) grant() {
	mine := len(slices.DeleteFunc(slices.Clone(u.held), func(d *delivery) bool { return d.from != u }))
	u.push(link.Command{Op: link.Credit, ID: consumerID, Count: u.received + uint64(max(prefetch-mine, 0)), Bytes: math.MaxUint64})
}
