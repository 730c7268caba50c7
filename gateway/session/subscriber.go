package session

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const (
	firstPause = 2 << 20 // the backlog at which an audience first waits for a subscriber
	// crowdedBacklog is the messages at which it does so when subscribers are so many that their backlogs fill the budget.
	crowdedBacklog = 128
)

// topicMessage is a message from the feed, decoded once for all its subscribers.
type topicMessage struct {
	message.Message
	data      []byte
	from      message.Address
	tag       link.Tag
	fansOut   bool
	waitedFor int32 // by so many audiences; the router's own
	users     atomic.Int32
	encodings [slots]atomic.Pointer[[]byte]
}

// cost is about the memory that the message takes, with one encoding.
func (t *topicMessage) cost() int64 { return 2*int64(len(t.data)) + 384 }

// weight is what the message adds to a backlog. A long one stays at the leader, and must not make a subscriber slow by itself.
func (t *topicMessage) weight() int64 {
	if len(t.Chunks) > 0 {
		return message.ChunkSize
	}
	return int64(len(t.data))
}

func (t *topicMessage) release(c *Conn) {
	if t.drop(c.edge.budget) {
		c.issue(feedAck(t.tag))
	}
}

// drop ends one use of the message, and reports whether the leader is now to hear that its chunks can go.
func (t *topicMessage) drop(b *budget) (acknowledge bool) {
	if t.users.Add(-1) > 0 {
		return false
	}
	b.used[forTopics].Add(-t.cost())
	return len(t.Chunks) > 0
}

// topicDelivery is one subscriber's use of a topic message.
type topicDelivery struct {
	message  *topicMessage
	attempts link.Attempts
}

// subscriber is a consumer's part in the feed.
type subscriber struct {
	consumer *Consumer
	terms    link.Subscribed
	feed     *feed
	audience *audience
	left     atomic.Bool
	trial    trial

	backlog      fifo[*topicMessage]
	again        fifo[topicDelivery] // to be redelivered, ahead of the backlog
	backlogBytes int64
	heldBytes    int64
	hasTurn      bool
	slow         bool // it has been advised so, and has not caught up since

	takenBytes    int64 // ever
	drainsAwaited int   // places among the messages that wait for its audience

	behind   bool  // its audience waits for it
	resumeAt int64 // the backlog at which it has caught up
	pauseAt  int64 // the backlog at which it will again
	gaveUpAt int64 // what had been delivered when it last waited in vain

	failures          uint32
	progress          link.Progress
	dropped, outdated tally
}

// tally gathers messages that one Notice will stand for.
type tally struct {
	count int64
	last  *topicMessage
}

func newSubscriber(k *Consumer, terms link.Subscribed, f *feed, a *audience) *subscriber {
	if terms.MaxPending <= 0 {
		terms.MaxPending = math.MaxInt64
	}
	s := &subscriber{consumer: k, terms: terms, feed: f, audience: a}
	s.caughtUp()
	k.subscriber = s
	return s
}

// wants judges a message that the selector has let through. It needs no lock.
func (s *subscriber) wants(m *message.Message, key uint64) bool {
	k := s.consumer
	return key >= s.terms.From && (!k.noLocal || m.ID.Origin != k.c.id)
}

// take adds a message to the backlog, and reports whether the audience must now wait for the subscriber.
func (s *subscriber) take(t *topicMessage) (behind bool) {
	s.backlog.push(t)
	s.backlogBytes += t.weight()
	s.consumer.c.account.backlogged++
	s.consumer.Wake()
	if s.backlogBytes > s.pauseAt && s.progress.Delivered != s.gaveUpAt {
		s.fallBehind(s.firstPause() / 2)
	} else if s.backlog.len%crowdedBacklog == 0 && s.gaveUpAt < 0 && s.crowdsOthers() {
		s.fallBehind(s.backlogBytes / 2)
	}
	if s.backlogBytes > s.terms.MaxPending {
		s.enforceBound()
	}
	if k := s.consumer; !s.slow && !k.explicit && !k.stopped && k.held >= k.prefetch && s.backlog.len > k.prefetch {
		s.adviseSlow() // as in ActiveMQ, long before anything is lost
	}
	return s.behind
}

