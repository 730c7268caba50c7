package dispatch

import (
	"iter"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/waits"
)

// settler acts on the outcomes of deliveries, and counts those that consumers still hold.
type settler struct {
	*term
	agenda       *agenda
	directory    *directory
	dispatcher   *dispatcher
	edges        *edges
	followUps    *followUps
	leases       *leases
	loader       *loader
	store        *store
	sweeper      *sweeper
	tracer       *tracer
	transactions *transactions

	holdings holdings
}

// tally returns the count that every consumer adds its deliveries to.
func (se *settler) tally() *holdings { return &se.holdings }

// hold takes a message out of consumers' reach, on behalf of a consumer or, if that is nil, of the broker.
func (q *queue) hold(p *index.Page, k index.Key, c *consumer) {
	p.Take().Held.Set(k)
	q.held++
	if c != nil {
		ref := p.Ref(k)
		ref.Holder = c.holder
		c.held++
		c.holdings.messages++
		q.inFlight.messages++
		q.inFlight.bytes += int64(ref.Size)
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
		q.inFlight.messages--
		q.inFlight.bytes -= int64(ref.Size)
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

func (se *settler) settleRun(c *consumer, cmd *link.Command) {
	q := se.store.find(cmd.Tag.Queue)
	if q == nil {
		return
	}
	if c.held >= fairHeld {
		se.dispatcher.noteCredit(c)
	}
	if cmd.Outcome == link.Ack {
		c.progress.LastAck = se.now
	}
	if cmd.Tx != 0 {
		se.transactions.stageRun(se.transactions.provide(c.edge, cmd.Tx), c, q, cmd)
		return
	}
	for p, k := range q.run(cmd.Tag.Key, cmd.Count) {
		if c.holds(p, k) {
			q.unhold(p, k, c)
			se.settle(q, p, k, c, cmd.Outcome, string(cmd.Data))
		}
	}
}

// claim gives a consumer back the deliveries that it had when its edge's last attachment ended.
func (se *settler) claim(c *consumer, cmd *link.Command) *link.Error {
	q := se.store.find(cmd.Tag.Queue)
	if q == nil || !c.edge.resuming {
		return nil
	}
	for p, k := range q.run(cmd.Tag.Key, cmd.Count) {
		if !se.loader.warm(q, p) || !se.dispatcher.widenGroup(q, p, k) {
			return later
		}
		if p.Held(k) {
			continue
		}
		q.hold(p, k, c)
		if ref := p.Ref(k); ref.Group != 0 {
			if at, found := findReceiver(q.receivers, c); found {
				se.dispatcher.assignGroup(ref, k, q.receivers[at])
			}
		}
	}
	return nil
}

// returnHeld gives an outcome to all that some consumers hold, with one pass through each of their queues. If it is
// asked to stop when the entry is full, it reports whether it has finished.
func (se *settler) returnHeld(consumers []*consumer, outcome link.Outcome, stopWhenFull bool) bool {
	var holders map[uint32]*consumer
	var queues map[*queue]struct{}
	for _, c := range consumers {
		for _, r := range c.receivers {
			if c.held > 0 && r.queue.inFlight.messages > 0 {
				put(&holders, c.holder, c)
				put(&queues, r.queue, struct{}{})
			}
		}
	}
	for _, q := range inOrder(queues) {
		if !se.returnFrom(q, holders, outcome, stopWhenFull) {
			return false
		}
	}
	return true
}

func (se *settler) returnFrom(q *queue, holders map[uint32]*consumer, outcome link.Outcome, stopWhenFull bool) bool {
	for p, k := range q.heldMessages {
		if c := holders[p.Ref(k).Holder]; c != nil {
			if stopWhenFull && !se.hasRoom() {
				return false
			}
			q.unhold(p, k, c)
			se.settle(q, p, k, c, outcome, "")
		}
	}
	return true
}

// settle acts on the outcome of a delivery that is no longer held. Its consumer may be gone, and nil.
func (se *settler) settle(q *queue, p *index.Page, k index.Key, c *consumer, outcome link.Outcome, reason string) {
	se.tracer.settled(q, p, k, c, outcome, reason)
	switch outcome {
	case link.Ack:
		se.consume(q, p, k, c)
	case link.Unsent:
		se.putBack(q, p, k)
		se.leases.watch(q)
	case link.Expire:
		se.sweeper.expire(q, p, k)
	default:
		se.takeBack(q, p, k, outcome, reason)
	}
}

func (se *settler) consume(q *queue, p *index.Page, k index.Key, c *consumer) {
	if c != nil {
		c.progress.Acked++
	}
	ref := p.Ref(k)
	q.waits.Add(se.now - ref.Time)
	if ref.Handed != 0 {
		q.noteWait(waits.Acknowledgement, int64(int32(uint32(se.now)-ref.Handed)), se.now)
	}
	if q.role == asSubscription {
		se.directory.countOnTopic(q.filter.Sources, 1, 1)
	}
	if q.rules.AdviseConsumed {
		se.followUps.retire(q, p, k, state.Dequeued, adviseConsumed)
		return
	}
	se.log.Count(q.Queue, state.Dequeued, 1)
	se.store.remove(q, p, k)
}

func (se *settler) putBack(q *queue, p *index.Page, k index.Key) {
	se.sweeper.watch(q, p, p.Ref(k).Due)
	se.dispatcher.reoffer(q, k)
}

// watchHeld lets consumers go past fairHeld again once the others have settled.
func (se *settler) watchHeld() {
	if h := &se.holdings; h.refused && h.messages < mostHeld {
		h.refused = false
		for _, e := range se.edges.all() {
			for _, c := range sortedValues(e.consumers) {
				se.dispatcher.noteCredit(c)
			}
		}
	}
}
