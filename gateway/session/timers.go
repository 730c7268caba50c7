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

// timers sends a connection's heart-beats, and ends it when its client is late.
type timers struct {
	c                                  *Conn
	login, expiry, beat, watch, hangUp *time.Timer
}

// SetHeartbeats takes the negotiated intervals, zero for none: the client wants bytes at least every send, and
// promises some every expect. The session sends early, and allows for lateness.
func (c *Conn) SetHeartbeats(send, expect time.Duration) {
	stop(c.timers.beat)
	stop(c.timers.watch)
	if send > 0 {
		c.timers.beatEvery(max(min(send, longestBeat)*2/3, shortestBeat))
	}
	if expect > 0 {
		expect = min(expect, longestBeat)
		limit := expect + cmp.Or(c.Limits().HeartbeatGrace, expect/2)
		if c.via.WebSocket {
			limit += c.Limits().WebSocketGrace
		}
		c.timers.watchFor(limit, link.Errorf(link.Invalid, "heart-beat time-out: nothing came from the client for %v, and the agreed "+
			"intervals are %v from it and %v to it: agree on longer ones, or raise heart-beat-grace", limit, expect, send))
	}
}

// WaiveLoginTimeout lets the client wait as long as it likes before Open.
func (c *Conn) WaiveLoginTimeout() { stop(c.timers.login) }

func (t *timers) awaitLogin() {
	c, limit := t.c, t.c.Limits().LoginTimeout
	t.login = c.After(limit, func() {
		if c.registration == unregistered {
			c.dismiss(link.Errorf(link.Invalid, "the client did not log in within %v", limit), link.Abandon)
		}
	})
}

// watchExpiry ends the connection when its login does, as the login is then.
func (t *timers) watchExpiry() {
	c, user := t.c, t.c.login.user
	stop(t.expiry)
	if user.Expires.IsZero() {
		return
	}
	reason := link.Errorf(link.Forbidden, "the former password of user %q no longer holds: connect again with the new one", user.Name)
	if user.Groups != nil {
		reason = link.Errorf(link.Forbidden, "the token of user %q has expired: connect again with a new one, or send one to %s in time", user.Name, tokenQueue)
	}
	t.expiry = c.After(time.Until(user.Expires), func() {
		if c.login.user == user && c.phase == serving {
			c.dismiss(reason, link.Release)
		}
	})
}

func (t *timers) beatEvery(interval time.Duration) {
	c, w := t.c, &t.c.writer
	t.beat = c.After(interval, func() {
		if c.phase == silent || w.broken {
			return
		}
		wait := interval - c.now.Sub(w.wrote)
		switch {
		case wait > 0:
		case w.running || w.underway != nil:
			wait = interval / 8
		default:
			wait = interval
			c.protocol.Heartbeat()
		}
		t.beat.Reset(wait)
	})
}

// watchFor ends the connection when the reader has waited for limit in vain.
func (t *timers) watchFor(limit time.Duration, reason *link.Error) {
	c, suspected := t.c, false
	stop(t.watch)
	t.watch = c.After(limit, func() {
		if c.phase != serving {
			return
		}
		wait := limit - c.now.Sub(c.reader.heard)
		switch {
		case c.reader.heldUp():
			suspected = false
			t.watch.Reset(max(limit, shortestBeat))
		case wait > 0:
			suspected = false
			t.watch.Reset(wait)
		case !suspected:
			suspected = true
			t.watch.Reset(secondLook)
		default:
			c.dismiss(reason, link.Abandon)
		}
	})
}

// hangUpIn closes the socket after a time, which frees the reader and the writer.
func (t *timers) hangUpIn(d time.Duration) {
	stop(t.hangUp)
	socket := t.c.socket
	t.hangUp = time.AfterFunc(d, func() { _ = socket.Close() })
}

func (t *timers) stopAll() {
	t.c.mu.Lock()
	defer t.c.mu.Unlock()
	for _, timer := range [...]*time.Timer{t.login, t.expiry, t.beat, t.watch, t.hangUp} {
		stop(timer)
	}
}

func stop(t *time.Timer) {
	if t != nil {
		t.Stop()
	}
}
