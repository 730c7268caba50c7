package dispatch

import (
	"container/heap"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
)

// The time index has two levels, so that it takes one entry a page and not one a message: each queue keeps
// its pages by when they next need a sweep, and the leader keeps the queues by their earliest.

const (
	sweepsPerLoad = 255
	// expirySlack, in milliseconds, is the least time between two sweeps that find expired messages in a page.
	// Meanwhile no consumer gets one.
	expirySlack = 250
)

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

// sweep looks over the pages whose time has come.
func (l *Leader) sweep(q *queue) {
	if len(q.sweeps) == 0 {
		return
	}
	for len(q.sweeps) > 0 && q.sweeps[0].at <= l.now {
		first, p := q.sweeps[0], q.pageToSweep(q.sweeps[0])
		if p == nil {
			heap.Pop(&q.sweeps)
			continue
		}
		wasCold := p.Cold()
		if q.absent > 0 || !l.proceedToSweep(q, p) {
			return
		}
		heap.Pop(&q.sweeps)
		p.Sweep = 0
		next, finished := l.sweepMessages(q, p)
		if !finished {
			l.watch(q, p, first.at)
			return
		}
		l.watch(q, p, next)
		if wasCold {
			l.log.Repack(p)
		}
	}
	l.timers.set(q)
}

// proceedToSweep is proceed, but loads the pages that are due with this one rather than its neighbours.
func (l *Leader) proceedToSweep(q *queue, p *index.Page) bool {
	if l.unpack(q, p) {
		return l.proceed(q, p)
	}
	l.loadPages(q, func(yield func(*index.Page) bool) {
		for _, s := range q.sweeps[:min(len(q.sweeps), sweepsPerLoad)] { // the top of the heap
			if p := q.pageToSweep(s); p != nil && s.at <= l.now && !yield(p) {
				return
			}
		}
	})
	return false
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
			l.endRest(q, p, k)
			l.reoffer(q, k)
		}
	}
	var expiry, soonest int64
	for k := range p.Keys(p.Free()) {
		if ref := p.Ref(k); (ref.Flags&index.Unfiltered != 0 || ref.Due != 0 && ref.Due <= l.now) && !l.proceed(q, p) {
			return 0, false
		}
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
			expiry = index.Earlier(expiry, due)
		} else {
			l.expire(q, p, k)
			soonest = l.now + expirySlack
		}
	}
	if expiry != 0 {
		next = index.Earlier(next, max(expiry, soonest))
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
	switch kept := q.role == asDestination || q.filter != nil && q.filter.Durable; {
	case q.topic:
		l.remove(q, p, k)
	case kept && p.Ref(k).Flags&index.Persistent != 0:
		l.retire(q, p, k, state.Expired, buryExpired)
	default:
		l.retire(q, p, k, state.Expired, adviseExpired)
	}
}
