package dispatch

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const mirrorPrefix = message.VirtualTopicPrefix + "Mirror."

// routing says where a destination's messages go.
type routing struct {
	// subscribers files, under topic patterns, the queues that want a copy: subscriptions, feeds and the
	// consumer queues of virtual topics.
	subscribers message.Trie[*queue]
	// version rises whenever a route may have changed.
	version uint64
	matched []*queue

	// listeners files every consumer under its sources.
	listeners message.Trie[*consumer]
	// How many consumers and producers name exactly this address. A durable subscription counts as one.
	audience, senders map[message.Address]int
}

func newRouting() routing {
	return routing{version: 1, audience: map[message.Address]int{}, senders: map[message.Address]int{}}
}

func (l *Leader) route(pattern message.Address, q *queue) {
	l.subscribers.Add(pattern, q)
	l.noteInterest(pattern, 1)
	l.version++
}

func (l *Leader) unroute(pattern message.Address, q *queue) {
	l.subscribers.Remove(pattern, q)
	l.noteInterest(pattern, -1)
	l.version++
}

// routesOf lists the queues that get a message sent to a destination, each once.
func (r *routing) routesOf(d *queue) []*queue {
	if d.routedAt == r.version {
		return d.routes
	}
	d.routedAt, d.routes = r.version, nil
	if d.topic {
		matches := slices.Values(r.subscribers.Match(nil, d.address))
		d.routes = slices.Compact(sortedBy(matches, func(q *queue) uint64 { return q.ID }))
	}
	if !d.topic || d.rules.Retain > 0 {
		d.routes = append(d.routes, d)
	}
	return d.routes
}

// heard reports whether a topic has any subscriber.
func (r *routing) heard(topic message.Address) bool {
	r.matched = r.subscribers.Match(r.matched[:0], topic)
	return len(r.matched) > 0
}

func tally(counts map[message.Address]int, address message.Address, n int) {
	if counts[address] += n; counts[address] == 0 {
		delete(counts, address)
	}
}

// publish gives a message to every queue that a destination routes to.
func (l *Leader) publish(d *queue, p *parcel) {
	d.lastUsed = l.now
	if d.topic {
		l.countArrival(d, p)
		if p.ref.Due != 0 && p.ref.Due <= l.now {
			l.log.Count(d.Queue, state.Expired, 1)
			l.addChore(d.address, p, adviseExpired)
			return
		}
	}
	if d.phase >= away {
		l.publishTo(d, p)
		return
	}
	if d.rules.AdviseDelivered {
		l.addChore(d.address, p, adviseDelivered)
	}
	if d.rules.AdviseNoConsumer && p.ref.Flags&index.Persistent == 0 && l.consumerCount(d) == 0 {
		l.addChore(d.address, p, adviseNoConsumer)
	}
	for _, q := range l.routesOf(d) {
		l.publishTo(q, p)
	}
}

func (l *Leader) publishTo(q *queue, p *parcel) {
	p.ref.Flags &^= index.Unfiltered | index.Passing
	switch {
	case q.filter == nil || q.filter.takesAll():
	case p.message == nil:
		p.ref.Flags |= index.Unfiltered
	case !l.passes(q, p.message):
		return
	}
	if p.ref.Note = 0; q.topic {
		p.ref.Note = uint32(p.lane) // retained in order of arrival, but replayed at its own priority
	} else if q.phase >= away {
		p.ref.Flags |= index.Passing
	} else {
		l.countArrival(q, p)
	}
	l.enqueue(q, p)
}

func (l *Leader) countArrival(q *queue, p *parcel) {
	l.log.Count(q.Queue, state.Enqueued, 1)
	l.log.Count(q.Queue, state.EnqueuedBytes, int64(p.ref.Size))
}

// destination finds a destination, or makes it. Only a temporary one can be missing.
func (l *Leader) destination(address message.Address, creator *connection) (*queue, *link.Error) {
	if d := l.destinations[address]; d != nil {
		return d, nil
	}
	if address.IsTemporary() && l.atHome() {
		return nil, link.Errorf(link.NotFound, "temporary destination %q does not exist: it ended with the connection or link that made it", address)
	}
	return l.createDestination(address, creator), nil
}

func (l *Leader) createDestination(address message.Address, creator *connection) *queue {
	s := spec{role: asDestination, address: address, phase: away}
	if !l.atHome() {
		return l.create(s) // only home knows where it is
	}
	if creator != nil {
		s.creator = creator.id
	}
	if s.host = l.place(address); s.host == link.Home {
		s.phase = hosted
	}
	d := l.create(s)
	if !d.here() {
		l.brief()
		l.post(d.host, d.address, errandHost, nil)
	}
	if address.IsTemporary() {
		put(&creator.temporaries, d.ID, d)
	}
	if !d.topic {
		l.tapListeners(d)
	}
	if !address.IsAdvisory() {
		l.advise(l.destinationNotice(d, false))
	}
	return d
}

