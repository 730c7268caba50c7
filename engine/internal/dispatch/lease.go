package dispatch

import "github.com/sluicemq/sluice/engine/internal/index"

// A logged message is delivered only under a committed lease, so that the next leader knows which
// messages may have been seen before. A busy queue leases ahead, or each delivery would wait for an fsync.
// A queue that comes to rest gives back what it has not used.
const maxLeaseAhead = 4096

func (l *Leader) lease(q *queue, upTo index.Key) {
	l.log.Lease(q.Queue, upTo)
	q.gate = l.log.Written()
	l.leased[q] = struct{}{}
}

func (l *Leader) leaseFrom(q *queue, lane *index.Lane, k index.Key) {
	l.lease(q, min(k+1+min(q.pace, maxLeaseAhead), lane.Tail))
}

func (l *Leader) tightenIdleLeases() {
	for _, q := range inOrder(l.leased) {
		if q.pace == 0 {
			l.tightenLease(q)
		}
		q.pace /= 4
	}
}

func (l *Leader) tightenLease(q *queue) {
	for _, lane := range q.Lanes {
		if lane.Lease > lane.Delivered {
			l.log.Lease(q.Queue, max(lane.Delivered, index.FirstKey(lane.Number, 0)))
		}
	}
	delete(l.leased, q)
}
