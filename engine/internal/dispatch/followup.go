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
	"github.com/sluicemq/sluice/engine/message/trace"
	"github.com/sluicemq/sluice/engine/policy"
)

// followUp is something to be done with a message's content: to dead-letter it, or to advise about it. If the content
// is not in memory, the message moves unread to a queue of follow-ups. So the event that causes one never waits for
// the disk, and the follow-up survives a crash. The low byte is the kind.
type followUp uint32

const (
	adviseDelivered followUp = iota + 1
	adviseConsumed
	adviseNoConsumer
	adviseDiscarded
	adviseExpired
	deadExpired
	deadRejected
	deadNacked
	deadFailed
	deadExplained // It was rejected, for a reason that the catalogue keeps.
	deadWithdrawn // Its transaction was withdrawn by a restore.
)

var families = [...]advisory.Family{
	adviseDelivered: advisory.MessageDelivered, adviseConsumed: advisory.MessageConsumed, adviseNoConsumer: advisory.NoConsumer,
	adviseDiscarded: advisory.MessageDiscarded, adviseExpired: advisory.Expired,
}

// followUps dead-letters messages that have left their queues, and publishes the advisories about them.
type followUps struct {
	*term
	advisor       *advisor
	cache         *cache
	directory     *directory
	disk          *diskGuard
	loader        *loader
	producers     *producers
	settings      *settings
	subscriptions *subscriptions
	store         *store
	topics        *topics
	tracer        *tracer

	byOrigin map[departure]*queue // the follow-ups that wait
}

// departure is what the messages of some follow-ups have left: a destination or, if they name their topic themselves,
// a subscription. That is named only for the dead letters of a durable one, so that they can go back to it.
type departure struct {
	address      message.Address
	subscription message.Recipient
}

// departure is for a queue of follow-ups.
func (q *queue) departure() departure {
	return departure{q.address, message.Recipient{ClientID: q.clientID, Name: string(q.subscription)}}
}

// asDeparture is for a subscription's queue.
func (q *queue) asDeparture() departure {
	if q.filter == nil || !q.filter.Durable {
		return departure{}
	}
	return departure{subscription: message.Recipient{ClientID: q.clientID, Name: q.filter.Name}}
}

func (fu *followUps) adopt(q *queue) { put(&fu.byOrigin, q.departure(), q) }

func (c followUp) kind() followUp { return c & 0xff }

func (c followUp) deadLetters() bool { return c.kind() >= deadExpired }

// with adds a number: that of the failed deliveries, or that under which the reason is kept.
func (c followUp) with(n uint32) followUp { return c | followUp(n)<<8 }

func (c followUp) number() uint32 { return uint32(c >> 8) }

// forOutcome returns the follow-up that dead-letters a message for an outcome.
func (fu *followUps) forOutcome(rules *policy.Rules, outcome link.Outcome, failures uint32, reason string) followUp {
	switch {
	case outcome == link.Reject && reason != "" && !fu.disk.isExhausted(): // The reasons would pile up while dead letters wait for room.
		return fu.keepReason(reason)
	case outcome == link.Reject, outcome == link.Undeliverable:
		return deadRejected
	case outcome == link.Nack && int(failures) > rules.NackRetries:
		return deadNacked
	}
	return deadFailed.with(failures)
}

// keepReason files a client's reason under a free number, because a follow-up has no room for text.
func (fu *followUps) keepReason(reason string) followUp {
	for n := uint32(fu.log.Written()) + uint32(fu.log.Len()); ; n++ {
		if c := deadExplained.with(n); fu.log.Catalog[c.reasonKey()] == nil {
			fu.log.Set(c.reasonKey(), []byte(reason))
			return c
		}
	}
}

func (c followUp) reasonKey() string { return catalogKey(keyReason, uint64(c.number())) }

