package fanout

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const (
	// A publisher easily outruns healthy subscribers, so an audience waits for those that fall behind. It gives up on
	// them after any pauseLength in which they together read less than leastSpeed, in bytes a second.
	pauseLength = 250 * time.Millisecond
	leastSpeed  = 8 << 20
	paceEvery   = pauseLength / 5

	// A publisher that adds heavyPublisher bytes to an audience which is far behind is throttled. A throttle ends by
	// itself after throttleLength, in case the edge that asked for it is gone.
	heavyPublisher = 64 << 10
	throttleLength = 4 * pauseLength
)

// pacer decides which subscribers are worth waiting for, and holds back the publishers whose messages pile up meanwhile.
type pacer struct {
	feed               *Feed
	awaited            []*Subscriber
	pacedAt, renewedAt time.Time
}

// trial is the period over which the pacer measures the speed of a subscriber that is behind.
type trial struct {
	listed bool // The subscriber is in pacer.awaited.
	began  time.Time
	taken  int64 // bytes, before it began
}

func (p *pacer) beginTrial(s *Subscriber) {
	s.trial = trial{listed: true, began: p.feed.now, taken: s.takenBytes}
}

// await takes note of a subscriber, whose connection is held, that has just fallen behind.
func (p *pacer) await(s *Subscriber) {
	if !s.trial.listed {
		p.awaited = append(p.awaited, s)
	}
	p.beginTrial(s)
}

// pace does what is due by the clock, and asks for another batch while anybody waits.
func (p *pacer) pace() {
	f := p.feed
	if len(p.awaited) == 0 && f.lagging.Len() == 0 || f.now.Sub(p.pacedAt) < paceEvery {
		return
	}
	p.pacedAt = f.now
	p.judge(f.now)
	if f.now.Sub(p.renewedAt) >= pauseLength {
		p.renewedAt = f.now
		for a := range f.lagging.All {
			p.throttleAll(*a, throttleLength)
		}
	}
	time.AfterFunc(paceEvery, f.config.Wake)
}

// judge gives up on the subscribers that are too slow. Many that share a busy machine are each slow but together
// fast, so a subscriber is also spared while it keeps up with such a crowd.
func (p *pacer) judge(now time.Time) {
	speed := func(s *Subscriber) float64 {
		return float64(s.takenBytes-s.trial.taken) / max(now.Sub(s.trial.began), paceEvery).Seconds()
	}
	var together float64
	for _, s := range p.awaited {
		s.client.conn.Hold()
		together += speed(s)
	}
	enough := float64(leastSpeed)
	if together >= leastSpeed {
		enough = min(enough, together/float64(4*len(p.awaited)))
	}
	p.awaited = slices.DeleteFunc(p.awaited, func(s *Subscriber) bool {
		switch {
		case !s.behind || now.Sub(s.trial.began) < pauseLength:
		case speed(s) < enough:
			s.leaveBehind()
		default:
			p.beginTrial(s)
		}
		s.trial.listed = s.behind
		return !s.behind
	})
}

// publisher is a connection, with the shard through which its messages come.
type publisher struct {
	connection message.ConnectionID
	shard      link.ShardID
}

// blame counts a message that has to wait for an audience against its publisher.
func (p *pacer) blame(a *audience, m *Message) {
	from := publisher{m.ID.Origin, m.Shard}
	if a.waitingBytes <= firstPause || a.brought[from] >= heavyPublisher {
		return
	}
	if a.brought == nil {
		a.brought = map[publisher]int64{}
	}
	a.brought[from] += m.weight()
	if a.brought[from] >= heavyPublisher {
		p.throttle(from, throttleLength)
	}
}

// forgive lets the publishers of an audience go on.
func (p *pacer) forgive(a *audience) {
	p.throttleAll(a, 0)
	a.brought = nil
}

func (p *pacer) throttleAll(a *audience, length time.Duration) {
	for from, bytes := range a.brought {
		if bytes >= heavyPublisher {
			p.throttle(from, length)
		}
	}
}

// throttle holds a publisher back. The leader is told even of one on this edge, for only it can pace the messages of a
// transaction that has been committed.
func (p *pacer) throttle(from publisher, length time.Duration) {
	p.feed.config.Throttle(from.connection, length)
	in := p.feed.inlets[from.shard]
	in.commands = append(in.commands, link.Command{Op: link.Throttle, ID: uint64(from.connection), Count: uint64(length.Milliseconds())})
}
