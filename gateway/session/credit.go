package session

import (
	"math"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/route"
)

// The bytes that wait at the edge for one consumer are bounded, whatever its credit. One that has shown that it reads
// a lot gets as much room as a producer has, or it would fall behind and be served from disk. All get less when
// they are many, or memory is short.
const (
	leastConsumerWindow = 2 << 20
	mostConsumerWindow  = fullWindow
)

// credit turns what a client allows a consumer into what the leaders may send it.
type credit struct {
	k        *Consumer
	explicit bool
	prefetch int
	left     uint32 // of explicit credit
	sources  []source

	stale     bool // The consumer is in its connection's regrant list.
	lowered   bool // The client has taken credit back, and the leaders are yet to hear.
	recalling bool // They have heard, and deliveries may still be on their way.
	used      bool // A delivery has begun since the last upkeep.
	busy      bool // The budget counts the consumer as busy.
	drain     drainState
	drains    uint64 // counts the calls of SetCredit, each of which supersedes a drain
}

type drainState uint8

const (
	notDraining drainState = iota
	drainWaits             // What the connection did before is not done yet.
	drainDue               // The leaders are asked when all that is here has been delivered.
	drainDry               // The leaders have no more.
)

// source is a shard that may deliver to a consumer. Each is granted the consumer's whole credit, since none
// can be known to have messages.
type source struct {
	*route.Leg
	ration
	retired bool // The consumer's one queue is no longer there.
	browsed bool
}

// ration is what a consumer has had, and may have, on the present attachment to one shard.
type ration struct {
	received, receivedBytes uint64
	granted, grantedBytes   uint64
	// asked is the number of the drain that the leader is to answer. The limit on messages stays as it is
	// meanwhile, so that the answer tells an empty queue from credit that ran out.
	asked uint64
	dry   uint64 // the drain for which the leader has no more
}

// SetCredit lets an Explicit consumer begin n more deliveries, counted from now, which may be fewer than before. With
// drain, Receiver.Drained follows, even if deliveries use up the credit, unless another SetCredit comes first.
func (k *Consumer) SetCredit(n uint32, drain bool) {
	if k.state >= stopped {
		return
	}
	k.credit.set(n, drain)
	if k.waiting() > 0 {
		k.Wake()
	}
}

// AddCredit lets an Explicit consumer begin n more deliveries than it could. The leaders are told once for a whole
// read, so it suits a client that gives credit with each acknowledgement.
func (k *Consumer) AddCredit(n uint32) {
	k.credit.left += min(n, math.MaxUint32-k.credit.left)
	k.credit.grantLater()
	if k.waiting() > 0 {
		k.Wake()
	}
}

// Credit is how many more deliveries may begin. It falls just before the First call of Deliver.
func (k *Consumer) Credit() uint32 { return k.credit.left }

// Echo is a Barrier that also covers the consumer's credit.
func (k *Consumer) Echo(reply Reply) {
	if k.credit.stale {
		k.credit.grant()
	}
	k.c.router.Sync()
	k.c.Barrier(reply)
}

func (c *credit) set(n uint32, drain bool) {
	c.lowered = c.lowered || n < c.left
	c.left = n
	c.drain = notDraining
	c.drains++
	c.grant()
	if !drain {
		return
	}
	c.drain = drainWaits
	this := c.drains
	c.k.c.replies.then(func() {
		if c.drains == this {
			c.drain = drainDue
			c.grantLater()
			c.k.Wake()
		}
	})
}

// allowance is how many deliveries the client would take now.
func (c *credit) allowance() int64 {
	if c.explicit {
		return int64(c.left)
	}
	return int64(c.prefetch) - int64(c.k.held)
}

// use counts a delivery that begins.
func (c *credit) use() {
	c.used = true
	if c.explicit {
		c.left--
	}
}

// grantLater has grant called at the end of the batch.
func (c *credit) grantLater() {
	if !c.stale {
		c.stale = true
		all := &c.k.c.consumers
		all.regrant = append(all.regrant, c.k)
	}
}

// grant brings the leaders up to date.
func (c *credit) grant() {
	if c.k.state >= stopped || c.recalling || c.drain == drainDry {
		return
	}
	for i := range c.sources {
		if s := &c.sources[i]; !s.retired && !s.Suspended() && (c.drain != drainDue || s.dry != c.drains) {
			c.grantTo(s)
		}
	}
	c.lowered = false
	if c.recalling {
		c.k.c.router.Sync()
		c.k.c.replies.then(c.returnSurplus)
	} else if c.drain == drainDue && c.everywhere(func(s *source) bool { return s.dry == c.drains }) {
		c.drain = drainDry
		c.k.Wake()
	}
}

