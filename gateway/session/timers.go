package session

import (
	"cmp"
	"time"

	"github.com/sluicemq/sluice/engine/link"
)

const (
	shortestBeat = 10 * time.Millisecond
	longestBeat  = 24 * time.Hour
	// secondLook lets the reader catch up when it was this process that stood still.
	secondLook = 100 * time.Millisecond
)

type timers struct {
	login, beat, watch, hangUp, unthrottle *time.Timer
	suspected                              bool // of silence, at the last look
}

// After takes a step later, under the lock. The connection may have ended by then.
func (c *Conn) After(d time.Duration, step func()) *time.Timer {
	return time.AfterFunc(d, func() {
		c.lock()
		defer c.unlock()
		c.guard(step)
	})
}

func (c *Conn) awaitLogin() {
	limit := c.Limits().LoginTimeout
	c.login = c.After(limit, func() {
		if c.stage == greeting {
			c.dismiss(link.Errorf(link.Invalid, "the client did not log in within %v", limit), link.Abandon)
		}
	})
}

// SetHeartbeats takes the negotiated intervals, zero for none: the client wants bytes at least every send, and
// promises some every expect. The session sends early, and allows for lateness.
func (c *Conn) SetHeartbeats(send, expect time.Duration) {
	stop(c.beat)
	stop(c.watch)
	if send > 0 {
		c.beatEvery(max(min(send, longestBeat)*2/3, shortestBeat))
	}
	if expect > 0 {
		expect = min(expect, longestBeat)
		limit := expect + cmp.Or(c.Limits().HeartbeatGrace, expect/2)
		if c.via.WebSocket {
			limit += c.Limits().WebSocketGrace
		}
		c.watchFor(limit, link.Errorf(link.Invalid, "heart-beat time-out: nothing came from the client for %v, and the agreed "+
			"intervals are %v from it and %v to it: agree on longer ones, or raise heart-beat-grace", limit, expect, send))
	}
}

func (c *Conn) beatEvery(interval time.Duration) {
	c.wrote = c.now
	c.beat = c.After(interval, func() {
		if c.mute || c.broken {
			return
		}
		wait := interval - c.now.Sub(c.wrote)
		switch {
		case wait > 0:
		case c.writerRuns || c.underway != nil:
			wait = interval / 8
		default:
			wait = interval
			c.protocol.Heartbeat()
		}
		c.beat.Reset(wait)
	})
}

// watchFor ends the connection when the reader has waited for limit in vain.
func (c *Conn) watchFor(limit time.Duration, reason *link.Error) {
	stop(c.watch)
	c.watch = c.After(limit, func() {
		if c.ended {
			return
		}
		wait := limit - c.now.Sub(c.heard)
		switch {
		case c.deaf:
			c.suspected = false
			c.watch.Reset(max(limit, shortestBeat))
		case wait > 0:
			c.suspected = false
			c.watch.Reset(wait)
		case !c.suspected:
			c.suspected = true
			c.watch.Reset(secondLook)
		default:
			c.dismiss(reason, link.Abandon)
		}
	})
}

// hangUpIn closes the socket after a time, which frees the reader and the writer.
func (c *Conn) hangUpIn(d time.Duration) {
	stop(c.hangUp)
	socket := c.socket
	c.hangUp = time.AfterFunc(d, func() { _ = socket.Close() })
}

func (c *Conn) stopTimers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range [...]*time.Timer{c.login, c.beat, c.watch, c.hangUp, c.unthrottle} {
		stop(t)
	}
}

func stop(t *time.Timer) {
	if t != nil {
		t.Stop()
	}
}
