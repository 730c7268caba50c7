package session

import (
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/link"
)

const (
	// writerPatience is how long the end of a connection waits for a write, to learn if its messages are consumed.
	writerPatience = time.Second
	// flushPatience is how long a client has to take its last frames.
	flushPatience = 30 * time.Second
)

// ending is why and how a connection ends. Its socket and its state at the leader go separately: the socket
// once the protocol is silent and Out is flushed, the state once every blocked send has been admitted.
type ending struct {
	reason string
	last   *Reply // of Close, or nil if the connection was not closed in good order
	forced bool   // The edge is stopping, so full queues must give way.
}

// Close ends the connection at the client's wish. Input and deliveries stop, transactions abort, and held
// deliveries are released. last comes after every other reply, once blocked sends are admitted and the
// leader has closed the connection. Then Out is flushed and the socket closed.
func (c *Conn) Close(reason string, last Reply) {
	if c.phase == serving {
		c.ending.last = new(c.replies.keep(last))
		c.end(reason, link.Release)
	}
}

// Fail ends the connection for a fault, as if it were lost. With a zero last there are no more calls: the
// protocol has appended its error already. Otherwise the replies that are due come first, and then last, in which
// it appends the error. Out is flushed and the socket closed. Fail with a zero last may follow Close or Fail.
func (c *Conn) Fail(reason string, last Reply) {
	if last.To != nil && c.phase == serving {
		last = c.replies.expect(last)
		c.replies.then(func() {
			c.replies.tell(last, nil)
			c.silence()
		})
	}
	c.writer.cutShort()
	c.end(reason, link.Abandon)
	if last.To == nil {
		c.silence()
	}
}

// dismiss ends the connection for a reason of the session's own.
func (c *Conn) dismiss(err *link.Error, held link.Outcome) {
	if c.phase != silent {
		c.protocol.Shutdown(err)
	}
	c.writer.cutShort()
	c.end(err.Text, held)
	c.silence()
}

// shutDown ends the connection in good order, for the edge is stopping.
func (c *Conn) shutDown() {
	c.ending.forced = true
	c.Close(errStopping.Text, Then(func(*link.Error) { c.protocol.Shutdown(errStopping) }))
}

// orphan ends a connection of which the leader knows nothing any more.
func (c *Conn) orphan(err *link.Error) {
	c.dismiss(err, link.Release)
	for _, t := range c.txs.byID {
		t.finish(false)
	}
	c.producers.parkedBytes = 0
	c.tasks = nil
	c.registration = deregistered
	c.router.Orphan() // The session's own steps are still taken.
	c.edge.forget(c)
}

// silence stops all calls to the protocol of a connection that has ended.
func (c *Conn) silence() {
	if c.phase != silent {
		c.phase = silent
		c.timers.hangUpIn(flushPatience)
	}
}

// end gives up all that the connection has, but for what it has sent. Abandon means that it was lost.
func (c *Conn) end(reason string, held link.Outcome) {
	if c.phase != serving {
		return
	}
	c.phase = ended
	c.ending.reason = strings.Clone(reason)
	for _, k := range c.consumers.byID {
		k.stop()
	}
	for _, t := range c.txs.byID {
		t.abandon(held == link.Abandon)
	}
	if held == link.Abandon {
		c.consumers.blameOldest()
	}
	for _, k := range c.consumers.byID {
		k.close(held, false, Reply{})
	}
	for u := range c.producers.uploads {
		u.Discard()
	}
	if c.replies.gateIsShut() {
		c.After(writerPatience, func() {
			c.writer.settleUnwritten(link.Abandon)
			if c.ending.forced {
				c.writer.cutShort()
			}
		})
	}
}

// deregister closes an ended connection at the leader, once nothing of it can come back blocked.
func (c *Conn) deregister() (now bool) {
	if c.phase == serving || c.registration == deregistered {
		return false
	}
	if c.reader.state == hungUp && c.producers.parkedBytes > 0 {
		c.silence() // No client is left to keep the socket open for.
	}
	if c.registration == registering || len(c.consumers.closing) > 0 {
		return false
	}
	if c.registration == registered && slices.ContainsFunc(c.tasks, task.Blocked) {
		c.Vacate()
	}
	if len(c.tasks) > 0 || !c.producers.atRest() {
		return false
	}
	last := c.ending.last
	if c.registration != unregistered {
		c.endRecords()
		if last != nil {
			c.replies.secure(*last)
		}
		c.router.Issue(link.Command{Op: link.CloseConnection, ID: uint64(c.id), Data: []byte(c.ending.reason)})
	}
	c.registration = deregistered
	c.replies.then(func() {
		for id := range c.producers.byID {
			c.edge.ignore(id)
		}
		c.edge.forget(c)
		if last != nil {
			c.replies.tell(*last, nil)
			c.silence()
		}
	})
	return true
}
