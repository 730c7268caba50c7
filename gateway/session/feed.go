package session

import (
	"bytes"
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
)

const (
	feedWindow = 1 << 20 // bytes that the leader may send ahead
	// A publisher easily outruns healthy subscribers, so the feed pauses for those that fall behind. It gives up
	// on them after any pauseLength in which the edge's subscribers together took less than pauseProgress.
	pauseLength   = 250 * time.Millisecond
	pauseProgress = 2 << 20
)

// topicGauges is what the feed shares with the connections.
type topicGauges struct {
	bytes    atomic.Int64 // kept for subscribers
	written  atomic.Int64 // to them, ever
	departed atomic.Bool  // a subscriber has left since the last sweep
	pause    atomic.Pointer[chan struct{}]
}

// audience is the subscribers of one pattern.
type audience = selector.Index[*subscriber]

// feed fans topic messages out to the edge's subscribers. It belongs to the router.
type feed struct {
	router      *router
	gauges      *topicGauges
	audiences   map[message.Address]*audience // by pattern
	trie        message.Trie[*audience]
	subscribers []*subscriber
	sweptAt     time.Time

	matchesOf message.Address // the last destination, whose audiences are in matches
	matches   []*audience
	selected  []*subscriber
	takers    []*subscriber
	decoded   message.Message

	attached       bool
	next           uint64                   // lower keys have been seen
	long           map[uint64]*topicMessage // by key: not acknowledged while a subscriber may fetch their chunks
	received, upTo uint64                   // bytes on this attachment, and the limit that the leader knows

	awaited      []*subscriber // those that the pause is for
	pausedAt     time.Time
	writtenThen  int64
	pauseTimeout *time.Timer
}

func (f *feed) reset(r *router) {
	*f = feed{router: r, gauges: &r.edge.topics, audiences: map[message.Address]*audience{}, long: map[uint64]*topicMessage{}}
}

func (f *feed) end() {
	if f.router.shard == link.Home {
		f.unpause()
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
	s := newSubscriber(k, terms)
	for _, source := range terms.Fed {
		if f.audiences[source] == nil {
			f.audiences[source] = &audience{}
			f.trie.Add(source, f.audiences[source])
		}
		f.audiences[source].Add(k.selector, s)
	}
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
	f.selected, f.takers = f.selected[:0], f.takers[:0]
	for _, a := range f.matches {
		f.selected = a.Match(f.selected, m)
	}
	for _, s := range f.selected {
		if s.wants(m, event.Tag.Key) {
			if f.router.hold(s.consumer.c); !s.consumer.stopped {
				f.takers = append(f.takers, s)
			}
		}
	}
	if len(f.takers) == 0 {
		return
	}
	t := f.share(event)
	for _, s := range f.takers {
		if s.take(t) && !s.listed {
			s.listed = true
			f.awaited = append(f.awaited, s)
		}
	}
}

// share copies a message out of the link's buffer, all of which a slow subscriber would otherwise pin.
func (f *feed) share(event *link.Event) *topicMessage {
	t := &topicMessage{data: bytes.Clone(event.Data), from: f.matchesOf, tag: event.Tag, fansOut: len(f.takers) > 1}
	_ = t.Decode(t.data) // it has been decoded before
	t.users.Store(int32(len(f.takers)))
	f.gauges.bytes.Add(t.cost())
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
	if limit := f.router.edge.config.Limits.MaxTopicBytes; f.gauges.bytes.Load() > limit {
		f.shed(limit)
	}
	if f.pace() || !f.attached || f.received+feedWindow*3/4 < f.upTo {
		return
	}
	f.upTo = f.received + feedWindow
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
	if !f.gauges.departed.Swap(false) {
		return
	}
	f.matchesOf, f.matches, f.selected, f.takers = "", nil, nil, nil
	f.subscribers = slices.DeleteFunc(f.subscribers, func(s *subscriber) bool {
		if !s.left.Load() {
			return false
		}
		for _, source := range s.terms.Fed {
			a := f.audiences[source]
			if a.Remove(s); a.Empty() {
				delete(f.audiences, source)
				f.trie.Remove(source, a)
			}
		}
		return true
	})
}

// shed brings the edge back within its bound, at the cost of the subscribers that keep the most.
func (f *feed) shed(limit int64) {
	for _, s := range f.subscribers {
		f.router.hold(s.consumer.c)
	}
	slices.SortFunc(f.subscribers, func(a, b *subscriber) int { return cmp.Compare(b.burden(), a.burden()) })
	for _, s := range f.subscribers {
		if f.gauges.bytes.Load() <= limit-limit/8 || s.burden() == 0 {
			return
		}
		s.shed(limit)
	}
}

// pace reports whether the feed is to wait for subscribers that have fallen behind.
func (f *feed) pace() (paused bool) {
	if len(f.awaited) == 0 {
		return false
	}
	now, written := f.router.now, f.gauges.written.Load()
	began := f.gauges.pause.Load() == nil
	over := !began && now.Sub(f.pausedAt) >= pauseLength
	hopeless := over && written-f.writtenThen < pauseProgress
	f.awaited = slices.DeleteFunc(f.awaited, func(s *subscriber) bool {
		if f.router.hold(s.consumer.c); s.behind && hopeless {
			s.leaveBehind()
		}
		s.listed = s.behind
		return !s.behind
	})
	if len(f.awaited) == 0 {
		f.unpause()
		return false
	}
	if began {
		pause := make(chan struct{})
		f.gauges.pause.Store(&pause)
	}
	if began || over {
		f.pausedAt, f.writtenThen = now, written
		f.pauseTimeout = time.AfterFunc(pauseLength, f.router.edge.wakeRouter)
	}
	return true
}

func (f *feed) unpause() {
	stop(f.pauseTimeout)
	if pause := f.gauges.pause.Swap(nil); pause != nil {
		close(*pause)
	}
}
