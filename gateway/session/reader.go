package session

import (
	"crypto/tls"
	"errors"
	"io"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/internal/fifo"
)

// The bounds past which a connection is not read.
const (
	maxOut     = 4 << 20
	maxReplies = 64 << 10
	maxParked  = 16 << 20
	// lightLoad is what a connection may have on its way to the leaders without counting as a heavy sender.
	lightLoad = 16 << 10
	maxTasks  = 10_000 // blocked producers and commits under way
)

// longRead is the input from which parsing it counts as bulk work.
const longRead = 16 << 10

// reader gives the protocol a connection's input, as fast as the leaders and the edge's memory can take it.
type reader struct {
	deleting bool // Input waits for the reply to Conn.Delete.

	c     *Conn
	state readerState
	wake  chan struct{} // ends a wait
	heard time.Time     // when it last went to read

	unread    int       // the bytes that the protocol has not taken
	buffers   int       // the bytes that it has borrowed for input
	ample     bool      // It may take large buffers.
	permitted time.Time // when it got its permit, if it has one

	load       load        // of the last read
	settling   bool        // The read before that held no messages.
	unthrottle *time.Timer // nil unless subscribers are behind with what the connection has published
}

type readerState uint8

const (
	reading  readerState = iota
	paused               // It has input that the protocol must not get yet.
	heldBack             // The connection has sent too much.
	inLine               // It waits for a permit, or for room on an uplink.
	hungUp               // It has had its last input.
)

// load is the heaviest thing that some input held.
type load uint8

const (
	noMessages load = iota
	queueMessages
	topicMessages
)

// heldUp reports whether the reader is waiting for the broker, so that the client's silence means nothing.
func (r *reader) heldUp() bool { return r.state != reading && r.state != hungUp }

// note records what the present input holds.
func (r *reader) note(l load) { r.load = max(r.load, l) }

// run returns when the input has ended.
func (r *reader) run() {
	in := newInput()
	defer in.giveBack()
	for {
		err := in.fill(r.c.socket)
		for r.consume(in) == paused {
			<-r.wake
		}
		if err != nil {
			r.lose(err)
			return
		}
		r.settling = r.load == noMessages
		r.awaitRoom(in)
	}
}

// consume gives the protocol what it will take, and returns the state in which that leaves the reader.
func (r *reader) consume(in *input) readerState {
	c := r.c
	if r.settling && len(in.data) >= longRead && c.edge.busy() { // No window stops a flood of acknowledgements.
		c.edge.bulk.wait()
		defer c.edge.bulk.end()
	}
	c.lock()
	defer c.unlock()
	r.state = reading
	c.guard(func() { r.parse(in) })
	if c.phase != serving {
		in.data = nil // Reading on keeps a reset from overtaking the last frames.
	}
	r.unread = len(in.data)
	if r.state == paused || c.phase != serving {
		r.dropPermit()
	}
	r.heard = c.now
	return r.state
}

func (r *reader) parse(in *input) {
	c, limits := r.c, &r.c.edge.config.Limits
	if c.registration == unregistered && r.heard.IsZero() {
		c.turnAwayStranger(in.data)
	}
	for len(in.data) > 0 && c.phase == serving {
		if r.mustPause() {
			r.state = paused
			return
		}
		used := c.protocol.Input(in.data)
		if used == 0 {
			break
		}
		in.data = in.data[used:]
		switch {
		case c.txs.settled > limits.MaxTxSettled:
			c.dismiss(link.Errorf(link.OverLimit, "the connection's open transactions acknowledge more than %d messages, "+
				"and were rolled back: commit more often", limits.MaxTxSettled), link.Release)
		case len(c.temporaries.names) > limits.MaxTemporaries:
			c.dismiss(link.Errorf(link.OverLimit, "the connection has more than %d temporary destinations: "+
				"use one for many replies, and tell them apart by correlation-id", limits.MaxTemporaries), link.Release)
		}
	}
	if len(in.data) > MaxInput && c.phase == serving {
		c.dismiss(link.Errorf(link.Invalid, "a frame is longer than %d bytes, not counting its body", MaxInput), link.Abandon)
	}
}