// retire counts and removes a message, and adds a follow-up for it.
func (fu *followUps) retire(q *queue, p *index.Page, k index.Key, counter state.Counter, c followUp) {
	readers := q.readers(k)
	fu.log.Count(q.Queue, counter, 1)
	if q.role != asDestination && counter != state.Dequeued {
		fu.directory.countLoss(q.address, counter, readers)
	}
	origin := q.address
	if q.role != asDestination {
		origin = "" // The message names its topic.
	}
	parcel := fu.cache.repack(q, p, k)
	if parcel.data == nil {
		parcel.data = fu.cache.read(&parcel.ref, parcel.amendment)
	}
	fu.store.remove(q, p, k)
	switch {
	case c.deadLetters() && q.role == asCohort: // Each subscription gets a dead letter, which takes many turns.
		parcel.data = nil
		for _, member := range q.cohort.parkedAt(k) {
			fu.addFrom(member.asDeparture(), &parcel, c)
		}
	case c.deadLetters() && q.role == asSubscription:
		fu.addFrom(q.asDeparture(), &parcel, c)
	case c.deadLetters() || !q.address.IsAdvisory():
		fu.add(origin, &parcel, c)
	}
}

func (fu *followUps) add(origin message.Address, p *parcel, c followUp) {
	if c.kind() < deadExpired && origin != "" && !fu.topics.hasSubscribers(topicAbout(families[c], origin)) {
		return
	}
	fu.addFrom(departure{address: origin}, p, c)
}

func (fu *followUps) addFrom(from departure, p *parcel, c followUp) {
	q := fu.byOrigin[from]
	waits := fu.disk.isExhausted() && c.deadLetters()
	if q == nil && p.data != nil && !waits {
		fu.perform(from, c, fu.decode(p.data))
		return
	}
	if q == nil {
		q = fu.store.create(spec{role: asFollowUps, address: from.address, clientID: from.subscription.ClientID, subscription: []byte(from.subscription.Name)})
	}
	moved := *p
	moved.unlogged = false
	moved.ref.Note = c.note()
	moved.ref.Flags = 0
	moved.lane = int(number(fu.disk.isExhausted() && !waits)) // A second lane keeps an advisory from waiting behind dead letters.
	fu.store.enqueue(q, &moved)
}

func (fu *followUps) run(q *queue) {
	for _, lane := range q.Lanes {
		for p, k := lane.Seek(0, false); p != nil && fu.loader.proceed(q, p); p, k = lane.Seek(0, false) {
			c := followUpIn(p.Ref(k))
			if c.deadLetters() && !fu.mayDeadLetter(q) {
				break
			}
			data := fu.loader.body(q, p, k, maxReadAhead)
			if data == nil {
				return
			}
			fu.perform(q.departure(), c, fu.decode(data))
			fu.store.remove(q, p, k)
		}
	}
	if q.Length == 0 {
		delete(fu.byOrigin, q.departure())
		fu.store.drop(q)
	}
}

// mayDeadLetter is mayMove for dead letters, which no queue shows while they wait.
func (fu *followUps) mayDeadLetter(q *queue) bool {
	if fu.disk.isExhausted() && !fu.disk.holdsUp(q) {
		fu.Log.Warn("dead letters wait for room on disk: free some, or drop them by purging where they come from or go to",
			"from", cmp.Or(q.address, "durable subscriptions"), "to", fu.deadLetterQueueOf(q))
	}
	return fu.disk.mayMove(q)
}

func (fu *followUps) deadLetterQueueOf(q *queue) message.Address {
	return fu.settings.rulesFor(cmp.Or(q.address, message.Topic.Address(">"))).DeadLetterQueue
}

