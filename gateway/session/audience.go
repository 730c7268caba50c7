package session

import (
	"sync/atomic"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
)

// audience is the subscribers that have the same patterns. It takes its messages in order, at its own pace: while its
// selectors take long, or one of its subscribers is behind, they wait here and other audiences go on. It belongs to the router.
type audience struct {
	name     string // its key in the feed
	patterns []message.Address
	index    selector.Index[*subscriber]
	size     int
	next     uint64 // the least key that is news, which keeps overlapping patterns from matching twice

	waiting      fifo[postponed]
	waitingBytes int64
	behind       atomic.Int32 // subscribers that it waits for
	// brought has what each publisher has added since the audience fell far behind.
	brought map[message.ConnectionID]int
}

// postponed is a message that has yet to be matched, or else the place at which a subscriber's drain ends.
type postponed struct {
	message *topicMessage
	drained *subscriber
}

func (a *audience) lags() bool { return a.waiting.len > 0 || a.behind.Load() > 0 }

// choose appends the subscribers that take a message, and holds their connections.
func (f *feed) choose(takers []*subscriber, a *audience, m *message.Message, key uint64) []*subscriber {
	f.selected = a.index.Match(f.selected[:0], m)
	for _, s := range f.selected {
		if !s.wants(m, key) {
			continue
		}
		f.router.hold(s.consumer.c)
		if !s.consumer.stopped {
			takers = append(takers, s)
		}
	}
	return takers
}

// hand gives a message, which counts them among its users already, to the takers.
func (f *feed) hand(t *topicMessage, takers []*subscriber) {
	for _, s := range takers {
		if s.take(t) {
			f.pacer.await(s)
		}
	}
}

func (f *feed) postpone(a *audience, p postponed) {
	if a.waiting.len == 0 {
		f.lagging.push(a)
	}
	a.waiting.push(p)
	if t := p.message; t != nil {
		f.countWaiting(a, t, 1)
		f.pacer.blame(a, t)
	}
}

// countWaiting adds a message to what waits for an audience, or with -1 takes it off.
func (f *feed) countWaiting(a *audience, t *topicMessage, sign int64) {
	a.waitingBytes += sign * t.cost()
	f.waitingBytes += sign * backlogCost
	before := t.waitedFor
	t.waitedFor += int32(sign)
	if before == 0 || t.waitedFor == 0 {
		f.waitingBytes += sign * t.cost()
	}
}

// catchUp gives the audiences that lag a turn each, for one slice of time, and has the router come back for the rest.
func (f *feed) catchUp() {
	if f.lagging.len == 0 {
		return
	}
	f.slice.begin()
	for range f.lagging.len {
		a := f.lagging.pop()
		for a.waiting.len > 0 && a.behind.Load() == 0 && !f.slice.over {
			f.slice.spend(a.size)
			f.matchNext(a)
		}
		if a.waitingBytes <= firstPause/2 {
			f.pacer.forgive(a)
		}
		if a.waiting.len > 0 {
			f.lagging.push(a)
		}
		if f.slice.over {
			signal(f.router.alarm)
			return
		}
	}
}

func (f *feed) matchNext(a *audience) {
	p := a.waiting.pop()
	if s := p.drained; s != nil {
		f.router.hold(s.consumer.c)
		s.drainsAwaited--
		s.consumer.Wake()
		return
	}
	t := p.message
	f.countWaiting(a, t, -1)
	f.takers = f.choose(f.takers[:0], a, &t.Message, t.tag.Key)
	t.users.Add(int32(len(f.takers)))
	f.hand(t, f.takers)
	if t.drop(f.router.edge.budget) {
		f.router.commands = append(f.router.commands, feedAck(t.tag))
	}
}
