package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/message"
)

// A wildcard consumer may cover tens of thousands of queues, and a receiver for each would take too much memory. So
// past eagerReceivers, it is attached to a queue only while that is in use. Until then it stands by: the queue lists it,
// and offers itself when it has a message. The consumer takes up its offers in order, whenever it has credit.
const (
	eagerReceivers = 256
	// standByAfter is for how many milliseconds a queue must be empty before such consumers are detached again.
	standByAfter = 1000
	// offersAtOnce is for how many of a consumer's offers the disk is read at a time.
	offersAtOnce = maxLoads
)

// standby is the wildcard consumers that cover a queue without being attached to it.
type standby struct {
	standing []*consumer // They have yet to be offered the queue. Some may have closed.
	offers   int         // the number of consumers that have the queue among their offers
	watched  bool        // It is listed among the queues to detach from when they are idle.
}

// mayStandBy leaves out the consumers that must be attached to take precedence over others, or to browse.
func (c *consumer) mayStandBy() bool {
	return len(c.receivers) > eagerReceivers && len(c.Sources) == 1 && !c.Browser && !c.Exclusive && c.Priority <= 0
}

// cover connects a consumer with a queue that it reads, by attaching it or by having it stand by.
func (cs *consumers) cover(c *consumer, d *queue) {
	if _, attached := findReceiver(d.receivers, c); attached {
		return
	}
	switch {
	case !c.mayStandBy() || d.phase != hosted && d.phase != away || d.hasSuspects():
		cs.attach(c, d)
	case d.phase == away && !slices.Contains(c.shards, d.host): // One receiver is enough to send it to that shard.
		c.shards = append(c.shards, d.host)
		cs.attach(c, d)
	case d.here() && d.free() > 0:
		cs.offer(c, d)
	default:
		d.standBy(c)
	}
}

// hasSuspects reports whether a queue has messages that an edge may claim, for which its consumers must be attached.
func (q *queue) hasSuspects() bool {
	return q.Length > 0 && slices.ContainsFunc(q.Lanes, func(lane *index.Lane) bool {
		p, k := lane.Seek(0, false)
		return p != nil && k < lane.Suspect
	})
}

func (q *queue) standBy(c *consumer) {
	if len(q.standing) == cap(q.standing) {
		q.standing = slices.DeleteFunc(q.standing, func(other *consumer) bool { return other.closing })
	}
	q.standing = append(q.standing, c)
}

// standingBy counts the consumers that cover a queue without being attached to it.
func (q *queue) standingBy() int {
	n := q.offers
	for _, c := range q.standing {
		n += int(number(!c.closing))
	}
	return n
}

func (cs *consumers) offer(c *consumer, d *queue) {
	d.offers++
	c.offers = append(c.offers, d)
	cs.dispatcher.noteCredit(c)
}

// offerToStanding is for a queue that has just got a message, new or returned.
func (cs *consumers) offerToStanding(d *queue) {
	if !d.here() {
		return
	}
	for _, c := range d.standing {
		if !c.closing {
			cs.offer(c, d)
		}
	}
	d.standing = dropFirst(d.standing, len(d.standing))
}

// takeOffers goes through a consumer's offers for as long as it has credit. A message that is being read from disk
// has used no credit yet, so its queue stays among the offers. Otherwise every consumer would attach to every queue.
func (ds *dispatcher) takeOffers(c *consumer) (inTime bool) {
	for kept := 0; c.hasCredit() && kept < min(len(c.offers), offersAtOnce); {
		d := c.offers[kept]
		if !d.isSpokenFor() {
			if !ds.turns.step() {
				return false
			}
			if attached := ds.consumers.takeOffer(c, d); attached {
				ds.dispatch(d)
			}
		}
		if d.isSpokenFor() {
			kept++
			continue
		}
		d.offers--
		copy(c.offers[1:], c.offers[:kept])
		c.offers = dropFirst(c.offers, 1)
	}
	return true
}

// isSpokenFor reports whether a queue is waiting for the disk, and has a consumer attached for each of its messages.
func (q *queue) isSpokenFor() bool {
	return q.stalled && !q.gone && q.free() > 0 && q.free() <= int64(len(q.receivers))
}

// takeOffer attaches a consumer to a queue that was offered to it. If the queue has nothing left to deliver, the
// consumer stands by again instead.
func (cs *consumers) takeOffer(c *consumer, d *queue) (attached bool) {
	if _, already := findReceiver(d.receivers, c); already || d.gone {
		return false
	}
	if d.free() == 0 {
		d.standBy(c)
		return false
	}
	cs.attach(c, d)
	if !d.watched {
		d.watched = true
		cs.watched = append(cs.watched, d)
	}
	return true
}

// beginClosing keeps a consumer from being attached to any more queues.
func (c *consumer) beginClosing() {
	c.closing = true
	for _, d := range c.offers {
		d.offers--
	}
	c.offers = nil
}

// tick starts another look at the queues that consumers were attached to on demand.
func (cs *consumers) tick() { cs.due = len(cs.watched) }

// detachIdle goes on with that look for one turn, and has consumers stand by again at the queues that are idle.
func (cs *consumers) detachIdle() {
	for ; cs.due > 0 && cs.turns.step(); cs.due-- {
		d := cs.watched[0]
		cs.watched = dropFirst(cs.watched, 1)
		switch {
		case d.gone || d.phase != hosted:
			d.watched = false
		case d.Length > 0 || d.offers > 0 || cs.now-d.lastUsed < standByAfter || d.balancer != nil && d.balancer.owned > 0:
			cs.watched = append(cs.watched, d)
		default:
			d.watched = false
			for _, r := range slices.Clone(d.receivers) {
				if c := r.consumer; c.mayStandBy() && len(c.unvisited) == 0 {
					cs.detach(r)
					c.forget(r)
					d.standBy(c)
				}
			}
		}
	}
}

// attachWildcards connects a new consumer to the queues that its wildcards cover, and reports whether it has finished.
func (cs *consumers) attachWildcards(c *consumer) bool {
	for ; len(c.unvisited) > 0; c.unvisited = c.unvisited[1:] {
		if !cs.turns.step() {
			return false
		}
		if d := c.unvisited[0]; !d.gone && c.reads(d) {
			cs.cover(c, d)
		}
	}
	c.unvisited = nil
	cs.dispatcher.beginBrowse(c)
	return true
}

func (c *consumer) reads(d *queue) bool {
	return slices.ContainsFunc(c.Sources, func(source message.Address) bool { return reads(source, d.address) })
}

// attachListeners connects a queue that is new here, or is moving, with every consumer that reads it.
func (cs *consumers) attachListeners(d *queue) {
	if d.topic { // Its queue has only what it retains.
		return
	}
	d.standing = nil
	for _, c := range cs.reading(d.address) {
		switch {
		case !c.reads(d):
		case d.offers > 0 || len(c.unvisited) > 0: // It may be about to come to the queue, and must not be listed twice.
			cs.attach(c, d)
		default:
			cs.cover(c, d)
		}
	}
}
