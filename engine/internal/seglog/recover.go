package seglog

import (
	"bytes"
	"errors"
	"io"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

// Checkpoint is what a durable checkpoint says about the log.
type Checkpoint struct {
	// Mark is where replay starts.
	Mark        Mark
	SegmentSize uint32
	// Live counts the bytes referred to in each segment.
	Live map[uint32]int64
}

// Open recovers the log in dir. It shows found each entry that follows the checkpoint, without its data.
func Open(fs vfs.FS, dir string, from Checkpoint, found func(Entry)) (*Log, error) {
	files, err := openFiles(fs, dir)
	if err != nil {
		return nil, err
	}
	for segment, live := range from.Live {
		if live > 0 && files.size(segment) == 0 {
			return nil, &DamageError{Path: files.path(segment, segmentSuffix), Cause: "the file is missing"}
		}
	}
	l := &Log{segmentSize: from.SegmentSize, files: files}
	if err := l.recover(from.Mark, found); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Log) recover(from Mark, found func(Entry)) error {
	s := &scanner{log: l, mark: from}
	defer s.close()
	if err := l.indexBefore(s, from); err != nil {
		return err
	}
	for s.batch = (Extent{}); ; {
		e, err := s.next(false)
		if damage, ended := errors.AsType[*DamageError](err); ended {
			if err := l.cutTail(s, damage); err != nil {
				return err
			}
			return l.writeAgain(s.batch)
		} else if err != nil {
			return err
		}
		l.index.add(s.mark)
		found(e)
	}
}

// indexBefore indexes the segment that holds from, up to that mark, so that a follower that is slightly
// behind needs no snapshot.
func (l *Log) indexBefore(s *scanner, from Mark) error {
	l.index.reset(from)
	start := At(from.Next.Segment(), preambleSize)
	if start == from.Next {
		return nil
	}
	s.mark = Mark{Next: start}
	s.unnumbered = true
	for s.mark.Next < from.Next {
		first := s.unnumbered
		if _, err := s.next(false); err != nil {
			return err
		}
		if first {
			l.index.reset(s.mark)
		} else {
			l.index.add(s.mark)
		}
	}
	if s.mark != from {
		return s.damage("the log does not match the checkpoint")
	}
	return nil
}

// cutTail ends the log where the scanner stopped, unless there is proof that what follows had been synced.
func (l *Log) cutTail(s *scanner, damage *DamageError) error {
	end := s.mark.Next
	switch newest := l.files.newest(); {
	case newest < end.Segment():
		return nil
	case newest > end.Segment() || s.file == nil || s.file.pack != nil:
		return damage
	}
	if synced, err := syncedPast(s.file, s.mark); err != nil {
		return err
	} else if synced {
		return damage
	}
	if err := l.noteTail(s.file, s.mark, damage); err != nil {
		return err
	}
	return l.cutSegment(end)
}

// Tail describes bytes that followed the last whole record.
type Tail struct {
	Path   string
	Offset int64
	Cause  string
	// Torn says that they had a part of a later record. Otherwise they may be what a recycled file held before.
	Torn bool
}

// CutTail is what Open has cut off. It is zero if that was nothing but padding.
func (l *Log) CutTail() Tail { return l.cut }

func (l *Log) noteTail(file *handle, end Mark, damage *DamageError) error {
	start := make([]byte, len(padding))
	n, err := file.ReadAt(start, int64(end.Next.Offset()))
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	record, _, err := findHeader(file, end, func(Pos, header) bool { return true })
	if record != 0 || !bytes.Equal(start[:n], padding[:n]) {
		l.cut = Tail{damage.Path, damage.Offset, damage.Cause, record != 0 || headerIndex(start) == end.Index+1}
	}
	return err
}

// writeAgain makes the last write durable, which may so far have reached only the page cache. A sync alone
// would not do: after one has failed, Linux keeps showing the bytes but no longer means to store them.
func (l *Log) writeAgain(batch Extent) error {
	if batch.Len == 0 || batch.Pos.Segment() < l.files.newest() {
		return nil
	}
	if err := l.activate(batch.Pos.Segment()); err != nil {
		return err
	}
	at := int64(batch.Pos.Offset())
	if _, err := io.Copy(&vfs.Writer{File: l.active, Offset: at}, io.NewSectionReader(l.active, at, int64(batch.Len))); err != nil {
		return err
	}
	return l.active.Sync()
}

// syncedPast searches the rest of a segment for a record that was written after the one at mark was synced.
func syncedPast(file *handle, mark Mark) (bool, error) {
	pos, _, err := findHeader(file, mark, func(_ Pos, h header) bool { return h.synced > mark.Next.Offset() })
	return pos != 0, err
}

// findHeader returns the first wanted record from mark on in its segment, or position zero.
func findHeader(file *handle, mark Mark, wanted func(Pos, header) bool) (Pos, header, error) {
	buffer := make([]byte, scanBuffer)
	for pos := mark.Next; ; pos += scanBuffer - headerSize + 1 {
		n, err := file.ReadAt(buffer, int64(pos.Offset()))
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, header{}, err
		}
		for i := 0; i+headerSize <= n; i++ {
			// An index that is out of reach rules out nearly every offset without a checksum.
			if mark.Index != 0 && headerIndex(buffer[i:])-mark.Index-1 > MaxSegmentSize/headerSize {
				continue
			}
			if h, ok := decodeHeader(buffer[i:], pos+Pos(i), file.salt); ok && wanted(pos+Pos(i), h) {
				return pos + Pos(i), h, nil
			}
		}
		if n < len(buffer) {
			return 0, header{}, nil
		}
	}
}
