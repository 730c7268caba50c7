package dispatch

import (
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
)

// deadLetterBackoff is how long a dead letter that is refused again waits. It has nowhere else to go.
const deadLetterBackoff = 30 * time.Second

// retries is a queue's account of the messages that have come back to it.
type retries struct {
	failures uint32
	// waiting counts, for each group, its messages that wait out a back-off. The rest of the group waits with them.
	waiting map[uint64]int
	// uncounted has the messages that were in a back-off when this leader began, and whose groups it has yet to read.
	uncounted map[index.Key]struct{}
}

// takeBack records that a client has seen a message and not consumed it.
func (se *settler) takeBack(q *queue, p *index.Page, k index.Key, outcome link.Outcome, reason string) {
	ref, mark := p.Ref(k), p.Marks[k]
	if ref.Due != 0 && ref.Due <= se.now && !outcome.Condemns() {
		se.sweeper.expire(q, p, k)
		return
	}
	wait, dead := q.rules.Judge(&mark.Attempts, outcome, q.retries.failures+uint32(q.Counters[state.Dequeued]))
	q.retries.failures += mark.Failures - p.Marks[k].Failures
	if dead && ref.Flags&index.Dead == 0 {
		se.followUps.retire(q, p, k, state.DeadLettered, se.followUps.forOutcome(q.rules, outcome, mark.Failures, reason))
		return
	}
	if dead {
		wait = deadLetterBackoff
	}
	if ref.Pos == 0 {
		se.store.spill(q)
	}
	mark.NotBefore = 0
	if wait > 0 {
		mark.NotBefore = index.Earlier(se.now+wait.Milliseconds(), ref.Due) // It still expires on time.
		se.backOff(q, p, k, mark.NotBefore)
	} else {
		se.putBack(q, p, k)
	}
	se.log.Mark(q.Queue, p, k, mark)
	q.gate = se.log.Written()
}

// backOff holds a message until its back-off is over.
func (se *settler) backOff(q *queue, p *index.Page, k index.Key, until int64) {
	q.hold(p, k, nil)
	p.Taken.BackingOff.Set(k)
	se.sweeper.watch(q, p, until)
	if p.Cold() || p.Ref(k).Group != 0 && p.Ref(k).Group&wideHash == 0 {
		put(&q.retries.uncounted, k, struct{}{})
	} else {
		q.retries.count(p.Ref(k))
	}
}

func (r *retries) count(ref *index.Ref) {
	if ref.Group != 0 {
		put(&r.waiting, ref.Group, r.waiting[ref.Group]+1)
	}
}

// endBackoff frees a message from its back-off, and with the last one of a group the whole group. Its page must be
// warm.
func (se *settler) endBackoff(q *queue, p *index.Page, k index.Key) {
	r, group := &q.retries, p.Ref(k).Group
	p.Taken.BackingOff.Clear(k)
	q.unhold(p, k, nil)
	_, uncounted := r.uncounted[k]
	switch {
	case uncounted:
		delete(r.uncounted, k)
	case r.waiting[group] > 1:
		r.waiting[group]--
	case group != 0:
		delete(r.waiting, group)
		if q.balancer != nil {
			q.balancer.rewind()
		}
		se.agenda.wake(q)
	}
}

// countInherited reads the groups of the messages that were in a back-off when this leader began, and reports whether
// it has them all.
func (se *settler) countInherited(q *queue) bool {
	r := &q.retries
	if len(r.uncounted) == 0 {
		return true
	}
	for _, k := range slices.Sorted(maps.Keys(r.uncounted)) {
		p := q.Page(k)
		if !se.loader.warm(q, p) || !se.dispatcher.widenGroup(q, p, k) {
			return false
		}
		r.count(p.Ref(k))
		delete(r.uncounted, k)
	}
	return true
}
