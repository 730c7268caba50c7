package dispatch

import (
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/selector"
)

// tap connects one consumer to one queue.
type tap struct {
	consumer *consumer
	queue    *queue
	selector *selector.Selector
	place    // a browser's, or the messages of its groups that have been put aside for it

	pool   *pool
	behind *tap   // in the pool's line
	served uint64 // the dealer's turn at which it last was
	groups int    // that it owns

	inLine, called, starved, gone bool
	finished                      bool // browsing
}

// offer delivers the next message that a tap with credit can take, if there is one.
func (l *Leader) offer(t *tap) finding {
	q := t.queue
	if q.dealer.gathering && t.pool.newcomer() {
		return undecided
	}
	for _, lane := range q.Lanes {
		pooled := t.pool.trail(lane.Number)
		for from, p, k := t.next(lane, pooled); p != nil; from, p, k = t.next(lane, pooled) {
			if q.absent > 0 && k < lane.Suspect || k > q.dealer.unsorted && t.selector != nil {
				q.stalled = true
				return undecided
			}
			data, found := l.examine(t, from, p, k)
			if found == undecided {
				return undecided
			}
			from.pass(k)
			if found == wanted {
				l.deliver(t, lane, p, k, data)
				return wanted
			}
		}
	}
	return unwanted
}

// ready reports whether a tap has credit. If not, it will be enlisted again when it has.
func (t *tap) ready() bool {
	c := t.consumer
	if c.hasCredit() {
		return true
	}
	if !t.starved {
		t.starved, c.starved = true, append(c.starved, t)
	}
	return false
}

// next finds a tap's first message in a lane, and says whether that is on its pool's trail or its own.
func (t *tap) next(lane *index.Lane, pooled *trail) (*trail, *index.Page, index.Key) {
	p, k := pooled.next(lane)
	if len(t.trails) > 0 {
		if own, page, key := t.nextAside(lane, pooled); page != nil && (p == nil || key < k) {
			return own, page, key
		}
	}
	return pooled, p, k
}

type finding uint8

const (
	undecided finding = iota // the queue will be woken when there is more to go on
	unwanted
	wanted
)

// examine decides whether a message is for a tap, and removes it if it is for nobody.
func (l *Leader) examine(t *tap, from *trail, p *index.Page, k index.Key) ([]byte, finding) {
	q, browser := t.queue, t.consumer.Browser
	if !l.inTime(q) || !l.warm(q, p) {
		return nil, undecided
	}
	ref := p.Ref(k)
	if ref.Due != 0 && ref.Due <= l.now {
		if !browser {
			if l.entryFull() {
				l.wake(q)
				return nil, undecided
			}
			l.expire(q, p, k)
		}
		return nil, unwanted
	}
	switch {
	case browser:
	case ref.Group != 0 && (!l.widenGroup(q, p, k) || !l.countInherited(q)):
		return nil, undecided
	case from != t.pool.trail(k.Lane()) && !t.owns(ref), ref.Group != 0 && !t.mayTake(ref, k):
		return nil, unwanted
	}
	data := l.body(q, p, k, t.readAhead(k >= from.cursor))
	switch {
	case data == nil:
		return nil, undecided
	case ref.Flags&index.Unfiltered != 0 && !l.sift(q, p, k, data):
		return nil, unwanted
	case t.selector != nil && (!l.readOffer(q, p, k, data) || !t.selector.Matches(&l.offering)):
		return nil, unwanted
	}
	return data, wanted
}

// readOffer decodes a message into l.offering for selectors to judge, and reports whether it could.
func (l *Leader) readOffer(q *queue, p *index.Page, k index.Key, data []byte) bool {
	if l.offering.Decode(data) != nil {
		return false
	}
	if mark, delivered := history(q.Lane(k.Lane()), p, k); delivered {
		l.offering.Returns = max(mark.Deliveries, 1)
	}
	return true
}

// readAhead is how many bodies are worth loading for a tap at once.
func (t *tap) readAhead(searching bool) int {
	if t.selector != nil && searching {
		return maxReadAhead
	}
	return int(min(max(t.consumer.limit-t.consumer.sent, minReadAhead), maxReadAhead))
}

func (l *Leader) deliver(t *tap, lane *index.Lane, p *index.Page, k index.Key, data []byte) {
	q, c, ref := t.queue, t.consumer, p.Ref(k)
	if ref.Pos != 0 && q.role != asFeed {
		q.pace++
		if k >= lane.Lease {
			l.leaseFrom(q, lane, k)
		}
	}
	lane.Delivered = max(lane.Delivered, k+1)
	q.hold(p, k, c)
	if ref.Group != 0 && q.role != asFeed {
		l.assignGroup(ref, k, t)
	}
	l.log.Count(q.Queue, state.Dispatched, 1)
	if l.hand(t, lane, p, k, data) {
		l.log.Count(q.Queue, state.Redelivered, 1)
	}
}

// hand writes the delivery to the outbox, and reports whether it is a redelivery.
func (l *Leader) hand(t *tap, lane *index.Lane, p *index.Page, k index.Key, data []byte) bool {
	q, c := t.queue, t.consumer
	c.sent, c.sentBytes = c.sent+1, c.sentBytes+uint64(len(data))
	c.progress.Delivered++
	var event *link.Event
	event, c.gate = l.emit(c.edge, max(c.gate, q.gate, p.Ref(k).Pos))
	event.Kind, event.ID, event.Tag, event.Data = link.Deliver, c.id, link.Tag{Queue: q.ID, Key: uint64(k)}, data
	if q.virtual {
		event.From = q.address
	}
	if q.role != asFeed && (p.Marks != nil || k < lane.Suspect) {
		var mark index.Mark
		mark, event.Redelivered = history(lane, p, k)
		event.Count = uint64(mark.Deliveries)
	}
	return event.Redelivered
}

// history is what is known of a message's earlier deliveries.
func history(lane *index.Lane, p *index.Page, k index.Key) (mark index.Mark, delivered bool) {
	mark, delivered = p.Marks[k]
	if !delivered && k < lane.Suspect {
		return index.Mark{Attempts: link.Attempts{Deliveries: 1}}, true
	}
	return mark, delivered
}
