package dispatch

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// consumer takes messages from any number of queues, through a tap on each.
type consumer struct {
	*filter
	registration
	id         uint64
	holder     uint32 // its mark on the messages that it holds
	edge       *edge
	connection *connection // nil for a feed

	taps         []*tap
	untapped     []*queue          // those that its wildcards may cover, and that have yet to be looked at
	subscription *queue            // where its topic messages wait, if not in the feed
	fed          []message.Address // the topics that it gets through the feed
	feeding      map[message.Address]int

	credit
	gate     seglog.Pos // its next delivery waits for this byte to be committed
	held     int64
	holdings *holdings
	ends     map[*tap][]index.Key // a browser sees each lane up to where it ended when the browser began
	browsing bool                 // it has begun
	browsed  bool
	closed   bool

	progress link.Progress // from its taps
	reported link.Progress // from its edge
	slow     bool
}

func (c *consumer) key() string { return catalogKey(keyConsumer, c.edge.id, c.id) }

func (l *Leader) subscribe(e *edge, c *link.Command) *link.Error {
	info, err := link.Decode[link.Subscription](c.Data)
	if err != nil {
		return invalid(err)
	}
	conn, refusal := l.owner(e, info.Connection)
	if !l.atHome() { // which has checked it, and serves all but its queues
		info.Sources = slices.DeleteFunc(info.Sources, func(a message.Address) bool { return a.Scheme() != message.Queue })
		c.Data = link.Encode(info)
	} else if refusal == nil {
		refusal = cmp.Or(l.permitSources(conn, info.Sources), l.checkSources(conn, &info))
	}
	if refusal != nil {
		return refusal
	}
	f, err := newFilter(info)
	if err != nil {
		return invalid(err)
	}
	if info.Retroactive && !l.warmRetained(f) {
		return later
	}
	q, fresh, refusal := l.subscriptionFor(conn, f)
	if refusal != nil {
		return refusal
	}
	for _, source := range f.Sources {
		if !isWildcard(source) && !source.IsAdvisory() && l.atHome() {
			_, _ = l.destination(source, conn) // checkSources has found the temporary ones
		}
	}
	consumer := l.addConsumer(conn, c.ID, l.register(c.Data), f, q)
	if len(consumer.untapped) > 0 || consumer.Browser {
		l.carryOn(func() bool { return l.tapWildcards(consumer) })
	}
	var queueID uint64
	if q != nil {
		queueID = q.ID
		l.replay(consumer, fresh)
	}
	l.log.Set(consumer.key(), consumer.encode(queueID))
	if len(consumer.fed) > 0 {
		rules := l.policies.For(consumer.fed[0])
		l.answer(e, c, 0, link.Encode(link.Subscribed{Fed: consumer.fed, From: uint64(l.nextKey(e.feed, 0)),
			MaxPending: rules.MaxPendingBytes, DropOldest: rules.DropForSlow,
			Redelivery: rules.Redelivery}))
	}
	l.adviseConsumer(consumer, false)
	// The edge hears that the subscription is done before anything is delivered to it.
	consumer.gate = l.log.Written()
	if len(consumer.fed) > 0 {
		e.consumers[link.Feed].gate = consumer.gate
	}
	return nil
}

func (l *Leader) checkSources(conn *connection, info *link.Subscription) *link.Error {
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
			if d, refusal := l.destination(source, nil); refusal != nil {
				return refusal
			} else if d.creator != conn.id {
				return link.Errorf(link.Forbidden, "temporary destination %q belongs to another connection, which alone may read it", source)
			}
		}
	}
	return l.checkRoomFor(info.Sources)
}

func (l *Leader) newConsumer(e *edge, id uint64, f *filter) *consumer {
	l.lastHolder = max(l.lastHolder+1, 1)
	c := &consumer{filter: f, id: id, holder: l.lastHolder, edge: e, holdings: &l.holdings}
	e.consumers[id] = c
	return c
}

func (l *Leader) adoptFeed(q *queue, e *edge) {
	e.feed = q
	l.tap(l.newConsumer(e, link.Feed, &filter{}), q)
}

func (l *Leader) addConsumer(conn *connection, id uint64, r registration, f *filter, subscription *queue) *consumer {
	c := l.newConsumer(conn.edge, id, f)
	r.payload = slices.Clone(r.payload)
	c.registration, c.connection, c.subscription = r, conn, subscription
	put(&conn.consumers, id, c)
	if subscription != nil {
		l.tap(c, subscription)
	}
	for _, source := range f.Sources {
		l.listeners.add(source, c)
		if !f.Durable {
			tally(l.audience, source, 1)
		}
		switch {
		case !source.IsTopic() && isWildcard(source):
			c.untapped = append(c.untapped, l.names.candidates(source)...)
		case !source.IsTopic():
			if d := l.destinations[source]; d != nil {
				l.tap(c, d)
			}
		case subscription == nil:
			c.fed = append(c.fed, source)
			l.feed(c.edge, source, 1)
		}
	}
	return c
}

