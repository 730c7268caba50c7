package session

import (
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/internal/fifo"
	"github.com/sluicemq/sluice/gateway/route"
)

const (
	shortWrite, longWrite = 4 << 10, 128 << 10
	maxPooledOut          = 1 << 20
	// drainPatience is how long a client may go on sending after the last byte to it before the socket is reset.
	drainPatience = 2 * time.Second
	// brokenPatience is the silence after which a connection that cannot be written to is not read either.
	brokenPatience = time.Second
)

var errBroken = link.Errorf(link.Invalid, "connection lost: the socket takes no more")

// writer fills a connection's Out with deliveries, and writes it. It has a goroutine only while there is work.
type writer struct {
	c        *Conn
	outBox   *[]byte // where Out goes back to the pool
	running  bool
	bulk     bool          // It waits for a turn in the bulk line, or has one.
	broken   bool          // Nothing more can be written.
	finished chan struct{} // closed when it has run for the last time

	wrote   time.Time // when the last write ended
	began   time.Time // when the present one did; zero between writes
	writing int       // the memory of the present write

	due       bool                  // A consumer may have something to deliver.
	awake     fifo.Queue[*Consumer] // in the order of their turns
	underway  *Consumer             // on a Serial connection, the one whose message is partly written
	unwritten []autoAcked           // in the present write

	// The budget sets these for each write.
	size    int // No delivery begins once the write is this long.
	mayHold int // unsettled deliveries
}

// autoAcked is a delivery that is acknowledged when the socket has taken it.
type autoAcked struct {
	consumer *Consumer
	tag      link.Tag
}

var outs = sync.Pool{New: func() any { return new([]byte) }}

func (w *writer) borrowOut() {
	if w.outBox == nil {
		w.outBox = outs.Get().(*[]byte)
		w.c.Out = append((*w.outBox)[:0], w.c.Out...)
	}
}

// takeOut takes Out away from the connection.
func (w *writer) takeOut() *[]byte {
	w.borrowOut()
	out := w.outBox
	*out = w.c.Out
	w.c.Out, w.outBox = nil, nil
	return out
}

func recycle(out *[]byte) {
	if cap(*out) <= maxPooledOut {
		outs.Put(out)
	}
}

// wake gives a consumer a turn at filling a write.
func (w *writer) wake(k *Consumer) {
	w.due = true
	if !k.awake {
		k.awake = true
		w.awake.Push(k)
	}
}

func (w *writer) full() bool { return len(w.c.Out) >= w.size }

func (w *writer) hasWork() bool {
	return !w.broken && (w.due && w.c.phase != silent || len(w.c.Out) > 0 && w.underway == nil)
}

// start gets the writer a goroutine if it needs one.
func (w *writer) start() {
	if w.outBox != nil && (len(w.c.Out) == 0 || w.broken) {
		recycle(w.takeOut())
	}
	if w.running || w.c.phase != silent && !w.hasWork() {
		return
	}
	w.running = true
	w.bulk = w.c.topics.InCrowd()
	if w.bulk {
		w.c.edge.bulk.join(w)
	} else {
		w.admit()
	}
}

func (w *writer) admit() { w.c.edge.writers.start(w) }

// unlock ends a hold of the lock, and with it the writer's turn in the bulk line.
func (w *writer) unlock() {
	hadTurn := w.bulk
	w.bulk = false
	w.c.unlock()
	if hadTurn {
		w.c.edge.bulk.end()
	}
}

// run returns when there is nothing more to write, or when the writer has joined the bulk line.
func (w *writer) run() {
	c := w.c
	if w.bulk {
		c.edge.bulk.begin()
	}
	c.lock()
	for w.hasWork() {
		out := w.produce()
		w.began = c.now
		w.writing = cap(*out)
		w.unlock()
		var err error
		if len(*out) > 0 {
			_, err = c.socket.Write(*out)
		}
		long := len(*out) >= longWrite
		c.lock()
		w.written(len(*out), err)
		recycle(out)
		c.catchUp()
		if w.hasWork() && (long && c.edge.busy() || c.topics.InCrowd()) {
			w.bulk = true
			c.unlock()
			c.edge.bulk.join(w)
			return
		}
	}
	last := c.phase == silent
	w.running = last
	if last {
		c.timers.hangUpIn(drainPatience)
	}
	w.unlock()
	if last {
		// Closing with input unread would reset the connection, and the client could lose the last frames.
		if half, ok := c.socket.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
			_ = c.socket.Close()
		}
		close(w.finished)
	}
}

// produce returns the next bytes to write.
func (w *writer) produce() *[]byte {
	c := w.c
	w.due = false
	w.size = int(min(max(c.edge.budget.allowance(forOutput), shortWrite), longWrite))
	w.mayHold = int(c.edge.budget.allowance(forHeld) / heldCost)
	if k := w.underway; k != nil {
		aside := w.takeOut()
		c.guard(func() { k.transfer.proceed() })
		if w.underway != nil {
			out := w.takeOut()
			c.Out, w.outBox = *aside, aside
			return out
		}
		c.Out = append(c.Out, *aside...)
		if w.broken {
			c.Out = c.Out[:0] // It would be taken for the rest of the message.
		}
		recycle(aside)
		k.Wake()
	}
	c.guard(w.deliver)
	return w.takeOut()
}

// deliver gives the consumers turns at filling the write.
func (w *writer) deliver() {
	for w.awake.Len() > 0 && w.underway == nil && w.c.phase != silent {
		if w.full() {
			w.due = true
			return
		}
		k := w.awake.Pop()
		k.awake = false
		k.serve()
	}
}

func (w *writer) written(n int, err error) {
	w.began = time.Time{}
	w.writing = 0
	if err == nil {
		if n > 0 {
			w.wrote = w.c.now
		}
		w.settleUnwritten(link.Ack)
		return
	}
	// The reader goes on, for the client's last frames may still be in the socket.
	w.broken = true
	w.settleUnwritten(link.Abandon)
	w.cutShort()
	w.c.timers.watchFor(brokenPatience, errBroken)
}

// ackWhenWritten has a delivery of the present write acknowledged once the socket has taken it.
func (w *writer) ackWhenWritten(k *Consumer, tag link.Tag) {
	w.unwritten = append(w.unwritten, autoAcked{k, tag})
	k.unwritten++
}

// settleUnwritten settles the auto-acknowledged deliveries of the present write.
func (w *writer) settleUnwritten(outcome link.Outcome) {
	for _, d := range w.unwritten {
		if outcome != link.Ack {
			d.consumer.stop() // It would otherwise get them again.
		}
		d.consumer.settle(d.tag, ruling{Outcome: outcome}, 0)
		d.consumer.unwritten--
	}
	clear(w.unwritten)
	w.unwritten = w.unwritten[:0]
}

func (w *writer) claim(held *route.Claims) {
	for _, d := range w.unwritten {
		held.Add(d.consumer.id, d.tag)
	}
}

// cutShort gives up on a Serial connection's message under way, after which nothing can be written.
func (w *writer) cutShort() {
	if w.underway != nil {
		w.underway = nil
		w.broken = true
	}
}

func (w *writer) trim() {
	if len(w.unwritten) == 0 {
		w.unwritten = nil
	}
}