func (l *Leader) tapListeners(d *queue) {
	for _, c := range l.listeners.Match(nil, d.address) {
		if slices.ContainsFunc(c.Sources, func(source message.Address) bool { return reads(source, d.address) }) {
			l.tap(c, d)
		}
	}
}

func (l *Leader) adoptDestination(d *queue) {
	d.topic = d.address.IsTopic() && l.atHome()
	l.destinations[d.address] = d
	var topic message.Address
	if topic, d.virtual = d.address.VirtualSource(); d.virtual && l.atHome() {
		l.route(topic, d)
	}
}

// isWildcard reports whether a source stands for many destinations. Consumer.A.VirtualTopic.> does not: as in
// ActiveMQ, it is one queue that many topics feed.
func isWildcard(source message.Address) bool {
	if topic, ok := source.VirtualSource(); ok {
		source = source[:len(source)-len(topic.Name())]
	}
	return source.IsPattern()
}

func reads(source, queue message.Address) bool {
	return source == queue || isWildcard(source) && source.Matches(queue)
}

func (l *Leader) removeDestination(d *queue) {
	if d.address.IsTemporary() {
		for _, c := range l.listeners.Match(nil, d.address) {
			l.tell(c.edge, link.Event{Kind: link.Cancelled, ID: c.id, Code: link.NotFound,
				Data: []byte("temporary destination " + d.address.Name() + " was deleted")})
		}
		if owner := l.connections[d.creator]; owner != nil {
			delete(owner.temporaries, d.ID)
		}
	}
	for _, t := range slices.Concat(d.taps, d.browsers) {
		l.returnHeld(t, link.Unsent)
		t.consumer.taps = without(t.consumer.taps, t)
	}
	if topic, _ := d.address.VirtualSource(); d.virtual && l.atHome() {
		l.unroute(topic, d)
	}
	if !l.atHome() && d.here() {
		l.post(link.Home, d.address, errandRemoved, nil)
	} else if !l.atHome() {
		l.handOverCounters(d)
	}
	delete(l.destinations, d.address)
	l.retireCounters(d)
	l.drop(d)
	if d.address.IsAdvisory() || !l.atHome() {
		return
	}
	l.advise(l.destinationNotice(d, true))
	for _, family := range []advisory.Family{advisory.Consumer, advisory.Producer} {
		if topic := l.destinations[topicAbout(family, d.address)]; topic != nil {
			l.removeDestination(topic)
		}
	}
}

// followMortality lists a destination for removeIdle if a policy says so, or if it is only there for a task.
func (l *Leader) followMortality(d *queue) {
	delete(l.mortal, d)
	if d.role == asDestination && (d.phase == hosted && d.rules.RemoveIdleAfter > 0 || d.address.IsAdvisory() || d.phase == away && !l.atHome()) {
		l.mortal[d] = struct{}{}
	}
}

func (l *Leader) removeIdle() {
	var idle []*queue
	for d := range l.mortal {
		limit, busy := d.rules.RemoveIdleAfter.Milliseconds(), len(d.taps)+len(d.browsers) > 0 || d.Length > 0 && !d.topic
		switch busy = busy || l.audience[d.address] > 0 || d.paused && d.here(); {
		case d.phase == away: // it only passes messages on
			limit, busy = chillEvery, d.Length > 0
		case d.address.IsAdvisory(): // it only numbers its events
			limit, busy = chillEvery, len(l.routesOf(d)) > 0
		}
		if busy {
			d.lastUsed = l.now
		} else if l.now-d.lastUsed >= limit {
			idle = append(idle, d)
		}
	}
	for _, d := range sortedBy(slices.Values(idle), func(d *queue) uint64 { return d.ID }) {
		// In a cluster of shards it may next be made on another, so its producers must first let go of it.
		if !d.gone && l.hasRoom() && (!l.broker.Sharded || d.topic || !l.dismissCarriers(d)) {
			l.removeDestination(d)
		}
	}
}

// destinationsLike lists the destinations that a pattern covers, oldest first, leaving out advisory topics.
func (l *Leader) destinationsLike(pattern message.Address) []*queue {
	if !pattern.IsPattern() {
		if d := l.destinations[pattern]; d != nil && !pattern.IsAdvisory() {
			return []*queue{d}
		}
		return nil
	}
	return l.destinationsWhere(func(d *queue) bool { return pattern.Matches(d.address) })
}

func (l *Leader) destinationsWhere(wanted func(*queue) bool) []*queue {
	found := slices.DeleteFunc(slices.Collect(maps.Values(l.destinations)),
		func(d *queue) bool { return !wanted(d) || d.address.IsAdvisory() })
	return sortedBy(slices.Values(found), func(d *queue) uint64 { return d.ID })
}
