package dispatch

import (
	"errors"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// consumer takes messages from any number of queues, through a receiver on each.
type consumer struct {
	*filter
	registration
	id         uint64
	holder     uint32 // the number that marks the references of the messages that it holds
	edge       *edge
	connection *connection // It is nil for a feed.

	receivers    []*receiver
	unvisited    []*queue          // the queues that its wildcards may cover, and that have yet to be looked at
	offers       []*queue          // the queues that have messages for it, and that it is not attached to
	shards       []link.ShardID    // the other shards that its wildcards have sent it to
	subscription *queue            // where its topic messages wait, if not in the feed
	fed          []message.Address // the topics that it gets through the feed
	feeding      map[message.Address]int
	claimed      *subscriptionName // the durable subscription whose part it reads, on a shard other than home

	joined        []link.ShardID // the other shards on which its edge says that it is subscribed to topics
	shardsAtStart int            // how many other shards there were when it subscribed, if that was in this term
	withheld      bool           // It is sent to them once it has had its subscription's leftovers.

	credit
	gate     seglog.Pos // Its next delivery waits for this byte to be committed.
	loggedAt seglog.Pos // It gets no logged message before this byte is committed, or it could not claim that from the next leader.
	held     int64
	holdings *holdings
	ends     map[*receiver][]index.Key // A browser sees each lane up to where it ended when the browser began.
	browsing bool                      // The browser has begun.
	browsed  bool
	closing  bool // It is attached to no more queues.
	closed   bool

	progress link.Progress // what it has had through its receivers
	reported link.Progress // what its edge says it has had from the feed
	slow     bool
}

// consumers registers the clients' consumers and attaches each to the queues that it reads.
type consumers struct {
	*term
	auditor       *auditor
	advisor       *advisor
	agenda        *agenda
	connections   *connections
	directory     *directory
	dispatcher    *dispatcher
	edges         *edges
	intake        *intake
	limits        *limits
	reaper        *reaper
	settings      *settings
	settler       *settler
	site          site
	store         *store
	subscriptions *subscriptions
	topics        *topics

	listeners  listeners
	audience   map[message.Address]int // how many consumers name each address, with a durable subscription as one
	lastHolder uint32
	watched    []*queue // the queues that wildcard consumers were attached to on demand
	due        int      // how many at the front of that list have yet to be looked at
}

// reading lists a destination's consumers, once for each of their sources that covers it.
func (cs *consumers) reading(address message.Address) []*consumer { return cs.listeners.of(address) }

// naming lists the consumers that have exactly this address among their sources.
func (cs *consumers) naming(address message.Address) []*consumer { return cs.listeners.exact[address] }

func (cs *consumers) audienceOf(address message.Address) int { return cs.audience[address] }

// countDurable counts a durable subscription in or out of a topic's audience.
func (cs *consumers) countDurable(source message.Address, n int) { tally(&cs.audience, source, n) }

func (c *consumer) key() string { return catalogKey(keyConsumer, c.edge.id, c.id) }

// subscribe registers a consumer, and may then have to be called again until other shards have done their part.
func (cs *consumers) subscribe(e *edge, c *link.Command) *link.Error {
	if consumer := e.consumers[c.ID]; consumer != nil {
		return cs.subscribeAgain(consumer)
	}
	info, err := link.Decode[link.Subscription](c.Data)
	if err != nil {
		return invalid(err)
	}
	conn, refusal := cs.connections.owner(e, info.Connection)
	if refusal != nil {
		return refusal
	}
	sources, exclusive := len(info.Sources), info.Exclusive
	if refusal := cs.site.admitConsumer(conn, &info); refusal != nil {
		return cs.auditor.noteRefusal(conn, readingAction(&info), info.Sources, refusal)
	}
	if len(info.Sources) != sources || info.Exclusive != exclusive {
		c.Data = link.Encode(info)
	}
	f, err := newFilter(info)
	if err != nil {
		return invalid(err)
	}
	if info.Retroactive && !cs.subscriptions.warmRetained(f) {
		return later
	}
	q, fresh, refusal := cs.subscriptions.provide(conn, f)
	if refusal != nil {
		return cs.auditor.noteRefusal(conn, readingAction(&info), info.Sources, refusal)
	}
	for _, source := range f.Sources {
		if !source.IsWildcard() && !source.IsAdvisory() {
			cs.site.declare(source, conn)
		}
	}
	consumer := cs.add(conn, c.ID, cs.connections.register(c.Data), f, q)
	if len(consumer.unvisited) > 0 || consumer.Browser {
		cs.intake.carryOn(func() bool { return cs.attachWildcards(consumer) })
	}
	var queueID uint64
	if q != nil {
		queueID = q.ID
		cs.advisor.replay(consumer, fresh)
	}
	cs.log.Set(consumer.key(), consumer.encode(queueID))
	if len(consumer.fed) > 0 {
		rules := cs.settings.rulesFor(consumer.fed[0])
		cs.edges.answer(e, c, 0, link.Encode(link.Subscribed{Fed: consumer.fed, From: uint64(cs.store.nextKey(e.feed, 0)),
			MaxPending: rules.MaxPendingBytes, DropOldest: rules.DropForSlow,
			Redelivery: rules.Redelivery}))
	}
	cs.advisor.consumerChanged(consumer, false)
	cs.auditor.noteReader(consumer)
	// The edge hears that the subscription is done before anything is delivered to it.
	consumer.gate = cs.log.Written()
	consumer.loggedAt = consumer.gate
	if len(consumer.fed) > 0 {
		e.consumers[link.Feed].gate = consumer.gate
	}
	return cs.site.finishSubscribing(consumer)
}

func (cs *consumers) subscribeAgain(c *consumer) *link.Error {
	refusal := cs.site.finishSubscribing(c)
	if refusal == nil {
		for _, r := range c.receivers { // An early answer must not overtake the word.
			cs.site.refer(r)
		}
	}
	return refusal
}

func (cs *consumers) checkSources(conn *connection, info *link.Subscription) *link.Error {
	if len(info.Sources) == 0 {
		return link.Errorf(link.Invalid, "a subscription needs a destination")
	}
	for _, source := range info.Sources {
		switch err := source.Check(); {
		case err != nil:
			return invalid(err)
		case source.IsStatistics():
			return link.Errorf(link.Invalid, "%q cannot be subscribed to: send it a message with a reply-to", source)
		case (info.Durable || info.Shared) && source.Scheme() != message.Topic:
			return link.Errorf(link.Invalid, "a durable or shared subscription needs a topic, and %q is none", source)
		case info.Browser && source.IsTopic():
			return link.Errorf(link.Invalid, "only a queue can be browsed, and %q is a topic", source)
		case source.IsTemporary():
			if d, refusal := cs.directory.provide(source, nil); refusal != nil {
				return refusal
			} else if d.creator != conn.id {
				return link.Errorf(link.Forbidden, "temporary destination %q belongs to another connection, which alone may read it", source)
			}
		}
	}
	return cs.limits.checkRoomFor(info.Sources)
}

func (cs *consumers) newConsumer(e *edge, id uint64, f *filter) *consumer {
	cs.lastHolder = max(cs.lastHolder+1, 1)
	c := &consumer{filter: f, id: id, holder: cs.lastHolder, edge: e, holdings: cs.settler.tally()}
	e.consumers[id] = c
	return c
}

func (cs *consumers) add(conn *connection, id uint64, r registration, f *filter, subscription *queue) *consumer {
	c := cs.newConsumer(conn.edge, id, f)
	r.payload = slices.Clone(r.payload)
	c.registration, c.connection, c.subscription = r, conn, subscription
	put(&conn.consumers, id, c)
	if f.Durable && !cs.atHome() {
		c.subscription = cs.subscriptions.claim(c)
	}
	if c.subscription != nil {
		cs.attach(c, c.subscription)
	}
	for _, source := range f.Sources {
		cs.listeners.add(source, c)
		if !f.Durable {
			tally(&cs.audience, source, 1)
		}
		switch {
		case !source.IsTopic() && source.IsWildcard():
			c.unvisited = append(c.unvisited, cs.directory.candidates(source)...)
		case !source.IsTopic():
			if d := cs.directory.find(source); d != nil {
				cs.attach(c, d)
			}
		case subscription == nil && !f.Durable:
			c.fed = append(c.fed, source)
			cs.feed(c.edge, source, 1)
		}
	}
	return c
}

func (cs *consumers) unsubscribe(c *consumer, forget bool) *link.Error {
	if c.connection == nil {
		return link.Errorf(link.Invalid, "the feed cannot be unsubscribed")
	}
	if !cs.detachAll(c) {
		return later
	}
	cs.close(c)
	if q := c.subscription; forget && c.Durable && cs.atHome() && !q.gone {
		return cs.subscriptions.forget(q, c.connection)
	}
	return nil
}

func (cs *consumers) close(c *consumer) {
	c.beginClosing()
	cs.settler.returnHeld([]*consumer{c}, link.Unsent, false)
	for _, r := range c.receivers {
		cs.detach(r)
		cs.reaper.autoDelete(r)
	}
	for _, source := range c.Sources {
		cs.listeners.remove(source, c)
		if !c.Durable {
			tally(&cs.audience, source, -1)
			cs.reaper.touch(source)
		}
	}
	for _, pattern := range c.fed {
		cs.feed(c.edge, pattern, -1)
	}
	cs.subscriptions.unclaim(c)
	c.closed = true
	c.receivers = nil
	c.resetCredit()
	delete(c.edge.consumers, c.id)
	delete(c.connection.consumers, c.id)
	cs.log.Unset(c.key())
	if q := c.subscription; q != nil && !c.Durable && len(q.receivers) == 0 {
		cs.subscriptions.drop(q)
	}
	cs.advisor.consumerChanged(c, true)
}

func (cs *consumers) recover(id uint64, value []byte) error {
	r, subscription, info, err := recoverRegistration[link.Subscription](cs.connections, value)
	conn := cs.connections.find(info.Connection)
	if err != nil || conn == nil {
		return errors.Join(err, errDangling)
	}
	f, err := newFilter(info)
	cs.attachWildcards(cs.add(conn, id, r, f, cs.store.find(subscription)))
	return err
}
