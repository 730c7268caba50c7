package session

import (
	"runtime"
	"sync"

	"github.com/sluicemq/sluice/gateway/internal/fifo"
)

// fewBusyConsumers is how many consumers may be busy before their work counts as bulk work. A few are faster without turns.
const fewBusyConsumers = 4

// bulkLine gives turns to the readers and writers that have bulk work, one for each core.
//
// Go's scheduler has no priorities, and a message passes through half a dozen goroutines. If all bulk work were
// runnable, a quiet client's message would wait for all of it at each of those steps. So it waits here instead.
type bulkLine struct {
	mu      sync.Mutex // taken last
	free    int
	waiting fifo.Queue[bulkWorker]
}

// bulkWorker is a reader or writer that waits for a turn.
type bulkWorker interface {
	// admit starts its turn, and must not block. The worker calls begin, does one piece of work, and calls end.
	admit()
}

func (l *bulkLine) join(w bulkWorker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.free == 0 {
		l.waiting.Push(w)
		return
	}
	l.free--
	w.admit()
}

// begin lets all that is runnable go first. Goroutines that wake each other would otherwise share one time slice.
func (*bulkLine) begin() { runtime.Gosched() }

func (l *bulkLine) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting.Len() == 0 {
		l.free++
		return
	}
	l.waiting.Pop().admit()
}

// wait returns when a turn has begun.
func (l *bulkLine) wait() {
	t := make(bulkTurn)
	l.join(t)
	<-t
	l.begin()
}

type bulkTurn chan struct{}

func (t bulkTurn) admit() { close(t) }
