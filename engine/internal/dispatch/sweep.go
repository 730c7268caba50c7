package dispatch

import (
	"container/heap"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
)

// The time index has two levels, so that it takes one entry a page and not one a message: each queue keeps
// its pages by when they next need a sweep, and the leader keeps the queues by their earliest.

const (
	sweepsPerLoad = 255
	// expirySlack, in milliseconds, is the least time between two sweeps that find expired messages in a page.
	// Meanwhile no consumer gets one.
	expirySlack = 250
)

// sweeper expires messages, ends back-offs and filters the messages that came unread, each at its time.
type sweeper struct {
	*term
	agenda        *agenda
	dispatcher    *dispatcher
	followUps     *followUps
	loader        *loader
	settler       *settler
	store         *store
	subscriptions *subscriptions
	tracer        *tracer

	timers  timers
	decoded message.Message // Decoding into it allocates nothing.
}

func (sw *sweeper) setTimer(q *queue)    { sw.timers.set(q) }
func (sw *sweeper) cancelTimer(q *queue) { sw.timers.cancel(q) }

// watch has a page swept by a time, unless that is zero.
func (sw *sweeper) watch(q *queue, p *index.Page, at int64) {
	if at == 0 || p.Sweep != 0 && p.Sweep <= at || q.role == asFollowUps || q.role == asTransaction || q.role == asUndo {
		return
	}
	p.Sweep = at
	pages := 0
	for _, lane := range q.Lanes {
		pages += len(lane.Pages)
	}
	if len(q.sweeps) > 64+2*pages { // Most are for pages that were consumed in time.
		q.sweeps = slices.DeleteFunc(q.sweeps, func(s sweep) bool { return q.pageToSweep(s) == nil })
		heap.Init(&q.sweeps)
	}
	heap.Push(&q.sweeps, sweep{at, p.Base})
	sw.timers.set(q)
}

func (q *queue) pageToSweep(s sweep) *index.Page {
	if p := q.Page(s.base); p != nil && p.Sweep == s.at {
		return p
	}
	return nil
}

func (sw *sweeper) fireTimers() {
	for len(sw.timers) > 0 && sw.timers[0].at <= sw.now {
		sw.agenda.wake(sw.timers[0].queue)
		heap.Pop(&sw.timers)
	}
}

// sweep looks over the pages whose time has come.
func (sw *sweeper) sweep(q *queue) {
	if len(q.sweeps) == 0 {
		return
	}
	for len(q.sweeps) > 0 && q.sweeps[0].at <= sw.now {
		first, p := q.sweeps[0], q.pageToSweep(q.sweeps[0])
		if p == nil {
			heap.Pop(&q.sweeps)
			continue
		}
		wasCold := p.Cold()
		if q.unclaimed > 0 || !sw.proceedToSweep(q, p) {
			return
		}
		heap.Pop(&q.sweeps)
		p.Sweep = 0
		next, finished := sw.sweepMessages(q, p)
		if !finished {
			sw.watch(q, p, first.at)
			return
		}
		sw.watch(q, p, next)
		if wasCold {
			sw.log.Repack(p)
		}
	}
	sw.timers.set(q)
}

// proceedToSweep is proceed, but loads the pages that are due with this one rather than its neighbours.
func (sw *sweeper) proceedToSweep(q *queue, p *index.Page) bool {
	if sw.loader.unpack(q, p) {
		return sw.loader.proceed(q, p)
	}
	sw.loader.loadPages(q, func(yield func(*index.Page) bool) {
		for _, s := range q.sweeps[:min(len(q.sweeps), sweepsPerLoad)] { // The top of the heap has the earliest.
			if p := q.pageToSweep(s); p != nil && s.at <= sw.now && !yield(p) {
				return
			}
		}
	})
	return false
}

// sweepMessages ends back-offs, expires messages and applies the selector to those that came unread. It
// returns when the page next needs it.
func (sw *sweeper) sweepMessages(q *queue, p *index.Page) (next int64, finished bool) {
	if p.Taken != nil {
		for k := range p.Keys(p.Taken.BackingOff) {
			if until := p.Marks[k].NotBefore; until > sw.now {
				next = index.Earlier(next, until)
				continue
			}
			sw.settler.endBackoff(q, p, k)
			sw.dispatcher.reoffer(q, k)
		}
	}
	var expiry, soonest int64
	for k := range p.Keys(p.Free()) {
		if ref := p.Ref(k); (ref.Flags&index.Unfiltered != 0 || ref.Due != 0 && ref.Due <= sw.now) && !sw.loader.proceed(q, p) {
			return 0, false
		}
		if p.Ref(k).Flags&index.Unfiltered != 0 {
			data := sw.loader.body(q, p, k, maxReadAhead)
			if data == nil {
				return 0, false
			}
			if !sw.applyFilter(q, p, k, data) {
				continue
			}
		}
		if due := p.Ref(k).Due; due == 0 || due > sw.now {
			expiry = index.Earlier(expiry, due)
		} else {
			sw.expire(q, p, k)
			soonest = sw.now + expirySlack
		}
	}
	if expiry != 0 {
		next = index.Earlier(next, max(expiry, soonest))
	}
	return next, true
}

// applyFilter applies a subscription's selector to a message that came unread, and removes it if it fails.
func (sw *sweeper) applyFilter(q *queue, p *index.Page, k index.Key, data []byte) bool {
	ref := p.Ref(k)
	if sw.decoded.Decode(data) == nil && sw.subscriptions.passes(q, &sw.decoded) {
		ref.Flags &^= index.Unfiltered
		return true
	}
	sw.tracer.note(q, k, nil, trace.Step{Message: ref.Trace, Event: trace.Dropped, Reason: "the subscription does not select it"})
	sw.log.Count(q.Queue, state.Enqueued, -1)
	sw.log.Count(q.Queue, state.EnqueuedBytes, -int64(ref.Size))
	sw.store.remove(q, p, k)
	return false
}

func (sw *sweeper) expire(q *queue, p *index.Page, k index.Key) {
	retained := q.topic && p.Ref(k).Flags&index.Passing == 0
	if !retained {
		sw.tracer.lost(q, p, k, trace.Expired, "")
	}
	switch kept := q.role == asDestination && !q.topic || q.isDurable(); {
	case retained:
		sw.store.remove(q, p, k)
	case kept && p.Ref(k).Flags&index.Persistent != 0:
		sw.followUps.retire(q, p, k, state.Expired, deadExpired)
	default:
		sw.followUps.retire(q, p, k, state.Expired, adviseExpired)
	}
}

// recover finds what in an inherited queue is waiting for its time.
func (sw *sweeper) recover(q *queue) {
	for _, lane := range q.Lanes {
		for _, p := range lane.Pages {
			sw.watch(q, p, p.Due)
			for k, mark := range p.Marks {
				if mark.NotBefore > sw.now {
					sw.settler.backOff(q, p, k, mark.NotBefore)
				}
			}
		}
	}
}
