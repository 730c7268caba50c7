package session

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

// pacer decides which subscribers are worth waiting for, and holds back the publishers whose messages pile up
// meanwhile. It belongs to the router.
type pacer struct {
	router             *router
	awaited            []*subscriber
	pacedAt, renewedAt time.Time
	alarm              *time.Timer
}

// trial is how a subscriber has done since it was last judged. It belongs to the router.
type trial struct {
	listed bool
	began  time.Time
	taken  int64 // before it began
}

func (s *subscriber) beginTrial(now time.Time) { s.trial = trial{true, now, s.takenBytes} }

// await takes note of a subscriber, whose connection is held, that has just fallen behind.
func (p *pacer) await(s *subscriber) {
	if !s.trial.listed {
		p.awaited = append(p.awaited, s)
	}
	s.beginTrial(p.router.now)
}

// pace does what is due by the clock, and has the router come back while anybody waits.
func (p *pacer) pace(lagging *fifo[*audience]) {
	now := p.router.now
	if len(p.awaited) == 0 && lagging.len == 0 || now.Sub(p.pacedAt) < paceEvery {
		return
	}
	p.pacedAt = now
	p.judge(now)
	if now.Sub(p.renewedAt) >= pauseLength {
		p.renewedAt = now
		for a := range lagging.all {
			p.throttleAll(*a, throttleLength)
		}
	}
	stop(p.alarm)
	alarm := p.router.alarm
	p.alarm = time.AfterFunc(paceEvery, func() { signal(alarm) })
}

// judge gives up on the subscribers that are too slow. Many that share a busy machine are each slow but together
// fast, so a subscriber is also spared while it keeps up with such a crowd.
func (p *pacer) judge(now time.Time) {
	speed := func(s *subscriber) float64 {
		return float64(s.takenBytes-s.trial.taken) / max(now.Sub(s.trial.began), paceEvery).Seconds()
	}
	var together float64
	for _, s := range p.awaited {
		p.router.hold(s.consumer.c)
		together += speed(s)
	}
	enough := float64(leastSpeed)
	if together >= leastSpeed {
		enough = min(enough, together/float64(4*len(p.awaited)))
	}
	p.awaited = slices.DeleteFunc(p.awaited, func(s *subscriber) bool {
		switch {
		case !s.behind || now.Sub(s.trial.began) < pauseLength:
		case speed(s) < enough:
			s.leaveBehind()
		default:
			s.beginTrial(now)
		}
		s.trial.listed = s.behind
		return !s.behind
	})
}

// blame counts a message that has to wait for an audience against its publisher.
func (p *pacer) blame(a *audience, t *topicMessage) {
	if a.waitingBytes <= firstPause {
		return
	}
	publisher := t.ID.Origin
	if before := a.brought[publisher]; before < heavyPublisher {
		put(&a.brought, publisher, before+int(t.weight()))
		if a.brought[publisher] >= heavyPublisher {
			p.throttle(publisher, throttleLength)
		}
	}
}

// forgive lets the publishers of an audience go on.
func (p *pacer) forgive(a *audience) {
	p.throttleAll(a, 0)
	a.brought = nil
}

func (p *pacer) throttleAll(a *audience, length time.Duration) {
	for publisher, bytes := range a.brought {
		if bytes >= heavyPublisher {
			p.throttle(publisher, length)
		}
	}
}

// throttle holds a publisher back, by way of the leader if it is on another edge.
func (p *pacer) throttle(publisher message.ConnectionID, length time.Duration) {
	r := p.router
	if !r.throttle(publisher, length) {
		r.commands = append(r.commands, link.Command{Op: link.Throttle, ID: uint64(publisher), Count: uint64(length.Milliseconds())})
	}
}

// throttle holds back one of this edge's connections for a time, or with zero lets it go on. It reports whether it is here.
func (r *router) throttle(id message.ConnectionID, length time.Duration) (found bool) {
	c := r.edge.find(id)
	if c == nil {
		return false
	}
	r.hold(c)
	stop(c.unthrottle)
	c.throttled = length > 0
	if c.throttled {
		c.unthrottle = c.After(length, func() { c.throttled = false })
	}
	return true
}
