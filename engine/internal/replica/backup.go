package replica

import (
	"context"
	"errors"
	"io"
	"log/slog"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

// Backup writes a snapshot that holds all that is committed now. Its content is fixed by the time of the first
// write, and size is told its length before that. No space is reclaimed until it returns: see Status.Withheld.
func (r *Replica) Backup(ctx context.Context, w io.Writer, size func(int64) error) error {
	var committed uint64
	if err := r.loop.do(ctx, func() { committed = r.applied.Index }); err != nil {
		return err
	}
	g, _, unpin, err := r.upkeep.pin(ctx, committed)
	if err != nil {
		return err
	}
	defer unpin()
	return r.disk.writeSnapshot(w, g, r.Status().Term, func(m manifest) (manifest, error) {
		if err := size(m.size()); err != nil {
			return m, err
		}
		_, err := w.Write(m.encode())
		return m, err
	})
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
