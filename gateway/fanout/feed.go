// Package fanout takes the topic messages that come once for a whole edge to each of its plain subscribers. It matches
// patterns and selectors, keeps the subscribers' backlogs within their bounds, and holds back the publishers that
// outrun them.
//
// A Feed belongs to the goroutines that take the shards' events, one batch at a time. A Client and its Subscribers are
// guarded by their connection's lock, which the feed takes with Conn.Hold.
package fanout

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/internal/fifo"
)

const sweepInterval = 500 * time.Millisecond

// Config describes a Feed.
type Config struct {
	// Limit returns how many bytes the feed may keep now.
	Limit func() int64
	// BacklogShare is how much of that may be the subscribers' references to messages.
	BacklogShare int64
	// Window is how many bytes each leader may send ahead.
	Window int
	// Throttle holds back a connection of this edge for a time, or with zero lets it go on.
	Throttle func(publisher message.ConnectionID, length time.Duration)
	// Wake asks for another batch, even if no event comes. Any goroutine may call it.
	Wake func()
	Log  *slog.Logger
}

// Feed fans topic messages out to an edge's subscribers.
type Feed struct {
	config Config
	now    time.Time // when the batch began
	slice  timeSlice // of the batch

	audiences   map[string]*audience // by name
	trie        message.Trie[*audience]
	subscribers []*Subscriber
	departed    atomic.Bool // A subscriber has left since the last sweep.
	sweptAt     time.Time

	matchesOf  message.Address // the last destination, whose audiences are in matches
	matches    []*audience
	takers     []*Subscriber
	latecomers []*audience
	decoded    message.Message

	inlets map[link.ShardID]*inlet
	taken  uint64 // how many messages have come

	messageBytes, backlogBytes atomic.Int64
	lagging                    fifo.Queue[*audience] // those for which messages wait, in the order of their next turn
	waitingBytes               int64                 // of those messages
	pacer                      pacer
	meter                      traceMeter
}

// New makes a feed, which asks for no messages until Resume.
func New(config Config) *Feed {
	f := &Feed{config: config, audiences: map[string]*audience{}, inlets: map[link.ShardID]*inlet{}}
	f.pacer.feed = f
	return f
}

// Bytes is the memory that the feed and its subscribers keep. Any goroutine may call it.
func (f *Feed) Bytes() int64 { return f.messageBytes.Load() + f.backlogBytes.Load() }

// Close lets go of the messages that wait.
func (f *Feed) Close() {
	for a := range f.lagging.All {
		for p := range (*a).waiting.All {
			if p.message != nil {
				f.release(p.message)
			}
		}
	}
}

// BeginBatch comes before the events of one batch.
func (f *Feed) BeginBatch(now time.Time) {
	f.now = now
	f.slice = timeSlice{began: now}
}

// Busy reports whether the last batch used all its time.
func (f *Feed) Busy() bool { return f.slice.over }

// Take takes a shard's delivery to link.Feed.
func (f *Feed) Take(shard link.ShardID, event *link.Event) {
	in := f.inlets[shard]
	in.received += uint64(len(event.Data))
	key := event.Tag.Key
	if key >= in.next {
		in.next = key + 1
		f.fanOut(in, event)
	}
	if len(in.long) == 0 || in.long[key] == nil || in.long[key].users.Load() == 0 {
		in.acknowledge(event.Tag)
	}
}

func (f *Feed) fanOut(in *inlet, event *link.Event) {
	m := &f.decoded
	if err := m.Decode(event.Data); err != nil {
		f.config.Log.Error("skipped a topic message", "key", event.Tag.Key, "reason", err)
		return
	}
	if from := cmp.Or(event.From, m.To); from != f.matchesOf {
		f.matchesOf, f.matches = from.Clone(), f.trie.Match(f.matches[:0], from)
	}
	f.takers, f.latecomers = f.takers[:0], f.latecomers[:0]
	f.taken++
	at, later := place{in.uplink.Shard(), event.Tag.Key}, 0
	for _, a := range f.matches {
		switch {
		case a.last == f.taken:
		case a.lags() || f.slice.over:
			f.latecomers = append(f.latecomers, a)
			later += a.size
		default:
			f.slice.spend(a.size)
			f.takers = a.choose(f.takers, m, at)
		}
		a.last = f.taken
	}
	if len(f.takers)+len(f.latecomers) == 0 {
		return
	}
	shared := f.share(in, event, len(f.takers)+len(f.latecomers))
	shared.fansOut = len(f.takers)+later > 1
	shared.traced = event.Count != 0 && f.meter.admits(f.matchesOf, len(f.takers)+later, f.now.UnixMilli())
	f.hand(shared, f.takers)
	for _, a := range f.latecomers {
		f.postpone(a, postponed{message: shared})
	}
}

