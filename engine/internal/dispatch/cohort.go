package dispatch

import (
	"iter"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

const (
	// cohortAbove is the number of like subscriptions past which sharing a queue pays.
	cohortAbove = 8
	// copyWindow bounds the messages that a returning subscription copies ahead while the disk is exhausted.
	copyWindow = 4096
)

// cohort is the durable subscriptions that have the same topics and selector. While one is offline it is parked: it
// is not routed to, and its new messages are those of the cohort's queue from a certain key on. So a message costs
// the same however many are parked. One that comes back copies those references to its own queue, and is routed
// to again once it has them all.
type cohort struct {
	key     string
	members map[*queue]struct{}
	queue   *queue // in order of arrival, with each message's lane in its Note; nil while none is parked
	spans   spans
	reading map[*queue]struct{} // members that wait for a page of it
}

// parking is a subscription's part in its cohort.
type parking struct {
	cohort *cohort
	span   *span // where its messages begin in the cohort's queue; nil unless it is parked
	// goal is where that queue ended when the subscription came back. Priorities hold only if it has come so far
	// before it delivers.
	goal index.Key
	// shortOfRoom says that it copies no more until it has delivered some.
	shortOfRoom bool
}

func (l *Leader) cohortFor(f *filter) *cohort {
	like := f.Subscription
	like.Connection, like.Name, like.Prefetch, like.Shared, like.Global = 0, "", 0, false, false
	key := string(link.Encode(like))
	if l.cohorts[key] == nil {
		put(&l.cohorts, key, &cohort{key: key, members: map[*queue]struct{}{}})
	}
	return l.cohorts[key]
}

// enrol leaves out a subscription whose messages are its own: by no-local, or by the replay of advisories.
func (l *Leader) enrol(q *queue) {
	if f := q.filter; !f.Durable || f.NoLocal || slices.ContainsFunc(f.Sources, message.Address.IsAdvisory) {
		return
	}
	c := l.cohortFor(q.filter)
	q.cohort, c.members[q] = c, struct{}{}
	if len(c.members) == cohortAbove+1 {
		for _, member := range inOrder(c.members) {
			l.wake(member)
		}
	}
}

// withdraw is for a subscription that is about to be dropped.
func (l *Leader) withdraw(q *queue) {
	c := q.cohort
	if c == nil {
		return
	}
	if q.span != nil {
		l.unpark(q)
	}
	delete(c.members, q)
	if len(c.members) == 0 {
		delete(l.cohorts, c.key)
	}
}

func (l *Leader) adoptCohortQueue(q *queue) {
	l.compileFilter(q)
	q.cohort = l.cohortFor(q.filter)
	q.cohort.queue, q.cohort.spans = q, spans{queue: q.ID, log: l.log}
	l.routeTopics(q, l.route)
}

// followCohort parks a subscription, or brings it back. A limit can be kept on the cohort's queue only for those
// that have nothing in their own.
func (l *Leader) followCohort(q *queue) {
	stays := len(q.taps) == 0 && (q.Length == 0 || !q.limited())
	switch c := q.cohort; {
	case stays && q.span == nil && len(c.members) > cohortAbove:
		l.park(q)
	case stays:
		q.goal = 0
	case q.span != nil:
		if q.goal == 0 {
			q.goal = c.queue.Lane(0).Next
		}
		l.catchUp(q)
	}
}

func (l *Leader) park(q *queue) {
	c := q.cohort
	if c.queue == nil {
		l.create(spec{role: asCohort, address: q.address, subscription: []byte(c.key)})
	}
	l.routeTopics(q, l.unroute)
	l.setSpan(q, c.spans.end(l.nextKey(c.queue, 0)))
}

func (l *Leader) setSpan(q *queue, s *span) {
	if q.span == s {
		return
	}
	c := q.cohort
	if s == nil {
		l.log.Unset(parkedKey(q))
	} else {
		l.log.Set(parkedKey(q), numbers(uint64(s.from)))
		c.spans.enter(s)
	}
	if q.span != nil {
		c.spans.leave(q.span)
		l.wake(c.queue)
	}
	q.span = s
}

func parkedKey(q *queue) string { return catalogKey(keyParked, q.ID) }

func (l *Leader) unpark(q *queue) {
	l.setSpan(q, nil)
	l.routeTopics(q, l.route)
	q.goal, q.shortOfRoom = 0, false
	if c := q.cohort; c.spans.parked == 0 {
		c.spans.forget()
		l.routeTopics(c.queue, l.unroute)
		l.drop(c.queue)
		c.queue = nil
	}
}

// catchUp copies a parked subscription's messages to its own queue, for as long as it can.
func (l *Leader) catchUp(q *queue) {
	shared, spans := q.cohort.queue, &q.cohort.spans
	var copied amount // of its present span
	for p, k := shared.Lane(0).Seek(q.span.from, false); p != nil; p, k = shared.Lane(0).Seek(k+1, false) {
		if s := spans.of(k); s != q.span {
			l.setSpan(q, s)
			copied = amount{}
		}
		if !l.mayCopy(q, p) {
			l.setSpan(q, spans.split(k, copied))
			return
		}
		ref, parcel := p.Ref(k), l.repack(shared, p, k)
		parcel.lane, parcel.ref.Note, parcel.ref.Time, parcel.ref.Flags = int(ref.Note), 0, ref.Time, ref.Flags
		l.countArrival(q, &parcel)
		l.enqueue(q, &parcel)
		copied.add(amount{1, int64(ref.Size)})
	}
	l.unpark(q)
}

// mayCopy reports whether a subscription can copy from a page of its cohort's queue. If not, it will be woken.
func (l *Leader) mayCopy(q *queue, p *index.Page) bool {
	q.shortOfRoom = q.free() >= copyWindow && !l.mayMove(q)
	if q.shortOfRoom {
		return false
	}
	if !l.hasRoom() {
		l.wake(q)
		return false
	}
	if !l.warm(q.cohort.queue, p) {
		put(&q.cohort.reading, q, struct{}{})
		return false
	}
	return true
}

// catchingUp reports whether a subscription that has come back is yet to begin delivering.
func (q *queue) catchingUp() bool {
	return q.span != nil && !q.shortOfRoom && (q.goal == 0 || q.span.from < q.goal)
}

// afterDealing lets a subscription that was short of room copy more.
func (l *Leader) afterDealing(q *queue) {
	if q.shortOfRoom && q.free() < copyWindow {
		q.shortOfRoom = false
		l.wake(q)
	}
}

// serveCohort removes what no subscription is waiting for, and then expires and drops for those that are parked.
func (l *Leader) serveCohort(shared *queue) {
	c := shared.cohort
	for _, q := range inOrder(c.reading) {
		l.wake(q)
	}
	c.reading = nil
	for p, k := shared.Lane(0).Seek(0, false); p != nil && c.spans.readers(k) == 0; p, k = shared.Lane(0).Seek(k+1, false) {
		if !l.proceed(shared, p) {
			return
		}
		l.remove(shared, p, k)
	}
	l.sweep(shared)
	l.turns.renew()
	l.enforceLimits(shared)
}

// readers is the number of subscriptions that a message of a queue stands for.
func (q *queue) readers(k index.Key) int64 {
	if q.role != asCohort {
		return 1
	}
	return q.cohort.spans.readers(k)
}

// depth is what waits in a queue and, if that is parked, for it in its cohort's; and since when.
func (q *queue) depth() (messages, bytes, oldest int64) {
	_, _, oldest = q.oldest(false)
	if q.span == nil {
		return q.Length, q.Bytes(), oldest
	}
	if p, k := q.cohort.queue.Lane(0).Seek(q.span.from, false); p != nil {
		oldest = index.Earlier(oldest, arrival(p, k))
	}
	shared := q.cohort.spans.from(q.span)
	return q.Length + shared.messages, q.Bytes() + shared.bytes, oldest
}

// queuesOf yields the queues that a destination's messages are for, with parked subscriptions in place of their cohort.
func (l *Leader) queuesOf(d *queue) iter.Seq[*queue] {
	return func(yield func(*queue) bool) {
		for _, q := range l.routesOf(d) {
			if q.role != asCohort {
				if !yield(q) {
					return
				}
				continue
			}
			for member := range q.cohort.members {
				if member.span != nil && !yield(member) {
					return
				}
			}
		}
	}
}

func (l *Leader) recoverCohort(key string, value []byte) error {
	q, in := l.queues[keyNumber(key, 0)], packed.NewReader(value)
	if q == nil || q.cohort == nil || q.cohort.queue == nil {
		return errDangling
	}
	if spans := &q.cohort.spans; key[0] == keySpan {
		spans.at(index.Key(keyNumber(key, 1))).amount = amount{in.Int(), in.Int()}
	} else {
		q.span = spans.at(index.Key(in.Uint()))
		spans.enter(q.span)
	}
	return nil
}
