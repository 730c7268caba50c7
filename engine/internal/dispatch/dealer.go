package dispatch

import (
	"container/heap"

	"github.com/sluicemq/sluice/engine/internal/index"
)

// dealer decides which of a queue's consumers is offered a message next: of those with the highest priority, the one
// that has waited longest. It looks
// only at those that may have both credit and something to take, so a delivery costs the same however many there are.
type dealer struct {
	plain     pool
	selective map[string]*pool // the others, by the key of their terms
	scouts    []*pool          // those that no sorter tells of new messages
	active    pools            // those that may have something to take
	turns     uint64

	sorter    *sorter
	unsorted  index.Key // the first message that the sorter has yet to see
	gathering bool      // the newcomers among the pools wait for its next reading

	groups map[uint64]*group
	owned  int    // the groups whose owner is still there
	called []*tap // owners for whom messages have been put aside
}

// enlist is for a tap that is new, or has credit again.
func (t *tap) enlist() {
	if t.pool == nil || t.gone {
		return
	}
	d := t.queue.dealer
	t.pool.line(t)
	d.activate(t.pool)
	if len(t.trails) > 0 {
		d.call(t)
	}
}

func (d *dealer) activate(p *pool) {
	if !p.active && p.first != nil {
		p.active, p.since = true, p.first.served
		heap.Push(&d.active, p)
	}
}

// dispatch deals a queue's messages out to its consumers.
func (l *Leader) dispatch(q *queue) {
	q.stalled = q.span != nil
	l.turns.renew()
	for _, t := range q.browsers {
		l.browse(t)
	}
	l.turns.renew()
	d := q.dealer
	switch {
	case d == nil || !q.here() || q.paused || q.catchingUp():
	case q.exclusive != nil:
		d.unsorted, d.gathering = told, false // no pool follows the sorter
		for found := wanted; found == wanted && q.free() > 0 && q.exclusive.ready(); {
			found = l.offer(q.exclusive)
		}
	case q.free() > 0:
		l.sort(q)
		l.turns.renew()
		d.pruneScouts()
		for _, p := range d.scouts {
			d.activate(p)
		}
		l.deal(q)
	case d.sorter != nil:
		for _, p := range d.scouts {
			d.follow(p)
		}
		d.pruneScouts()
	}
	l.afterDealing(q)
}

func (l *Leader) deal(q *queue) {
	d := q.dealer
	var waitingPools []*pool // for a load, like the owners
	var waitingOwners []*tap
	for q.free() > 0 && len(d.called)+len(d.active) > 0 && !l.turns.over {
		if last := len(d.called) - 1; last >= 0 {
			t := d.called[last]
			t.called, d.called[last], d.called = false, nil, d.called[:last]
			if l.serveOwner(t) == undecided {
				waitingOwners = append(waitingOwners, t)
			}
		} else if p := d.active[0]; l.serveFirst(d, p) == undecided {
			waitingPools = append(waitingPools, p)
		}
	}
	for _, p := range waitingPools {
		d.activate(p)
	}
	for _, t := range waitingOwners {
		d.call(t)
	}
}

// serveFirst gives the first in line of the first active pool its turn.
func (l *Leader) serveFirst(d *dealer, p *pool) (found finding) {
	switch t := p.first; {
	case t == nil:
		found = unwanted
	case t.gone || !t.ready():
		found = unwanted
		p.shift()
	default:
		found = l.offer(t)
		if found != wanted {
			heap.Pop(&d.active)
			if found == unwanted {
				d.follow(p)
			}
			return found
		}
		d.turns++
		t.served = d.turns
		p.shift()
		p.line(t)
	}
	if p.first == nil {
		heap.Pop(&d.active)
	} else if p.since = p.first.served; len(d.active) > 1 {
		heap.Fix(&d.active, 0)
	}
	return found
}

// reoffer has the consumers look again at a message that has come back.
func (l *Leader) reoffer(q *queue, k index.Key) {
	if d := q.dealer; d != nil {
		for _, p := range d.scouts {
			share := shareAmong(len(d.selective))
			if p.selector == nil && d.owned == 0 {
				share = 0 // it has passed nothing that is free, so going back costs little
			}
			if p.scouting {
				p.trail(k.Lane()).remember(k, share)
			}
		}
		if d.sorter != nil {
			d.sorter.trail(k.Lane()).remember(k, maxShare)
		}
	}
	l.wake(q)
}