// tapWildcards connects a new consumer to the queues that its wildcards cover, and reports whether it has finished.
func (l *Leader) tapWildcards(c *consumer) bool {
	for ; len(c.untapped) > 0; c.untapped = c.untapped[1:] {
		if !l.turns.step() {
			return false
		}
		if d := c.untapped[0]; !d.gone && c.reads(d) {
			l.tap(c, d)
		}
	}
	c.untapped = nil
	l.beginBrowse(c)
	return true
}

func (c *consumer) reads(d *queue) bool {
	return slices.ContainsFunc(c.Sources, func(source message.Address) bool { return reads(source, d.address) })
}

// shedTaps does the long part of closing a consumer of many queues, and reports whether it has finished.
func (l *Leader) shedTaps(c *consumer) bool {
	c.resetCredit()
	c.browsed = true
	if c.held > 0 && !l.returnHeld([]*consumer{c}, link.Unsent, true) {
		return false
	}
	for last := len(c.taps) - 1; last > 0; last-- {
		if !l.hasRoom() {
			return false
		}
		l.untap(c.taps[last])
		l.autoDelete(c.taps[last])
		c.taps = c.taps[:last]
	}
	return true
}

// feed counts an edge's plain subscriptions to a pattern. Its feed is routed to while there are any.
func (l *Leader) feed(e *edge, pattern message.Address, n int) {
	feed := e.consumers[link.Feed]
	if feed.feeding[pattern] == 0 {
		put(&feed.feeding, pattern, 0)
		l.route(pattern, e.feed)
	}
	tally(feed.feeding, pattern, n)
	if feed.feeding[pattern] == 0 {
		l.unroute(pattern, e.feed)
	}
}

func (l *Leader) unsubscribe(c *consumer, forget bool) *link.Error {
	if c.connection == nil {
		return link.Errorf(link.Invalid, "the feed cannot be unsubscribed")
	}
	if !l.shedTaps(c) {
		return later
	}
	l.closeConsumer(c)
	if q := c.subscription; forget && c.Durable && !q.gone {
		return l.forget(q, c.connection)
	}
	return nil
}

func (l *Leader) closeConsumer(c *consumer) {
	l.returnHeld([]*consumer{c}, link.Unsent, false)
	for _, t := range c.taps {
		l.untap(t)
		l.autoDelete(t)
	}
	for _, source := range c.Sources {
		l.listeners.remove(source, c)
		if !c.Durable {
			tally(l.audience, source, -1)
			l.touch(source)
		}
	}
	for _, pattern := range c.fed {
		l.feed(c.edge, pattern, -1)
	}
	c.closed, c.taps = true, nil
	c.resetCredit()
	delete(c.edge.consumers, c.id)
	delete(c.connection.consumers, c.id)
	l.log.Unset(c.key())
	if q := c.subscription; q != nil && !c.Durable && len(q.taps) == 0 {
		l.dropSubscription(q)
	}
	l.adviseConsumer(c, true)
}

// tap connects a consumer to a queue, unless another of its sources has done so.
func (l *Leader) tap(c *consumer, q *queue) {
	list := &q.taps
	if c.Browser {
		list = &q.browsers
	}
	at, found := findTap(*list, c)
	if found {
		return
	}
	t := &tap{consumer: c, queue: q}
	on := terms{priority: c.Priority}
	if q.role == asDestination { // a subscription's queue has applied the selector already
		on, t.selector = c.onQueue()
	}
	if !c.Browser {
		q.join(t, on)
	}
	*list, c.taps = slices.Insert(*list, at, t), append(c.taps, t)
	if c.edge.resuming {
		q.absent++
	}
	if c.Exclusive && !c.Browser {
		q.chooseExclusive()
	}
	l.markTransient(t)
	if !c.Browser || c.browsing {
		l.openTap(t)
	}
}

// openTap starts the deliveries through a tap, here or on its queue's shard.
func (l *Leader) openTap(t *tap) {
	if t.consumer.Browser {
		put(&t.consumer.ends, t, t.queue.ends())
	}
	if t.consumer.edge.port != nil {
		l.refer(t)
	}
	l.wake(t.queue)
}

func findTap(taps []*tap, c *consumer) (at int, found bool) {
	return slices.BinarySearchFunc(taps, c.order, func(t *tap, order uint64) int { return cmp.Compare(t.consumer.order, order) })
}

func (l *Leader) untap(t *tap) {
	q := t.queue
	if at, found := findTap(q.taps, t.consumer); found {
		q.taps = slices.Delete(q.taps, at, at+1)
		q.part(t)
	} else {
		q.browsers = without(q.browsers, t)
	}
	if t.consumer.edge.resuming {
		q.absent--
	}
	if q.exclusive == t {
		q.chooseExclusive()
	}
	if len(q.taps) == 0 && (q.role == asDestination || q.filter.Durable) {
		l.spill(q)
	}
	q.lastUsed = l.now
	l.wake(q)
}

func (q *queue) chooseExclusive() {
	q.exclusive = nil
	for _, t := range q.taps {
		if c := t.consumer; c.Exclusive && (q.exclusive == nil || c.Priority > q.exclusive.consumer.Priority) {
			q.exclusive = t
		}
	}
	q.releaseGroups()
}

func (q *queue) releaseGroups() {
	if q.dealer != nil {
		q.dealer.releaseGroups(nil)
	}
}
