package session

import "github.com/sluicemq/sluice/engine/link"

// The bytes that wait at the edge for one consumer are bounded, whatever its credit. One that has shown that it reads
// a lot gets as much room as a producer has, or it would fall behind and be served from disk. All get less when
// they are many, or memory is short.
const (
	leastConsumerWindow = 2 << 20
	mostConsumerWindow  = fullWindow
)

// crediting turns what a client allows into what the leader may send.
type crediting struct {
	explicit bool
	prefetch int
	credit   uint32

	busy      bool // a delivery has begun in the last second or two
	thirsty   bool
	lowered   bool // the client has taken credit back, and the leader is yet to hear
	recalling bool // the leader has heard, and deliveries may still be on their way
	drain     drainStage
	drains    uint64 // counts SetCredit, each of which supersedes a drain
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

type drainStage uint8

const (
	notDraining drainStage = iota
	drainWaits             // for what the connection did before
	drainDue               // the leader is asked when all that is here has been delivered
	drainDry               // the leader has no more
)

// SetCredit lets an Explicit consumer begin n more deliveries, counted from now, which may be fewer than before. With
// drain, Receiver.Drained follows, even if deliveries use up the credit, unless another SetCredit comes first.
func (k *Consumer) SetCredit(n uint32, drain bool) {
	if k.stopped {
		return
	}
	k.lowered, k.credit = k.lowered || n < k.credit, n
	k.drain = notDraining
	k.drains++
	k.grant()
	if drain {
		k.drain = drainWaits
		this := k.drains
		k.c.then(func() {
			if k.drains == this {
				k.drain = drainDue
				k.thirst()
				k.Wake()
			}
		})
	}
	if k.waiting() > 0 {
		k.Wake()
	}
}

// Credit is how many more deliveries may begin. It falls just before the First call of Deliver.
func (k *Consumer) Credit() uint32 { return k.credit }

// Echo is a Barrier that also covers the consumer's credit.
func (k *Consumer) Echo(reply Reply) {
	k.c.sync()
	k.c.Barrier(reply)
}

// allowance is how many deliveries the client would take now.
func (k *Consumer) allowance() int64 {
	if k.explicit {
		return int64(k.credit)
	}
	return int64(k.prefetch) - int64(k.held)
}

// thirst has grant called at the end of the batch.
func (k *Consumer) thirst() {
	if !k.thirsty {
		k.thirsty = true
		k.c.thirsty = append(k.c.thirsty, k)
	}
}

// grant brings the leaders up to date.
func (k *Consumer) grant() {
	c := k.c
	if k.stopped || k.recalling || k.drain == drainDry {
		return
	}
	recall := false
	for i := range k.sources {
		if s := &k.sources[i]; !s.retired && !s.suspended && (k.drain != drainDue || s.dry != k.drains) {
			recall = k.grantTo(s) || recall
		}
	}
	k.lowered = false
	if recall {
		k.recalling = true
		c.sync()
		c.then(k.returnSurplus)
	} else if k.drain == drainDue && k.everywhere(func(s *source) bool { return s.dry == k.drains }) {
		k.drain = drainDry
		k.Wake()
	}
}

// grantTo reports whether it has taken credit back, so that a surplus may have to be returned.
func (k *Consumer) grantTo(s *source) (recalled bool) {
	room := k.window(s)
	bytes := s.receivedBytes + room - min(uint64(k.queuedBytes), room)
	moreBytes := bytes > s.grantedBytes+min(room, leastConsumerWindow)/4
	if s.asked != 0 {
		if moreBytes {
			k.allow(s, s.granted, bytes)
		}
		return false
	}
	wanted := k.allowance() - int64(k.queued.len)
	count := s.received + uint64(max(wanted, 0))
	recall := k.explicit && (k.lowered && count < s.granted || wanted < 0 && !k.browser)
	if recall || count > s.granted || moreBytes && wanted > 0 {
		k.allow(s, count, bytes)
	} else if s.grantedBytes > s.receivedBytes+2*room {
		k.allow(s, s.granted, bytes)
	}
	recalled = recall && !k.browser
	if !recalled && k.drain == drainDue && k.queued.len == 0 && k.credit > 0 {
		s.asked = k.drains
		k.c.issue(link.Command{Op: link.Drain, ID: k.id, Tag: onShard(s.shard)})
	}
	return recalled
}

// window is how many bytes from a source may wait at the edge. It is never zero, so that one message always can.
// The few consumers that are busy share the free memory, and what the many others are promised is as much again.
func (k *Consumer) window(s *source) uint64 {
	b := k.c.edge.budget
	if k.moved {
		k.setBusy(true)
	}
	peers := &b.consumers
	if k.busy {
		peers = &b.busyConsumers
	}
	affordable := max(b.free(forOutput)/max(peers.Load(), 1), b.evenPart(forOutput)/int64(max(len(k.c.consumers), 1)), 1)
	return min(max(s.receivedBytes/8, leastConsumerWindow), mostConsumerWindow, uint64(affordable))
}

func (k *Consumer) setBusy(busy bool) {
	switch count := &k.c.edge.budget.busyConsumers; {
	case busy && !k.busy:
		count.Add(1)
	case k.busy && !busy:
		count.Add(-1)
	}
	k.busy = busy
}

func (k *Consumer) allow(s *source, count, bytes uint64) {
	s.granted, s.grantedBytes = count, bytes
	k.c.issue(link.Command{Op: link.Credit, ID: k.id, Tag: onShard(s.shard), Count: count, Bytes: bytes})
}

// returnSurplus gives back, in order, the deliveries for which the client has no credit left.
func (k *Consumer) returnSurplus() {
	keep := int(min(int64(k.credit), int64(k.queued.len)))
	for i := keep; i < k.queued.len; i++ {
		d := k.queued.at(i)
		k.countQueued(-1, -len(d.data))
		k.settle(d.tag, link.Unsent, 0)
	}
	k.queued.truncate(keep)
	k.recalling = false
	k.thirst()
}

func (k *Consumer) leaderDrained(s *source) {
	if s.asked == k.drains && k.drain == drainDue && s.received < s.granted {
		s.dry = k.drains
	}
	s.asked, s.granted = 0, s.received
	if k.subscriber != nil {
		k.subscriber.awaitAudience()
	}
	k.thirst()
}

// finishDrain tells the client that its drain is over, if it is.
func (k *Consumer) finishDrain() {
	if k.drain >= drainDue && k.credit == 0 || k.drain == drainDry && k.waiting() == 0 && (k.subscriber == nil || k.subscriber.drainsAwaited == 0) {
		k.drain, k.credit, k.lowered = notDraining, 0, true
		k.thirst()
		k.Receiver.Drained()
	}
}
