package session

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// feed fans topic messages out to the edge's subscribers. It belongs to the router.
type feed struct {
	router      *router
	audiences   map[string]*audience // by name
	trie        message.Trie[*audience]
	subscribers []*subscriber
	departed    atomic.Bool // a subscriber has left since the last sweep
	sweptAt     time.Time

	matchesOf  message.Address // the last destination, whose audiences are in matches
	matches    []*audience
	selected   []*subscriber
	takers     []*subscriber
	latecomers []*audience
	decoded    message.Message

	attached       bool
	next           uint64                   // lower keys have been seen
	long           map[uint64]*topicMessage // by key: not acknowledged while a subscriber may fetch their chunks
	received, upTo uint64                   // bytes on this attachment, and the limit that the leader knows

	slice        timeSlice
	lagging      fifo[*audience] // those for which messages wait, in the order of their next turn
	waitingBytes int64           // of those messages
	pacer        pacer
}

func (f *feed) reset(r *router) {
	*f = feed{router: r, pacer: pacer{router: r}, audiences: map[string]*audience{}, long: map[uint64]*topicMessage{}}
}

// end lets go of what waits, for the router has stopped.
func (f *feed) end() {
	stop(f.pacer.alarm)
	for a := range f.lagging.all {
		for p := range (*a).waiting.all {
			if p.message != nil {
				p.message.drop(f.router.edge.budget)
			}
		}
	}
}

func (f *feed) resume() { f.attached, f.received, f.upTo = true, 0, 0 }

// subscribe gives a consumer, whose connection is held, the part in the feed that the leader describes.
func (f *feed) subscribe(k *Consumer, answer []byte) {
	if k.stopped || k.subscriber != nil {
		return
	}
	terms, err := link.Decode[link.Subscribed](answer)
	if err != nil {
		k.cancel(link.Errorf(link.Unavailable, "the leader's answer to the subscription is unreadable: %v", err))
		return
	}
	name := fmt.Sprintf("%q", terms.Fed)
	a := f.audiences[name]
	if a == nil {
		a = &audience{name: name, patterns: terms.Fed}
		f.audiences[name] = a
		for _, pattern := range a.patterns {
			f.trie.Add(pattern, a)
		}
	}
	s := newSubscriber(k, terms, f, a)
	a.index.Add(k.selector, s)
	a.size++
	f.subscribers, f.matchesOf = append(f.subscribers, s), ""
}

func (f *feed) take(event *link.Event) {
	f.received += uint64(len(event.Data))
	key := event.Tag.Key
	if key >= f.next {
		f.next = key + 1
		f.fanOut(event)
	}
	if len(f.long) > 0 && f.long[key] != nil && f.long[key].users.Load() > 0 {
		return
	}
	commands := &f.router.commands
	if last := len(*commands) - 1; last >= 0 && (*commands)[last].Op == link.Settle && continues(&(*commands)[last], link.Feed, event.Tag) {
		(*commands)[last].Count++
	} else {
		*commands = append(*commands, feedAck(event.Tag))
	}
}

func feedAck(tag link.Tag) link.Command {
	return link.Command{Op: link.Settle, ID: link.Feed, Tag: tag, Count: 1, Outcome: link.Ack, Flags: link.Leisurely}
}

func (f *feed) fanOut(event *link.Event) {
	m := &f.decoded
	if err := m.Decode(event.Data); err != nil {
		f.router.edge.config.Log.Error("skipped a topic message", "key", event.Tag.Key, "reason", err)
		return
	}
	if from := cmp.Or(event.From, m.To); from != f.matchesOf {
		f.matchesOf, f.matches = from.Clone(), f.trie.Match(f.matches[:0], from)
	}
	f.takers, f.latecomers = f.takers[:0], f.latecomers[:0]
	key, later := event.Tag.Key, 0
	for _, a := range f.matches {
		switch {
		case key < a.next:
		case a.lags() || f.slice.over:
			f.latecomers, later = append(f.latecomers, a), later+a.size
		default:
			f.slice.spend(a.size)
			f.takers = f.choose(f.takers, a, m, key)
		}
		a.next = key + 1
	}
	if len(f.takers)+len(f.latecomers) == 0 {
		return
	}
	t := f.share(event, len(f.takers)+len(f.latecomers))
	t.fansOut = len(f.takers)+later > 1
	f.hand(t, f.takers)
	for _, a := range f.latecomers {
		f.postpone(a, postponed{message: t})
	}
}

