package replica

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

const pinPoll = 2 * time.Millisecond

// Backup writes a snapshot that holds all that is committed now. Its content is fixed by the time of the first
// write, and size is told its length before that. No space is reclaimed until it returns: see Status.Withheld.
func (r *Replica) Backup(ctx context.Context, w io.Writer, size func(int64) error) error {
	g, _, release, err := r.pinFiles(ctx, true)
	if err != nil {
		return err
	}
	defer release()
	return r.writeSnapshot(w, g, r.Status().Term, func(m manifest) (manifest, error) {
		if err := size(m.size()); err != nil {
			return m, err
		}
		_, err := w.Write(m.encode())
		return m, err
	})
}

// pinFiles waits until nothing is being reclaimed, and keeps it so until release is called. If fresh is set, it also
// waits for a checkpoint of all that is committed now.
func (r *Replica) pinFiles(ctx context.Context, fresh bool) (g *generation, saved note, release func(), err error) {
	u := &r.upkeep
	var wanted uint64
	err = r.inLoop(ctx, func() {
		g = r.disk.current
		u.pins++
		if fresh {
			wanted = r.applied.Index
		}
	})
	if err != nil {
		return nil, saved, nil, err
	}
	release = func() { _ = r.inLoop(r.alive, func() { u.pins-- }) }
	for ready := false; ; time.Sleep(pinPoll) {
		err := r.inLoop(ctx, func() {
			saved = u.saved
			ready = saved.Mark.Index >= wanted && !u.reclaiming.running && !u.shrinking
			if saved.Mark.Index < wanted {
				u.checkpoint = r.ticks - ticksPerSecond // which makes one due
			}
		})
		if err != nil {
			release()
			return nil, saved, nil, err
		} else if ready {
			return g, saved, release, nil
		}
	}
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

// Restore makes the directory of a lone replica from what Backup wrote, without the keys to drop.
func Restore(dir string, self Member, from io.Reader, drop ...[]byte) error {
	d := newDisk(Config{FS: vfs.OS{}, Dir: dir, ID: self.ID, Log: slog.Default()})
	m, err := readManifest(from)
	if err == nil {
		_, err = d.makeGeneration(1)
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
	err = errors.Join(err, g.close())
	if err != nil {
		return err
	}
	return d.saveState(1, vote{term: max(m.term, n.Mark.Term)})
}
