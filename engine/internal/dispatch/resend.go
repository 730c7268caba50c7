package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/message"
)

// resend fills each courier with just what the copy of its shard has not acted on, which then starts to count afresh.
func (r *reconciliation) resend() {
	for _, to := range r.shards {
		for _, from := range r.shards {
			if from != to {
				r.refill(from, to)
			}
		}
	}
}

// courierItem is where an item of a courier is, in its queue or in the undo log.
type courierItem struct {
	in   *queue
	page *index.Page
	key  index.Key
}

func (item courierItem) op() courierOp { return courierOpIn(item.page.Ref(item.key)).kind() }

func (r *reconciliation) refill(from, to *stopped) {
	var done index.Key
	var subject message.Address
	e := to.edges.find(CourierHello(from.Shard, to.Shard).Edge)
	if e != nil {
		done, subject = index.Key(e.seq), e.subject
	}
	var items []courierItem
	c := from.couriers.byShard[to.Shard]
	gap := from.undo.marks[forgotten][to.Shard].delivered > done
	if c != nil {
		items = r.undelivered(from, c, done)
	}
	if e != nil {
		if gap || len(items) == 0 {
			to.producers.discard(e, courierUpload)
		}
		e.seq = 0
		e.unlogged = true
		to.edges.logProgress(e)
	}
	if c == nil {
		return
	}
	end := from.store.nextKey(c.queue, 0)
	if gap {
		r.Stale[to.Shard] = r.Stale[to.Shard] || !to.Missing
		items = from.bridgeGap(c, items)
	}
	for _, item := range items {
		switch item.op() {
		case opAddress:
			subject = message.Address(from.body(item.page, item.key))
		case opEnd:
			r.ending[subject] = journey{from.Shard, to.Shard}
		}
		if !item.op().places() && from.find(item.in, item.key) != nil {
			parcel := from.cache.repack(item.in, item.page, item.key)
			parcel.ref.Time = item.page.Ref(item.key).Time
			from.store.enqueue(c.queue, &parcel)
		}
	}
	for p, k := range from.messages(c.queue, 0) {
		if k >= end {
			break
		}
		from.store.remove(c.queue, p, k)
	}
	c.subject = ""
}

// places reports whether an item says where a queue is. placeQueues decides that afresh.
func (e courierOp) places() bool {
	return slices.Contains([]courierOp{opHost, opLeave, opExpect, opEnd, opArrived, opRemoved, opStayed, opRelay, opUnrelay}, e.kind())
}

// undelivered lists a courier's items after a key, in order, with those that it has already let go of.
func (r *reconciliation) undelivered(from *stopped, c *courier, done index.Key) (items []courierItem) {
	for _, record := range from.records {
		if record.spread.exists() || record.removed[0].queue != c.ID {
			continue
		}
		record.visitKept(from, func(_ keyRange, k index.Key, p *index.Page, kept index.Key) {
			if item := (courierItem{record.in, p, kept}); k > done {
				items = append(items, item)
				r.Resent += int(number(item.op().bringsMessage() && item.op() != opChunk))
			}
		})
	}
	for p, k := range from.messages(c.queue, 0) {
		if k > done {
			items = append(items, courierItem{c.queue, p, k})
		}
	}
	return items
}

// bridgeGap is for items that follow some which are lost. Up to the first opAddress their destination is unknown, so
// they go to the dead-letter queue. A long message that lacks its first chunks is left out.
func (s *stopped) bridgeGap(c *courier, items []courierItem) []courierItem {
	s.couriers.post(c.host, "", opAddress, []byte(s.followUps.deadLetterQueueOf(c.queue)))
	named := slices.IndexFunc(items, func(item courierItem) bool { return item.op() == opAddress })
	if named < 0 {
		named = len(items)
	}
	unnamed := slices.DeleteFunc(slices.Clone(items[:named]), func(item courierItem) bool {
		return item.op().isReplayed() && !item.op().bringsMessage()
	})
	first := slices.IndexFunc(unnamed, func(item courierItem) bool { return item.op() != opChunk })
	if first >= 0 && unnamed[first].op().bringsMessage() && len(s.decode(s.body(unnamed[first].page, unnamed[first].key)).Chunks) != first {
		unnamed = unnamed[first+1:]
	}
	return append(unnamed, items[named:]...)
}
