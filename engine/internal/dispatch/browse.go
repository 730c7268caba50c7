package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
)

// beginBrowse lets a browser begin, unless one of its queues is between shards, where it would miss messages. Home
// calls it again when that has arrived, and moves no queue that has a browser.
func (l *Leader) beginBrowse(c *consumer) {
	if !c.Browser || c.browsing || len(c.untapped) > 0 ||
		l.atHome() && slices.ContainsFunc(c.taps, func(t *tap) bool { return t.queue.inTransit() }) {
		return
	}
	c.browsing = true
	for _, t := range c.taps {
		l.openTap(t)
	}
}

func (l *Leader) browse(t *tap) {
	if !t.consumer.browsing || t.finished {
		return
	}
	for _, end := range t.consumer.ends[t] {
		if end == 0 {
			continue
		}
		lane, own := t.queue.Lane(end.Lane()), t.trail(end.Lane())
		for p, k := lane.Seek(own.cursor, false); p != nil && k < end; p, k = lane.Seek(k+1, false) {
			if !t.ready() {
				return
			}
			data, found := l.examine(t, own, p, k)
			if found == undecided {
				return
			}
			own.pass(k)
			if found == wanted {
				l.hand(t, lane, p, k, data)
			}
		}
	}
	t.finished = true
	delete(t.consumer.ends, t)
	l.endBrowse(t.consumer)
}

func (l *Leader) endBrowse(c *consumer) {
	if c.browsed || c.closed || !c.browsing {
		return
	}
	for _, t := range slices.Backward(c.taps) { // the last is likely to finish last
		if !t.finished {
			return
		}
	}
	c.browsed = true
	l.tell(c.edge, link.Event{Kind: link.Browsed, ID: c.id})
}
