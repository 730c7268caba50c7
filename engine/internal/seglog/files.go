package seglog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

const (
	segmentSuffix = ".seg"
	packSuffix    = ".pack"
	spareSuffix   = ".spare"

	maxOpenFiles = 32 // The files that are in use at the moment do not count.
	maxSpares    = 4
)

// files knows which file holds each segment, and keeps the busiest ones open.
type files struct {
	fs  vfs.FS
	dir string
	// lenient opens a segment whose preamble is damaged.
	lenient bool

	mu     sync.Mutex
	stored map[uint32]stored
	spares []File
	open   []*handle // The least recently used comes first.
}

// stored describes the file that holds what is left of a segment.
type stored struct {
	suffix string
	size   int64
}

// File is one of the log's files, or its first Size bytes.
type File struct {
	Name string
	Size int64
}

// Segment is the number of the segment that the file holds.
func (f File) Segment() uint32 {
	segment, _, _ := parseName(f.Name)
	return segment
}

// handle is an open segment or pack.
type handle struct {
	vfs.File
	path    string
	segment uint32
	salt    uint32
	pack    *packTable

	users   int
	dropped bool // The file may hold another segment by now.
}

func fileName(segment uint32, suffix string) string { return fmt.Sprintf("%010d%s", segment, suffix) }

func parseName(name string) (segment uint32, suffix string, ok bool) {
	suffix = filepath.Ext(name)
	n, err := strconv.ParseUint(strings.TrimSuffix(name, suffix), 10, 32)
	return uint32(n), suffix, err == nil && (suffix == segmentSuffix || suffix == packSuffix)
}

func (f *files) path(segment uint32, suffix string) string {
	return filepath.Join(f.dir, fileName(segment, suffix))
}

// openFiles lists a directory and clears away what interrupted work has left in it.
func openFiles(fs vfs.FS, dir string) (*files, error) {
	sizes, err := fs.List(dir)
	if err != nil {
		return nil, err
	}
	// A process that was killed may have left names that are not yet durable, and we are about to rely on them.
	if err := fs.SyncDir(dir); err != nil {
		return nil, err
	}
	f := &files{fs: fs, dir: dir, stored: map[uint32]stored{}}
	for name, size := range sizes {
		segment, suffix, ok := parseName(name)
		_, packed := sizes[fileName(segment, packSuffix)]
		switch {
		case IsLeftover(name), ok && packed && suffix == segmentSuffix:
			if err := fs.Remove(filepath.Join(dir, name)); err != nil {
				return nil, err
			}
		case ok && size == 0:
			return nil, &DamageError{Path: filepath.Join(dir, name), Cause: "the file is empty"}
		case ok:
			f.stored[segment] = stored{suffix, size}
		}
	}
	return f, nil
}

// size is zero for a segment that has no file.
func (f *files) size(segment uint32) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.stored[segment].size
}

func (f *files) resize(segment uint32, size int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stored[segment] = stored{segmentSuffix, size}
}

func (f *files) newest() (newest uint32) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for segment := range f.stored {
		newest = max(newest, segment)
	}
	return newest
}

// acquire returns a segment's open file, to be released, or nil if it has none.
func (f *files) acquire(segment uint32) (h *handle, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s, ok := f.stored[segment]
	if !ok {
		return nil, nil
	}
	h = f.takeOpen(segment)
	if h == nil {
		h, err = f.load(segment, s.suffix)
		if err != nil {
			return nil, err
		}
	}
	h.users++
	f.open = append(f.open, h)
	if len(f.open) > maxOpenFiles {
		if i := slices.IndexFunc(f.open, func(h *handle) bool { return h.users == 0 }); i >= 0 {
			f.drop(f.open[i].segment)
		}
	}
	return h, nil
}

// release reports whether the file held its segment for the whole time since acquire.
func (f *files) release(h *handle) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	h.users--
	h.closeIfDone()
	return !h.dropped
}

func (f *files) takeOpen(segment uint32) *handle {
	i := slices.IndexFunc(f.open, func(h *handle) bool { return h.segment == segment })
	if i < 0 {
		return nil
	}
	h := f.open[i]
	f.open = slices.Delete(f.open, i, i+1)
	return h
}

func (f *files) drop(segment uint32) {
	if h := f.takeOpen(segment); h != nil {
		h.dropped = true
		h.closeIfDone()
	}
}

func (h *handle) closeIfDone() {
	if h.dropped && h.users == 0 {
		_ = h.Close() // All that matters in it has been synced.
	}
}

