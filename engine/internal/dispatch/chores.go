package dispatch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
)

// chore is something to be done with a message's content, to dead-letter it or to advise about it. If the
// content is not in memory, the message moves unread to a queue of chores. So the event that causes a chore
// never waits for the disk, and the chore survives a crash. The low byte is the kind.
type chore uint32

const (
	adviseDelivered chore = iota + 1
	adviseConsumed
	adviseNoConsumer
	adviseDiscarded
	adviseExpired
	buryExpired
	buryRejected
	buryNacked
	buryFailed
	buryExplained // rejected, for a reason that the catalogue keeps
)

var families = [...]advisory.Family{
	adviseDelivered: advisory.MessageDelivered, adviseConsumed: advisory.MessageConsumed, adviseNoConsumer: advisory.NoConsumer,
	adviseDiscarded: advisory.MessageDiscarded, adviseExpired: advisory.Expired,
}

func (c chore) kind() chore { return c & 0xff }

func (c chore) buries() bool { return c.kind() >= buryExpired }

// with adds a number: that of the failed deliveries, or that under which the reason is kept.
func (c chore) with(n uint32) chore { return c | chore(n)<<8 }

func (c chore) number() uint32 { return uint32(c >> 8) }

// burial is the chore that dead-letters a message for an outcome.
func (l *Leader) burial(rules *policy.Rules, outcome link.Outcome, failures uint32, reason string) chore {
	switch {
	case outcome == link.Reject && reason != "" && !l.exhausted: // the reasons would pile up while dead letters wait for room
		return l.keepReason(reason)
	case outcome == link.Reject, outcome == link.Undeliverable:
		return buryRejected
	case outcome == link.Nack && int(failures) > rules.NackRetries:
		return buryNacked
	}
	return buryFailed.with(failures)
}

// keepReason files a client's reason under a free number, for a chore has no room for text.
func (l *Leader) keepReason(reason string) chore {
	for n := uint32(l.log.Written()) + uint32(l.log.Len()); ; n++ {
		if c := buryExplained.with(n); l.log.Catalog[c.reasonKey()] == nil {
			l.log.Set(c.reasonKey(), []byte(reason))
			return c
		}
	}
}

func (c chore) reasonKey() string { return catalogKey(keyReason, uint64(c.number())) }

// retire counts and removes a message, with a chore for it.
func (l *Leader) retire(q *queue, p *index.Page, k index.Key, counter state.Counter, c chore) {
	readers := q.readers(k)
	l.log.Count(q.Queue, counter, 1)
	if q.role != asDestination && counter != state.Dequeued {
		l.countLoss(q.address, counter, readers)
	}
	origin := q.address
	if q.role != asDestination {
		origin = "" // the message names its topic
	}
	parcel := l.repack(q, p, k)
	if parcel.data == nil {
		parcel.data = l.read(&parcel.ref, parcel.amendment)
	}
	l.remove(q, p, k)
	switch {
	case c.buries() && readers > 1: // each gets a dead letter, which takes many turns
		parcel.data = nil
		for range readers {
			l.addChore(origin, &parcel, c)
		}
	case c.buries() || !q.address.IsAdvisory():
		l.addChore(origin, &parcel, c)
	}
}

func (l *Leader) addChore(origin message.Address, p *parcel, c chore) {
	if c.kind() < buryExpired && origin != "" && !l.heard(topicAbout(families[c], origin)) {
		return
	}
	q := l.chores[origin]
	waits := l.exhausted && c.buries()
	if q == nil && p.data != nil && !waits {
		l.perform(origin, c, l.decode(p.data))
		return
	}
	if q == nil {
		q = l.create(spec{role: asChores, address: origin})
	}
	moved := *p
	moved.loose, moved.ref.Note, moved.ref.Flags = false, uint32(c), 0
	moved.lane = int(number(l.exhausted && !waits)) // so that a consumed message is not kept behind those that wait
	l.enqueue(q, &moved)
}

func (l *Leader) doChores(q *queue) {
	for _, lane := range q.Lanes {
		for p, k := lane.Seek(0, false); p != nil && l.proceed(q, p); p, k = lane.Seek(0, false) {
			c := chore(p.Ref(k).Note)
			if c.buries() && !l.mayBury(q) {
				break
			}
			data := l.body(q, p, k, maxReadAhead)
			if data == nil {
				return
			}
			l.perform(q.address, c, l.decode(data))
			l.remove(q, p, k)
		}
	}
	if q.Length == 0 {
		delete(l.chores, q.address)
		l.drop(q)
	}
}

