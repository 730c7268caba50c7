package dispatch

import (
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/message"
)

// A message that is neither persistent nor confirmed may stay out of the log, in the hope that a consumer takes it
// first. It is spilled into the log when that hope fails.
const (
	maxUnloggedWait  = 400 // milliseconds
	maxUnloggedBytes = 32 << 20
	spillAbove       = 8 << 20 // A queue keeps no more unlogged bytes than this, so that the entry which takes them is small.
)

type unloggedSet struct {
	queues map[*queue]struct{}
	bytes  int64
}

func (st *store) mayStayUnlogged(q *queue, p *parcel) bool {
	if len(q.receivers) == 0 || !q.here() || p.ref.Pos != 0 || st.unlogged.bytes >= maxUnloggedBytes || q.UnloggedBytes() >= spillAbove {
		return false
	}
	// A durable listener must not lose an advisory whose cause survives a crash.
	return p.message.Kind != message.Advisory || q.filter == nil || !q.filter.Durable
}

func (st *store) putUnlogged(q *queue, k index.Key, p *parcel) *index.Page {
	if q.UnloggedBytes() == 0 {
		put(&st.unlogged.queues, q, struct{}{})
	}
	st.unlogged.bytes += int64(p.ref.Size)
	// An advisory waits for its cause to be committed, unless the cause is one that may be answered early.
	if p.message.Kind == message.Advisory && (q.role != asSubscription || !q.filter.watchesTemporaries()) {
		q.gate = st.log.Written()
	}
	return st.log.PutUnlogged(q.Queue, k, &p.ref, p.data)
}

// spill logs all of a queue's unlogged messages, which are always the last of their lanes.
func (st *store) spill(q *queue) {
	if q.UnloggedBytes() == 0 {
		return
	}
	st.unlogged.bytes -= q.UnloggedBytes()
	for _, lane := range q.Lanes {
		for _, p := range lane.From(lane.Tail) {
			if p.Taken == nil {
				continue
			}
			for k := range p.Keys(p.Taken.Unlogged) {
				ref := *p.Ref(k)
				ref.Pos = st.log.Body(p.Body(k)).Pos
				st.log.Put(q.Queue, k, &ref, nil)
			}
		}
		if upTo := min(lane.Delivered, lane.Tail); upTo > lane.Lease {
			st.leases.lease(q, upTo)
		}
	}
	st.noteStored(q)
}

func (st *store) spillWaiting() {
	for _, q := range inOrder(st.unlogged.queues) {
		for _, lane := range q.Lanes {
			if p, k := lane.Seek(lane.Tail, false); p != nil && st.now-p.Ref(k).Time >= maxUnloggedWait {
				st.spill(q)
			}
		}
		if q.UnloggedBytes() == 0 {
			delete(st.unlogged.queues, q)
		}
	}
}

func (st *store) spillAll() {
	for _, q := range inOrder(st.unlogged.queues) {
		st.spill(q)
	}
}