func (f *files) load(segment uint32, suffix string) (h *handle, err error) {
	h = &handle{path: f.path(segment, suffix), segment: segment}
	h.File, err = f.fs.Open(h.path)
	if err != nil {
		return nil, err
	}
	if suffix == packSuffix {
		h.pack, err = loadPackTable(h)
	} else {
		h.salt, err = loadSalt(h, f.lenient)
	}
	if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func loadSalt(h *handle, lenient bool) (uint32, error) {
	b := make([]byte, preambleSize)
	if err := h.read(b, 0); err != nil {
		return 0, err
	}
	salt := le.Uint32(b[len(segmentMagic)+4:])
	if !lenient && !bytes.Equal(b, encodePreamble(h.segment, salt)) {
		return 0, &DamageError{Path: h.path, Cause: "it does not start as this segment should"}
	}
	return salt, nil
}

// read fills b with bytes that the file is known to hold.
func (h *handle) read(b []byte, offset int64) error {
	n, err := h.ReadAt(b, offset)
	if errors.Is(err, io.EOF) {
		return &DamageError{h.path, offset + int64(n), "the file ends too soon"}
	}
	return err
}

// create durably starts a segment, in a spare file if there is one: overwriting syncs faster than growing.
func (f *files) create(segment, salt uint32) error {
	path, size := f.path(segment, segmentSuffix), int64(preambleSize)
	start := func(file vfs.File) error { return file.Write(0, encodePreamble(segment, salt)) }
	var err error
	if spare, ok := f.takeSpare(); ok {
		size = spare.Size
		err = vfs.Reuse(f.fs, filepath.Join(f.dir, spare.Name), path, start)
	} else {
		err = vfs.Replace(f.fs, path, start)
	}
	if err == nil {
		f.resize(segment, size)
	}
	return err
}

func (f *files) takeSpare() (spare File, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.spares) == 0 {
		return File{}, false
	}
	spare, f.spares = f.spares[0], f.spares[1:]
	return spare, true
}

// swap turns readers to a segment's new file, or to none if next is zero, and returns the old one.
func (f *files) swap(segment uint32, next stored) (old stored) {
	f.mu.Lock()
	defer f.mu.Unlock()
	old = f.stored[segment]
	f.drop(segment)
	delete(f.stored, segment)
	if next.size > 0 {
		f.stored[segment] = next
	}
	return old
}

// remove durably deletes a segment.
func (f *files) remove(segment uint32) error {
	f.swap(segment, stored{})
	if err := f.fs.Remove(f.path(segment, segmentSuffix)); err != nil {
		return err
	}
	return f.fs.SyncDir(f.dir)
}

// discard deletes a file that has been swapped out, or keeps it as a spare if it is no larger than spareLimit.
func (f *files) discard(segment uint32, old stored, spareLimit int64) error {
	f.mu.Lock()
	wanted := len(f.spares) < maxSpares
	f.mu.Unlock()
	path := f.path(segment, old.suffix)
	if !wanted || old.suffix != segmentSuffix || old.size > spareLimit {
		return f.fs.Remove(path)
	}
	if err := f.fs.Rename(path, f.path(segment, spareSuffix)); err != nil {
		return err
	}
	if err := f.fs.SyncDir(f.dir); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.spares = append(f.spares, File{fileName(segment, spareSuffix), old.size})
	return nil
}

func (f *files) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.open) > 0 {
		f.drop(f.open[0].segment)
	}
}

// DiskBytes is the size of all the log's files.
func (l *Log) DiskBytes() (total int64) {
	l.files.mu.Lock()
	defer l.files.mu.Unlock()
	for _, s := range l.files.stored {
		total += s.size
	}
	for _, spare := range l.files.spares {
		total += spare.Size
	}
	return total
}

// Files lists what another directory must hold for Open to start from the checkpoint. The files stay as they
// are for as long as nothing is reclaimed.
func (l *Log) Files(c Checkpoint) (list []File) {
	l.files.mu.Lock()
	defer l.files.mu.Unlock()
	end := c.Mark.Next
	for segment, s := range l.files.stored {
		if segment < end.Segment() && c.Live[segment] > 0 {
			list = append(list, File{fileName(segment, s.suffix), s.size})
		} else if segment == end.Segment() {
			list = append(list, File{fileName(segment, s.suffix), int64(end.Offset())})
		}
	}
	return list
}

// IsFileName reports whether Files could list name.
func IsFileName(name string) bool {
	segment, suffix, ok := parseName(name)
	return ok && name == fileName(segment, suffix)
}