func (s *subscriber) enforceBound() {
	switch limit := s.terms.MaxPending; {
	case s.backlogBytes <= limit || s.backlog.len <= 1:
	case s.terms.DropOldest:
		s.dropTo(limit)
	case !s.behind:
		s.expel(link.Errorf(link.OverLimit, "the subscriber of %s is too slow: more than %d bytes are waiting for it: "+
			"read and acknowledge faster, subscribe durably, or raise the topic's limit", s.terms.Fed[0], limit))
	}
}

func (s *subscriber) firstPause() int64 { return min(firstPause, s.terms.MaxPending/4) }

func (s *subscriber) crowdsOthers() bool {
	b := s.consumer.c.edge.budget
	return b.free(forBacklogs) < 0 && int64(s.backlog.len*len(s.feed.subscribers))*backlogCost > b.share(forBacklogs)/2
}

func (s *subscriber) fallBehind(resumeAt int64) {
	s.resumeAt = resumeAt
	if !s.behind {
		s.behind = true
		s.consumer.c.awaited++
		s.audience.behind.Add(1)
	}
}

func (s *subscriber) stopWaiting() {
	if !s.behind {
		return
	}
	s.behind = false
	s.consumer.c.awaited--
	if s.audience.behind.Add(-1) == 0 {
		signal(s.feed.router.alarm)
	}
}

func (s *subscriber) caughtUp() {
	s.stopWaiting()
	s.pauseAt, s.gaveUpAt = s.firstPause(), -1
}

// leaveBehind stops waiting for the subscriber. If it moves at all, it gets another chance at twice the backlog.
func (s *subscriber) leaveBehind() {
	s.stopWaiting()
	s.pauseAt, s.gaveUpAt = max(2*s.backlogBytes, s.firstPause()), s.progress.Delivered
	s.enforceBound()
}

// awaitAudience keeps a drain from ending before the subscriber has had what waits for its audience.
func (s *subscriber) awaitAudience() {
	if s.audience.waiting.len > 0 {
		s.drainsAwaited++
		s.feed.postpone(s.audience, postponed{drained: s})
	}
}

func (s *subscriber) burden() int64 {
	if s.consumer.stopped {
		return 0
	}
	return s.backlogBytes + s.heldBytes
}

// shed makes the subscriber give up memory, for the edge as a whole keeps more than limit.
func (s *subscriber) shed(limit int64) {
	if s.terms.DropOldest && s.backlogBytes > s.heldBytes && s.backlog.len > 1 {
		s.dropTo(s.backlogBytes / 2)
		return
	}
	s.expel(link.Errorf(link.OverLimit, "the subscriber of %s is too slow: it is the furthest behind, and all subscribers together "+
		"have passed %d bytes: read and acknowledge faster, subscribe durably, or raise max-topic-bytes and max-memory", s.terms.Fed[0], limit))
}

func (s *subscriber) adviseSlow() {
	if !s.slow {
		s.slow = true
		s.advise(link.TooSlow, &tally{count: int64(s.backlog.len)})
	}
}

func (s *subscriber) dropTo(limit int64) {
	s.adviseSlow()
	for s.backlogBytes > limit && s.backlog.len > 1 {
		s.discard(s.pop(), &s.dropped)
	}
}

func (s *subscriber) discard(t *topicMessage, why *tally) {
	why.count, why.last = why.count+1, t
	t.release(s.consumer.c)
	s.consumer.thirst() // which also has the tally advised
}

func (s *subscriber) expel(reason *link.Error) {
	s.adviseSlow()
	s.consumer.cancel(reason)
}

// adviseLosses tells the leader of the messages that were dropped or expired during the batch.
func (s *subscriber) adviseLosses() {
	if s.dropped.count > 0 {
		s.advise(link.Dropped, &s.dropped)
	}
	if s.outdated.count > 0 {
		s.advise(link.Outdated, &s.outdated)
	}
}

func (s *subscriber) advise(kind link.NoticeKind, t *tally) {
	notice := link.Notice{Kind: kind, Count: t.count}
	if t.last != nil {
		m := t.last.Message
		m.To, m.Body, m.Chunks = t.last.from, nil, nil
		notice.Message = m.Append(nil)
	}
	*t = tally{}
	s.consumer.c.issue(link.Command{Op: link.Advise, ID: s.consumer.id, Data: link.Encode(notice)})
}

