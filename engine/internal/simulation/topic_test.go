package simulation

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

var (
	topics         = []message.Address{"topic://t.a", "topic://t.b", "topic://VirtualTopic.a", "topic://VirtualTopic.b"}
	patterns       = []message.Address{"topic://t.*", "topic://*.a", "topic://*.*"}
	consumerQueues = []message.Address{"queue://Consumer.A.VirtualTopic.a", "queue://Consumer.B.VirtualTopic.>"}
	durables       = []message.Address{topics[0], patterns[0]}
)

// startTopicClients gives an edge a publisher, two plain subscribers, and a consumer for each durable subscription and
// consumer queue. The edges compete for a durable subscription while the storm lasts, and then one of them keeps it.
func (e *edge) startTopicClients() {
	stormy := func() bool { return !e.world.calm }
	e.repeat(100, stormy, (*client).publish)
	e.repeat(100, stormy, (*client).listen)
	e.repeat(100, stormy, (*client).listen)
	for i, s := range e.world.subscriptions[:len(durables)+len(consumerQueues)] {
		keeps := i%edges == e.place || !s.isDurable()
		e.repeat(1500, func() bool { return stormy() || keeps }, func(c *client) { c.consume(s, keeps) })
	}
}

// repeat runs a script on one connection after another, with pauses between them, for as long as it is wanted.
func (e *edge) repeat(longestPause int64, wanted func() bool, script func(*client)) {
	e.after(e.world.random.Int64N(longestPause), func() {
		if !wanted() {
			return
		}
		e.connect(func(c *client) {
			c.openAs("")
			script(c)
			c.must(link.Command{Op: link.CloseConnection, ID: uint64(c.connection)})
			e.repeat(longestPause, wanted, script)
		})
	})
}

// forAWhile takes a step at each of the script's turns, for a random time or until the storm is over.
func (c *client) forAWhile(longest int64, step func()) {
	for end := c.world.now + c.world.random.Int64N(longest); c.world.now < end && !c.world.calm; c.pause() {
		if !c.router.Stalled() {
			step()
		}
	}
}

// publish also sends to new topics, which must not begin on a shard that their subscribers have yet to reach.
func (c *client) publish() {
	w := c.world
	var producers []uint64
	for _, topic := range topics {
		producers = append(producers, c.openProducer([]message.Address{topic}))
	}
	c.forAWhile(8000, func() {
		switch choice := w.random.IntN(24); {
		case choice == 0:
			c.commitOrAbort(c.work(producers))
		case choice < 3:
			c.send(c.openProducer([]message.Address{message.Topic.Address(fmt.Sprint("t.", len(w.records)))}), nil)
		case choice < 12:
			c.send(pick(w, producers), nil)
		}
	})
}

// listen is a plain subscriber. It leaves only when it has all that it is owed, and the end of the run finds it waiting.
func (c *client) listen() {
	w := c.world
	s := &subscription{name: message.Address(fmt.Sprint("subscriber ", c.connection)), source: pick(w, slices.Concat(topics, patterns)), plain: c}
	w.subscriptions = append(w.subscriptions, s)
	c.begin(s, link.Subscription{})
	c.forAWhile(6000, func() {})
	s.begun = false
	c.pauseUntil(func() bool { return !slices.ContainsFunc(s.owed, (*record).isOutstanding) || c.stopped })
	c.unsubscribe()
}

// consume never leaves a consumer queue, for what was on its way to it would reach another consumer late and unmarked.
func (c *client) consume(s *subscription, keeps bool) {
	var terms link.Subscription
	if s.isDurable() {
		terms = link.Subscription{Name: string(s.name), Durable: true, Global: true}
	}
	if begun := c.begin(s, terms); !begun {
		return
	}
	c.forAWhile(3000, c.settleSome)
	for c.stays = keeps && c.world.calm || !s.isDurable(); c.stays; c.pause() {
		c.settleSome()
	}
	c.unsubscribe()
}

func (c *client) begin(s *subscription, terms link.Subscription) (begun bool) {
	c.subscription = s
	refusal := c.ask(c.subscribing(s.source, terms)).refusal
	if refusal != nil && (refusal.Code != link.InUse || !terms.Durable) {
		fail("%s was refused: %v", s.name, refusal)
	}
	s.begun = s.begun || refusal == nil
	return refusal == nil
}

// follow does what package session does on link.Elsewhere.
func (c *client) follow(elsewhere *link.Event) {
	s := c.subscription
	shard := elsewhere.Count
	leg := c.router.Follow(elsewhere, c.terms, s != nil && s.source.IsTopic())
	if c.sources[shard] == nil {
		c.sources[shard] = &source{Leg: leg}
		c.stopped = s != nil && s.plain != nil && leg.Down() // It is told that it would miss messages.
	}
}

func (c *client) Fed(_ uint64, shard link.ShardID, terms []byte) {
	subscribed, err := link.Decode[link.Subscribed](terms)
	check(err)
	if s := c.sources[shard]; s.fed == nil {
		s.fed = &subscribed
	}
}

// feed stands for package fanout, which reads the real clock.
func (a *attachment) feed(event *link.Event) {
	shard, key := a.uplink.Shard(), event.Tag.Key
	a.uplink.Submit(link.Command{Op: link.Settle, ID: link.Feed, Tag: event.Tag, Count: 1, Outcome: link.Ack, Flags: link.Deferrable})
	if key < a.nextKey {
		return
	}
	a.nextKey = key + 1
	m := decode(event)
	for _, c := range a.clients {
		if s := c.sources[shard]; s != nil && s.fed != nil && key >= s.fed.From && s.fed.Fed[0].Matches(m.To) && !c.stopped && !c.dismissed {
			a.world.delivered(c, shard, event).outcome = link.Ack
		}
	}
}

// moveTopics keeps asking for moves of topics and consumer queues, of which home refuses many.
func (w *world) moveTopics() {
	if !w.calm {
		w.after(w.random.Int64N(500), w.moveTopics)
		if w.oneIn(4) {
			w.stall(w.random.IntN(hosts))
		}
		w.move(pick(w, slices.Concat(topics, consumerQueues)), link.ShardID(1+w.random.IntN(shards-1)))
	}
}

// move tries again only while a topic's consumers are on their way. A destination may also be moving, or not exist yet.
func (w *world) move(address message.Address, to link.ShardID) {
	if home := w.leaderOf(link.Home); home != nil && !w.calm {
		home.asLeader(func() {
			if errors.Is(home.leader.Move(address, to), dispatch.ErrJoining) {
				w.after(tick, func() { w.move(address, to) })
			}
		})()
	}
}

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }
