package session

import "sync/atomic"

const maxIdleWriters = 64

// writers lends goroutines to the connections that have something to write. A new goroutine for each write would
// have to grow its stack each time, and one for each connection would be most of an idle connection's memory.
type writers struct {
	work chan *writer
	idle atomic.Int32
	end  <-chan struct{}
}

func (all *writers) start(w *writer) {
	select {
	case all.work <- w:
	default:
		go all.run(w)
	}
}

func (all *writers) run(w *writer) {
	for w != nil {
		w.run()
		w = all.next()
	}
}

func (all *writers) next() *writer {
	defer all.idle.Add(-1)
	idle := all.idle.Add(1)
	if idle > maxIdleWriters {
		return nil
	}
	select {
	case w := <-all.work:
		return w
	case <-all.end:
		return nil
	}
}
