package dispatch

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/engine/selector"
)

// pool is the taps of a queue that read it on the same terms. They share one place, and wait in line.
type pool struct {
	place
	terms       terms
	selector    *selector.Selector
	first, last *tap // the line, which those without credit leave when their turn comes
	members     int
	departed    int // taps that have gone, and may still be in the line

	active   bool   // it is in dealer.active
	since    uint64 // when the first in line was last served, which orders the active pools
	scouting bool   // it looks through the queue itself
	outrun   bool   // it scouts because it was told of more than it could remember
	listed   bool   // it is in dealer.scouts
}

func (p *pool) line(t *tap) {
	if t.inLine {
		return
	}
	t.inLine = true
	if p.last == nil {
		p.first = t
	} else {
		p.last.behind = t
	}
	p.last = t
}

func (p *pool) shift() {
	t := p.first
	p.first = t.behind
	if p.first == nil {
		p.last = nil
	}
	t.inLine, t.behind = false, nil
}

// closeRanks takes the taps that have gone out of the line.
func (p *pool) closeRanks() {
	t := p.first
	p.first, p.last, p.departed = nil, nil, 0
	for t != nil {
		next := t.behind
		t.inLine, t.behind = false, nil
		if !t.gone {
			p.line(t)
		}
		t = next
	}
}

// join adds a tap to the pool for its terms.
func (q *queue) join(t *tap, on terms) {
	if q.dealer == nil {
		q.dealer = &dealer{unsorted: told}
		q.dealer.scout(&q.dealer.plain)
	}
	d := q.dealer
	t.pool, t.start = q.poolFor(on, t.selector), told
	t.pool.members++
	d.turns++
	t.served = d.turns
	t.enlist()
}

func (q *queue) poolFor(on terms, compiled *selector.Selector) *pool {
	d := q.dealer
	if compiled == nil && on.priority == 0 {
		return &d.plain
	}
	if p := d.selective[on.key()]; p != nil {
		return p
	}
	p := &pool{terms: on, selector: compiled}
	put(&d.selective, on.key(), p)
	d.scout(p)
	if d.sorter != nil {
		d.sorter.pools.Add(compiled, p)
	} else if len(d.selective) > sortAbove {
		q.startSorting()
	}
	return p
}

// part takes out a tap that is no longer among the queue's.
func (q *queue) part(t *tap) {
	d, p := q.dealer, t.pool
	t.gone = true
	if len(q.taps) == 0 {
		q.dealer = nil
		return
	}
	d.disown(t)
	p.members, p.departed = p.members-1, p.departed+1
	if p.departed > p.members {
		p.closeRanks()
	}
	if p.members == 0 && p != &d.plain {
		delete(d.selective, p.terms.key())
		p.scouting = false
		if d.sorter != nil {
			d.sorter.pools.Remove(p)
		}
	}
}

// scout has a pool look for new messages at each dispatch.
func (d *dealer) scout(p *pool) {
	p.scouting = true
	if !p.listed {
		p.listed, d.scouts = true, append(d.scouts, p)
	}
}

func (d *dealer) pruneScouts() {
	d.scouts = slices.DeleteFunc(d.scouts, func(p *pool) bool {
		p.listed = p.scouting
		return !p.scouting
	})
}

// rewind has every consumer look at the whole queue again.
func (d *dealer) rewind() {
	d.plain.place = place{}
	for _, p := range sortedValues(d.selective) {
		p.place = place{}
		d.scout(p)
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
