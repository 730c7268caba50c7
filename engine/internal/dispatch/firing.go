package dispatch

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
)

// Scheduled messages lie in order of arrival, and fire in the order of their times. So they fire in rounds: a round
// gathers the earliest of those that are due from their pages, and then reads their bodies in batches. The further
// the schedule falls behind, the more each visit to a page yields.

// roundLength bounds the jobs of a round.
const roundLength = 1 << 15

// dueJob is a scheduled message whose time has come. It has a copy of the reference, so that its page may go cold.
type dueJob struct {
	key       index.Key
	ref       index.Ref
	amendment []byte
}

func (a dueJob) compare(b dueJob) int {
	if a.ref.Due != b.ref.Due {
		return cmp.Compare(a.ref.Due, b.ref.Due)
	}
	return cmp.Compare(a.key, b.key)
}

func (a dueJob) sweep() sweep { return sweep{a.ref.Due, a.key.Base()} }

// round is the jobs that fire next.
type round struct {
	jobs     []dueJob
	upTo     sweep // no later job belongs to it
	gathered bool  // the jobs are complete, and in order
}

func (l *Leader) runSchedule(q *queue) {
	for r := &l.firing; r.gathered || l.gather(q, r); *r = (round{}) {
		if len(r.jobs) == 0 {
			*r = round{}
			l.timers.set(q)
			return
		}
		if !l.fireRound(q, r) {
			return
		}
	}
}

// gather reports whether it has finished. If not, the schedule will be woken.
func (l *Leader) gather(q *queue, r *round) bool {
	if len(r.jobs) == 0 {
		r.upTo = sweep{l.now, math.MaxUint64}
	}
	for len(q.sweeps) > 0 && q.sweeps[0].compare(r.upTo) <= 0 {
		p := q.pageToSweep(q.sweeps[0])
		if p == nil {
			heap.Pop(&q.sweeps)
			continue
		}
		wasCold := p.Cold()
		if !l.proceedToSweep(q, p) {
			return false
		}
		heap.Pop(&q.sweeps)
		p.Sweep = 0
		l.watch(q, p, r.take(p))
		if wasCold {
			l.log.Repack(p)
		}
		if len(r.jobs) >= 2*roundLength {
			l.trim(q, r)
		}
	}
	slices.SortFunc(r.jobs, dueJob.compare)
	r.gathered = true
	return true
}

// take adds a page's jobs to the round, and returns when the first of the others is due.
func (r *round) take(p *index.Page) (next int64) {
	for k := range p.Keys(p.Live) {
		if ref := p.Ref(k); ref.Due < r.upTo.at || ref.Due == r.upTo.at && p.Base <= r.upTo.base {
			r.jobs = append(r.jobs, dueJob{k, *ref, p.Amendment(k)})
		} else {
			next = index.Earlier(next, ref.Due)
		}
	}
	return next
}

// trim leaves the later jobs for another round.
func (l *Leader) trim(q *queue, r *round) {
	slices.SortFunc(r.jobs, dueJob.compare)
	r.upTo = r.jobs[roundLength].sweep()
	r.jobs = slices.DeleteFunc(r.jobs, func(job dueJob) bool {
		later := job.sweep().compare(r.upTo) > 0
		if p := q.Find(job.key); later && p != nil {
			l.watch(q, p, job.ref.Due)
		}
		return later
	})
}

// fireRound reports whether it has finished. If not, the schedule will be woken.
func (l *Leader) fireRound(q *queue, r *round) bool {
	for ; len(r.jobs) > 0; r.jobs = r.jobs[1:] {
		job := &r.jobs[0]
		p := q.Find(job.key)
		if p == nil { // cancelled meanwhile
			continue
		}
		if !l.hasRoom() {
			l.wake(q)
			return false
		}
		data := l.read(&job.ref, job.amendment)
		if data == nil {
			l.loadBodies(q, func(yield func(seglog.Extent) bool) {
				for _, job := range r.jobs[:min(len(r.jobs), maxReadAhead)] {
					if !yield(job.ref.Extent()) {
						return
					}
				}
			})
			return false
		}
		l.fire(p, job, data)
	}
	return true
}