// dropWaitingLetters goes with emptying a queue on an exhausted disk. It drops the dead letters that have left that
// queue or are bound for it, which may be all that fills the disk, and returns their number.
func (fu *followUps) dropWaitingLetters(address message.Address) (dropped int64) {
	if !fu.disk.isExhausted() {
		return 0
	}
	for _, q := range oldestFirst(values(fu.byOrigin)) {
		if q.address == address || fu.deadLetterQueueOf(q) == address {
			dropped += q.Length
			delete(fu.byOrigin, q.departure())
			fu.store.drop(q)
		}
	}
	fu.directory.countLoss(address, state.Dropped, dropped)
	if dropped > 0 && len(fu.byOrigin) == 0 {
		for _, key := range slices.Sorted(maps.Keys(fu.log.Catalog)) {
			if key[0] == keyReason {
				fu.log.Unset(key)
			}
		}
	}
	return dropped
}

func (fu *followUps) perform(from departure, c followUp, m *message.Message) {
	origin := cmp.Or(from.address, m.To)
	if from.subscription.Name != "" {
		m.Recipient = new(from.subscription)
	}
	if origin.IsAdvisory() && c.kind() < deadExpired {
		return
	}
	switch c.kind() {
	case adviseNoConsumer:
		fu.advisor.withCopy(topicAbout(advisory.NoConsumer, origin), m)
	case deadExpired:
		fu.advisor.aboutMessage(advisory.Expired, origin, m)
		fu.deadLetter(origin, m, "expired at "+time.UnixMilli(m.Expires).UTC().Format(time.RFC3339Nano))
	case deadRejected:
		fu.deadLetter(origin, m, "rejected by a consumer")
	case deadExplained:
		fu.deadLetter(origin, m, "rejected by a consumer: "+string(fu.log.Catalog[c.reasonKey()]))
		fu.log.Unset(c.reasonKey())
	case deadWithdrawn:
		fu.deadLetter(origin, m, "withdrawn by a restore, which had only a part of its transaction")
	case deadNacked:
		fu.deadLetter(origin, m, "NACK from a consumer")
	case deadFailed:
		fu.deadLetter(origin, m, fmt.Sprintf("delivery failed %d times", c.number()))
	default:
		fu.advisor.aboutMessage(families[c], origin, m)
	}
}

// deadLetter ignores the limits of the dead-letter queue, unless its policy is to drop the oldest. The message's
// Recipient, if it has one, is the subscription that it has left.
func (fu *followUps) deadLetter(origin message.Address, m *message.Message, reason string) {
	var rules *policy.Rules
	if d := fu.directory.find(origin); d != nil {
		rules = d.rules
	} else {
		rules = fu.settings.rulesFor(origin)
	}
	dead := *m
	dead.Death = &message.Death{Origin: origin, Reason: reason, Time: fu.now, Expires: m.Expires, Subscription: m.Recipient}
	dead.Recipient = nil
	dead.To = rules.DeadLetterQueue
	dead.Expires = 0
	d, _ := fu.directory.provide(dead.To, nil)
	parcel := fu.cache.rewrap(&dead)
	if from := fu.directory.find(origin); from != nil {
		fu.tracer.noteAndDescribe(from, nil, m, trace.Step{Event: trace.DeadLettered, Other: string(dead.To), Reason: reason})
	}
	fu.topics.publish(d, &parcel)
	if !origin.IsAdvisory() {
		fu.advisor.aboutMessage(advisory.MessageDLQd, origin, m, advisory.HeaderFailureCause, reason)
	}
}

// deadLetterFromFeed dead-letters a message that an edge's plain topic subscriber refused.
func (fu *followUps) deadLetterFromFeed(c *link.Command) *link.Error {
	var m message.Message
	end := uint64(len(c.Data)) - min(c.Bytes, uint64(len(c.Data)))
	if err := m.Decode(c.Data[:end]); err != nil {
		return invalid(err)
	}
	fu.directory.countLoss(m.To, state.DeadLettered, 1)
	fu.perform(departure{address: m.To}, fu.forOutcome(fu.settings.rulesFor(m.To), c.Outcome, uint32(c.Count), string(c.Data[end:])), &m)
	return nil
}
