package seglog

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

// Verify reads the records that Open would check before a checkpoint's mark. Nothing may be reclaimed meanwhile.
func (l *Log) Verify(upTo Mark) error {
	s := &scanner{log: l, mark: Mark{Next: At(upTo.Next.Segment(), preambleSize)}, unnumbered: true}
	defer s.close()
	for s.mark.Next < upTo.Next {
		if _, err := s.next(false); err != nil {
			return err
		}
	}
	return nil
}

// Wreck is a log that may be damaged anywhere. It reads what it can, and changes nothing before Abandon.
type Wreck struct {
	log     *Log
	empty   []string // These files hold nothing of use.
	failure error
}

// OpenWreck lists the files in dir.
func OpenWreck(fs vfs.FS, dir string, segmentSize uint32) (*Wreck, error) {
	sizes, err := fs.List(dir)
	f := &files{fs: fs, dir: dir, stored: map[uint32]stored{}, lenient: true}
	w := &Wreck{log: &Log{segmentSize: segmentSize, files: f}}
	for name, size := range sizes {
		if segment, suffix, ok := parseName(name); ok && size < preambleSize {
			w.empty = append(w.empty, filepath.Join(dir, name))
		} else if ok && f.stored[segment].suffix != packSuffix {
			f.stored[segment] = stored{suffix, size}
		}
	}
	return w, err
}

// Earliest is where the segments start that lead, with none missing or packed, to the end of the log.
func (w *Wreck) Earliest() Mark {
	segment := max(w.log.files.newest(), 1)
	for w.log.files.stored[segment-1].suffix == segmentSuffix {
		segment--
	}
	return Mark{Next: At(segment, preambleSize)}
}

// Replay shows every entry after a mark whose header is whole, with any damage to its data. For a stretch
// without such a header it shows only the damage. A torn tail is no damage.
func (w *Wreck) Replay(mark Mark, visit func(Entry, *DamageError)) error {
	for mark.Next.Segment() <= w.log.files.newest() {
		s := &scanner{log: w.log, mark: mark, unnumbered: true}
		e, err := s.next(true)
		for ; err == nil; e, err = s.next(true) {
			visit(e, nil)
			mark = s.mark
		}
		damage, ok := errors.AsType[*DamageError](err)
		if ok {
			mark, ok, err = w.passOver(s.file, mark, damage, visit)
		}
		s.close()
		if err != nil || !ok {
			return err
		}
	}
	return nil
}

// passOver finds where the log goes on after a record that is not whole, if it does.
func (w *Wreck) passOver(file *handle, mark Mark, damage *DamageError, visit func(Entry, *DamageError)) (_ Mark, more bool, err error) {
	readable, synced := file != nil && file.pack == nil, mark.Next.Segment() < w.log.files.newest()
	if readable && !synced {
		synced = saltIsLost(file)
	}
	if readable && !synced {
		synced, err = syncedPast(file, mark)
	}
	if err != nil || !synced {
		return mark, false, err
	}
	var pos Pos
	var h header
	if readable {
		pos, h, err = findHeader(file, mark, func(Pos, header) bool { return true })
		if err != nil {
			return mark, false, err
		}
	}
	var e Entry
	next := Mark{Term: mark.Term, Next: At(mark.Next.Segment()+1, preambleSize)}
	if pos == mark.Next {
		e = Entry{Index: h.index, Term: h.term, Kind: h.kind, Data: w.Read(Extent{mark.Data(), h.length})}
		next = Mark{Index: h.index - 1, Next: pos}.After(h.term, int(h.length), w.log.segmentSize)
	} else if pos != 0 {
		next.Next = pos
	}
	visit(e, damage)
	return next, true, nil
}

// saltIsLost reports whether a segment's records cannot be recognised, and so may be taken for a torn tail.
func saltIsLost(file *handle) bool {
	b := make([]byte, headerSize)
	if _, err := loadSalt(file, false); err == nil || file.read(b, preambleSize) != nil {
		return false
	}
	_, ok := decodeHeader(b, At(file.segment, preambleSize), file.salt)
	return !ok
}

// Inspect lists the damage that Replay from a mark would not meet, but Open or Read might.
func (w *Wreck) Inspect(from Mark) (found []*DamageError) {
	note := func(err error) {
		if damage, ok := errors.AsType[*DamageError](err); ok {
			found = append(found, damage)
		}
	}
	for _, path := range w.empty {
		note(&DamageError{Path: path, Cause: "the file is empty"})
	}
	for _, segment := range slices.Sorted(maps.Keys(w.log.files.stored)) {
		h, err := w.log.files.acquire(segment)
		if h != nil {
			if h.pack == nil {
				_, err = loadSalt(h, false)
			}
			w.log.files.release(h)
		}
		note(err)
	}
	note(w.log.Verify(from))
	return found
}

// Read returns the bytes of an extent, or nil if they cannot be had.
func (w *Wreck) Read(e Extent) []byte {
	if int64(e.Len) > w.log.files.size(e.Pos.Segment()) {
		return nil
	}
	found, err := w.log.Read([]Extent{e})
	if _, damaged := errors.AsType[*DamageError](err); err != nil && !damaged && !errors.Is(err, syscall.EIO) && w.failure == nil {
		w.failure = err
	}
	if err != nil {
		return nil
	}
	return found[0]
}

// Err is the first failure of Read that says nothing about the bytes, such as a lack of permission.
func (w *Wreck) Err() error { return w.failure }

// Locate says where a byte is kept.
func (w *Wreck) Locate(pos Pos) string { return w.log.Locate(pos) }

// Abandon leaves the files fit to be read by position, and returns where a log can start afresh after them.
func (w *Wreck) Abandon() (Pos, error) {
	f := w.log.files
	for _, path := range w.empty {
		if err := f.fs.Remove(path); err != nil {
			return 0, err
		}
	}
	for segment, s := range f.stored {
		if s.suffix == segmentSuffix {
			if err := f.mendPreamble(segment); err != nil {
				return 0, err
			}
		}
	}
	return At(f.newest()+1, preambleSize), f.fs.SyncDir(f.dir)
}

func (f *files) mendPreamble(segment uint32) error {
	h, err := f.acquire(segment)
	if err != nil {
		return err
	}
	defer f.release(h)
	if _, err := loadSalt(h, false); err == nil {
		return nil
	}
	return errors.Join(h.Write(0, encodePreamble(segment, h.salt)), h.Sync())
}

// Close closes the files.
func (w *Wreck) Close() { w.log.Close() }
