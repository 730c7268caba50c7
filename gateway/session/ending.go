package session

import (
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const (
	// writerPatience is how long the end of a connection waits for a write, to learn if its messages are consumed.
	writerPatience = time.Second
	flushPatience  = 30 * time.Second // for a client to take its last frames
)

// ending is how a connection winds down. Its socket and its state at the leader go separately: the socket
// once the protocol is mute and Out is flushed, the state once every blocked send has been admitted.
type ending struct {
	ended   bool // there is no more input, and there are no more deliveries
	mute    bool // the protocol gets no more calls
	forced  bool // the edge is stopping, so full queues must give way
	reason  string
	vacated bool  // its names are free again, though its sends still wait
	polite  bool  // Close was called
	last    Reply // of Close
}

// Close ends the connection at the client's wish. Input and deliveries stop, transactions abort, and held
// deliveries are released. last comes after every other reply, once blocked sends are admitted and the
// leader has closed the connection. Then Out is flushed and the socket closed.
func (c *Conn) Close(reason string, last Reply) {
	if !c.ended {
		c.polite, c.last = true, c.keep(last)
		c.end(reason, link.Release)
	}
}

// Fail ends the connection for a fault, as if it were lost. With a zero last there are no more calls: the
// protocol has appended its error already. Otherwise the replies that are due come first, and then last, in which
// it appends the error. Out is flushed and the socket closed. Fail with a zero last may follow Close or Fail.
func (c *Conn) Fail(reason string, last Reply) {
	if last.To == nil {
		c.silence()
	} else if !c.ended {
		c.secure(last)
		last = c.keep(last)
		c.then(func() {
			c.tell(last, nil)
			c.silence()
		})
	}
	c.cutShort()
	c.end(reason, link.Abandon)
}

// dismiss ends the connection for a reason of the session's own.
func (c *Conn) dismiss(err *link.Error, held link.Outcome) {
	if !c.mute {
		c.protocol.Shutdown(err)
		c.silence()
	}
	c.cutShort()
	c.end(err.Text, held)
}

// shutDown ends the connection in good order, for the edge is stopping.
func (c *Conn) shutDown() {
	c.forced = true
	c.Close(errStopping.Text, Then(func(*link.Error) { c.protocol.Shutdown(errStopping) }))
}

// orphan ends a connection of which the leader knows nothing any more.
func (c *Conn) orphan(err *link.Error) {
	c.dismiss(err, link.Release)
	for _, t := range c.txs {
		t.finish(false)
	}
	c.account.parked = 0
	c.chores, c.stage = nil, closed
	for _, l := range c.legs {
		c.giveUp(l)
	}
	c.done = unknownYet - 1 // so that the session's own steps are still taken
	c.edge.forget(c)
}

// evict ends the connection that an operator has named, if it is still there.
func (r *router) evict(event *link.Event) {
	if c := r.edge.find(message.ConnectionID(event.ID)); c != nil {
		r.hold(c)
		c.guard(func() { c.dismiss(link.Errorf(link.Unavailable, "%s", event.Data), link.Release) })
	}
}

func (c *Conn) silence() {
	if !c.mute {
		c.mute = true
		c.hangUpIn(flushPatience)
	}
}

// end gives up all that the connection has, but for what it has sent. Abandon means that it was lost.
func (c *Conn) end(reason string, held link.Outcome) {
	if c.ended {
		return
	}
	c.ended, c.reason = true, strings.Clone(reason)
	for _, k := range c.consumers {
		k.stop()
	}
	for _, t := range c.txs {
		t.abandon(held == link.Abandon)
	}
	if held == link.Abandon {
		c.blameOldest()
	}
	for _, k := range c.consumers {
		k.close(held, false, Reply{})
	}
	for u := range c.uploads {
		u.Discard()
	}
	if len(c.closing) > 0 || len(c.flying) > 0 {
		c.After(writerPatience, func() {
			c.land(link.Abandon)
			if c.forced {
				c.cutShort()
			}
		})
	}
}

// blameOldest charges a failure to the message that the client was most likely working on. Those from queues and
// those from the feed have one each, since listeners to topics often acknowledge nothing.
func (c *Conn) blameOldest() {
	for _, atLeader := range [...]bool{true, false} {
		var oldest *held
		for _, k := range c.consumers {
			if h := k.oldest(atLeader); h != nil && (oldest == nil || h.turn < oldest.turn) {
				oldest = h
			}
		}
		if oldest != nil {
			oldest.consumer.ledger.Settle(oldest.number, oldest.number, link.Lose, nil)
		}
	}
}

// wrapUp closes an ended connection at the leader, once nothing of it can come back blocked.
func (c *Conn) wrapUp() (stepped bool) {
	if !c.ended || c.stage == closed {
		return false
	}
	if c.hungUp && c.account.parked > 0 {
		c.silence() // nobody is left to wait with the socket for
	}
	if c.stage == open && !c.vacated && len(c.closing) == 0 && slices.ContainsFunc(c.chores, chore.Blocked) {
		c.vacated = true
		c.issue(link.Command{Op: link.Vacate, ID: uint64(c.id)})
	}
	if c.stage == opening || len(c.chores) > 0 || len(c.closing) > 0 {
		return false
	}
	for _, p := range c.producers {
		if p.lastSend > c.done {
			return false
		}
	}
	if c.stage == open {
		c.secure(c.last)
		c.issue(link.Command{Op: link.CloseConnection, ID: uint64(c.id), Data: []byte(c.reason)})
	}
	c.stage = closed
	c.then(func() {
		for id := range c.producers {
			c.edge.ignore(id)
		}
		c.edge.forget(c)
		if c.polite {
			c.tell(c.last, nil)
			c.silence()
		}
	})
	return true
}
