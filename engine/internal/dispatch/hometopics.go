package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// A topic is published on its own shard, so whatever takes its messages must be there before it is:
//
//   - A consumer is sent there, as to a queue. One with a wildcard is sent to every shard.
//   - A durable subscription has a part there, which holds what that shard has published for it. Home alone makes and
//     deletes the parts, by courier. Its own part may have leftovers from a topic that has moved, which go first.
//   - A consumer queue of a virtual topic is there itself, or has a relay there.
//
// Home calls the last two lending. It remembers what it has lent for one term, and lends again in the next.

// shardPatience is for how many milliseconds home holds a new consumer back for a shard, which may be down or full.
const shardPatience = 10_000

// loan is the item of a courier that lends something to its shard.
type loan struct {
	key index.Key
	at  int64
}

// spreads reports whether a topic, or those that a pattern covers, may be on a shard other than home.
func spreads(a message.Address) bool {
	return a.Scheme() == message.Topic && !a.IsAdvisory() && !a.IsStatistics() && a != message.SchedulerTopic
}

// shardsOf lists the other shards that have the topics among some sources, or may get them.
func (h *home) shardsOf(sources ...message.Address) (shards []link.ShardID) {
	for _, source := range sources {
		switch d := h.directory.find(source); {
		case !spreads(source):
		case source.IsPattern():
			return h.others()
		case d != nil:
			shards = append(shards, d.host, d.bound())
		}
	}
	slices.Sort(shards)
	return without(slices.Compact(shards), link.Home)
}

// shardsFeeding lists the other shards that publish to a durable subscription or a consumer queue, or have kept
// messages for it.
func (h *home) shardsFeeding(q *queue) []link.ShardID {
	switch topic, _ := q.address.VirtualSource(); {
	case q.virtual:
		return h.shardsOf(topic)
	case q.scattered:
		return h.others()
	}
	return h.shardsOf(q.filter.Sources...)
}

// lend has a shard bind a durable subscription, the members of a cohort, or a consumer queue. It passes over others.
func (h *home) lend(q *queue, to link.ShardID) {
	if _, lent := q.lent[to]; lent {
		return
	}
	h.shareSettings()
	switch {
	case q.role == asCohort:
		for _, member := range inOrder(q.cohort.members) {
			h.lend(member, to)
		}
	case q.virtual:
		if host := q.bound(); host != to && host != link.Home {
			h.lend(q, host)
		}
		h.couriers.post(to, q.address, opRelay, numbers(uint64(q.bound()), uint64(q.lent[q.bound()].key)))
	case q.isDurable():
		h.couriers.post(to, "", opSubscription, q.encode())
	default:
		return
	}
	put(&q.lent, to, loan{h.couriers.end(to) - 1, h.now})
}

// lendToFeeders reports whether the shards that feed a queue have bound it. It leaves out the queue's own, where its
// consumers wait for that.
func (h *home) lendToFeeders(q *queue) (bound bool) {
	bound = true
	for _, shard := range h.shardsFeeding(q) {
		h.lend(q, shard)
		l := q.lent[shard]
		bound = bound && (shard == q.bound() || h.couriers.hasDelivered(shard, l.key+1) || h.now-l.at >= shardPatience)
	}
	return bound
}

// lendFor prepares a shard to publish a topic, and returns the key of the last loan that this takes.
func (h *home) lendFor(topic message.Address, to link.ShardID) (last index.Key) {
	for _, q := range oldestFirst(h.topics.subscribersOf(topic)) {
		h.lend(q, to)
		last = max(last, q.lent[to].key)
	}
	return last
}

func (h *home) forgetElsewhere(q *queue, record uint64) {
	for _, shard := range h.others() {
		h.couriers.post(shard, "", opForget, q.subscriptionName().append(numbers(record)))
	}
}

// awaitsMove reports whether a new consumer has to wait, because it could miss the last messages of a moving topic.
func (h *home) awaitsMove(sources []message.Address) bool {
	for d, since := range h.movingTopics {
		covered := slices.ContainsFunc(sources, func(source message.Address) bool { return source.Matches(d.address) })
		if covered && h.now-since < shardPatience {
			return true
		}
	}
	return false
}

