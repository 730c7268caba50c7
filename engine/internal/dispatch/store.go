package dispatch

import (
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
)

// store has the shard's queues of every role, and is the one way in which messages enter and leave them.
type store struct {
	*term
	agenda    *agenda
	consumers *consumers
	leases    *leases
	sweeper   *sweeper
	undo      *undoLog

	roles    roles
	queues   map[uint64]*queue
	unlogged unloggedSet
	storedAt seglog.Pos // where the last message that is no advisory was logged
}

// find returns the queue with an id, or nil.
func (st *store) find(id uint64) *queue { return st.queues[id] }

// all lists the queues, oldest first.
func (st *store) all() []*queue { return sortedValues(st.queues) }

func (st *store) create(s spec) *queue {
	s.created = st.now
	q, _ := st.adopt(st.log.Create(s.encode())) // A new spec has been checked by whoever made it.
	q.gate = st.log.Written()
	st.noteChanged(q)
	return q
}

// adopt makes the leader's view of a queue, new or inherited.
func (st *store) adopt(stored *state.Queue) (*queue, error) {
	q := &queue{Queue: stored, spec: decodeSpec(stored.Spec), lastUsed: st.now}
	put(&st.queues, q.ID, q)
	return q, st.roles.adopt(q)
}

// redefine logs a change to a queue's spec.
func (st *store) redefine(q *queue) {
	st.log.Define(q.ID, q.encode())
	st.noteChanged(q)
}

// noteChanged follows the making, changing or dropping of a queue.
func (st *store) noteChanged(q *queue) {
	if q.role == asDestination && !q.address.IsTemporary() && !q.address.IsAdvisory() {
		st.noteLasting()
	}
}

// noteStored follows the logging of a queue's messages.
func (st *store) noteStored(q *queue) {
	if !q.advisories {
		st.storedAt = st.log.Written()
	}
}

// drop removes a queue with whatever it holds.
func (st *store) drop(q *queue) {
	st.unlogged.bytes -= q.UnloggedBytes()
	st.log.Drop(q.Queue)
	st.noteChanged(q)
	q.gone = true
	delete(st.queues, q.ID)
	delete(st.unlogged.queues, q)
	st.roles.release(q)
}

// nextKey is the key of the next message in a lane.
func (st *store) nextKey(q *queue, lane int) index.Key {
	return max(q.Lane(lane).Next, index.FirstKey(lane, st.Term))
}

// enqueue adds a message to one queue.
func (st *store) enqueue(q *queue, p *parcel) {
	ref, lane := &p.ref, p.lane
	if q.role != asDestination && q.role != asSubscription && q.role != asFollowUps || q.topic {
		lane = 0 // these are in order of arrival
	}
	var page *index.Page
	if k := st.nextKey(q, lane); p.unlogged && st.mayStayUnlogged(q, p) {
		page = st.putUnlogged(q, k, p)
	} else {
		st.spill(q)
		if ref.Pos == 0 {
			at := st.log.Body(p.data)
			ref.Pos, ref.Len = at.Pos, at.Len
		}
		page = st.log.Put(q.Queue, k, ref, p.chunks)
		// A feed has no lease, and its deliveries wait only for their bodies. If the body is from an earlier entry, as a
		// transaction's is, the next leader could publish it again under a key that the edge has not seen.
		if open, _ := st.log.Entry(); q.role == asFeed && ref.Pos < open {
			q.gate = st.log.Written()
		}
		st.noteStored(q)
		st.undo.noteAdded(q, k, ref)
		if q.role == asCohort {
			q.cohort.spans.count(k, ref, 1)
		}
		if p.amendment != nil {
			st.log.Amend(q.Queue, page, k, p.amendment)
		}
	}
	if ref.Flags&index.Unfiltered != 0 {
		st.sweeper.watch(q, page, st.now)
	} else if ref.Due != 0 {
		st.sweeper.watch(q, page, ref.Due)
	}
	if len(q.standing) > 0 {
		st.consumers.offerToStanding(q)
	}
	st.agenda.wake(q)
}

// remove takes out a message that nobody holds.
func (st *store) remove(q *queue, p *index.Page, k index.Key) {
	ref := p.Ref(k)
	if ref.Pos == 0 {
		st.unlogged.bytes -= int64(ref.Size)
	}
	if q.role == asCohort {
		q.cohort.spans.count(k, ref, -1)
	}
	st.log.Remove(q.Queue, p, k, ref)
	q.lastUsed = st.now
	if len(q.blocked) > 0 {
		st.agenda.wake(q)
	}
}
