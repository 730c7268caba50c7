package fanout

import (
	"slices"
	"sync/atomic"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
	"github.com/sluicemq/sluice/gateway/internal/fifo"
)

const (
	// firstPause is the backlog, in bytes, at which an audience first waits for a subscriber.
	firstPause = 2 << 20
	// crowdedBacklog is the messages at which it does so when subscribers are so many that their backlogs fill their share.
	crowdedBacklog = 128
)

// Subscriber is a consumer's part in the feed.
type Subscriber struct {
	client   *Client
	consumer Consumer
	terms    Terms
	audience *audience
	starts   []place // where it begins on each shard that it has joined
	left     atomic.Bool

	backlog      fifo.Queue[*Message]
	again        fifo.Queue[Delivery] // to be redelivered, ahead of the backlog
	backlogBytes int64
	heldBytes    int64 // of what has been delivered and is not consumed
	takenBytes   int64 // of all that has ever been delivered
	drains       int   // the number of drains that end among the messages which wait for its audience

	behind   bool  // Its audience waits for it.
	trial    trial // Only the feed uses this.
	resumeAt int64 // the backlog at which it has caught up
	pauseAt  int64 // the backlog at which it is behind again
	gaveUpAt int64 // the number of its deliveries when its audience last waited in vain, or -1

	slow             bool // It has been advised as slow, and has not caught up since.
	failures         uint32
	progress         link.Progress
	dropped, expired tally
	steps            *trace.Writer // those that the leader has yet to hear of; nil while it is idle
}

// tally gathers messages that one Notice will stand for.
type tally struct {
	count int64
	last  *Message
}

// Join lets the subscriber have a shard's messages from a key on, unless it has joined there before. Only a batch may call it.
func (s *Subscriber) Join(shard link.ShardID, from uint64) {
	if !slices.ContainsFunc(s.starts, func(start place) bool { return start.shard == shard }) {
		s.starts = append(s.starts, place{shard, from})
	}
}

// Waiting is the number of messages that are here to be delivered.
func (s *Subscriber) Waiting() int { return s.backlog.Len() + s.again.Len() }

// Progress is how far the subscriber has come, for statistics.
func (s *Subscriber) Progress() link.Progress {
	p := s.progress
	p.Pending = int64(s.Waiting())
	return p
}

// Next returns the first of the messages that are Waiting. Take or Skip removes it.
func (s *Subscriber) Next() *Message {
	if s.again.Len() > 0 {
		return s.again.At(0).Message
	}
	return *s.backlog.At(0)
}

// Take begins the delivery of the next message. Release must follow when it has been written, and, unless the
// subscriber acknowledges automatically, Settle when the client has settled it.
func (s *Subscriber) Take() (d Delivery, redelivered bool) {
	d, redelivered = s.popNext()
	s.progress.Delivered++
	s.takenBytes += d.Message.weight()
	s.note(d.Message, trace.Delivered, "")
	if s.terms.AutoAck {
		s.note(d.Message, trace.Acknowledged, "")
		s.countAck()
	} else {
		d.Message.users.Add(1)
		s.heldBytes += d.Message.weight()
	}
	return d, redelivered
}

// Skip drops the next message, which has expired or whose body is gone.
func (s *Subscriber) Skip() {
	d, _ := s.popNext()
	if s.hasExpired(d.Message) {
		s.discard(d.Message, &s.expired)
	} else {
		s.discard(d.Message, &s.dropped)
	}
}

// Release ends one use of a message.
func (s *Subscriber) Release(m *Message) {
	if s.client.feed.release(m) {
		s.client.conn.Issue(acknowledgement(m.route()))
	}
}

// Settle applies the client's outcome, and its reason if it gave one, by the same rule as the leader does for a queue.
func (s *Subscriber) Settle(d Delivery, outcome link.Outcome, reason string) {
	conn, m, before := s.client.conn, d.Message, d.Attempts.Failures
	wait, dead := s.terms.Redelivery.Judge(&d.Attempts, outcome, s.failures+uint32(s.progress.Acked))
	s.failures += d.Attempts.Failures - before
	event, why := outcome.Step(reason)
	s.note(m, event, why)
	switch {
	case outcome == link.Ack:
		s.countAck()
		s.letGo(m)
	case s.hasExpired(m) && !outcome.Condemns() && !s.left.Load():
		s.heldBytes -= m.weight()
		s.discard(m, &s.expired)
	case dead:
		s.reportSteps()
		conn.Issue(link.Command{Op: link.Bury, ID: s.terms.ID, Tag: m.route(), Outcome: outcome, Count: uint64(d.Attempts.Failures),
			Data: append(slices.Clip(m.data), reason...), Bytes: uint64(len(reason))})
		conn.Then(func() { s.letGo(m) }) // Its chunks must outlast the Bury.
	case wait > 0 && !s.left.Load():
		later := d
		conn.After(wait, func() { s.offerAgain(later) })
	default:
		s.offerAgain(d)
	}
}

