package dispatch

import (
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// move starts to move a queue to another shard. It is for home's leader to call.
func (h *home) move(address message.Address, to link.ShardID) error {
	d := h.directory.find(address)
	switch {
	case d == nil || address.Scheme() != message.Queue:
		return fmt.Errorf("there is no queue %q", address.Name())
	case !slices.ContainsFunc(h.shards, func(s ShardLoad) bool { return s.ID == to }):
		return fmt.Errorf("shard %d takes no queues", to)
	case d.bound() == to:
		return nil
	case h.isMoving(d):
		return fmt.Errorf("queue %q is moving already", address.Name())
	case d.paused:
		return fmt.Errorf("queue %q is paused: resume it first", address.Name())
	case d.isBrowsed():
		return fmt.Errorf("queue %q is being browsed: try again when its browsers have finished", address.Name())
	case limitsProducers(d.rules):
		return fmt.Errorf("queue %q has a limit that blocks or rejects, which could not be kept while it moved", address.Name())
	case d.phase == hosted:
		h.mover.leave(d, to)
	default:
		h.couriers.post(d.host, address, opLeave, numbers(uint64(to)))
		h.mover.setPhase(d, switching, d.host, to)
	}
	for _, r := range d.receivers {
		h.refer(r)
	}
	h.consumers.attachListeners(d)
	h.Log.Info("moving a queue", "queue", address.Name(), "shard", to)
	return nil
}

// arrived ends a move, when the queue's new shard says that it has all of it.
func (h *home) arrived(d *queue, at link.ShardID) {
	if d != nil && d.bound() == at {
		d.underWay = false
		h.mover.setPhase(d, away, at, 0)
		for _, r := range d.browsers {
			h.dispatcher.beginBrowse(r.consumer)
		}
	}
}

// removedFrom follows the removal of an idle queue by its shard, unless it has come into use meanwhile.
func (h *home) removedFrom(d *queue, shard link.ShardID) {
	switch {
	case d == nil || d.phase != away || d.host != shard:
	case d.Length > 0 || d.readerCount() > 0:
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
