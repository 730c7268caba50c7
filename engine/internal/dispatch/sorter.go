package dispatch

import "github.com/sluicemq/sluice/engine/selector"

// sortAbove is the number of different selectors on a queue past which they share one reading of it.
const sortAbove = 3

// sorter reads each new or returned message of a queue once, and tells the pools that select it. A pool follows
// the sorter once it has caught up with the queue, and for as long as it can remember what it is told.
type sorter struct {
	place
	pools   selector.Index[*pool]
	matched []*pool
}

func (q *queue) startSorting() {
	s := &sorter{}
	for _, lane := range q.Lanes {
		s.trail(lane.Number).cursor = lane.Next // no pool follows yet
	}
	for _, p := range sortedValues(q.dealer.selective) {
		s.pools.Add(p.selector, p)
	}
	q.dealer.sorter = s
}

// follow is for a pool that has nothing left to look at, or will be told of it all.
func (d *dealer) follow(p *pool) {
	if d.sorter != nil && p.selector != nil && p.scouting {
		p.place, p.scouting, p.outrun = place{start: told}, false, false
	}
}

func (p *pool) newcomer() bool { return p.scouting && p.selector != nil && !p.outrun }

// gather has the sorter read the queue again when that spares several pools a reading each. It first finishes the
// reading that is under way, or those who follow it might never get a new message.
func (d *dealer) gather() {
	newcomers := 0
	for _, p := range d.scouts {
		newcomers += int(number(p.newcomer()))
	}
	d.gathering = newcomers > sortAbove
	if !d.gathering || d.unsorted != told {
		return
	}
	for _, p := range d.scouts {
		if p.newcomer() {
			d.follow(p)
		}
	}
	d.sorter.place, d.gathering = place{}, false
}

func (l *Leader) sort(q *queue) {
	d, s := q.dealer, q.dealer.sorter
	if s == nil {
		return
	}
	d.gather()
	share := shareAmong(len(d.selective))
	for _, lane := range q.Lanes {
		trail := s.trail(lane.Number)
		for page, k := trail.next(lane); page != nil; page, k = trail.next(lane) {
			var data []byte
			if l.inTime(q) && l.warm(q, page) {
				data = l.body(q, page, k, maxReadAhead)
			}
			if data == nil {
				d.unsorted = k
				return
			}
			trail.pass(k)
			if !l.readOffer(q, page, k, data) {
				continue
			}
			s.matched = s.pools.Match(s.matched[:0], &l.offering)
			for _, p := range s.matched {
				d.activate(p)
				if p.trail(lane.Number).remember(k, share) {
					p.outrun = true
					d.scout(p)
				}
			}
		}
	}
	d.unsorted = told
	if d.gathering {
		l.wake(q)
	}
}
