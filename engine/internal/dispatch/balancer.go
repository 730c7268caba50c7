package dispatch

import (
	"container/heap"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/message"
)

// balancer decides which of a queue's consumers is offered a message next: of those with the highest priority, the one
// that has waited longest. It looks
// only at those that may have both credit and something to take, so a delivery costs the same however many there are.
type balancer struct {
	plain     pool
	selective map[string]*pool // the pools with a selector or a priority, by the key of their terms
	scanners  []*pool          // the pools that look through the queue themselves, because no matcher tells them of new messages
	active    pools            // the pools that may have something to take
	turns     uint64

	matcher   *matcher
	unmatched index.Key // the first message that the matcher has yet to see, or noScan
	gathering bool      // New pools are waiting for the matcher to read the queue again.

	groups map[uint64]*group
	owned  int         // the number of groups whose owner is still attached
	called []*receiver // the group owners for whom messages have been put aside
}

// dispatcher delivers the messages of queues to the consumers that have credit for them.
type dispatcher struct {
	*term
	agenda    *agenda
	cohorts   *cohorts
	consumers *consumers
	leases    *leases
	loader    *loader
	settler   *settler
	site      site
	sweeper   *sweeper
	tracer    *tracer
	votes     *votes

	credited []*consumer     // the consumers that have new credit, and receivers that wait for it
	draining []*consumer     // the consumers that wait for Drained
	offering message.Message // the message that selectors are judging; decoding into it allocates nothing
}

// enlist puts a receiver in line, when it is new or has credit again.
func (r *receiver) enlist() {
	if r.pool == nil || r.gone {
		return
	}
	d := r.queue.balancer
	r.pool.line(r)
	d.activate(r.pool)
	if len(r.lanes) > 0 {
		d.call(r)
	}
}

func (d *balancer) activate(p *pool) {
	if !p.active && p.first != nil {
		p.active = true
		p.since = p.first.served
		heap.Push(&d.active, p)
	}
}

// dispatch delivers a queue's messages to its browsers and consumers, for one turn.
func (ds *dispatcher) dispatch(q *queue) {
	if q.stalled && q.offers > 0 {
		ds.turns.callAgain() // The consumers that have kept it among their offers can go on.
	}
	q.stalled = q.span != nil || q.halts > 0
	ds.turns.renew()
	for _, r := range q.browsers {
		ds.browse(r)
	}
	ds.turns.renew()
	d := q.balancer
	switch {
	case d == nil || !q.here() || q.paused || q.halts > 0 || q.catchingUp():
	case q.exclusive != nil:
		// No pool follows the matcher while one consumer is exclusive.
		d.unmatched = noScan
		d.gathering = false
		for found := wanted; found == wanted && q.free() > 0 && q.exclusive.ready(); {
			found = ds.offer(q.exclusive)
		}
	case q.free() > 0:
		ds.match(q)
		ds.turns.renew()
		d.pruneScanners()
		for _, p := range d.scanners {
			d.activate(p)
		}
		ds.balance(q)
	case d.matcher != nil:
		for _, p := range d.scanners {
			d.follow(p)
		}
		d.pruneScanners()
	}
	ds.cohorts.afterDispatch(q)
	if q.withheld {
		ds.site.referWithheld(q)
	}
}

func (ds *dispatcher) balance(q *queue) {
	d := q.balancer
	var waitingPools []*pool // These pools and owners are waiting for a load.
	var waitingOwners []*receiver
	for q.free() > 0 && len(d.called)+len(d.active) > 0 && !ds.turns.over {
		if last := len(d.called) - 1; last >= 0 {
			r := d.called[last]
			r.called = false
			d.called[last] = nil
			d.called = d.called[:last]
			if ds.serveOwner(r) == undecided {
				waitingOwners = append(waitingOwners, r)
			}
		} else if p := d.active[0]; ds.serveFirst(d, p) == undecided {
			waitingPools = append(waitingPools, p)
		}
	}
	for _, p := range waitingPools {
		d.activate(p)
	}
	for _, r := range waitingOwners {
		d.call(r)
	}
}

// serveFirst gives the first in line of the first active pool its turn.
func (ds *dispatcher) serveFirst(d *balancer, p *pool) (found finding) {
	switch r := p.first; {
	case r == nil:
		found = unwanted
	case r.gone || !r.ready():
		found = unwanted
		p.shift()
	default:
		found = ds.offer(r)
		if found != wanted {
			heap.Pop(&d.active)
			if found == unwanted {
				d.follow(p)
			}
			return found
		}
		d.turns++
		r.served = d.turns
		p.shift()
		p.line(r)
	}
	if p.first == nil {
		heap.Pop(&d.active)
		return found
	}
	p.since = p.first.served
	if len(d.active) > 1 {
		heap.Fix(&d.active, 0)
	}
	return found
}

// reoffer has the consumers look again at a message that has come back.
func (ds *dispatcher) reoffer(q *queue, k index.Key) {
	ds.consumers.offerToStanding(q)
	if d := q.balancer; d != nil {
		for _, p := range d.scanners {
			share := shareAmong(len(d.selective))
			if p.selector == nil && d.owned == 0 {
				share = 0 // The pool has passed no free message, so going back costs little.
			}
			if p.scanning {
				p.lane(k.Lane()).remember(k, share)
			}
		}
		if d.matcher != nil {
			d.matcher.lane(k.Lane()).remember(k, maxShare)
		}
	}
	ds.agenda.wake(q)
}
