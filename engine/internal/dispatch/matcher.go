package dispatch

import "github.com/sluicemq/sluice/engine/selector"

// matchAbove is the number of different selectors on a queue past which they share one reading of it.
const matchAbove = 3

// matcher reads each new or returned message of a queue once, and tells the pools that select it. A pool follows the
// matcher once it has caught up with the queue, and for as long as it can remember what it is told.
type matcher struct {
	cursor
	pools   selector.Index[*pool]
	matched []*pool
}

func (q *queue) startMatching() {
	s := &matcher{}
	for _, lane := range q.Lanes {
		s.lane(lane.Number).key = lane.Next // No pool follows yet.
	}
	for _, p := range sortedValues(q.balancer.selective) {
		s.pools.Add(p.selector, p)
	}
	q.balancer.matcher = s
}

// follow has the matcher take over for a pool that has nothing left to look at.
func (d *balancer) follow(p *pool) {
	if d.matcher != nil && p.selector != nil && p.scanning {
		p.cursor = cursor{start: noScan}
		p.scanning = false
		p.overflowed = false
	}
}

func (p *pool) newcomer() bool { return p.scanning && p.selector != nil && !p.overflowed }

// gather has the matcher read the queue again when that spares several pools a reading each. It first finishes the
// reading that is under way, or those who follow it might never get a new message.
func (d *balancer) gather() {
	newcomers := 0
	for _, p := range d.scanners {
		newcomers += int(number(p.newcomer()))
	}
	d.gathering = newcomers > matchAbove
	if !d.gathering || d.unmatched != noScan {
		return
	}
	for _, p := range d.scanners {
		if p.newcomer() {
			d.follow(p)
		}
	}
	d.matcher.cursor = cursor{}
	d.gathering = false
}

func (ds *dispatcher) match(q *queue) {
	d, s := q.balancer, q.balancer.matcher
	if s == nil {
		return
	}
	d.gather()
	share := shareAmong(len(d.selective))
	for _, lane := range q.Lanes {
		own := s.lane(lane.Number)
		for page, k := own.next(lane); page != nil; page, k = own.next(lane) {
			var data []byte
			if ds.agenda.inTime(q) && ds.loader.warm(q, page) {
				data = ds.loader.body(q, page, k, maxReadAhead)
			}
			if data == nil {
				d.unmatched = k
				return
			}
			own.pass(k)
			if !ds.readOffer(q, page, k, data) {
				continue
			}
			s.matched = s.pools.Match(s.matched[:0], &ds.offering)
			for _, p := range s.matched {
				d.activate(p)
				if p.lane(lane.Number).remember(k, share) {
					p.overflowed = true
					d.startScan(p)
				}
			}
		}
	}
	d.unmatched = noScan
	if d.gathering {
		ds.agenda.wake(q)
	}
}
