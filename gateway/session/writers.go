package session

import "sync/atomic"

const maxIdleWriters = 64

// writers lends goroutines to the connections that have something to write. A new goroutine for each write would
// have to grow its stack each time, and one for each connection would be most of an idle connection's memory.
type writers struct {
	work chan *Conn
	idle atomic.Int32
	end  <-chan struct{}
}

func (w *writers) start(c *Conn) {
	select {
	case w.work <- c:
	default:
		go w.run(c)
	}
}

func (w *writers) run(c *Conn) {
	for c != nil {
		c.write()
		c = w.next()
	}
}

func (w *writers) next() *Conn {
	defer w.idle.Add(-1)
	if w.idle.Add(1) > maxIdleWriters {
		return nil
	}
	select {
	case c := <-w.work:
		return c
	case <-w.end:
		return nil
	}
}
