package dispatch

import "github.com/sluicemq/sluice/engine/internal/index"

// A logged message is delivered only under a committed lease, so that the next leader knows which
// messages may have been seen before. A busy queue leases ahead, or each delivery would wait for an fsync.
// A queue that comes to rest gives back what it has not used.
const maxLeaseAhead = 4096

// leases lists the queues that may have leased ahead. They are looked over once in a tick, which may take several turns.
type leases struct {
	*term

	queues []*queue
	due    int // how many queues at the front of the list have yet to be looked over
}

func (ls *leases) tick() { ls.due = len(ls.queues) }

func (ls *leases) tightenAll() {
	for _, q := range ls.queues {
		ls.tighten(q)
	}
}

func (ls *leases) lease(q *queue, upTo index.Key) {
	ls.log.Lease(q.Queue, upTo)
	q.gate = ls.log.Written()
	ls.watch(q)
}

// watch has a queue's lease tightened once the queue is at rest.
func (ls *leases) watch(q *queue) {
	if !q.leased {
		q.leased = true
		ls.queues = append(ls.queues, q)
	}
}

func (ls *leases) leaseFrom(q *queue, lane *index.Lane, k index.Key) {
	ls.lease(q, min(k+1+min(q.recent, maxLeaseAhead), lane.Tail))
}

func (ls *leases) tightenIdle() {
	for ; ls.due > 0 && ls.hasRoom(); ls.due-- {
		q := ls.queues[0]
		ls.queues = dropFirst(ls.queues, 1)
		q.leased = q.recent > 0 && !q.gone
		if q.leased {
			q.recent /= 4
			ls.queues = append(ls.queues, q)
		} else {
			ls.tighten(q)
		}
	}
}

func (ls *leases) tighten(q *queue) {
	for _, lane := range q.Lanes {
		// While nothing is held, a message that a client has seen has a mark or is suspect. The others came back unsent.
		if p, k := lane.Seek(lane.Suspect, false); p != nil && q.held == 0 && q.unclaimed == 0 {
			lane.Delivered = min(lane.Delivered, k)
		}
		if lane.Lease > lane.Delivered {
			ls.log.Lease(q.Queue, max(lane.Delivered, index.FirstKey(lane.Number, 0)))
		}
	}
}
