package dispatch

import (
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message/trace"
	"github.com/sluicemq/sluice/internal/waits"
)

// offer delivers the next message that a receiver with credit can take, if there is one.
func (ds *dispatcher) offer(r *receiver) finding {
	q := r.queue
	if q.balancer.gathering && r.pool.newcomer() {
		return undecided
	}
	for _, lane := range q.Lanes {
		pooled := r.pool.lane(lane.Number)
		for from, p, k := r.next(lane, pooled); p != nil; from, p, k = r.next(lane, pooled) {
			if q.unclaimed > 0 && k < lane.Suspect || k > q.balancer.unmatched && r.selector != nil {
				q.stalled = true
				return undecided
			}
			data, found := ds.examine(r, from, p, k)
			if found == undecided {
				return undecided
			}
			from.pass(k)
			if found == wanted {
				ds.deliver(r, lane, p, k, data)
				return wanted
			}
		}
	}
	return unwanted
}

// ready reports whether a receiver has credit. If not, it will be enlisted again when it has.
func (r *receiver) ready() bool {
	c := r.consumer
	if c.hasCredit() {
		return true
	}
	if !r.waiting {
		r.waiting = true
		c.waiting = append(c.waiting, r)
	}
	return false
}

// next finds a receiver's first message in a lane, and says whether that is on its pool's cursor or its own.
func (r *receiver) next(lane *index.Lane, pooled *laneCursor) (*laneCursor, *index.Page, index.Key) {
	p, k := pooled.next(lane)
	if len(r.lanes) > 0 {
		if own, page, key := r.nextAside(lane, pooled); page != nil && (p == nil || key < k) {
			return own, page, key
		}
	}
	return pooled, p, k
}

type finding uint8

const (
	undecided finding = iota // The queue will be woken when the question can be decided.
	unwanted
	wanted
)

// examine decides whether a message is for a receiver, and removes it if it is for nobody.
func (ds *dispatcher) examine(r *receiver, from *laneCursor, p *index.Page, k index.Key) ([]byte, finding) {
	q, browser := r.queue, r.consumer.Browser
	if !ds.agenda.inTime(q) || !ds.loader.warm(q, p) {
		return nil, undecided
	}
	ref := p.Ref(k)
	if ref.Due != 0 && ref.Due <= ds.now {
		if !browser {
			if ds.entryFull() {
				ds.agenda.wake(q)
				return nil, undecided
			}
			ds.sweeper.expire(q, p, k)
		}
		return nil, unwanted
	}
	switch {
	case browser:
	case ref.Group != 0 && (!ds.widenGroup(q, p, k) || !ds.settler.countInherited(q)):
		return nil, undecided
	case from != r.pool.lane(k.Lane()) && !r.owns(ref):
		return nil, unwanted
	case ref.Group != 0 && !r.mayTake(ref):
		r.leaveToOwner(ref, k)
		return nil, unwanted
	}
	data := ds.loader.body(q, p, k, r.readAhead(k >= from.key))
	if data == nil {
		return nil, undecided
	}
	if ref.Flags&index.Unfiltered != 0 {
		if kept := ds.sweeper.applyFilter(q, p, k, data); !kept {
			return nil, unwanted
		}
	}
	if r.selector != nil {
		if read := ds.readOffer(q, p, k, data); !read || !r.selector.Matches(&ds.offering) {
			return nil, unwanted
		}
	}
	return data, wanted
}

// readOffer decodes a message into l.offering for selectors to judge, and reports whether it could.
func (ds *dispatcher) readOffer(q *queue, p *index.Page, k index.Key, data []byte) bool {
	if ds.offering.Decode(data) != nil {
		return false
	}
	if mark, delivered := history(q.Lane(k.Lane()), p, k); delivered {
		ds.offering.Returns = max(mark.Deliveries, 1)
	}
	return true
}

// readAhead is how many bodies are worth loading for a receiver at once.
func (r *receiver) readAhead(searching bool) int {
	if r.selector != nil && searching {
		return maxReadAhead
	}
	return int(min(max(r.consumer.limit-r.consumer.sent, minReadAhead), maxReadAhead))
}

func (ds *dispatcher) deliver(r *receiver, lane *index.Lane, p *index.Page, k index.Key, data []byte) {
	q, c, ref := r.queue, r.consumer, p.Ref(k)
	logged, deferrable := ds.log.Len(), ds.deferrable
	if ref.Pos != 0 && q.role != asFeed {
		q.recent++
		if k >= lane.Lease {
			ds.leases.leaseFrom(q, lane, k)
		}
	}
	lane.Delivered = max(lane.Delivered, k+1)
	q.hold(p, k, c)
	if ref.Group != 0 && q.role != asFeed {
		ds.assignGroup(ref, k, r)
	}
	ds.log.Count(q.Queue, state.Dispatched, 1)
	ds.tracer.note(q, k, c.connection, trace.Step{Message: ref.Trace, Event: trace.Delivered})
	if ds.hand(r, lane, p, k, data) {
		ds.log.Count(q.Queue, state.Redelivered, 1)
	} else if ref.Handed == 0 { // Otherwise a consumer has given it back unseen.
		q.noteWait(waits.Delivery, ds.now-ref.Time, ds.now)
	}
	ref.Handed = uint32(ds.now)
	if q.advisories { // A listener must not make a connection cost the sync that its client was spared.
		ds.deferSince(logged, deferrable)
	}
}

// hand writes the delivery to the outbox, and reports whether it is a redelivery.
func (ds *dispatcher) hand(r *receiver, lane *index.Lane, p *index.Page, k index.Key, data []byte) bool {
	q, c := r.queue, r.consumer
	c.sent++
	c.sentBytes += uint64(len(data))
	c.progress.Delivered++
	after := max(c.gate, q.gate)
	if pos := p.Ref(k).Pos; pos != 0 {
		after = max(after, pos, c.loggedAt)
	}
	var event *link.Event
	event, c.gate = ds.emit(c.edge, after)
	if c.gate >= ds.committed && c.connection != nil { // No answer may overtake it.
		c.connection.awaits = max(c.connection.awaits, c.gate)
	}
	event.Kind = link.Deliver
	event.ID = c.id
	event.Tag = link.Tag{Queue: q.ID, Key: uint64(k)}
	event.Data = data
	if q.virtual {
		event.From = q.address
	}
	if q.role == asFeed {
		event.Count = number(ds.tracer.follows(p.Ref(k).Trace))
	} else if p.Marks != nil || k < lane.Suspect {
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
