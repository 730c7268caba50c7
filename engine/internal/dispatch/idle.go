package dispatch

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/message"
)

// mortalsPerTick spaces out the looks for idle destinations, so that they cost little however many there are.
const mortalsPerTick = 500

// followMortality lists a destination for removeIdle if a policy says so, or if it is only there for a task.
func (l *Leader) followMortality(d *queue) {
	delete(l.mortal, d)
	if d.role == asDestination && (d.phase == hosted && (d.rules.RemoveIdleAfter > 0 || d.transient) || d.address.IsAdvisory() || d.phase == away && !l.atHome()) {
		l.mortal[d] = struct{}{}
	}
}

func (l *Leader) findIdle() {
	if since := l.now - l.idleLookAt; len(l.idle) > 0 || 0 <= since && since < int64(len(l.mortal)/mortalsPerTick*tickEvery) {
		return
	}
	l.idleLookAt = l.now
	for d := range l.mortal {
		if l.isIdle(d) {
			l.idle = append(l.idle, d)
		}
	}
	oldestFirst(l.idle)
}

// isIdle also notes the use of a destination that is busy.
func (l *Leader) isIdle(d *queue) bool {
	limit, busy := d.rules.RemoveIdleAfter.Milliseconds(), len(d.taps)+len(d.browsers) > 0 || d.Length > 0 && !d.topic
	busy = busy || l.audience[d.address] > 0 || d.paused && d.here()
	switch {
	case d.phase == away: // it only passes messages on
		limit, busy = chillEvery, d.Length > 0
	case d.transient:
		limit, busy = 0, len(d.taps) > 0
	case d.address.IsAdvisory(): // it only numbers its events
		limit, busy = chillEvery, l.audience[d.address] > 0
		if len(l.routesOf(d)) > 0 {
			limit = time.Minute.Milliseconds()
		}
	}
	if busy {
		d.lastUsed = l.now
	}
	return !busy && l.now-d.lastUsed >= limit
}

func (l *Leader) removeIdle() {
	for ; len(l.idle) > 0 && l.hasRoom(); l.idle = dropFirst(l.idle, 1) {
		d := l.idle[0]
		if _, mortal := l.mortal[d]; mortal && l.isIdle(d) {
			l.removeUnused(d)
		}
	}
}

// removeUnused may have to be called again. In a cluster of shards a queue may next be made on another, so its
// producers must first let go of it.
func (l *Leader) removeUnused(d *queue) {
	if !l.broker.Sharded || d.topic || !l.dismissCarriers(d) {
		l.removeDestination(d)
	}
}

// markTransient obeys a consumer that wants its queue to go with it, but only if the queue has never had a message:
// one mistaken header must not cost others their backlog.
func (l *Leader) markTransient(t *tap) {
	if d := t.queue; t.autoDeletes() && !d.transient && len(d.taps) == 1 && d.Length == 0 && d.Counters[state.Enqueued] == 0 {
		d.transient = true
		l.log.Define(d.ID, d.encode())
		l.followMortality(d)
	}
}

func (t *tap) autoDeletes() bool {
	d, c := t.queue, t.consumer
	return c.AutoDelete && !c.Browser && d.role == asDestination && d.phase == hosted && slices.Contains(c.Sources, d.address)
}

// autoDelete removes the queue that a tap was the last to leave, if it is transient, or empty and no longer wanted.
func (l *Leader) autoDelete(t *tap) {
	if d := t.queue; len(d.taps) == 0 && (d.transient && d.phase == hosted || t.autoDeletes() && d.Length == 0) {
		l.removeUnused(d)
	}
}

// touch notes that a destination, if there is one, has been in use until now.
func (l *Leader) touch(address message.Address) {
	if d := l.destinations[address]; d != nil {
		d.lastUsed = l.now
	}
}
