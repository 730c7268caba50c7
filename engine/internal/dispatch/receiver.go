package dispatch

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/selector"
)

// receiver connects one consumer to one queue.
type receiver struct {
	consumer *consumer
	queue    *queue
	selector *selector.Selector
	cursor   // A browser has its position here, and a group's owner the messages that were put aside for it.

	pool   *pool
	behind *receiver // the next in the pool's line
	served uint64    // the balancer's count of turns when this receiver last had one
	index  int       // its position among its consumer's receivers
	groups int       // the number of groups that it owns

	inLine, called, waiting, gone bool
	finished                      bool // The browser has seen all of this queue.
	elsewhere                     bool // Home has sent the browser to the queue's shard, where it has yet to finish.
}

// attach connects a consumer to a queue, unless another of its sources has done so.
func (cs *consumers) attach(c *consumer, q *queue) {
	list := &q.receivers
	if c.Browser {
		list = &q.browsers
	}
	at, found := findReceiver(*list, c)
	if found || c.browsed || c.closing {
		return
	}
	r := &receiver{consumer: c, queue: q, index: len(c.receivers)}
	on := terms{priority: c.Priority}
	if q.role == asDestination { // A subscription's queue has applied the selector already.
		on, r.selector = c.onQueue()
	}
	if !c.Browser {
		q.join(r, on)
	}
	*list, c.receivers = slices.Insert(*list, at, r), append(c.receivers, r)
	if c.edge.resuming {
		q.unclaimed++
	}
	if c.Exclusive && !c.Browser {
		q.chooseExclusive()
	}
	cs.reaper.markTransient(r)
	if !c.Browser || c.browsing {
		cs.openReceiver(r)
	}
}

// openReceiver starts the deliveries through a receiver, here or on its queue's shard.
func (cs *consumers) openReceiver(r *receiver) {
	if r.consumer.Browser {
		put(&r.consumer.ends, r, r.queue.ends())
		r.elsewhere = !r.queue.here() && !cs.site.isRelay(r.queue)
	}
	if r.consumer.edge.port != nil {
		cs.site.refer(r)
	}
	cs.agenda.wake(r.queue)
}

func findReceiver(receivers []*receiver, c *consumer) (at int, found bool) {
	return slices.BinarySearchFunc(receivers, c.order, func(r *receiver, order uint64) int { return cmp.Compare(r.consumer.order, order) })
}

func (cs *consumers) detach(r *receiver) {
	q := r.queue
	if at, found := findReceiver(q.receivers, r.consumer); found {
		q.receivers = slices.Delete(q.receivers, at, at+1)
		q.leave(r)
	} else {
		q.browsers = without(q.browsers, r)
	}
	if r.consumer.edge.resuming {
		q.unclaimed--
	}
	if q.exclusive == r {
		q.chooseExclusive()
	}
	if len(q.receivers) == 0 && (q.role == asDestination || q.filter.Durable) {
		cs.store.spill(q)
	}
	q.lastUsed = cs.now
	cs.agenda.wake(q)
}

// letGo takes a consumer off a subscription's queue that is about to be dropped.
func (cs *consumers) letGo(r *receiver) {
	c := r.consumer
	cs.settler.returnFrom(r.queue, map[uint32]*consumer{c.holder: c}, link.Unsent, false)
	cs.detach(r)
	c.forget(r)
	c.subscription = nil
}

// detachAll does the long part of closing a consumer of many queues, and reports whether it has finished.
func (cs *consumers) detachAll(c *consumer) bool {
	c.resetCredit()
	c.beginClosing()
	if c.held > 0 {
		if finished := cs.settler.returnHeld([]*consumer{c}, link.Unsent, true); !finished {
			return false
		}
	}
	for last := len(c.receivers) - 1; last > 0; last-- {
		if !cs.hasRoom() {
			return false
		}
		r := c.receivers[last]
		cs.detach(r)
		c.forget(r)
		cs.reaper.autoDelete(r)
	}
	return true
}

func (q *queue) chooseExclusive() {
	q.exclusive = nil
	for _, r := range q.receivers {
		if c := r.consumer; c.Exclusive && (q.exclusive == nil || c.Priority > q.exclusive.consumer.Priority) {
			q.exclusive = r
		}
	}
	q.releaseGroups()
}

func (q *queue) releaseGroups() {
	if q.balancer != nil {
		q.balancer.releaseGroups(nil)
	}
}

// forget takes a receiver out of its consumer's list.
func (c *consumer) forget(r *receiver) {
	last := len(c.receivers) - 1
	moved := c.receivers[last]
	moved.index = r.index
	c.receivers[r.index] = moved
	c.receivers = slices.Delete(c.receivers, last, last+1)
}
