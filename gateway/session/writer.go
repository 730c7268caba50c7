package session

import (
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/link"
)

const (
	shortWrite, longWrite = 4 << 10, 128 << 10
	maxPooledOut          = 1 << 20
	// drainPatience is how long a client may go on sending after our last byte before the socket is reset.
	drainPatience = 2 * time.Second
	// brokenPatience is the silence after which a connection that cannot be written to is not read either.
	brokenPatience = time.Second
)

type writing struct {
	outBox     *[]byte // where Out goes back to the pool
	writerRuns bool
	wrote      time.Time
	writeBegan time.Time     // zero between writes
	broken     bool          // nothing more can be written
	flushed    chan struct{} // closed when the writer has run for the last time

	stirred  bool // a consumer may have something to deliver
	awake    fifo[*Consumer]
	underway *Consumer // on a Serial connection, whose message is partly written
	flying   []flight  // auto-acknowledged deliveries in the present write

	// The budget sets these for each write.
	writeSize int // no delivery begins once the write is this long
	mayHold   int // unsettled deliveries
}

type flight struct {
	consumer *Consumer
	tag      link.Tag
}

var outs = sync.Pool{New: func() any { return new([]byte) }}

func (c *Conn) borrowOut() {
	if c.outBox == nil {
		c.outBox = outs.Get().(*[]byte)
		c.Out = append((*c.outBox)[:0], c.Out...)
	}
}

// takeOut takes Out away from the connection.
func (c *Conn) takeOut() *[]byte {
	c.borrowOut()
	out := c.outBox
	*out, c.Out, c.outBox = c.Out, nil, nil
	return out
}

func recycle(out *[]byte) {
	if cap(*out) <= maxPooledOut {
		outs.Put(out)
	}
}

func (c *Conn) hasOutput() bool {
	return !c.broken && (c.stirred && !c.mute || len(c.Out) > 0 && c.underway == nil)
}

func (c *Conn) startWriter() {
	if c.outBox != nil && (len(c.Out) == 0 || c.broken) {
		recycle(c.takeOut())
	}
	if !c.writerRuns && (c.mute || c.hasOutput()) {
		c.writerRuns = true
		c.edge.writers.start(c)
	}
}

// write returns when there is nothing more to write.
func (c *Conn) write() {
	c.lock()
	for c.hasOutput() {
		out := c.produce()
		c.writeBegan, c.account.writing = c.now, cap(*out)
		c.unlock()
		var err error
		if len(*out) > 0 {
			_, err = c.socket.Write(*out)
		}
		if len(*out) >= longWrite {
			c.edge.giveWay()
		}
		c.lock()
		c.written(len(*out), err)
		recycle(out)
		c.catchUp()
	}
	last := c.mute
	c.writerRuns = last
	if last {
		c.hangUpIn(drainPatience)
	}
	c.unlock()
	if last {
		// Closing with input unread would reset the connection, and the client could lose our last words.
		if half, ok := c.socket.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
			_ = c.socket.Close()
		}
		close(c.flushed)
	}
}

// produce returns the next bytes to write.
func (c *Conn) produce() *[]byte {
	c.stirred = false
	c.writeSize = int(min(max(c.edge.budget.allowance(forOutput), shortWrite), longWrite))
	c.mayHold = int(c.edge.budget.allowance(forHeld) / heldCost)
	if k := c.underway; k != nil {
		aside := c.takeOut()
		c.guard(k.continueMessage)
		if c.underway != nil {
			out := c.takeOut()
			c.Out, c.outBox = *aside, aside
			return out
		}
		c.Out = append(c.Out, *aside...)
		if c.broken {
			c.Out = c.Out[:0] // it would be taken for the rest of the message
		}
		recycle(aside)
		k.Wake()
	}
	c.guard(c.deliver)
	return c.takeOut()
}

// deliver gives the consumers turns at filling the write.
func (c *Conn) deliver() {
	for c.awake.len > 0 && c.underway == nil && !c.mute {
		if len(c.Out) >= c.writeSize {
			c.stirred = true
			return
		}
		k := c.awake.pop()
		k.awake = false
		k.serve()
	}
}

func (c *Conn) written(n int, err error) {
	c.writeBegan = time.Time{}
	c.account.writing = 0
	if err == nil {
		if n > 0 {
			c.wrote = c.now
		}
		c.land(link.Ack)
		return
	}
	// The reader goes on, for the client's last frames may still be in the socket.
	c.broken = true
	c.land(link.Abandon)
	c.cutShort()
	c.watchFor(brokenPatience, errBroken)
}

var errBroken = link.Errorf(link.Invalid, "connection lost: the socket takes no more")

// land settles the auto-acknowledged deliveries of the present write.
func (c *Conn) land(outcome link.Outcome) {
	for _, f := range c.flying {
		if outcome != link.Ack {
			f.consumer.stop() // or it would get them again
		}
		f.consumer.settle(f.tag, outcome, 0)
		f.consumer.flying--
	}
	clear(c.flying)
	c.flying = c.flying[:0]
}

// cutShort gives up on a Serial connection's message under way, after which nothing can be written.
func (c *Conn) cutShort() {
	if c.underway != nil {
		c.underway, c.broken = nil, true
	}
}
