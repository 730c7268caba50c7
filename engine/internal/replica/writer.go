package replica

import (
	"context"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/sluicemq/sluice/engine/internal/seglog"
)

// writer stores votes and entries on a goroutine of its own, one write at a time. Its queue belongs to Run's goroutine.
type writer struct {
	disk    *disk
	board   *board
	deliver func(...*raftpb.Message)

	queue []*write // The first is under way.
	todo  chan *write
	done  chan error
}

func newWriter(disk *disk, board *board, deliver func(...*raftpb.Message)) *writer {
	return &writer{disk: disk, board: board, deliver: deliver, todo: make(chan *write, 1), done: make(chan error, 1)}
}

// write is one batch for the disk, and the messages that may go once it is durable.
type write struct {
	vote      *vote
	entries   []*raftpb.Entry
	responses []*raftpb.Message
}

func (w *writer) busy() bool { return len(w.queue) > 0 }

// add queues a write. One that stores nothing only makes its messages wait for the writes before it.
func (w *writer) add(next *write) {
	empty := next.vote == nil && len(next.entries) == 0
	if !w.busy() && empty {
		w.deliver(next.responses...)
		return
	}
	if !w.busy() {
		w.queue = append(w.queue, next)
		w.todo <- next
		return
	}
	last := w.queue[len(w.queue)-1]
	switch {
	case empty:
		last.responses = append(last.responses, next.responses...)
	case len(w.queue) > 1 && next.continues(last):
		last.entries = append(last.entries, next.entries...)
		last.responses = append(last.responses, next.responses...)
	default:
		w.queue = append(w.queue, next)
	}
}

// continues reports whether w only appends to what an earlier write stores.
func (w *write) continues(earlier *write) bool {
	n := len(earlier.entries)
	return w.vote == nil && n > 0 && earlier.entries[n-1].GetIndex()+1 == w.entries[0].GetIndex()
}

// finished acts on the end of the write that was under way.
func (w *writer) finished(err error) error {
	if err != nil {
		return err
	}
	stored := w.queue[0]
	w.queue[0] = nil
	w.queue = w.queue[1:]
	if w.busy() {
		w.todo <- w.queue[0]
	}
	w.deliver(stored.responses...)
	return nil
}

// drain waits for every queued write.
func (w *writer) drain() error {
	for w.busy() {
		if err := w.finished(<-w.done); err != nil {
			return err
		}
	}
	return nil
}

// run is the goroutine that writes and syncs.
func (w *writer) run(ctx context.Context) {
	for {
		select {
		case next := <-w.todo:
			w.done <- w.store(next)
		case <-ctx.Done():
			return
		}
	}
}

func (w *writer) store(next *write) error {
	if next.vote != nil {
		if err := w.disk.saveState(w.disk.current.number, *next.vote); err != nil {
			return err
		}
	}
	entries := make([]seglog.Entry, len(next.entries))
	for i, e := range next.entries {
		entries[i] = seglog.Entry{Index: e.GetIndex(), Term: e.GetTerm(), Kind: uint32(e.GetType()), Data: e.Data}
	}
	began := time.Now()
	if err := w.disk.current.log.Append(entries); err != nil {
		return err
	}
	w.board.countSync(time.Since(began))
	return w.disk.owned()
}
