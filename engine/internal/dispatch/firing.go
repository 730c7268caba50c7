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
	upTo     sweep // No job after this belongs to the round.
	gathered bool  // The jobs are complete, and in order.
}

func (sc *scheduler) run(q *queue) {
	for r := &sc.round; ; *r = (round{}) {
		if !r.gathered {
			sc.gather(q, r)
		}
		if !r.gathered {
			return
		}
		if len(r.jobs) == 0 {
			*r = round{}
			sc.sweeper.setTimer(q)
			return
		}
		if !sc.fireRound(q, r) {
			return
		}
	}
}

// gather finds the jobs of a round. If it cannot finish, the schedule will be woken.
func (sc *scheduler) gather(q *queue, r *round) {
	if len(r.jobs) == 0 {
		r.upTo = sweep{sc.now, math.MaxUint64}
	}
	for len(q.sweeps) > 0 && q.sweeps[0].compare(r.upTo) <= 0 {
		p := q.pageToSweep(q.sweeps[0])
		if p == nil {
			heap.Pop(&q.sweeps)
			continue
		}
		wasCold := p.Cold()
		if !sc.sweeper.proceedToSweep(q, p) {
			return
		}
		heap.Pop(&q.sweeps)
		p.Sweep = 0
		sc.sweeper.watch(q, p, r.take(p))
		if wasCold {
			sc.log.Repack(p)
		}
		if len(r.jobs) >= 2*roundLength {
			sc.trim(q, r)
		}
	}
	slices.SortFunc(r.jobs, dueJob.compare)
	r.gathered = true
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
func (sc *scheduler) trim(q *queue, r *round) {
	slices.SortFunc(r.jobs, dueJob.compare)
	r.upTo = r.jobs[roundLength].sweep()
	r.jobs = slices.DeleteFunc(r.jobs, func(job dueJob) bool {
		later := job.sweep().compare(r.upTo) > 0
		if p := q.Find(job.key); later && p != nil {
			sc.sweeper.watch(q, p, job.ref.Due)
		}
		return later
	})
}

// fireRound reports whether it has finished. If not, the schedule will be woken.
func (sc *scheduler) fireRound(q *queue, r *round) bool {
	for ; len(r.jobs) > 0; r.jobs = r.jobs[1:] {
		job := &r.jobs[0]
		p := q.Find(job.key)
		if p == nil { // The job has been cancelled meanwhile.
			continue
		}
		if !sc.hasRoom() {
			sc.agenda.wake(q)
			return false
		}
		data := sc.cache.read(&job.ref, job.amendment)
		if data == nil {
			sc.loader.loadBodies(q, func(yield func(seglog.Extent) bool) {
				for _, job := range r.jobs[:min(len(r.jobs), maxReadAhead)] {
					if !yield(job.ref.Extent()) {
						return
					}
				}
			})
			return false
		}
		sc.fire(p, job, data)
	}
	return true
}

// isFiring reports whether a job of the present round has its message at a position.
func (sc *scheduler) isFiring(pos seglog.Pos) bool {
	return slices.ContainsFunc(sc.round.jobs, func(job dueJob) bool { return job.ref.Pos == pos && sc.queue.Find(job.key) != nil })
}
