package dispatch_test

import (
	"fmt"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// beat is one call of Work, a millisecond after the last, with its commit and its loads.
func (r *rig) beat() {
	r.now++
	r.work()
	r.commit()
	r.finishLoads()
}

// longWork has loads that one connection can put on a shard. Each prepares, and returns a function that begins the
// work and one that reports whether it is finished.
var longWork = map[string]func(c *client) (begin func(), finished func() bool){
	"a flood": func(c *client) (func(), func() bool) {
		return func() { c.burst(orders, 20_000) }, c.allDone
	},
	"a large commit": func(c *client) (func(), func() bool) {
		c.begin()
		c.fill(orders, 20_000)
		return func() { c.push(link.Command{Op: link.Commit, ID: uint64(c.connection), Tx: c.tx}) }, c.allDone
	},
	"selectors on a backlog": func(c *client) (func(), func() bool) {
		c.fill(orders, 20_000)
		c.send(orders, "last", header("k", "x7"))
		var picky []*consumer
		return func() {
			for n := range 10 {
				picky = append(picky, c.beginToSubscribe(link.Subscription{Sources: []message.Address{orders}, Selector: fmt.Sprintf("k LIKE '%%x%d'", n)}))
			}
		}, func() bool { return len(picky[7].inbox) == 1 }
	},
	"browsers": func(c *client) (func(), func() bool) {
		c.fill(orders, 1000)
		browsed := 0
		return func() {
				for range 20 {
					c.beginToSubscribe(link.Subscription{Sources: []message.Address{orders}, Browser: true})
				}
			}, func() bool {
				browsed += c.heard(link.Browsed)
				return browsed == 20
			}
	},
	"a wildcard over many queues": func(c *client) (func(), func() bool) {
		const queues = 5000
		for n := range queues {
			c.push(c.sending(message.Address("queue://many."+strconv.Itoa(n)), "x"))
		}
		c.step()
		var all *consumer
		return func() { all = c.beginToSubscribe(from("queue://many.*")) }, func() bool { return len(all.inbox) == queues }
	},
	"mass expiry": func(c *client) (func(), func() bool) {
		dead := c.subscribe(dlq)
		c.fill(orders, 20_000, c.expiresIn(time.Minute))
		return func() { c.now += time.Minute.Milliseconds() }, func() bool { return len(dead.inbox) == 20_000 }
	},
}

func (c *client) burst(to message.Address, count int) (texts []string) {
	for n := range count {
		texts = append(texts, strconv.Itoa(n))
		c.push(c.sending(to, texts[n]))
	}
	return texts
}

func (c *client) beginToSubscribe(s link.Subscription) *consumer {
	sub, command := c.subscribing(0, s)
	c.push(command)
	sub.grant(math.MaxInt32)
	return sub
}

func (e *edge) allDone() bool { return len(e.undone) == 0 }

func TestBystanderOnTheSameEdgePassesLongWork(t *testing.T) {
	t.Parallel()
	for name, prepare := range longWork {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			e := r.edge()
			busy, bystander := e.connect(""), e.connect("")
			own := bystander.subscribe("queue://own")
			begin, finished := prepare(busy)
			r.pace = slowPace / 2
			begin()
			for trip := range 3 {
				seq := bystander.push(bystander.sending("queue://own", "x"))
				for beats := 0; !e.isDone(seq) || len(own.inbox) <= trip; beats++ {
					r.equal("the bystander has waited for ten calls", beats == 10, false)
					r.beat()
				}
			}
			r.equal("finished before the bystander", finished(), false)
			r.settle()
			r.equal("finished in the end", finished(), true)
			r.checkpoint()
		})
	}
}

func TestLaggardsCommandsAreActedOnOnceThroughFailovers(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	e := r.edge()
	busy, other := e.connect(""), e.connect("")
	r.pace = slowPace
	sent := busy.burst(orders, 3000)
	var others []string
	for n := range 20 {
		others = append(others, strconv.Itoa(n))
		seq := other.push(other.sending("queue://other", others[n]))
		for range 10 {
			r.beat()
		}
		r.equal("the other connection's send is done, and the burst is", []bool{e.isDone(seq), e.allDone()}, []bool{true, false})
		r.work()
		if n%2 == 0 {
			r.replicate() // which the edge never hears of
		}
		if n%3 != 0 {
			r.elect()
		}
		e.attach()
	}
	r.settle()
	other.subscribe(orders).expect(sent...)
	other.subscribe("queue://other").expect(others...)
}
