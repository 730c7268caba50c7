package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
)

// beginBrowse lets a browser begin, unless one of its queues is between shards, where it would miss messages. Home
// calls it again when that has arrived, and moves no queue that has a browser.
func (ds *dispatcher) beginBrowse(c *consumer) {
	if !c.Browser || c.browsing || len(c.unvisited) > 0 ||
		slices.ContainsFunc(c.receivers, func(r *receiver) bool { return ds.site.isMoving(r.queue) }) {
		return
	}
	c.browsing = true
	for _, r := range c.receivers {
		ds.consumers.openReceiver(r)
	}
}

func (ds *dispatcher) browse(r *receiver) {
	if !r.consumer.browsing || r.finished {
		return
	}
	for _, end := range r.consumer.ends[r] {
		if end == 0 {
			continue
		}
		lane, own := r.queue.Lane(end.Lane()), r.lane(end.Lane())
		for p, k := lane.Seek(own.key, false); p != nil && k < end; p, k = lane.Seek(k+1, false) {
			if !r.ready() {
				return
			}
			data, found := ds.examine(r, own, p, k)
			if found == undecided {
				return
			}
			own.pass(k)
			if found == wanted {
				ds.hand(r, lane, p, k, data)
			}
		}
	}
	r.finished = true
	delete(r.consumer.ends, r)
	ds.endBrowse(r.consumer)
}

func (ds *dispatcher) endBrowse(c *consumer) {
	if c.browsed || c.closing || !c.browsing {
		return
	}
	for _, r := range slices.Backward(c.receivers) { // The last is likely to finish last.
		if !r.finished {
			return
		}
	}
	c.browsed = true
	ds.tell(c.edge, link.Event{Kind: link.Browsed, ID: c.id})
	ds.site.endBrowse(c)
}

// isBrowsed reports whether a browser has yet to see all of a queue, on whichever shard that is.
func (q *queue) isBrowsed() bool { return slices.ContainsFunc(q.browsers, (*receiver).stillBrowsing) }

func (r *receiver) stillBrowsing() bool {
	return !r.finished || r.elsewhere
}
