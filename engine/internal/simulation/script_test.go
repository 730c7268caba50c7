package simulation

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/route"
)

var queues = []message.Address{"queue://a", "queue://b", "queue://c", visited}

// stay is the script of a connection that lasts as long as its edge, and consumes from every queue.
func (c *client) stay() {
	w := c.world
	c.openAs("")
	c.subscribe("queue://>")
	c.stays = true
	producers := []uint64{c.openProducer(queues[:1]), c.openProducer(queues[1:2]), c.openProducer(queues[2:3]), c.openProducer(queues[1:3])}
	for ; ; c.pause() {
		switch choice := w.random.IntN(8); {
		case c.router.Stalled(): // A real connection is not read meanwhile.
		case w.calm || choice > 2:
			c.settleSome()
		case choice > 0:
			p := producers[w.random.IntN(len(producers))]
			for range 1 + w.random.IntN(4) {
				c.send(p, nil)
			}
		default:
			c.commitOrAbort(c.work(producers))
		}
	}
}

func (c *client) openProducer(targets []message.Address) uint64 {
	id := c.newID()
	c.producers[id] = targets
	c.router.OpenProducer(id, link.OwnID{}, targets)
	return id
}

// send sends one message, at once if t is nil. The copies of a composite one must all arrive, or none.
func (c *client) send(producer uint64, t *transaction) {
	targets := c.producers[producer]
	command := link.Command{Op: link.Send, ID: producer, Flags: link.Confirm}
	whole := t
	if t == nil {
		whole = &transaction{mayCommit: true}
	} else {
		command.Tx, command.Flags = t.id, 0
	}
	m := message.Message{ID: message.ID{Origin: c.connection, Number: c.newID()}, Format: message.Lines, Kind: message.Text,
		Persistent: true, To: targets[0], Body: []byte(c.world.sent(whole, sender{c.connection, producer}, targets))}
	command.Data = m.Append(nil)
	c.router.Send(&command)
	if t == nil {
		c.whenDone(whole.conclude)
	}
}

// settle takes one of the first deliveries that are held.
func (c *client) settle(outcome link.Outcome, tx uint64) *delivery {
	i := c.world.random.IntN(min(len(c.held), 3))
	d := c.held[i]
	c.held = slices.Delete(c.held, i, i+1)
	// The history could not tell which durable subscription a dead letter is from.
	if (d.dead || d.subscription.isDurable()) && outcome == link.Nack {
		outcome = link.Ack
	}
	if d.holder == (holder{c, route.ShardOf(d.tag)}) { // Otherwise this edge has been expired, and has yet to hear.
		d.outcome = outcome
		d.holder = holder{}
	}
	c.router.Settle(&c.run, c.consumer, d.tag, outcome, tx)
	return d
}

func (c *client) settleSome() {
	for n := c.world.random.IntN(6); n > 0 && len(c.held) > 0; n-- {
		outcome := link.Ack
		if !c.world.calm && c.world.oneIn(4) {
			outcome = []link.Outcome{link.Release, link.Nack}[c.world.random.IntN(2)]
		}
		if d := c.settle(outcome, 0); outcome != link.Release {
			c.whenDone(func(*reply) { d.gone = true })
		}
	}
}

// work acknowledges one message and sends two, in a new transaction.
func (c *client) work(producers []uint64) *transaction {
	t := &transaction{id: c.newID()}
	if len(c.held) > 0 {
		d := c.settle(link.Ack, t.id)
		t.input, t.inputSeen = d.record, d.deliveries
	}
	for _, i := range c.world.random.Perm(len(producers))[:2] {
		c.send(producers[i], t)
	}
	return t
}

func (c *client) commitOrAbort(t *transaction) {
	end := link.Command{Op: link.Abort, ID: uint64(c.connection), Tx: t.id, Outcome: link.Release}
	if c.world.oneIn(5) {
		c.ask(end)
	} else {
		end.Op = link.Commit
		t.mayCommit = true
		t.conclude(c.ask(end))
		c.router.Forget(t.id)
	}
}
