package dispatch

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// ErrJoining says that a topic's subscribers have been sent to its new shard, and that it can move once they are there.
var ErrJoining = errors.New("its subscribers have yet to reach the new shard")

// move starts to move a queue or a topic to another shard. It is for home's leader to call.
func (h *home) move(address message.Address, to link.ShardID) error {
	d := h.directory.find(address)
	switch {
	case d == nil || !isPlaced(address):
		return fmt.Errorf("there is no %s %q", kindOf(address), address.Name())
	case !slices.ContainsFunc(h.shards, func(s ShardLoad) bool { return s.ID == to }):
		return fmt.Errorf("shard %d takes no queues", to)
	case d.bound() == to:
		return nil
	}
	err := h.checkMove(d)
	if err == nil && d.topic {
		err = h.sendAhead(d, to)
	}
	if err != nil {
		return fmt.Errorf("%s %q cannot move: %w", kindOf(address), address.Name(), err)
	}
	if d.phase == hosted {
		h.mover.leave(d, to)
	} else {
		h.couriers.post(d.host, address, opLeave, numbers(uint64(to)))
		h.mover.setPhase(d, switching, d.host, to)
	}
	for _, r := range d.receivers {
		h.refer(r)
	}
	for _, c := range h.consumers.reading(address) {
		if c.Durable {
			h.referToTopics(c)
		}
	}
	h.consumers.attachListeners(d)
	h.Log.Info("moving a "+kindOf(address), kindOf(address), address.Name(), "shard", to)
	return nil
}

// checkMove also keeps the copies of a virtual topic in order. They go straight from its shard to the queue's, so a queue
// moves only if they can follow it through its old shard, or wait at home.
func (h *home) checkMove(d *queue) error {
	topic, _ := d.address.VirtualSource()
	apart := func(t *queue) bool { return !t.here() && (t.host != d.host || h.isMoving(t)) }
	switch {
	case h.isMoving(d):
		return errors.New("it is moving already")
	case d.paused:
		return errors.New("it is paused: resume it first")
	case d.isBrowsed():
		return errors.New("it is being browsed: try again when its browsers have finished")
	case !d.topic && limitsProducers(d.rules):
		return errors.New("it has a limit that blocks or rejects, which could not be kept while it moved")
	case d.virtual && slices.ContainsFunc(h.directory.like(topic), apart):
		return errors.New("a topic that feeds it is on another shard: move that to the queue first")
	case d.topic && h.awaitsQueues(d.address, d.here()):
		return errors.New("its consumer queues must have moved first")
	}
	return nil
}

// sendAhead brings a topic's subscribers to the shard that it is to move to, and returns ErrJoining until they are there.
func (h *home) sendAhead(d *queue, to link.ShardID) (err error) {
	if last := h.lendFor(d.address, to); !h.couriers.hasDelivered(to, last+1) { // The topic comes by another courier.
		err = ErrJoining
	}
	for _, c := range h.consumers.reading(d.address) {
		if c.wouldMiss(to) || !d.here() && c.wouldMiss(d.host) {
			h.send(c, to)
			err = ErrJoining
		}
	}
	return err
}

// stayed ends a move that a topic's shard has given up.
func (h *home) stayed(d *queue, at link.ShardID) {
	if d != nil && d.phase == switching && d.host == at {
		h.mover.setPhase(d, away, at, 0)
	}
}

// arrived ends a move, when the queue's new shard says that it has all of it.
func (h *home) arrived(d *queue, at link.ShardID) {
	if d != nil && d.bound() == at {
		d.underWay = false
		d.lent = nil // Its relays lead to its last shard.
		h.mover.setPhase(d, away, at, 0)
		for _, r := range d.browsers {
			h.dispatcher.beginBrowse(r.consumer)
		}
	}
}

// removedFrom follows the removal of an idle destination by its shard, unless it has come into use meanwhile.
func (h *home) removedFrom(d *queue, shard link.ShardID) {
	switch {
	case d == nil || d.phase != away || d.host != shard:
	case d.Length > 0 || d.readerCount() > 0 || h.consumers.audienceOf(d.address) > 0:
		h.couriers.post(shard, d.address, opHost, nil)
	default:
		h.directory.remove(d)
	}
}

// browsedOn lets the queues of another shard move again, once a browser has finished there. It may be gone, and nil.
func (h *home) browsedOn(shard link.ShardID, c *consumer) {
	if c == nil {
		return
	}
	for _, r := range c.receivers {
		if r.queue.bound() == shard {
			r.elsewhere = false
		}
	}
}