func (h *home) finishSubscribing(c *consumer) *link.Error {
	if len(h.shards) == 0 {
		return nil
	}
	bound := !c.Durable || !c.hasLeftovers() || h.lendToFeeders(c.subscription)
	for _, source := range c.Sources {
		if d := h.directory.find(source); d != nil && d.virtual {
			bound = h.lendToFeeders(d) && bound
		}
	}
	if !bound {
		return later
	}
	c.shardsAtStart = len(h.shards)
	if c.subscription != nil || slices.ContainsFunc(c.Sources, func(a message.Address) bool { return !spreads(a) }) {
		h.referToTopics(c)
		return nil
	}
	for _, shard := range h.shardsOf(c.Sources...) { // A plain subscriber's shards sync at the same time as home.
		event, _ := h.emit(c.edge, h.lastingAt)
		*event = link.Event{Kind: link.Elsewhere, ID: c.id, Count: uint64(shard)}
	}
	return nil
}

// hasLeftovers reports whether a durable consumer has yet to be sent what home had for it when it subscribed.
func (c *consumer) hasLeftovers() bool {
	p, _, since := c.subscription.oldest(true)
	return c.subscription.span != nil || p != nil && since <= c.since
}

func (h *home) referToTopics(c *consumer) {
	if len(h.shards) == 0 || c.closing {
		return
	}
	if !c.Durable {
		for _, shard := range h.shardsOf(c.Sources...) {
			h.send(c, shard)
		}
		return
	}
	q := c.subscription
	shards := h.shardsFeeding(q)
	if len(shards) > 0 && c.hasLeftovers() {
		q.withheld, c.withheld = true, true
		return
	}
	for _, shard := range shards {
		h.sendAfterLoan(c, q, shard)
	}
}

func (h *home) send(c *consumer, to link.ShardID) {
	h.tell(c.edge, link.Event{Kind: link.Elsewhere, ID: c.id, Count: uint64(to)})
}

// sendAfterLoan sends a consumer to a shard, which keeps it waiting until it has bound the consumer's queue.
func (h *home) sendAfterLoan(c *consumer, q *queue, to link.ShardID) {
	h.lend(q, to)
	h.tell(c.edge, link.Event{Kind: link.Elsewhere, ID: c.id, Count: uint64(to), Tag: link.Tag{Key: uint64(q.lent[to].key)}})
}

// referWithheld follows deliveries from a subscription whose consumers have been kept at home for its leftovers.
func (h *home) referWithheld(q *queue) {
	q.withheld = false
	for _, r := range q.receivers {
		if c := r.consumer; c.withheld {
			c.withheld = false
			h.referToTopics(c)
		}
	}
}

// wouldMiss reports whether a consumer would lose what a shard publishes now. A durable one has a part to keep it.
func (c *consumer) wouldMiss(shard link.ShardID) bool {
	return !c.Durable && !c.closing && !slices.Contains(c.joined, shard)
}

// takesTopic reports whether a new topic can begin on a shard, which it cannot until its consumers are there. One that
// was sent there as it subscribed is not told that it has subscribed before that.
func (h *home) takesTopic(shard link.ShardID, readers []*consumer) bool {
	place := slices.IndexFunc(h.shards, func(s ShardLoad) bool { return s.ID == shard })
	return shard == link.Home || !slices.ContainsFunc(readers, func(c *consumer) bool { return c.wouldMiss(shard) && place >= c.shardsAtStart })
}

// awaitsQueues reports whether a topic must stay where it is, because one of its consumer queues is moving, or is at
// home with it.
func (h *home) awaitsQueues(topic message.Address, atHome bool) bool {
	return slices.ContainsFunc(h.topics.subscribersOf(topic), func(q *queue) bool { return q.virtual && (atHome && q.here() || h.isMoving(q)) })
}