// share copies a message out of the link's buffer, all of which a slow subscriber would otherwise pin.
func (f *Feed) share(in *inlet, event *link.Event, users int) *Message {
	m := &Message{data: bytes.Clone(event.Data), From: f.matchesOf, Shard: in.uplink.Shard(), tag: event.Tag}
	_ = m.Decode(m.data) // It has been decoded before.
	m.users.Store(int32(users))
	f.messageBytes.Add(m.cost())
	if len(m.Chunks) > 0 {
		in.long[m.tag.Key] = m
	}
	return m
}

// release ends one use of a message, and reports whether the leader is now to hear that its chunks can go.
func (f *Feed) release(m *Message) (acknowledge bool) {
	others := m.users.Add(-1)
	if others > 0 {
		return false
	}
	f.messageBytes.Add(-m.cost())
	return len(m.Chunks) > 0
}

// EndBatch does the work that is due, and sends the leaders what the batch has for them.
func (f *Feed) EndBatch() {
	f.decoded = message.Message{}
	f.sweep()
	f.catchUp()
	f.pacer.pace()
	if home := f.inlets[link.Home]; home != nil {
		home.commands = f.meter.appendGaps(home.commands)
	}
	limit := f.config.Limit()
	if f.keptBytes(limit) > limit {
		f.shed(limit)
	}
	// The leader may send as far ahead as publishers may, or a flood would pile up there in front of other topics.
	// What piles up here although its publishers are throttled waits at the leader, with the rest of the feed.
	for _, in := range f.inlets {
		if f.waitingBytes <= limit/4 {
			in.grant(uint64(f.config.Window))
		}
		in.flush()
	}
}

// join adds a subscriber to the audience that has its patterns.
func (f *Feed) join(s *Subscriber) {
	name := fmt.Sprintf("%q", s.terms.Fed)
	a := f.audiences[name]
	if a == nil {
		a = &audience{name: name, patterns: s.terms.Fed}
		f.audiences[name] = a
		for _, pattern := range a.patterns {
			f.trie.Add(pattern, a)
		}
	}
	s.audience = a
	a.index.Add(s.terms.Selector, s)
	a.size++
	f.subscribers = append(f.subscribers, s)
	f.matchesOf = ""
}

// sweep forgets, now and then, the subscribers that have left and the long messages that are settled.
func (f *Feed) sweep() {
	if f.now.Sub(f.sweptAt) < sweepInterval {
		return
	}
	f.sweptAt = f.now
	for _, in := range f.inlets {
		in.sweep()
	}
	departed := f.departed.Swap(false)
	for _, a := range f.audiences {
		a.waiting.Trim()
		a.selected = nil
	}
	if !departed {
		return
	}
	f.matchesOf, f.matches, f.takers, f.latecomers = "", nil, nil, nil
	f.subscribers = slices.DeleteFunc(f.subscribers, func(s *Subscriber) bool {
		left := s.left.Load()
		if left {
			f.remove(s)
		}
		return left
	})
}

func (f *Feed) remove(s *Subscriber) {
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
func (f *Feed) keptBytes(limit int64) int64 { return f.Bytes() - max(f.waitingBytes-limit/4, 0) }

// shed brings the feed back within its limit, at the cost of the subscribers that keep the most.
func (f *Feed) shed(limit int64) {
	for _, s := range f.subscribers {
		s.client.conn.Hold()
	}
	slices.SortFunc(f.subscribers, func(a, b *Subscriber) int { return cmp.Compare(b.burden(), a.burden()) })
	for _, s := range f.subscribers {
		if f.keptBytes(limit) <= limit-limit/8 || s.burden() == 0 {
			return
		}
		s.shed(limit)
		s.client.Flush()
	}
}
