package dispatch

import (
	"cmp"
	"container/heap"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
)

// The time index has two levels, so that it takes one entry a page and not one a message: each queue keeps
// its pages by when they next need a sweep, and the leader keeps the queues by their earliest.

// watch has a page swept by a time, unless that is zero.
func (l *Leader) watch(q *queue, p *index.Page, at int64) {
	if at == 0 || p.Sweep != 0 && p.Sweep <= at || q.role == asChores || q.role == asTransaction {
		return
	}
	p.Sweep = at
	pages := 0
	for _, lane := range q.Lanes {
		pages += len(lane.Pages)
	}
	if len(q.sweeps) > 64+2*pages { // mostly pages that were consumed in time
		q.sweeps = slices.DeleteFunc(q.sweeps, func(s sweep) bool { return q.pageToSweep(s) == nil })
		heap.Init(&q.sweeps)
	}
	heap.Push(&q.sweeps, sweep{at, p.Base})
	l.timers.set(q)
}

func (q *queue) pageToSweep(s sweep) *index.Page {
	if p := q.Page(s.base); p != nil && p.Sweep == s.at {
		return p
	}
	return nil
}

func (l *Leader) fireTimers() {
	for len(l.timers) > 0 && l.timers[0].at <= l.now {
		l.wake(l.timers[0].queue)
		heap.Pop(&l.timers)
	}
}

func (l *Leader) sweep(q *queue) {
	if len(q.sweeps) == 0 {
		return
	}
	for len(q.sweeps) > 0 && q.sweeps[0].at <= l.now {
		p := q.pageToSweep(q.sweeps[0])
		if p != nil && (q.absent > 0 || !l.proceed(q, p)) {
			return
		}
		first := q.sweeps[0]
		if heap.Pop(&q.sweeps); p == nil {
			continue
		}
		sweepPage := l.sweepMessages
		if q.role == asSchedule {
			sweepPage = l.sweepSchedule
		}
		p.Sweep = 0
		next, finished := sweepPage(q, p)
		if !finished {
			l.watch(q, p, first.at)
			return
		}
		l.watch(q, p, next)
	}
	l.timers.set(q)
}

// sweepMessages ends back-offs, expires messages and applies the selector to those that came unread. It
// returns when the page next needs it.
func (l *Leader) sweepMessages(q *queue, p *index.Page) (next int64, finished bool) {
	if p.Taken != nil {
		for k := range p.Keys(p.Taken.Resting) {
			if until := p.Marks[k].NotBefore; until > l.now {
				next = index.Earlier(next, until)
				continue
			}
			p.Taken.Resting.Clear(k)
			q.unhold(p, k, nil)
			l.reoffer(q, k)
		}
	}
	for k := range p.Keys(p.Free()) {
		if p.Ref(k).Flags&index.Unfiltered != 0 {
			data := l.body(q, p, k, maxReadAhead)
			if data == nil {
				return 0, false
			}
			if !l.sift(q, p, k, data) {
				continue
			}
		}
		if due := p.Ref(k).Due; due == 0 || due > l.now {
			next = index.Earlier(next, due)
		} else {
			l.expire(q, p, k)
		}
	}
	return next, true
}

// sweepSchedule fires a page's messages in the order of their times, up to the time of the next page.
func (l *Leader) sweepSchedule(q *queue, p *index.Page) (next int64, finished bool) {
	rival := sweep{at: l.now + 1}
	if len(q.sweeps) > 0 && q.sweeps[0].at <= l.now {
		rival = q.sweeps[0]
	}
	var due []index.Key
	for k := range p.Keys(p.Live) {
		if at := p.Ref(k).Due; (sweep{at, p.Base}).compare(rival) <= 0 {
			due = append(due, k)
		} else {
			next = index.Earlier(next, at)
		}
	}
	slices.SortStableFunc(due, func(a, b index.Key) int { return cmp.Compare(p.Ref(a).Due, p.Ref(b).Due) })
	for _, k := range due {
		data := l.body(q, p, k, len(due))
		if data == nil || !l.proceed(q, p) {
			return 0, false
		}
		l.fire(p, k, data)
	}
	return next, true
}

// sift applies a subscription's selector to a message that came unread, and removes it if it fails.
func (l *Leader) sift(q *queue, p *index.Page, k index.Key, data []byte) bool {
	ref := p.Ref(k)
	if l.offering.Decode(data) == nil && l.passes(q, &l.offering) {
		ref.Flags &^= index.Unfiltered
		return true
	}
	l.log.Count(q.Queue, state.Enqueued, -1)
	l.log.Count(q.Queue, state.EnqueuedBytes, -int64(ref.Size))
	l.remove(q, p, k)
	return false
}

func (l *Leader) expire(q *queue, p *index.Page, k index.Key) {
	switch kept := q.role == asDestination || q.role == asSubscription && q.filter.Durable; {
	case q.topic:
		l.remove(q, p, k)
	case kept && p.Ref(k).Flags&index.Persistent != 0:
		l.retire(q, p, k, state.Expired, buryExpired)
	default:
		l.retire(q, p, k, state.Expired, adviseExpired)
	}
}