// mustPause reports whether the next frame must wait.
func (r *reader) mustPause() bool {
	c := r.c
	if c.registration == registering || c.login.checking || r.deleting || len(c.consumers.closing) > 0 || c.router.Stalled() ||
		len(c.Out) > maxOut || c.replies.len() > maxReplies {
		return true
	}
	if unsent := c.account.unsentReplies(); unsent > lightLoad && int64(unsent) > c.edge.budget.allowance(forOutput) {
		return true
	}
	// What a client that has gone left in the socket is bounded, and reading it is how its consumers get released.
	return !c.writer.broken && (len(c.tasks) > maxTasks || c.producers.parkTooMuch(c.edge.budget))
}

// mustHoldBack reports whether the connection has sent too much to be read now.
func (r *reader) mustHoldBack() bool {
	c, b := r.c, r.c.edge.budget
	switch sending := c.router.InFlight(); {
	case r.unthrottle != nil && r.load == topicMessages && !c.topics.Awaited(): // A subscriber that is waited for must be able to acknowledge.
		return true
	case sending > lightLoad && int64(sending) > b.maySend(c.router.Shards()):
		return true
	}
	// Nobody knows yet whether a long message will have to be parked too.
	return c.account.unfinished() > borrowAbove && r.permitted.IsZero() && b.overdrawn(forParked)
}

// throttle stops the reading of topic messages for a time, or with zero lets it go on.
func (r *reader) throttle(length time.Duration) {
	stop(r.unthrottle)
	r.unthrottle = nil
	if length > 0 {
		r.unthrottle = r.c.After(length, func() { r.unthrottle = nil })
	}
}

func (r *reader) wakeIfDue() {
	if r.heldUp() && (r.c.phase != serving || r.state == paused && !r.mustPause() || r.state == heldBack && !r.mustHoldBack()) {
		signal(r.wake)
	}
}

// awaitRoom waits while the leader, or the subscribers of a publisher, cannot take more, or memory for the next read is short.
func (r *reader) awaitRoom(in *input) {
	c := r.c
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.phase == serving && r.mustHoldBack() {
		r.sleep(heldBack, nil)
	}
	// Light senders may fill the window twice over, so that acknowledgements and occasional messages get past a flood.
	limit := c.edge.budget.window()
	if r.load == noMessages || c.router.InFlight() <= lightLoad {
		limit *= 2
	}
	for u := range c.router.Uplinks {
		if t := u.Full(limit); t != nil {
			r.awaitTurn(t)
			u.PassOn(t)
		}
	}
	r.load = noMessages
	r.ration(in)
}

// awaitTurn waits until the turn comes or the connection ends.
func (r *reader) awaitTurn(t fifo.Turn) {
	for called := false; !called && r.c.phase == serving; {
		called = r.sleep(inLine, t)
	}
}

// sleep lets go of the lock until the reader is woken or the turn, which may be nil, comes. It reports whether it was the turn.
func (r *reader) sleep(why readerState, t fifo.Turn) (called bool) {
	r.state = why
	r.c.mu.Unlock()
	select {
	case <-t:
		called = true
	case <-r.wake:
	}
	r.c.mu.Lock()
	r.state = reading
	r.heard = time.Now()
	return called
}

// lose ends a connection whose input has ended. A client that only closed its sending side still gets its replies.
func (r *reader) lose(err error) {
	c, reason := r.c, "connection lost: "+err.Error()
	if errors.Is(err, io.EOF) {
		reason = "connection lost: the client closed the socket"
	}
	c.lock()
	defer c.unlock()
	r.state = hungUp
	r.dropPermit()
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		c.logStranger("no TLS", "this port needs it, so use amqps://, stomp+ssl:// or ssl://")
	}
	if c.phase == serving {
		c.Fail(reason, Then(func(*link.Error) {}))
	}
}
