package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
)

// credit is how much a consumer may be sent on its edge's present attachment.
type credit struct {
	sent, limit          uint64
	sentBytes, byteLimit uint64
	// starved lists the taps that were passed over for want of credit, in the order of their next turn.
	starved  []*tap
	hungry   bool
	drains   int       // that have yet to be answered
	feedMark index.Key // a drain covers the feed up to here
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

// holdings counts what all of a shard's consumers hold.
type holdings struct {
	messages int64
	refused  bool // a consumer is waiting for it to fall
}

func (h *holdings) allowMore() bool {
	h.refused = h.refused || h.messages >= mostHeld
	return h.messages < mostHeld
}

func (c *credit) resetCredit() { *c = credit{starved: c.starved, hungry: c.hungry} }

// watchHeld lets consumers go past fairHeld again once the others have settled.
func (l *Leader) watchHeld() {
	if h := &l.holdings; h.refused && h.messages < mostHeld {
		h.refused = false
		for _, e := range l.edges {
			for _, c := range sortedValues(e.consumers) {
				l.noteCredit(c)
			}
		}
	}
}

func (l *Leader) grant(c *consumer, messages, bytes uint64) {
	c.limit, c.byteLimit = messages, bytes
	l.noteCredit(c)
}

// noteCredit is for a consumer that may be able to take more.
func (l *Leader) noteCredit(c *consumer) {
	if !c.hungry && (len(c.starved) > 0 || c.Browser) {
		c.hungry, l.hungry = true, append(l.hungry, c)
	}
}

// feedHungry serves only as many of a consumer's queues as its new credit reaches.
func (l *Leader) feedHungry() {
	if len(l.hungry) == 0 {
		return
	}
	for _, c := range l.hungry { // first, so that those who share a queue take turns
		if c.hasCredit() && len(c.starved) > 0 {
			c.starved[0].enlist()
		}
	}
	served, round := 0, len(l.hungry)
	for ends := l.turns.beginShare(); served < round && l.turns.beginTurn(ends, round-served); l.turns.read() {
		c := l.hungry[served]
		served++
		c.hungry = !l.feedConsumer(c)
		if c.hungry {
			l.hungry = append(l.hungry, c)
		} else if c.Browser {
			l.endBrowse(c)
		}
	}
	l.hungry = dropFirst(l.hungry, served)
}

func (l *Leader) feedConsumer(c *consumer) (finished bool) {
	for c.hasCredit() && len(c.starved) > 0 {
		if !l.turns.step() {
			return false
		}
		t := c.starved[0]
		t.starved = false
		if len(c.starved) > 1 {
			c.starved = c.starved[1:]
		} else {
			c.starved[0], c.starved = nil, c.starved[:0]
		}
		t.enlist()
		if q := t.queue; !q.gone && !t.gone && !q.deferred { // one that is deferred has its own turn to come
			l.dispatch(q)
		}
	}
	return true
}

func (l *Leader) drain(c *consumer) {
	c.drains++
	if c.drains == 1 {
		l.draining = append(l.draining, c)
	}
	if len(c.fed) > 0 {
		c.feedMark = c.edge.feed.Lane(0).Next
	}
}

func (l *Leader) answerDrains() {
	l.draining = slices.DeleteFunc(l.draining, func(c *consumer) bool {
		if c.drains > 0 && c.sent < c.limit && c.expectsMore() {
			return false
		}
		for ; c.drains > 0; c.drains-- {
			c.limit = min(c.limit, c.sent)
			l.tell(c.edge, link.Event{Kind: link.Drained, ID: c.id})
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
	return c.Browser && !c.browsing || len(c.starved) > 0 || slices.ContainsFunc(c.taps, func(t *tap) bool { return t.queue.stalled || t.queue.prompt || t.queue.deferred })
}
