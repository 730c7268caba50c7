package fanout

import (
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
	"github.com/sluicemq/sluice/gateway/internal/fifo"
)

// audience is the subscribers that have the same patterns. It takes its messages in order, at its own pace: while its
// selectors take long, or one of its subscribers is behind, they wait here and other audiences go on.
type audience struct {
	name     string // its key in the feed
	patterns []message.Address
	index    selector.Index[*Subscriber]
	selected []*Subscriber // by the last message
	size     int
	last     uint64 // the number of the last message, which keeps overlapping patterns from matching twice

	waiting      fifo.Queue[postponed]
	waitingBytes int64
	behind       atomic.Int32 // the number of subscribers that it waits for
	// brought has the bytes that each publisher has added since the audience fell far behind.
	brought map[publisher]int64
}

// postponed is a message that has yet to be matched, or else the place at which a subscriber's drain ends.
type postponed struct {
	message *Message
	drained *Subscriber
}

func (a *audience) lags() bool { return a.waiting.Len() > 0 || a.behind.Load() > 0 }

// choose appends the subscribers that take a message, and holds their connections.
func (a *audience) choose(takers []*Subscriber, m *message.Message, at place) []*Subscriber {
	a.selected = a.index.Match(a.selected[:0], m)
	for _, s := range a.selected {
		if !s.wants(m, at) {
			continue
		}
		s.client.conn.Hold()
		if !s.left.Load() {
			takers = append(takers, s)
		}
	}
	return takers
}

// hand gives a message, which counts them among its users already, to the takers.
func (f *Feed) hand(m *Message, takers []*Subscriber) {
	for _, s := range takers {
		s.add(m)
		if s.behind {
			f.pacer.await(s)
		}
	}
}

func (f *Feed) postpone(a *audience, p postponed) {
	if a.waiting.Len() == 0 {
		f.lagging.Push(a)
	}
	a.waiting.Push(p)
	if m := p.message; m != nil {
		f.countWaiting(a, m, 1)
		f.pacer.blame(a, m)
	}
}

// countWaiting adds a message to what waits for an audience, or with -1 takes it off.
func (f *Feed) countWaiting(a *audience, m *Message, sign int64) {
	a.waitingBytes += sign * m.cost()
	f.waitingBytes += sign * backlogCost
	before := m.audiences
	m.audiences += int32(sign)
	if before == 0 || m.audiences == 0 {
		f.waitingBytes += sign * m.cost()
	}
}

// catchUp gives the audiences that lag a turn each, for one slice of time, and asks for another batch for the rest.
func (f *Feed) catchUp() {
	if f.lagging.Len() == 0 {
		return
	}
	f.slice = timeSlice{began: time.Now()}
	for range f.lagging.Len() {
		a := f.lagging.Pop()
		for a.waiting.Len() > 0 && a.behind.Load() == 0 && !f.slice.over {
			f.slice.spend(a.size)
			f.matchNext(a)
		}
		if a.waitingBytes <= firstPause/2 {
			f.pacer.forgive(a)
		}
		if a.waiting.Len() > 0 {
			f.lagging.Push(a)
		}
		if f.slice.over {
			f.config.Wake()
			return
		}
	}
}

func (f *Feed) matchNext(a *audience) {
	p := a.waiting.Pop()
	if s := p.drained; s != nil {
		s.client.conn.Hold()
		s.drains--
		s.consumer.Wake()
		return
	}
	m := p.message
	f.countWaiting(a, m, -1)
	f.takers = a.choose(f.takers[:0], &m.Message, place{m.Shard, m.tag.Key})
	m.users.Add(int32(len(f.takers)))
	f.hand(m, f.takers)
	if f.release(m) {
		f.inlets[m.Shard].acknowledge(m.tag)
	}
}
