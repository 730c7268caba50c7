package dispatch

import "github.com/sluicemq/sluice/engine/internal/index"

// A logged message is delivered only under a committed lease, so that the next leader knows which
// messages may have been seen before. A busy queue leases ahead, or each delivery would wait for an fsync.
// A queue that comes to rest gives back what it has not used.
const maxLeaseAhead = 4096

// leases lists the queues that may have leased ahead. They are looked over once in a tick, which may take several turns.
type leases struct {
	queues []*queue
	due    int // how many of the first have yet to be
}

func (l *Leader) lease(q *queue, upTo index.Key) {
	l.log.Lease(q.Queue, upTo)
	q.gate = l.log.Written()
	if !q.leased {
		q.leased, l.leases.queues = true, append(l.leases.queues, q)
	}
}

func (l *Leader) leaseFrom(q *queue, lane *index.Lane, k index.Key) {
	l.lease(q, min(k+1+min(q.pace, maxLeaseAhead), lane.Tail))
}

func (l *Leader) tightenIdleLeases() {
	for s := &l.leases; s.due > 0 && l.hasRoom(); s.due-- {
		q := s.queues[0]
		s.queues = dropFirst(s.queues, 1)
		q.leased = q.pace > 0 && !q.gone
		if q.leased {
			q.pace, s.queues = q.pace/4, append(s.queues, q)
		} else {
			l.tightenLease(q)
		}
	}
}

func (l *Leader) tightenLease(q *queue) {
	for _, lane := range q.Lanes {
		if lane.Lease > lane.Delivered {
			l.log.Lease(q.Queue, max(lane.Delivered, index.FirstKey(lane.Number, 0)))
		}
	}
}