func (s *subscriber) pop() *topicMessage {
	t := s.backlog.pop()
	s.backlogBytes -= t.weight()
	s.consumer.c.account.backlogged--
	if (s.behind || s.gaveUpAt >= 0) && s.backlogBytes <= s.resumeAt {
		s.caughtUp()
	}
	return t
}

// begin starts the first message, or discards it, or has to wait for its first chunk.
func (s *subscriber) begin() (found, wait bool) {
	k := s.consumer
	var d topicDelivery
	redelivered := s.again.len > 0
	if redelivered {
		d = *s.again.at(0)
	} else {
		d.message = *s.backlog.at(0)
	}
	t := d.message
	outdated := k.c.outdated(&t.Message)
	vanished := k.hasVanished(&t.Message)
	if !outdated && !vanished && !k.canStart(&t.Message, link.Home) {
		return false, true
	}
	if redelivered {
		s.again.pop()
		s.heldBytes -= t.weight()
	} else {
		s.pop()
	}
	switch {
	case outdated:
		s.discard(t, &s.outdated)
	case vanished:
		s.discard(t, &s.dropped)
	default:
		s.count(t)
		k.start(&t.Message, t.from, d.attempts, redelivered, t)
	}
	return !outdated && !vanished, false
}

func (s *subscriber) count(t *topicMessage) {
	c := s.consumer.c
	s.hasTurn = false
	s.progress.Delivered++
	s.takenBytes += t.weight()
	if s.consumer.autoAck {
		s.progress.Acked, s.progress.LastAck = s.progress.Acked+1, c.nowMilli
	} else {
		t.users.Add(1) // for the ledger
		s.heldBytes += t.weight()
	}
}

// conclude applies the client's outcome to a delivery, by the same rule as the leader does for a queue.
func (s *subscriber) conclude(d topicDelivery, outcome ruling) {
	c, t, before := s.consumer.c, d.message, d.attempts.Failures
	wait, dead := s.terms.Redelivery.Judge(&d.attempts, outcome.Outcome, s.failures+uint32(s.progress.Acked))
	s.failures += d.attempts.Failures - before
	switch {
	case outcome.Outcome == link.Ack:
		s.progress.Acked, s.progress.LastAck = s.progress.Acked+1, c.nowMilli
		s.letGo(t)
	case c.outdated(&t.Message) && !outcome.Condemns() && !s.consumer.stopped:
		s.heldBytes -= t.weight()
		s.discard(t, &s.outdated)
	case dead:
		c.issue(link.Command{Op: link.Bury, ID: s.consumer.id, Outcome: outcome.Outcome, Count: uint64(d.attempts.Failures),
			Data: append(slices.Clip(t.data), outcome.reason...), Bytes: uint64(len(outcome.reason))})
		c.then(func() { s.letGo(t) }) // its chunks must outlast the Bury
	case wait > 0 && !s.consumer.stopped:
		c.After(wait, func() { s.offerAgain(d) })
	default:
		s.offerAgain(d)
	}
}

func (s *subscriber) offerAgain(d topicDelivery) {
	if s.consumer.stopped {
		s.letGo(d.message)
		return
	}
	s.again.push(d)
	s.consumer.Wake()
}

func (s *subscriber) letGo(t *topicMessage) {
	s.heldBytes -= t.weight()
	t.release(s.consumer.c)
}

// leave drops all that waits. The router takes the subscriber out of its tables later.
func (s *subscriber) leave() {
	c := s.consumer.c
	s.adviseLosses()
	s.consumer.report()
	for s.backlog.len > 0 {
		s.pop().release(c)
	}
	for s.again.len > 0 {
		s.again.pop().message.release(c)
	}
	s.backlog.trim()
	s.caughtUp()
	s.left.Store(true)
	s.feed.departed.Store(true)
}

func (s *subscriber) keepUp() {
	if s.consumer.stopped {
		return
	}
	for s.backlog.len > 0 && s.consumer.c.outdated(&(*s.backlog.at(0)).Message) {
		s.discard(s.pop(), &s.outdated)
	}
	s.slow = s.slow && s.backlog.len > 0
	if !s.consumer.moved {
		s.backlog.trim()
		s.again.trim()
	}
}