// grantTo sets recalling if it takes credit back, since a surplus may then have to be returned.
func (c *credit) grantTo(s *source) {
	k, room := c.k, c.window(s)
	bytes := s.receivedBytes + room - min(uint64(k.queuedBytes), room)
	moreBytes := bytes > s.grantedBytes+min(room, leastConsumerWindow)/4
	if s.asked != 0 {
		if moreBytes {
			c.allow(s, s.granted, bytes)
		}
		return
	}
	wanted := c.allowance() - int64(k.queued.Len())
	count := s.received + uint64(max(wanted, 0))
	recall := c.explicit && (c.lowered && count < s.granted || wanted < 0 && !k.browser)
	if recall || count > s.granted || moreBytes && wanted > 0 {
		c.allow(s, count, bytes)
	} else if s.grantedBytes > s.receivedBytes+2*room {
		c.allow(s, s.granted, bytes)
	}
	if recall && !k.browser {
		c.recalling = true
	} else if c.drain == drainDue && k.queued.Len() == 0 && c.left > 0 {
		s.asked = c.drains
		k.c.router.Issue(link.Command{Op: link.Drain, ID: k.id, Tag: s.Tag()})
	}
}

// window is how many bytes from a source may wait at the edge. It is never zero, so that one message always can.
// The few consumers that are busy share the free memory, and what the many others are promised is as much again.
func (c *credit) window(s *source) uint64 {
	conn := c.k.c
	b := conn.edge.budget
	if c.used {
		c.setBusy(true)
	}
	peers := &b.consumers
	if c.busy {
		peers = &b.busyConsumers
	}
	affordable := max(b.free(forOutput)/max(peers.Load(), 1), b.evenPart(forOutput)/int64(max(len(conn.consumers.byID), 1)), 1)
	return min(max(s.receivedBytes/8, leastConsumerWindow), mostConsumerWindow, uint64(affordable))
}

func (c *credit) setBusy(busy bool) {
	switch count := &c.k.c.edge.budget.busyConsumers; {
	case busy && !c.busy:
		count.Add(1)
	case c.busy && !busy:
		count.Add(-1)
	}
	c.busy = busy
}

func (c *credit) allow(s *source, count, bytes uint64) {
	s.granted, s.grantedBytes = count, bytes
	c.k.c.router.Issue(link.Command{Op: link.Credit, ID: c.k.id, Tag: s.Tag(), Count: count, Bytes: bytes})
}

func (c *credit) revoke() {
	for i := range c.sources {
		c.allow(&c.sources[i], 0, 0)
	}
}

// returnSurplus gives back, in order, the deliveries for which the client has no credit left.
func (c *credit) returnSurplus() {
	k := c.k
	keep := int(min(int64(c.left), int64(k.queued.Len())))
	for i := keep; i < k.queued.Len(); i++ {
		d := k.queued.At(i)
		k.countQueued(-1, -len(d.data))
		k.settle(d.tag, ruling{Outcome: link.Unsent}, 0)
	}
	k.queued.Truncate(keep)
	c.recalling = false
	c.grantLater()
}

// drained takes a leader's answer to Drain.
func (c *credit) drained(s *source) {
	if s.asked == c.drains && c.drain == drainDue && s.received < s.granted {
		s.dry = c.drains
	}
	s.asked = 0
	s.granted = s.received
	if c.k.subscriber != nil {
		c.k.subscriber.Drain()
	}
	c.grantLater()
}

// finishDrain tells the client that its drain is over, if it is.
func (c *credit) finishDrain() {
	k := c.k
	if c.drain >= drainDue && c.left == 0 || c.drain == drainDry && k.waiting() == 0 && (k.subscriber == nil || !k.subscriber.Draining()) {
		c.drain = notDraining
		c.left = 0
		c.lowered = true
		c.grantLater()
		k.Receiver.Drained()
	}
}

// keepUp reports whether no delivery has begun since the last time.
func (c *credit) keepUp() (idle bool) {
	idle = !c.used
	c.used = false
	if idle {
		c.setBusy(false)
	}
	c.grantLater() // The budget may allow the consumer more or less by now.

	if len(c.sources) > 1 && (c.k.browsing || c.drain == drainDue) { // A shard that it waits for may be down by now.
		c.k.Wake()
	}
	return idle
}

// source returns nil for a shard on which the consumer is not subscribed.
func (c *credit) source(shard link.ShardID) *source {
	for i := range c.sources {
		if c.sources[i].Shard() == shard {
			return &c.sources[i]
		}
	}
	return nil
}

// follow subscribes on a shard that home says has, or is getting, one of the consumer's destinations.
func (c *credit) follow(elsewhere *link.Event) {
	k, shard := c.k, link.ShardID(elsewhere.Count)
	if k.state >= stopped {
		return
	}
	leg := k.c.router.Follow(elsewhere, k.terms, k.hasTopic())
	if c.source(shard) == nil {
		c.sources = append(c.sources, source{Leg: leg})
		if k.hasTopic() && leg.Down() { // It would miss what is published when the shard comes back.
			k.cancel(link.Errorf(link.Unavailable, "shard %d, which has or may get a topic of %s, has no leader: subscribe again later", shard, k.names[0]))
		}
	}
	for i := range c.sources {
		c.sources[i].retired = k.hasOneQueue() && c.sources[i].Shard() != shard
	}
	c.grantLater()
}

// suspend forgets what a shard has forgotten with its last attachment.
func (c *credit) suspend(shard link.ShardID) {
	if s := c.source(shard); s != nil {
		s.ration = ration{}
	}
}

// everywhere reports whether something holds for each source that can deliver.
func (c *credit) everywhere(holds func(*source) bool) bool {
	for i := range c.sources {
		if s := &c.sources[i]; !s.retired && !s.Down() && !holds(s) {
			return false
		}
	}
	return true
}
