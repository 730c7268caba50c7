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

// cohort is the durable subscriptions that have the same topics and selector. While one is offline it is parked: it is
// not bound to its topics, and its new messages are those of the cohort's queue from a certain key on. So a message
// costs the same however many are parked. One that comes back copies those references to its own queue, and is bound
// again once it has them all.
type cohort struct {
	key     string
	members map[*queue]struct{}
	queue   *queue // It has the messages in order of arrival, and is nil while no member is parked.
	spans   spans
	reading map[*queue]struct{} // the members that wait for a page of that queue to be loaded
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

// cohorts groups the durable subscriptions into cohorts, and parks those that are offline.
type cohorts struct {
	*term
	agenda  *agenda
	cache   *cache
	disk    *diskGuard
	limits  *limits
	loader  *loader
	store   *store
	sweeper *sweeper
	topics  *topics

	byKey map[string]*cohort
}

func (cos *cohorts) cohortFor(f *filter) *cohort {
	like := f.Subscription
	like.Connection = 0
	like.Name = ""
	like.Prefetch = 0
	like.Shared = false
	like.Global = false
	key := string(link.Encode(like))
	if cos.byKey[key] == nil {
		put(&cos.byKey, key, &cohort{key: key, members: map[*queue]struct{}{}})
	}
	return cos.byKey[key]
}

// enrol leaves out a subscription whose messages are its own: by no-local, or by the replay of advisories.
func (cos *cohorts) enrol(q *queue) {
	if f := q.filter; !f.Durable || f.NoLocal || slices.ContainsFunc(f.Sources, message.Address.IsAdvisory) {
		return
	}
	c := cos.cohortFor(q.filter)
	q.cohort = c
	c.members[q] = struct{}{}
	if len(c.members) == cohortAbove+1 {
		for _, member := range inOrder(c.members) {
			cos.agenda.wake(member)
		}
	}
}

// withdraw is for a subscription that is about to be dropped.
func (cos *cohorts) withdraw(q *queue) {
	c := q.cohort
	if c == nil {
		return
	}
	if q.span != nil {
		cos.unpark(q)
	}
	delete(c.members, q)
	if len(c.members) == 0 {
		delete(cos.byKey, c.key)
	}
}

func (cos *cohorts) adopt(q *queue) error {
	err := q.compileFilter()
	q.cohort = cos.cohortFor(q.filter)
	q.cohort.queue = q
	q.cohort.spans = spans{queue: q.ID, log: cos.log}
	q.forTopics(cos.topics.bind)
	return err
}

// follow parks a subscription, or brings it back. A limit can be kept on the cohort's queue only for those
// that have nothing in their own.
func (cos *cohorts) follow(q *queue) {
	stays := len(q.receivers) == 0 && (q.Length == 0 || !q.limited())
	switch c := q.cohort; {
	case stays && q.span == nil && len(c.members) > cohortAbove:
		cos.park(q)
	case stays:
		q.goal = 0
	case q.span != nil:
		if q.goal == 0 {
			q.goal = c.queue.Lane(0).Next
		}
		cos.catchUp(q)
	}
}

func (cos *cohorts) park(q *queue) {
	c := q.cohort
	if c.queue == nil {
		cos.store.create(spec{role: asCohort, address: q.address, subscription: []byte(c.key)})
	}
	q.forTopics(cos.topics.unbind)
	cos.setSpan(q, c.spans.end(cos.store.nextKey(c.queue, 0)))
}

func (cos *cohorts) setSpan(q *queue, s *span) {
	if q.span == s {
		return
	}
	c := q.cohort
	if s == nil {
		cos.log.Unset(parkedKey(q))
	} else {
		cos.log.Set(parkedKey(q), numbers(uint64(s.from)))
		c.spans.enter(s)
	}
	if q.span != nil {
		c.spans.leave(q.span)
		cos.agenda.wake(c.queue)
	}
	q.span = s
}

func parkedKey(q *queue) string { return catalogKey(keyParked, q.ID) }

func (cos *cohorts) unpark(q *queue) {
	cos.setSpan(q, nil)
	q.forTopics(cos.topics.bind)
	q.goal = 0
	q.shortOfRoom = false
	if c := q.cohort; c.spans.parked == 0 {
		c.spans.forget()
		c.queue.forTopics(cos.topics.unbind)
		cos.store.drop(c.queue)
		c.queue = nil
	}
}

// catchUp copies a parked subscription's messages to its own queue, for as long as it can.
func (cos *cohorts) catchUp(q *queue) {
	shared, spans := q.cohort.queue, &q.cohort.spans
	var copied amount // how much of its present span it has copied
	for p, k := shared.Lane(0).Seek(q.span.from, false); p != nil; p, k = shared.Lane(0).Seek(k+1, false) {
		if s := spans.of(k); s != q.span {
			cos.setSpan(q, s)
			copied = amount{}
		}
		if !cos.mayCopy(q, p) {
			cos.setSpan(q, spans.split(k, copied))
			return
		}
		ref, parcel := p.Ref(k), cos.cache.repack(shared, p, k)
		parcel.lane = laneIn(ref)
		parcel.ref.Note = 0
		parcel.ref.Time, parcel.ref.Flags = ref.Time, ref.Flags
		cos.topics.countArrival(q, &parcel)
		cos.store.enqueue(q, &parcel)
		copied.add(amount{1, int64(ref.Size)})
	}
	cos.unpark(q)
}

// mayCopy reports whether a subscription can copy from a page of its cohort's queue. If not, it will be woken.
func (cos *cohorts) mayCopy(q *queue, p *index.Page) bool {
	q.shortOfRoom = q.free() >= copyWindow && !cos.disk.mayMove(q)
	if q.shortOfRoom {
		return false
	}
	if !cos.hasRoom() {
		cos.agenda.wake(q)
		return false
	}
	if !cos.loader.warm(q.cohort.queue, p) {
		put(&q.cohort.reading, q, struct{}{})
		return false
	}
	return true
}

// catchingUp reports whether a subscription that has come back is yet to begin delivering.
func (q *queue) catchingUp() bool {
	return q.span != nil && !q.shortOfRoom && (q.goal == 0 || q.span.from < q.goal)
}

// afterDispatch lets a subscription that was short of room copy more.
func (cos *cohorts) afterDispatch(q *queue) {
	if q.shortOfRoom && q.free() < copyWindow {
		q.shortOfRoom = false
		cos.agenda.wake(q)
	}
}

// serve removes what no subscription is waiting for, and then expires and drops for those that are parked.
func (cos *cohorts) serve(shared *queue) {
	c := shared.cohort
	for _, q := range inOrder(c.reading) {
		cos.agenda.wake(q)
	}
	c.reading = nil
	for p, k := shared.Lane(0).Seek(0, false); p != nil && c.spans.readers(k) == 0; p, k = shared.Lane(0).Seek(k+1, false) {
		if !cos.loader.proceed(shared, p) {
			return
		}
		cos.store.remove(shared, p, k)
	}
	cos.sweeper.sweep(shared)
	cos.turns.renew()
	cos.limits.enforceLimits(shared)
}

// readers is the number of subscriptions that a message of a queue stands for.
func (q *queue) readers(k index.Key) int64 {
	if q.role != asCohort {
		return 1
	}
	return q.cohort.spans.readers(k)
}

// parkedAt lists the subscriptions that a message of the cohort's queue stands for.
func (c *cohort) parkedAt(k index.Key) []*queue {
	return slices.DeleteFunc(inOrder(c.members), func(q *queue) bool { return q.span == nil || q.span.from > k })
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
func (cos *cohorts) queuesOf(d *queue) iter.Seq[*queue] {
	return func(yield func(*queue) bool) {
		for _, q := range cos.topics.boundTo(d) {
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

func (cos *cohorts) recover(key string, value []byte) error {
	q, in := cos.store.find(keyNumber(key, 0)), packed.NewReader(value)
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
