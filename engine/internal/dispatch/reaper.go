package dispatch

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/message"
)

// candidatesPerTick spaces out the looks for idle destinations, so that they cost little however many there are.
const candidatesPerTick = 500

// reaper removes the destinations that nobody uses any more.
type reaper struct {
	*term
	consumers *consumers
	directory *directory
	producers *producers
	site      site
	store     *store
	topics    *topics

	candidates map[*queue]struct{} // the destinations that go when they are idle
	idle       []*queue            // those of them that were found to be idle
	idleLookAt int64
}

func (rp *reaper) forget(q *queue) { delete(rp.candidates, q) }

// declared reports whether a policy keeps a destination in existence. A relay for one may still go.
func (q *queue) declared() bool { return q.rules.Declare && q.phase == hosted }

// track lists a destination for removeIdle if a policy says so, or if it is only there for a task.
func (rp *reaper) track(d *queue) {
	delete(rp.candidates, d)
	if d.role == asDestination && !d.declared() && (d.phase == hosted && (d.rules.RemoveIdleAfter > 0 || d.transient) || d.address.IsAdvisory() || rp.site.isRelay(d) && !d.virtual) {
		put(&rp.candidates, d, struct{}{})
	}
}

func (rp *reaper) findIdle() {
	if since := rp.now - rp.idleLookAt; len(rp.idle) > 0 || 0 <= since && since < int64(len(rp.candidates)/candidatesPerTick*tickEvery) {
		return
	}
	rp.idleLookAt = rp.now
	for d := range rp.candidates {
		if rp.isIdle(d) {
			rp.idle = append(rp.idle, d)
		}
	}
	oldestFirst(rp.idle)
}

// isIdle also notes the use of a destination that is busy.
func (rp *reaper) isIdle(d *queue) bool {
	limit, busy := d.rules.RemoveIdleAfter.Milliseconds(), d.readerCount() > 0 || d.Length > 0 && !d.topic
	busy = busy || rp.consumers.audienceOf(d.address) > 0 || d.paused && d.here()
	switch {
	case d.phase == away: // It only passes messages on.
		limit = upkeepEvery
		busy = d.Length > 0 || d.topic && rp.consumers.audienceOf(d.address) > 0
	case d.transient:
		limit = 0
		busy = len(d.receivers)+d.standingBy() > 0
	case d.address.IsAdvisory(): // It only numbers its events.
		limit = upkeepEvery
		busy = rp.consumers.audienceOf(d.address) > 0
		if len(rp.topics.boundTo(d)) > 0 {
			limit = time.Minute.Milliseconds()
		}
	}
	if busy {
		d.lastUsed = rp.now
	}
	return !busy && rp.now-d.lastUsed >= limit
}

func (rp *reaper) removeIdle() {
	for ; len(rp.idle) > 0 && rp.hasRoom(); rp.idle = dropFirst(rp.idle, 1) {
		d := rp.idle[0]
		if _, listed := rp.candidates[d]; listed && rp.isIdle(d) {
			rp.removeUnused(d)
		}
	}
}

// removeUnused may have to be called again. In a cluster of shards a queue may next be made on another shard, so its
// producers must first let go of it.
func (rp *reaper) removeUnused(d *queue) {
	if !d.declared() && rp.producers.release(d) {
		rp.directory.remove(d)
	}
}

// markTransient obeys a consumer that wants its queue to go with it, but only if the queue has never had a message:
// one mistaken header must not cost others their backlog.
func (rp *reaper) markTransient(r *receiver) {
	if d := r.queue; r.autoDeletes() && !d.transient && len(d.receivers)+d.standingBy() == 1 && d.Length == 0 && d.Counters[state.Enqueued] == 0 {
		d.transient = true
		rp.store.redefine(d)
		rp.track(d)
	}
}

func (r *receiver) autoDeletes() bool {
	d, c := r.queue, r.consumer
	return c.AutoDelete && !c.Browser && d.role == asDestination && d.phase == hosted && slices.Contains(c.Sources, d.address)
}

// autoDelete removes the queue that a receiver was the last to leave, if it is transient, or empty and no longer wanted.
func (rp *reaper) autoDelete(r *receiver) {
	if d := r.queue; len(d.receivers)+d.standingBy() == 0 && (d.transient && d.phase == hosted || r.autoDeletes() && d.Length == 0) {
		rp.removeUnused(d)
	}
}

// touch notes that a destination, if there is one, has been in use until now.
func (rp *reaper) touch(address message.Address) {
	if d := rp.directory.find(address); d != nil {
		d.lastUsed = rp.now
	}
}