// mayBury is mayMove for dead letters, which no queue shows while they wait.
func (l *Leader) mayBury(q *queue) bool {
	if _, waited := l.awaiting[q]; l.exhausted && !waited {
		l.Log.Warn("dead letters wait for room on disk: free some, or drop them by purging where they come from or go to",
			"from", cmp.Or(q.address, "durable subscriptions"), "to", l.deadLetterQueueOf(q))
	}
	return l.mayMove(q)
}

func (l *Leader) deadLetterQueueOf(chores *queue) message.Address {
	return l.policies.For(cmp.Or(chores.address, message.Topic.Address(">"))).DeadLetterQueue
}

// dropWaitingLetters goes with emptying a queue on an exhausted disk. It drops the dead letters that have left that
// queue or are bound for it, which may be all that fills the disk, and returns their number.
func (l *Leader) dropWaitingLetters(address message.Address) (dropped int64) {
	if !l.exhausted {
		return 0
	}
	for _, q := range sortedValues(l.chores) {
		if q.address == address || l.deadLetterQueueOf(q) == address {
			dropped += q.Length
			delete(l.chores, q.address)
			l.drop(q)
		}
	}
	l.countLoss(address, state.Dropped, dropped)
	if dropped > 0 && len(l.chores) == 0 {
		for _, key := range slices.Sorted(maps.Keys(l.log.Catalog)) {
			if key[0] == keyReason {
				l.log.Unset(key)
			}
		}
	}
	return dropped
}

func (l *Leader) perform(origin message.Address, c chore, m *message.Message) {
	origin = cmp.Or(origin, m.To)
	if origin.IsAdvisory() && c.kind() < buryExpired {
		return
	}
	switch c.kind() {
	case adviseNoConsumer:
		l.adviseByCopy(topicAbout(advisory.NoConsumer, origin), m)
	case buryExpired:
		l.adviseMessage(advisory.Expired, origin, m)
		l.deadLetter(origin, m, "expired at "+time.UnixMilli(m.Expires).UTC().Format(time.RFC3339Nano))
	case buryRejected:
		l.deadLetter(origin, m, "rejected by a consumer")
	case buryExplained:
		l.deadLetter(origin, m, "rejected by a consumer: "+string(l.log.Catalog[c.reasonKey()]))
		l.log.Unset(c.reasonKey())
	case buryNacked:
		l.deadLetter(origin, m, "NACK from a consumer")
	case buryFailed:
		l.deadLetter(origin, m, fmt.Sprintf("delivery failed %d times", c.number()))
	default:
		l.adviseMessage(families[c], origin, m)
	}
}

// deadLetter ignores the limits of the dead-letter queue, unless its policy is to drop the oldest.
func (l *Leader) deadLetter(origin message.Address, m *message.Message, reason string) {
	var rules *policy.Rules
	if d := l.destinations[origin]; d != nil {
		rules = d.rules
	} else {
		rules = l.policies.For(origin)
	}
	dead := *m
	dead.Death = &message.Death{Origin: origin, Reason: reason, Time: l.now, Expires: m.Expires}
	dead.To, dead.Expires = rules.DeadLetterQueue, 0
	d, _ := l.destination(dead.To, nil)
	parcel := l.rewrap(&dead)
	l.publish(d, &parcel)
	if !origin.IsAdvisory() {
		l.adviseMessage(advisory.MessageDLQd, origin, m, advisory.HeaderFailureCause, reason)
	}
}

// bury dead-letters a message that an edge's plain topic subscriber refused.
func (l *Leader) bury(c *link.Command) *link.Error {
	var m message.Message
	end := uint64(len(c.Data)) - min(c.Bytes, uint64(len(c.Data)))
	if err := m.Decode(c.Data[:end]); err != nil {
		return invalid(err)
	}
	l.countLoss(m.To, state.DeadLettered, 1)
	l.perform(m.To, l.burial(l.policies.For(m.To), c.Outcome, uint32(c.Count), string(c.Data[end:])), &m)
	return nil
}

// decode reads a message that was checked on arrival and has been under a checksum since.
func (l *Leader) decode(data []byte) *message.Message {
	m := &message.Message{}
	if err := m.Decode(data); err != nil {
		l.failure = err
	}
	return m
}
