package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
)

// routing says where a destination's messages go.
type routing struct {
	// subscribers files, under topic patterns, the queues that want a copy: subscriptions, feeds and the
	// consumer queues of virtual topics.
	subscribers message.Trie[*queue]
	// version rises whenever a route may have changed.
	version         uint64
	matched, taking []*queue

	listeners listeners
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

// routes is the queues that get a message sent to a destination, each once.
type routes struct {
	all     []*queue
	limited []*queue                // those with a limit, which may turn it away
	choosy  *selector.Index[*queue] // all of them again, if several have selectors
	version uint64
}

func (r *routing) routesOf(d *queue) []*queue { return r.routed(d).all }

func (r *routing) routed(d *queue) *routes {
	if d.routes.version != r.version {
		r.reroute(d)
	}
	return &d.routes
}

func (r *routing) reroute(d *queue) {
	var all []*queue
	if d.topic {
		all = slices.Compact(oldestFirst(r.subscribers.Match(nil, d.address)))
	}
	if !d.topic || d.rules.Retain > 0 {
		all = append(all, d)
	}
	fresh, selectors := routes{all: all, version: r.version}, 0
	for _, q := range all {
		if q.rules.MaxLength > 0 || q.rules.MaxBytes > 0 {
			fresh.limited = append(fresh.limited, q)
		}
		selectors += int(number(q.selector() != nil))
	}
	if slices.Equal(all, d.routes.all) {
		fresh.choosy = d.routes.choosy
	} else if selectors > sortAbove {
		fresh.choosy = &selector.Index[*queue]{}
		for _, q := range all {
			fresh.choosy.Add(q.selector(), q)
		}
	}
	d.routes = fresh
}

// takers narrows a destination's routes down to those that may want a message, if that is in memory.
func (l *Leader) takers(d *queue, p *parcel) []*queue {
	r := l.routed(d)
	if r.choosy == nil {
		return r.all
	}
	m := p.message
	if m == nil {
		data := p.data
		if data == nil {
			data = l.read(&p.ref, p.amendment)
		}
		if data == nil {
			return r.all
		}
		m = l.decode(data)
	}
	l.taking = r.choosy.Match(l.taking[:0], m)
	return l.taking
}

// heard reports whether a topic has any subscriber.
func (r *routing) heard(topic message.Address) bool {
	r.matched = r.subscribers.Match(r.matched[:0], topic)
	return len(r.matched) > 0
}

func tally(counts map[message.Address]int, address message.Address, n int) {
	counts[address] += n
	if counts[address] == 0 {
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
	for _, q := range l.takers(d, p) {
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
	if !l.mayAdd(q, p) {
		return
	}
	p.ref.Note = 0
	switch {
	case q.topic || q.role == asCohort:
		p.ref.Note = uint32(p.lane) // kept in order of arrival, but handed on at its own priority
	case q.phase >= away:
		p.ref.Flags |= index.Passing
	default:
		l.countArrival(q, p)
	}
	l.enqueue(q, p)
}

func (l *Leader) countArrival(q *queue, p *parcel) {
	l.log.Count(q.Queue, state.Enqueued, 1)
	l.log.Count(q.Queue, state.EnqueuedBytes, int64(p.ref.Size))
}
