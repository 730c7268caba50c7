package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
)

// A topic moves without its subscribers' messages, so it waits for them instead:
//
//  1. Home brings the subscribers to the new shard too, and lets no more subscribe until the move is over.
//  2. The old shard is sealed, and waits until the producers have left and the subscribers have acknowledged what it has
//     published. If that takes too long, the topic stays.
//  3. It is then under way, and ends its move as a queue does. Its backlog is the messages that it retains.
//
// Home does not wait for a durable subscription that is offline, since it hands out leftovers first (hometopics.go).

// These are in milliseconds.
const (
	topicPatience = 2000
	// A topic is pinned while a message has waited for so long.
	laggingAfter = 1000
)

// passesOn reports whether what is published to a destination is for another shard.
func (q *queue) passesOn() bool { return q.phase >= away || q.topic && q.underWay }

// retains reports whether a queue's messages are those that a topic keeps for retroactive subscribers.
func (q *queue) retains() bool { return q.topic && !q.passesOn() }

// catchUp takes a topic through the second step.
func (mv *mover) catchUp(d *queue, m *move) {
	if m.deadline == 0 {
		m.deadline = mv.now + topicPatience
	}
	if d.phase == leaving && !mv.transactions.sendTo(d) && mv.edges.allBack() {
		mv.setPhase(d, sealed, d.host, 0)
	}
	switch {
	case d.phase == sealed && !mv.producers.redirectProducers(d) && !mv.transactions.sendTo(d) && mv.caughtUp(d, m):
		mv.couriers.post(d.host, d.address, opExpect, nil)
		d.underWay = true
		mv.setPhase(d, sealed, d.host, 0)
	case mv.now >= m.deadline:
		mv.Log.Info("a topic stays where it is, since its subscribers are behind or its producers have not let go", "topic", d.address.Name())
		mv.setPhase(d, hosted, mv.Shard, 0)
		if !mv.atHome() {
			mv.couriers.post(link.Home, d.address, opStayed, nil)
		}
	}
}

func (mv *mover) caughtUp(d *queue, m *move) bool {
	published := max(d.publishedAt, mv.started)
	if m.copiesOf != published {
		m.copiesOf, m.copies = published, map[link.ShardID]index.Key{}
	}
	var relays []*queue
	for q := range mv.cohorts.queuesOf(d) {
		if mv.holdsUp(q, published) {
			return false
		}
		if q.virtual && !q.here() {
			relays = append(relays, q)
		}
	}
	for _, q := range relays {
		if _, marked := m.copies[q.host]; !marked {
			m.copies[q.host] = mv.couriers.end(q.host)
		}
	}
	return !slices.ContainsFunc(relays, func(q *queue) bool { return !mv.couriers.hasDelivered(q.host, m.copies[q.host]) })
}

// holdsUp reports whether a queue that is bound to a topic has messages up to a time, which the topic cannot leave behind.
func (mv *mover) holdsUp(q *queue, upTo int64) bool {
	if q.topic || q.virtual && q.here() || mv.atHome() && q.isDurable() && len(q.receivers) == 0 {
		return false
	}
	messages, _, since := q.depth()
	return messages > 0 && since <= upTo
}

// hasTopicOf reports whether a consumer queue's one topic is on this shard, which lets the queue move.
func (mv *mover) hasTopicOf(d *queue) bool {
	source, _ := d.address.VirtualSource()
	topic := mv.directory.find(source)
	return topic != nil && topic.phase == hosted
}

// describeTopic adds what waits in a topic's subscriptions to its load, and says whether it should stay.
func (mv *mover) describeTopic(d *queue, load *QueueLoad) {
	for _, q := range mv.topics.boundTo(d) {
		if q.filter != nil && q.address == d.address {
			load.Messages += q.Length
			load.Bytes += q.Bytes()
		}
		load.Pinned = load.Pinned || q.virtual && mv.atHome() && q.phase != away || mv.holdsUp(q, min(max(d.publishedAt, mv.started), mv.now-laggingAfter))
	}
	if load.Pinned && mv.atHome() && d.rules.Together == "" { // Its consumer queues must leave first.
		load.Together = ""
	}
}
