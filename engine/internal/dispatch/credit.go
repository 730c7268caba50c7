package dispatch

import (
	"math"
	"strings"

	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
)

// credit is how much a consumer may be sent on its edge's present attachment.
type credit struct {
	sent, limit          uint64
	sentBytes, byteLimit uint64
	widest               uint64 // the most messages that it has been allowed at once
	// waiting lists the receivers that were passed over for want of credit, in the order of their next turn.
	waiting  []*receiver
	listed   bool
	drains   int       // the number of Drains that have yet to be answered
	feedMark index.Key // A drain covers the feed up to this key.
}

// The references of a delivery stay in memory until it is settled. So while a shard's consumers hold mostHeld between
// them, whatever their edges allow, one that has fairHeld gets no more.
const (
	mostHeld = 1 << 20
	fairHeld = 4096
)

func (c *consumer) hasCredit() bool {
	return c.sent < c.limit && c.sentBytes < c.byteLimit && (c.held < fairHeld || c.holdings.allowMore())
}

// window stands in for the prefetch of an AMQP receiver, which states none, and gives credit instead.
func (c *consumer) window() int64 {
	if c.connection == nil || !strings.HasPrefix(c.connection.Protocol, "amqp") {
		return 0
	}
	return max(int64(min(c.widest, math.MaxInt32)), c.held)
}

// holdings counts what all of a shard's consumers hold.
type holdings struct {
	messages int64
	refused  bool // A consumer is waiting for the count to fall.
}

func (h *holdings) allowMore() bool {
	h.refused = h.refused || h.messages >= mostHeld
	return h.messages < mostHeld
}

func (c *credit) resetCredit() { *c = credit{waiting: c.waiting, listed: c.listed} }

func (ds *dispatcher) grant(c *consumer, messages, bytes uint64) {
	c.limit, c.byteLimit = messages, bytes
	c.widest = max(c.widest, messages-min(c.sent, messages))
	ds.noteCredit(c)
}

// noteCredit is for a consumer that may be able to take more.
func (ds *dispatcher) noteCredit(c *consumer) {
	if !c.listed && (len(c.waiting)+len(c.offers) > 0 || c.Browser) {
		c.listed = true
		ds.credited = append(ds.credited, c)
	}
}

// serveCredited serves only as many of a consumer's queues as its new credit reaches.
func (ds *dispatcher) serveCredited() {
	if len(ds.credited) == 0 {
		return
	}
	for _, c := range ds.credited { // All get in line first, so that those who share a queue take turns.
		if c.hasCredit() && len(c.waiting) > 0 {
			c.waiting[0].enlist()
		}
	}
	served, round := 0, len(ds.credited)
	for ends := ds.turns.beginShare(); served < round && ds.turns.beginTurn(ends, round-served); ds.turns.read() {
		c := ds.credited[served]
		served++
		c.listed = !ds.serveConsumer(c)
		if c.listed {
			ds.credited = append(ds.credited, c)
		} else if c.Browser {
			ds.endBrowse(c)
		}
	}
	ds.credited = dropFirst(ds.credited, served)
}

func (ds *dispatcher) serveConsumer(c *consumer) (finished bool) {
	if inTime := ds.takeOffers(c); !inTime {
		return false
	}
	for c.hasCredit() && len(c.waiting) > 0 {
		if !ds.turns.step() {
			return false
		}
		r := c.waiting[0]
		r.waiting = false
		if len(c.waiting) > 1 {
			c.waiting = c.waiting[1:]
		} else {
			c.waiting[0] = nil
			c.waiting = c.waiting[:0]
		}
		r.enlist()
		if q := r.queue; !q.gone && !r.gone && !q.deferred { // A deferred queue has a turn of its own to come.
			ds.dispatch(q)
		}
	}
	return len(c.offers) == 0 || !c.hasCredit()
}

func (ds *dispatcher) drain(c *consumer) {
	c.drains++
	if c.drains == 1 {
		ds.draining = append(ds.draining, c)
	}
	if len(c.fed) > 0 {
		c.feedMark = c.edge.feed.Lane(0).Next
	}
}

func (ds *dispatcher) answerDrains() {
	ds.draining = slices.DeleteFunc(ds.draining, func(c *consumer) bool {
		if c.drains > 0 && c.sent < c.limit && (c.expectsMore() || ds.votes.awaited()) {
			return false
		}
		for ; c.drains > 0; c.drains-- {
			c.limit = min(c.limit, c.sent)
			ds.tell(c.edge, link.Event{Kind: link.Drained, ID: c.id})
		}
		return true
	})
}

// expectsMore reports whether messages may be there for a consumer that have not been sent to it yet.
func (c *consumer) expectsMore() bool {
	if len(c.fed) > 0 {
		if p, k := c.edge.feed.Lane(0).Seek(0, true); p != nil && k < c.feedMark {
			return true
		}
	}
	return c.Browser && !c.browsing || len(c.waiting)+len(c.offers) > 0 || slices.ContainsFunc(c.receivers, func(r *receiver) bool { return r.queue.stalled || r.queue.prompt || r.queue.deferred })
}
