package dispatch

import (
	"iter"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
)

// hold takes a message out of consumers' reach, on behalf of a consumer or, if that is nil, of the broker.
func (q *queue) hold(p *index.Page, k index.Key, c *consumer) {
	p.Take().Held.Set(k)
	q.held++
	if c != nil {
		ref := p.Ref(k)
		ref.Holder = c.holder
		c.held++
		c.holdings.messages++
		q.flying.messages, q.flying.bytes = q.flying.messages+1, q.flying.bytes+int64(ref.Size)
	}
}

func (q *queue) unhold(p *index.Page, k index.Key, c *consumer) {
	p.Taken.Held.Clear(k)
	q.held--
	if c != nil {
		ref := p.Ref(k)
		ref.Holder = 0
		c.held--
		c.holdings.messages--
		q.flying.messages, q.flying.bytes = q.flying.messages-1, q.flying.bytes-int64(ref.Size)
	}
}

// heldMessages yields the held messages of warm pages. The loop may remove them.
func (q *queue) heldMessages(yield func(*index.Page, index.Key) bool) {
	var pages []*index.Page
	for _, lane := range q.Lanes {
		for _, p := range lane.Pages {
			if p.Base >= lane.Delivered {
				break
			}
			if p.Taken != nil && !p.Cold() {
				pages = append(pages, p)
			}
		}
	}
	for _, p := range pages {
		for k := range p.Keys(p.Taken.Held) {
			if !yield(p, k) {
				return
			}
		}
	}
}

// run yields the live messages among consecutive keys. The loop may remove them.
func (q *queue) run(first, count uint64) iter.Seq2[*index.Page, index.Key] {
	return func(yield func(*index.Page, index.Key) bool) {
		var p *index.Page
		for k := index.Key(first); k < index.Key(first+count); k++ {
			if p == nil || k.Base() != p.Base {
				p = q.Page(k)
				if p == nil {
					k |= index.PageSize - 1
					continue
				}
			}
			if p.Live.Has(k) && !yield(p, k) {
				return
			}
		}
	}
}

func (c *consumer) holds(p *index.Page, k index.Key) bool {
	return p.Held(k) && !p.Cold() && p.Ref(k).Holder == c.holder
}

func (l *Leader) settleRun(c *consumer, cmd *link.Command) {
	q := l.queues[cmd.Tag.Queue]
	if q == nil {
		return
	}
	if c.held >= fairHeld {
		l.noteCredit(c)
	}
	if cmd.Outcome == link.Ack {
		c.progress.LastAck = l.now
	}
	if cmd.Tx != 0 {
		l.stageRun(l.transaction(c.edge, cmd.Tx), c, q, cmd)
		return
	}
	for p, k := range q.run(cmd.Tag.Key, cmd.Count) {
		if c.holds(p, k) {
			q.unhold(p, k, c)
			l.settle(q, p, k, c, cmd.Outcome, string(cmd.Data))
		}
	}
}

// claim gives a consumer back the deliveries that it had when its edge's last attachment ended.
func (l *Leader) claim(c *consumer, cmd *link.Command) *link.Error {
	q := l.queues[cmd.Tag.Queue]
	if q == nil || !c.edge.resuming {
		return nil
	}
	for p, k := range q.run(cmd.Tag.Key, cmd.Count) {
		if !l.warm(q, p) || !l.widenGroup(q, p, k) {
			return later
		}
		if p.Held(k) {
			continue
		}
		q.hold(p, k, c)
		if ref := p.Ref(k); ref.Group != 0 {
			if at, found := findTap(q.taps, c); found {
				l.assignGroup(ref, k, q.taps[at])
			}
		}
	}
	return nil
}

// returnHeld gives an outcome to all that some consumers hold, with one pass through each of their queues. If it is
// asked to stop when the entry is full, it reports whether it has finished.
func (l *Leader) returnHeld(consumers []*consumer, outcome link.Outcome, stopWhenFull bool) bool {
	var holders map[uint32]*consumer
	var queues map[*queue]struct{}
	for _, c := range consumers {
		for _, t := range c.taps {
			if c.held > 0 && t.queue.flying.messages > 0 {
				put(&holders, c.holder, c)
				put(&queues, t.queue, struct{}{})
			}
		}
	}
	for _, q := range inOrder(queues) {
		if !l.returnFrom(q, holders, outcome, stopWhenFull) {
			return false
		}
	}
	return true
}

func (l *Leader) returnFrom(q *queue, holders map[uint32]*consumer, outcome link.Outcome, stopWhenFull bool) bool {
	for p, k := range q.heldMessages {
		if c := holders[p.Ref(k).Holder]; c != nil {
			if stopWhenFull && !l.hasRoom() {
				return false
			}
			q.unhold(p, k, c)
			l.settle(q, p, k, c, outcome, "")
		}
	}
	return true
}

// settle acts on the outcome of a delivery that is no longer held. Its consumer may be gone, and nil.
func (l *Leader) settle(q *queue, p *index.Page, k index.Key, c *consumer, outcome link.Outcome, reason string) {
	switch outcome {
	case link.Ack:
		l.consume(q, p, k, c)
	case link.Unsent:
		l.putBack(q, p, k)
	case link.Expire:
		l.expire(q, p, k)
	default:
		l.takeBack(q, p, k, outcome, reason)
	}
}

func (l *Leader) consume(q *queue, p *index.Page, k index.Key, c *consumer) {
	if c != nil {
		c.progress.Acked++
	}
	q.waits.add(l.now - p.Ref(k).Time)
	if q.role == asSubscription {
		l.countOnTopic(q.filter.Sources, 1, 1)
	}
	if q.rules.AdviseConsumed {
		l.retire(q, p, k, state.Dequeued, adviseConsumed)
		return
	}
	l.log.Count(q.Queue, state.Dequeued, 1)
	l.remove(q, p, k)
}

func (l *Leader) putBack(q *queue, p *index.Page, k index.Key) {
	l.watch(q, p, p.Ref(k).Due)
	l.reoffer(q, k)
}