// Drain makes Draining true until the subscriber has had what waits for its audience now. Only a batch may
// call it.
func (s *Subscriber) Drain() {
	if s.audience.waiting.Len() > 0 {
		s.drains++
		s.client.feed.postpone(s.audience, postponed{drained: s})
	}
}

// Draining reports whether messages from before a Drain may be yet to come.
func (s *Subscriber) Draining() bool { return s.drains > 0 }

// Leave drops all that waits. The feed takes the subscriber out of its tables later.
func (s *Subscriber) Leave() {
	s.adviseLosses()
	for s.Waiting() > 0 {
		d, _ := s.popNext()
		s.note(d.Message, trace.Dropped, subscriberLeft)
		s.Release(d.Message)
	}
	s.reportSteps()
	s.backlog.Trim()
	s.caughtUp()
	s.left.Store(true)
	s.client.feed.departed.Store(true)
}

// KeepUp drops what has expired, and gives back memory if the consumer is idle. It is due about once a second.
func (s *Subscriber) KeepUp(idle bool) {
	for s.backlog.Len() > 0 && s.hasExpired(*s.backlog.At(0)) {
		s.discard(s.pop(), &s.expired)
	}
	s.slow = s.slow && s.backlog.Len() > 0
	s.reportSteps()
	if idle {
		s.steps = nil
		s.backlog.Trim()
		s.again.Trim()
	}
}

// wants judges a message that the selector has let through. It needs no lock.
func (s *Subscriber) wants(m *message.Message, at place) bool {
	for _, start := range s.starts {
		if start.shard == at.shard {
			return at.key >= start.key && (!s.terms.NoLocal || m.ID.Origin != s.client.id)
		}
	}
	return false
}

func (s *Subscriber) hasExpired(m *Message) bool {
	return m.Expires != 0 && m.Expires <= s.client.conn.Now()
}

// add puts a message into the backlog, after which the subscriber may be behind.
func (s *Subscriber) add(m *Message) {
	s.backlog.Push(m)
	s.backlogBytes += m.weight()
	s.client.backlog++
	s.client.crowded = s.audience.size >= crowd
	s.consumer.Wake()
	if s.backlogBytes > s.pauseAt && s.progress.Delivered != s.gaveUpAt {
		s.fallBehind(s.firstPause() / 2)
	} else if s.backlog.Len()%crowdedBacklog == 0 && s.gaveUpAt < 0 && s.crowdsOthers() {
		s.fallBehind(s.backlogBytes / 2)
	}
	if s.backlogBytes > s.terms.MaxPending {
		s.enforceBound()
	}
	if !s.slow && s.backlog.Len() > s.terms.Prefetch && s.consumer.Held() >= s.terms.Prefetch {
		s.adviseSlow() // ActiveMQ does so too, long before anything is lost.
	}
}

func (s *Subscriber) popNext() (d Delivery, redelivered bool) {
	if s.again.Len() == 0 {
		return Delivery{Message: s.pop()}, false
	}
	d = s.again.Pop()
	s.heldBytes -= d.Message.weight()
	return d, true
}

func (s *Subscriber) pop() *Message {
	m := s.backlog.Pop()
	s.backlogBytes -= m.weight()
	s.client.backlog--
	if (s.behind || s.gaveUpAt >= 0) && s.backlogBytes <= s.resumeAt {
		s.caughtUp()
	}
	return m
}

func (s *Subscriber) countAck() {
	s.progress.Acked++
	s.progress.LastAck = s.client.conn.Now()
}

func (s *Subscriber) offerAgain(d Delivery) {
	if s.left.Load() {
		s.note(d.Message, trace.Dropped, subscriberLeft)
		s.letGo(d.Message)
		return
	}
	s.again.Push(d)
	s.consumer.Wake()
}

func (s *Subscriber) letGo(m *Message) {
	s.heldBytes -= m.weight()
	s.Release(m)
}
