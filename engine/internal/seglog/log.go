// Package seglog keeps a shard's entries in numbered segment files, and serves their bytes by position for
// as long as anything refers to them.
//
// An entry's position follows from the entries before it and from nothing else, so positions mean the same
// on every replica. What Append has returned for survives a power cut. Open cuts off a write that was torn,
// and reports damage to anything older. docs/storage.md has the formats.
package seglog

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// A write that grows a file makes its sync cost a journal commit, so small writes grow it well ahead.
const smallWrite = 64 << 10

var padding [256 << 10]byte

// Log is an open log. One goroutine at a time may append, and one may reclaim; any may read. After Append
// has failed, the log is good only for Close.
type Log struct {
	segmentSize uint32
	files       *files
	index       index
	shared      bool // StopRecycling sets it.
	cut         Tail

	// Only the appending goroutine touches these.
	active  *handle
	headers []byte
	parts   [][]byte
}

// Append durably adds consecutive entries. Any that the log holds from the first one's index on are dropped.
func (l *Log) Append(entries []Entry) error {
	if len(entries) == 0 {
		return nil
	}
	if first, last := entries[0].Index, l.Last().Index; first > last+1 {
		return fmt.Errorf("entry %d does not follow entry %d", first, last)
	} else if first <= last {
		if err := l.truncate(first - 1); err != nil {
			return err
		}
	}
	for len(entries) > 0 {
		n, err := l.appendToSegment(entries)
		if err != nil {
			return err
		}
		entries = entries[n:]
	}
	return nil
}

// appendToSegment writes and syncs as many entries as belong in the current segment. A segment is thus whole
// on disk before the next one exists.
func (l *Log) appendToSegment(entries []Entry) (n int, err error) {
	mark := l.Last()
	start := mark.Next
	if err := l.activate(start.Segment()); err != nil {
		return 0, err
	}
	l.headers = slices.Grow(l.headers[:0], len(entries)*headerSize)[:len(entries)*headerSize]
	parts, end := l.parts[:0], int64(0)
	for ; n < len(entries) && mark.Next.Segment() == start.Segment(); n++ {
		e, b := entries[n], l.headers[n*headerSize:][:headerSize]
		if len(e.Data) > MaxEntrySize {
			return 0, fmt.Errorf("entry of %d bytes is above the limit of %d", len(e.Data), MaxEntrySize)
		}
		header{
			index: e.Index, term: e.Term, kind: e.Kind,
			length: uint32(len(e.Data)), dataSum: checksum(e.Data), synced: start.Offset(),
		}.encode(b, mark.Next, l.active.salt)
		parts = append(parts, b, e.Data)
		end = int64(mark.Data().Offset()) + int64(len(e.Data))
		mark = mark.After(e.Term, len(e.Data), l.segmentSize)
	}
	if size := l.files.size(start.Segment()); end > size {
		if end-int64(start.Offset()) < smallWrite {
			pad := padding[:max(0, min(int64(len(padding)), int64(l.segmentSize)-end))]
			parts = append(parts, pad)
			end += int64(len(pad))
		}
		l.files.resize(start.Segment(), end)
	}
	err = l.active.Write(int64(start.Offset()), parts...)
	clear(parts)
	l.parts = parts
	if err != nil {
		return 0, err
	}
	if err := l.active.Sync(); err != nil {
		return 0, err
	}
	for _, e := range entries[:n] {
		l.index.add(l.Last().After(e.Term, len(e.Data), l.segmentSize))
	}
	return n, nil
}

// activate makes segment the one that is written, creating it if need be.
func (l *Log) activate(segment uint32) (err error) {
	if l.active != nil && l.active.segment == segment {
		return nil
	}
	l.deactivate()
	if l.files.size(segment) == 0 {
		if err := l.files.create(segment, rand.Uint32()); err != nil {
			return err
		}
	}
	l.active, err = l.files.acquire(segment)
	return err
}

func (l *Log) deactivate() {
	if l.active != nil {
		l.files.release(l.active)
		l.active = nil
	}
}

// truncate durably drops the entries after index, so that none can reappear behind those that replace them.
func (l *Log) truncate(index uint64) error {
	s, err := l.seek(index)
	if err != nil {
		return err
	}
	mark := s.mark
	s.close()
	l.deactivate()
	for segment := l.Last().Next.Segment(); segment > mark.Next.Segment(); segment-- {
		if err := l.files.remove(segment); err != nil {
			return err
		}
	}
	l.index.cut(mark)
	return l.cutSegment(mark.Next)
}

// cutSegment makes end the durable end of its segment.
func (l *Log) cutSegment(end Pos) error {
	if err := l.activate(end.Segment()); err != nil {
		return err
	}
	if err := l.active.Truncate(int64(end.Offset())); err != nil {
		return err
	}
	l.files.resize(end.Segment(), int64(end.Offset()))
	return l.active.Sync()
}

// Entries returns those from lo up to but not including hi, and stops early once it has maxBytes of them.
func (l *Log) Entries(lo, hi, maxBytes uint64) ([]Entry, error) {
	s, err := l.seek(lo - 1)
	if err != nil {
		return nil, err
	}
	defer s.close()
	var entries []Entry
	for size := uint64(0); s.mark.Index+1 < hi && (size < maxBytes || entries == nil); {
		e, err := s.next(true)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
		size += headerSize + uint64(len(e.Data))
	}
	return entries, nil
}

// seek returns a scanner that stands just after the entry with the given index.
func (l *Log) seek(index uint64) (*scanner, error) {
	mark, ok := l.index.near(index)
	if !ok {
		return nil, fmt.Errorf("entry %d is not in the log", index+1)
	}
	s := &scanner{log: l, mark: mark}
	for s.mark.Index < index {
		if _, err := s.next(false); err != nil {
			s.close()
			return nil, err
		}
	}
	return s, nil
}

// Close closes the files. Nothing else may be running.
func (l *Log) Close() {
	l.deactivate()
	l.files.close()
}
