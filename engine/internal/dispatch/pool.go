package dispatch

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/engine/selector"
)

// pool is the receivers of a queue that read it on the same terms. They share one cursor, and wait in line.
type pool struct {
	cursor
	terms       terms
	selector    *selector.Selector
	first, last *receiver // the line, which those without credit leave when their turn comes
	members     int
	departed    int // receivers that have gone, and may still be in the line

	active     bool   // It is among the balancer's active pools.
	since      uint64 // when the first in line was last served, which orders the active pools
	scanning   bool   // It looks through the queue itself.
	overflowed bool   // It scans because it was told of more messages than it could remember.
	listed     bool   // It is among the balancer's scanners.
}

func (p *pool) line(r *receiver) {
	if r.inLine {
		return
	}
	r.inLine = true
	if p.last == nil {
		p.first = r
	} else {
		p.last.behind = r
	}
	p.last = r
}

func (p *pool) shift() {
	r := p.first
	p.first = r.behind
	if p.first == nil {
		p.last = nil
	}
	r.inLine = false
	r.behind = nil
}

// compact takes the receivers that have gone out of the line.
func (p *pool) compact() {
	r := p.first
	p.first = nil
	p.last = nil
	p.departed = 0
	for r != nil {
		next := r.behind
		r.inLine = false
		r.behind = nil
		if !r.gone {
			p.line(r)
		}
		r = next
	}
}

// join adds a receiver to the pool for its terms.
func (q *queue) join(r *receiver, on terms) {
	if q.balancer == nil {
		q.balancer = &balancer{unmatched: noScan}
		q.balancer.startScan(&q.balancer.plain)
	}
	d := q.balancer
	r.pool = q.poolFor(on, r.selector)
	r.start = noScan
	r.pool.members++
	d.turns++
	r.served = d.turns
	r.enlist()
}

func (q *queue) poolFor(on terms, compiled *selector.Selector) *pool {
	d := q.balancer
	if compiled == nil && on.priority == 0 {
		return &d.plain
	}
	if p := d.selective[on.key()]; p != nil {
		return p
	}
	p := &pool{terms: on, selector: compiled}
	put(&d.selective, on.key(), p)
	d.startScan(p)
	if d.matcher != nil {
		d.matcher.pools.Add(compiled, p)
	} else if len(d.selective) > matchAbove {
		q.startMatching()
	}
	return p
}

// leave takes out a receiver that is no longer among the queue's.
func (q *queue) leave(r *receiver) {
	d, p := q.balancer, r.pool
	r.gone = true
	if len(q.receivers) == 0 {
		q.balancer = nil
		return
	}
	d.disown(r)
	p.members--
	p.departed++
	if p.departed > p.members {
		p.compact()
	}
	if p.members == 0 && p != &d.plain {
		delete(d.selective, p.terms.key())
		p.scanning = false
		if d.matcher != nil {
			d.matcher.pools.Remove(p)
		}
	}
}

// startScan has a pool look for new messages at each dispatch.
func (d *balancer) startScan(p *pool) {
	p.scanning = true
	if !p.listed {
		p.listed = true
		d.scanners = append(d.scanners, p)
	}
}

func (d *balancer) pruneScanners() {
	d.scanners = slices.DeleteFunc(d.scanners, func(p *pool) bool {
		p.listed = p.scanning
		return !p.scanning
	})
}

// rewind has every consumer look at the whole queue again.
func (d *balancer) rewind() {
	d.plain.cursor = cursor{}
	for _, p := range sortedValues(d.selective) {
		p.cursor = cursor{}
		d.startScan(p)
	}
}

// pools is a heap, by priority and then by how long the first in each line has waited.
type pools []*pool

func (h pools) Len() int      { return len(h) }
func (h pools) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *pools) Push(x any)   { *h = append(*h, x.(*pool)) }

func (h pools) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(h[j].terms.priority, h[i].terms.priority), cmp.Compare(h[i].since, h[j].since)) < 0
}

func (h *pools) Pop() any {
	last := len(*h) - 1
	(*h)[last].active, (*h)[last], *h = false, nil, (*h)[:last]
	return nil
}