// share copies a message out of the link's buffer, all of which a slow subscriber would otherwise pin.
func (f *feed) share(event *link.Event, users int) *topicMessage {
	t := &topicMessage{data: bytes.Clone(event.Data), from: f.matchesOf, tag: event.Tag}
	_ = t.Decode(t.data) // it has been decoded before
	t.users.Store(int32(users))
	f.router.edge.budget.used[forTopics].Add(t.cost())
	if len(t.Chunks) > 0 {
		f.long[t.tag.Key] = t
	}
	return t
}

func (f *feed) endBatch() {
	if f.router.shard != link.Home {
		return
	}
	f.decoded = message.Message{}
	f.sweep()
	f.catchUp()
	f.pacer.pace(&f.lagging)
	e := f.router.edge
	limit := min(e.config.Limits.MaxTopicBytes, e.budget.topicLimit())
	if f.keptBytes(limit) > limit {
		f.shed(limit)
	}
	// The leader may send as far ahead as publishers may, or a flood would pile up there in front of other topics.
	window := uint64(e.budget.window())
	// What no publisher can be made to keep, such as a huge transaction, waits at the leader with the rest of the feed.
	if f.waitingBytes > limit/4 || !f.attached || f.received+window*7/8 < f.upTo {
		return
	}
	f.upTo = f.received + window
	f.router.commands = append(f.router.commands, link.Command{Op: link.Credit, ID: link.Feed, Count: 1 << 62, Bytes: f.upTo})
}

// sweep forgets, now and then, the subscribers that have left and the long messages that are settled.
func (f *feed) sweep() {
	if f.router.now.Sub(f.sweptAt) < upkeepInterval/2 {
		return
	}
	f.sweptAt = f.router.now
	for key, t := range f.long {
		if t.users.Load() == 0 {
			delete(f.long, key)
		}
	}
	for _, a := range f.audiences {
		a.waiting.trim()
	}
	if !f.departed.Swap(false) {
		return
	}
	f.matchesOf, f.matches, f.selected, f.takers, f.latecomers = "", nil, nil, nil, nil
	f.subscribers = slices.DeleteFunc(f.subscribers, func(s *subscriber) bool {
		left := s.left.Load()
		if left {
			f.unsubscribe(s)
		}
		return left
	})
}

func (f *feed) unsubscribe(s *subscriber) {
	a := s.audience
	a.index.Remove(s)
	a.size--
	if a.size == 0 {
		delete(f.audiences, a.name)
		for _, pattern := range a.patterns {
			f.trie.Remove(pattern, a)
		}
	}
}

// keptBytes is what counts against the limit. More than a quarter of that waits for audiences only for a moment, and
// through no fault of a subscriber.
func (f *feed) keptBytes(limit int64) int64 {
	return f.router.edge.budget.topicBytes() - max(f.waitingBytes-limit/4, 0)
}

// shed brings the edge back within its bound, at the cost of the subscribers that keep the most.
func (f *feed) shed(limit int64) {
	for _, s := range f.subscribers {
		f.router.hold(s.consumer.c)
	}
	slices.SortFunc(f.subscribers, func(a, b *subscriber) int { return cmp.Compare(b.burden(), a.burden()) })
	for _, s := range f.subscribers {
		if f.keptBytes(limit) <= limit-limit/8 || s.burden() == 0 {
			return
		}
		s.shed(limit)
		s.consumer.c.postUsage()
	}
}
