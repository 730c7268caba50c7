package simulation

import (
	"iter"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

var queues = []message.Address{"queue://a", "queue://b", "queue://c"}

// client is an edge's script. It runs as a coroutine, so that it can wait.
type client struct {
	*edge
	producers []*producer
	lastID    uint64
}

type producer struct {
	id     uint64
	queue  message.Address
	opened [shards]bool
	via    *uplink // nil until it is located
}

// died unwinds the script of an edge that has died.
type died struct{}

func (w *world) startEdge(place int) {
	w.lastEdge += 2
	e := &edge{world: w, place: place, id: 1001 + w.lastEdge, stale: map[uint64]bool{}}
	w.edges[place] = e
	e.resume, e.quit = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if r := recover(); r != nil && r != (died{}) {
				panic(r)
			}
		}()
		e.yield = yield
		(&client{edge: e, lastID: consumerID}).run()
	})
	e.schedule()
}

func (e *edge) schedule() {
	e.world.after(5+e.world.random.Int64N(20), func() {
		if !e.dead {
			e.resume()
			e.schedule()
		}
	})
}

func (c *client) pause() {
	if !c.yield(struct{}{}) {
		panic(died{})
	}
}

func (c *client) await(u *uplink, seq uint64) link.Event {
	for u.done < seq {
		c.pause()
	}
	return u.answers[seq]
}

func (c *client) ask(u *uplink, command link.Command) link.Event { return c.await(u, u.push(command)) }

func (c *client) newID() uint64 {
	c.lastID++
	return c.lastID
}

func (c *client) run() {
	w := c.world
	c.on(link.Home).subscribe()
	for _, queue := range queues {
		c.producers = append(c.producers, &producer{id: c.newID(), queue: queue})
	}
	for ; ; c.pause() {
		for _, p := range c.producers {
			if c.stale[p.id] {
				c.unlocate(p)
			}
		}
		switch choice := w.random.IntN(8); {
		case w.calm || choice > 2:
			c.settleSome()
		case choice > 0:
			p := c.producers[w.random.IntN(len(queues))]
			for range 1 + w.random.IntN(4) {
				c.send(p, nil, 0)
			}
		default:
			c.transact()
		}
	}
}

func (c *client) unlocate(p *producer) {
	delete(c.stale, p.id)
	if p.via != nil {
		p.via.push(link.Command{Op: link.Unlocate, ID: p.id})
	}
	p.via = nil
}

func (c *client) locateOn(shard link.ShardID, p *producer) link.ShardID {
	u := c.on(shard)
	if !p.opened[shard] {
		p.opened[shard] = true
		u.push(link.Command{Op: link.OpenProducer, ID: p.id,
			Data: link.Encode(link.Producer{Connection: c.connection(), Targets: []message.Address{p.queue}, Routed: true})})
	}
	places, err := link.Decode[link.Placement](c.ask(u, link.Command{Op: link.Locate, ID: p.id}).Data)
	check(err)
	return places[0]
}

func (c *client) send(p *producer, t *transaction, tx uint64) *uplink {
	for p.via == nil {
		if shard := c.locateOn(link.Home, p); shard == link.Home || shard != link.Nowhere && c.locateOn(shard, p) == shard {
			p.via = c.on(shard)
		}
	}
	r := c.world.sent(t)
	m := message.Message{ID: message.ID{Origin: c.connection(), Number: c.newID()}, Format: message.Lines, Kind: message.Text,
		Persistent: true, To: p.queue, Body: []byte(r.text)}
	seq := p.via.push(link.Command{Op: link.Send, ID: p.id, Tx: tx, Data: m.Append(nil)})
	if t == nil {
		p.via.whenDone[seq] = func() { r.confirmed = true }
	}
	return p.via
}

// settle takes one of the first deliveries that are held.
func (c *client) settle(outcome link.Outcome, tx uint64) (*delivery, uint64) {
	i := c.world.random.IntN(min(len(c.held), 3))
	d := c.held[i]
	c.held = slices.Delete(c.held, i, i+1)
	if d.dead && outcome == link.Nack {
		outcome = link.Ack
	}
	if d.holder == d.from { // or this edge has been expired, and has yet to hear
		d.outcome, d.holder = outcome, nil
	}
	seq := d.from.push(link.Command{Op: link.Settle, ID: consumerID, Tx: tx, Tag: d.tag, Count: 1, Outcome: outcome})
	d.from.grant()
	return d, seq
}

func (c *client) settleSome() {
	for n := c.world.random.IntN(6); n > 0 && len(c.held) > 0; n-- {
		outcome := link.Ack
		if !c.world.calm && c.world.oneIn(4) {
			outcome = []link.Outcome{link.Release, link.Nack}[c.world.random.IntN(2)]
		}
		if d, seq := c.settle(outcome, 0); outcome != link.Release {
			d.from.whenDone[seq] = func() { d.gone = true }
		}
	}
}

// transact acknowledges one message and sends to two queues.
func (c *client) transact() {
	w, t, tx := c.world, &transaction{}, c.newID()
	var touched [shards]*uplink
	if len(c.held) > 0 {
		d, _ := c.settle(link.Ack, tx)
		t.input, touched[d.from.shard] = d.record, d.from
	}
	for _, i := range w.random.Perm(len(queues))[:2] {
		u := c.send(c.producers[i], t, tx)
		touched[u.shard] = u
	}
	others := func(op link.Op) (refused bool) {
		for _, u := range touched[1:] {
			if u != nil {
				refused = c.ask(u, link.Command{Op: op, Tx: tx, Outcome: link.Release}).Code != 0 || refused
			}
		}
		return refused
	}
	if refused := others(link.Prepare); !refused && !w.oneIn(5) {
		var list packed.Writer
		for _, u := range touched[1:] {
			if u != nil {
				list = list.Uint(uint64(u.shard))
			}
		}
		t.mayCommit = true
		if c.ask(c.on(link.Home), link.Command{Op: link.Commit, Tx: tx, Outcome: link.Release, Data: list}).Code == 0 {
			t.commit()
			others(link.Commit)
			return
		}
	}
	t.mayCommit = false
	c.on(link.Home).push(link.Command{Op: link.Abort, Tx: tx, Outcome: link.Release})
	others(link.Abort)
}
