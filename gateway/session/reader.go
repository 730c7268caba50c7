package session

import (
	"crypto/tls"
	"errors"
	"io"
	"time"

	"github.com/sluicemq/sluice/engine/link"
)

// The bounds past which a connection is not read.
const (
	maxOut     = 4 << 20
	maxReplies = 64 << 10
	maxParked  = 16 << 20
	// lightLoad is what a connection may have on its way to the leaders without counting as a heavy sender.
	lightLoad = 16 << 10
	maxChores = 10_000 // blocked producers and commits under way
)

type reading struct {
	nudge    chan struct{} // wakes a reader that is deaf
	deaf     bool          // the reader is waiting for us, so the client's silence means nothing
	stalled  bool          // it waits for paused to end
	heldBack bool          // it waits for mustWait to end
	heard    time.Time     // when it last went to read
	hungUp   bool          // it has had its last input

	throttled bool      // subscribers are behind with what it has published
	ample     bool      // it may take large buffers
	permitted time.Time // when it got its permit, if it has one

	sent, published bool // what the input held: messages, and messages for topics
}

// read is the reader's life.
func (c *Conn) read() {
	in := newInput()
	defer in.giveBack()
	for {
		err := in.fill(c.socket)
		for c.consume(in) {
			<-c.nudge
		}
		if err != nil {
			c.lose(err)
			return
		}
		if in.busy && in.large != nil && !c.sent { // no window stops a flood of acknowledgements
			c.edge.giveWay()
		}
		c.yield(in)
	}
}

// consume gives the protocol what it will take, and reports whether the rest must wait for a nudge.
func (c *Conn) consume(in *input) (stalled bool) {
	c.lock()
	defer c.unlock()
	c.guard(func() {
		if c.stage == greeting && c.heard.IsZero() {
			c.turnAwayStranger(in.data)
		}
		for len(in.data) > 0 && !c.ended {
			stalled = c.paused()
			if stalled {
				return
			}
			used := c.protocol.Input(in.data)
			if used == 0 {
				break
			}
			in.data = in.data[used:]
			if limits := &c.edge.config.Limits; c.txSettled > limits.MaxTxSettled || len(c.temporaries.addresses) > limits.MaxTemporaries {
				c.dismiss(c.excess(), link.Release)
			}
		}
		if len(in.data) > MaxInput && !c.ended {
			c.dismiss(link.Errorf(link.Invalid, "a frame is longer than %d bytes, not counting its body", MaxInput), link.Abandon)
		}
	})
	if c.ended {
		in.data = nil // reading on keeps a reset from overtaking the last frames
	}
	c.account.unread = len(in.data)
	if stalled || c.ended {
		c.dropPermit()
	}
	c.stalled, c.deaf, c.heard = stalled, stalled, c.now
	return stalled
}

func (c *Conn) excess() *link.Error {
	limits := c.Limits()
	if c.txSettled > limits.MaxTxSettled {
		return link.Errorf(link.OverLimit, "the connection's open transactions acknowledge more than %d messages, "+
			"and were rolled back: commit more often", limits.MaxTxSettled)
	}
	return link.Errorf(link.OverLimit, "the connection has more than %d temporary destinations: "+
		"use one for many replies, and tell them apart by correlation-id", limits.MaxTemporaries)
}

// paused reports whether input must wait.
func (c *Conn) paused() bool {
	if c.stage == opening || c.checking || len(c.closing) > 0 || c.pending.len > 0 || len(c.Out) > maxOut || c.replies.len > maxReplies {
		return true
	}
	if unsent := c.unsentReplies(); unsent > lightLoad && int64(unsent) > c.edge.budget.allowance(forOutput) {
		return true
	}
	// What a client that has gone left in the socket is bounded, and reading it is how its consumers get released.
	return !c.broken && (len(c.chores) > maxChores || c.parksTooMuch())
}

func (c *Conn) parksTooMuch() bool {
	b, parked := c.edge.budget, c.account.parked
	return parked > 0 && (parked > maxParked || b.free(forParked) < 0)
}

func (c *Conn) nudgeReader() {
	if c.deaf && (c.ended || c.stalled && !c.paused() || c.heldBack && !c.mustWait()) {
		signal(c.nudge)
	}
}

// yield waits while the leader, or the subscribers of a publisher, cannot take more, or memory for the next read is short.
func (c *Conn) yield(in *input) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.heldBack = true; !c.ended && c.mustWait(); {
		c.sleep(nil)
	}
	c.heldBack = false
	limit := c.edge.budget.window()
	if !c.sent || c.account.sending <= lightLoad {
		limit *= 2
	}
	for _, l := range c.legs {
		if l.idle() && len(c.legs) > 1 {
			continue // others' commands for a shard that is down must not stop this connection
		}
		if t := l.uplink.full(limit); t != nil {
			c.awaitTurn(t)
			l.uplink.passOn(t)
		}
	}
	c.sent, c.published = false, false
	c.rationInput(in)
}

// mustWait reports whether the connection has sent too much to be read now.
func (c *Conn) mustWait() bool {
	b, a := c.edge.budget, &c.account
	switch {
	case c.throttled && c.published && c.awaited == 0: // a subscriber that is waited for must be able to acknowledge
		return true
	case a.sending > lightLoad && int64(a.sending) > b.maySend(len(c.legs)):
		return true
	}
	// Nobody knows yet whether a long message will have to be parked too.
	return a.unfinished() > borrowAbove && c.permitted.IsZero() && b.overdrawn(forParked)
}

// awaitTurn waits until the turn comes or the connection ends.
func (c *Conn) awaitTurn(t turn) {
	for called := false; !called && !c.ended; {
		called = c.sleep(t)
	}
}

// sleep lets go of the lock until a nudge or the turn, which may be nil, and reports whether it was the turn.
func (c *Conn) sleep(t turn) (called bool) {
	c.deaf = true
	c.mu.Unlock()
	select {
	case <-t:
		called = true
	case <-c.nudge:
	}
	c.mu.Lock()
	c.deaf, c.heard = false, time.Now()
	return called
}

// lose ends a connection whose input has ended. A client that only closed its sending side still gets its replies.
func (c *Conn) lose(err error) {
	reason := "connection lost: " + err.Error()
	if errors.Is(err, io.EOF) {
		reason = "connection lost: the client closed the socket"
	}
	c.lock()
	defer c.unlock()
	c.hungUp = true
	c.dropPermit()
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		c.logStranger("no TLS", "this port needs it, so use amqps:// or stomp+ssl://")
	}
	if !c.ended {
		c.Fail(reason, Then(func(*link.Error) {}))
	}
}
