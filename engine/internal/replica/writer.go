package replica

import (
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/sluicemq/sluice/engine/internal/seglog"
)

// writer is the queue of the goroutine that syncs.
type writer struct {
	queue []*write // the first is under way
	todo  chan *write
	done  chan error
}

// write is one batch for the disk, and the messages that may go once it is durable.
type write struct {
	vote      *vote
	entries   []*raftpb.Entry
	responses []*raftpb.Message
}

func (w *writer) busy() bool { return len(w.queue) > 0 }

// persist takes Raft's request to store something. The commit index is never stored: see generation.committed.
func (r *Replica) persist(m *raftpb.Message) error {
	next := &write{entries: m.Entries, responses: m.Responses}
	if v := (vote{m.GetTerm(), m.GetVote()}); m.Term != nil && v != r.election.vote {
		r.voted(v)
		next.vote = &v
	}
	if m.Snapshot != nil {
		if err := r.install(); err != nil {
			return err
		}
	}
	r.recent.add(next.entries)
	w, empty := &r.writer, next.vote == nil && len(next.entries) == 0
	switch {
	case empty && !w.busy():
		r.route(next.responses...)
	case empty:
		last := w.queue[len(w.queue)-1]
		last.responses = append(last.responses, next.responses...)
	case len(w.queue) > 1 && w.queue[len(w.queue)-1].absorb(next):
	default:
		w.queue = append(w.queue, next)
		if len(w.queue) == 1 {
			w.todo <- next
		}
	}
	return nil
}

// absorb joins next to a write that has not begun, if it only continues it.
func (w *write) absorb(next *write) bool {
	if n := len(w.entries); next.vote != nil || n == 0 || w.entries[n-1].GetIndex()+1 != next.entries[0].GetIndex() {
		return false
	}
	w.entries = append(w.entries, next.entries...)
	w.responses = append(w.responses, next.responses...)
	return true
}

// written acts on the end of the write that was under way.
func (r *Replica) written(err error) error {
	if err != nil {
		return err
	}
	w := &r.writer
	finished := w.queue[0]
	w.queue[0] = nil
	w.queue = w.queue[1:]
	if w.busy() {
		w.todo <- w.queue[0]
	}
	r.route(finished.responses...)
	return nil
}

// writeBatches is the writer goroutine.
func (r *Replica) writeBatches() {
	for {
		select {
		case w := <-r.writer.todo:
			r.writer.done <- r.writeBatch(w)
		case <-r.alive.Done():
			return
		}
	}
}

func (r *Replica) writeBatch(w *write) error {
	if w.vote != nil {
		if err := r.disk.saveState(r.disk.current.number, *w.vote); err != nil {
			return err
		}
	}
	entries := make([]seglog.Entry, len(w.entries))
	for i, e := range w.entries {
		entries[i] = seglog.Entry{Index: e.GetIndex(), Term: e.GetTerm(), Kind: uint32(e.GetType()), Data: e.Data}
	}
	began := time.Now()
	if err := r.disk.current.log.Append(entries); err != nil {
		return err
	}
	r.board.countSync(time.Since(began))
	return r.disk.owned()
}
