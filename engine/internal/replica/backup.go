package replica

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

const backupPoll = 2 * time.Millisecond

// Backup writes a snapshot that holds all that is committed now. Its content is fixed by the time of the first
// write, and size is told its length before that. No space is reclaimed until it returns.
func (r *Replica) Backup(ctx context.Context, w io.Writer, size func(int64) error) error {
	var g *generation
	var wanted, term uint64
	if err := r.inLoop(ctx, func() { g, wanted = r.disk.current, r.applied.Index; r.upkeep.streams++ }); err != nil {
		return err
	}
	defer func() { _ = r.inLoop(r.alive, func() { r.upkeep.streams-- }) }()
	for ready := false; !ready; time.Sleep(backupPoll) {
		err := r.inLoop(ctx, func() {
			u := &r.upkeep
			if term, ready = r.election.vote.term, u.saved.Mark.Index >= wanted && !u.reclaiming.running && !u.shrinking; u.saved.Mark.Index < wanted {
				u.checkpoint = r.ticks - ticksPerSecond // which makes one due
			}
		})
		if err != nil {
			return err
		}
	}
	m := &meter{}
	return r.writeSnapshot(&announcing{w, func() error { return size(m.total.Load()) }}, g, term, m)
}

// inLoop runs a function on Run's goroutine and waits for it.
func (r *Replica) inLoop(ctx context.Context, f func()) error {
	done := make(chan struct{})
	err := r.post(ctx, func() error {
		defer close(done)
		f()
		return nil
	})
	if err == nil {
		<-done
	}
	return err
}

// announcing calls a function before its first write.
type announcing struct {
	io.Writer
	first func() error
}

func (a *announcing) Write(b []byte) (int, error) {
	if first := a.first; first != nil {
		a.first = nil
		if err := first(); err != nil {
			return 0, err
		}
	}
	return a.Writer.Write(b)
}

// Restore makes the directory of a lone replica from what Backup wrote, without the keys to drop.
func Restore(dir string, self Member, from io.Reader, drop ...[]byte) error {
	d := &disk{fs: vfs.OS{}, dir: dir, id: self.ID}
	m, err := readManifest(from)
	if err == nil {
		err = d.fs.MakeDir(dir)
	}
	if err != nil {
		return err
	}
	g, err := d.receive(1, m, from)
	if err != nil {
		return err
	}
	n := g.opened
	n.members = membership{{self, true}}
	err = g.store.Write(n.encode(), func(yield func(key, value []byte) bool) {
		for _, key := range drop {
			if !yield(key, nil) {
				return
			}
		}
	})
	if err = errors.Join(err, g.close()); err != nil {
		return err
	}
	return d.saveState(1, vote{term: max(m.term, n.Mark.Term)})
}
