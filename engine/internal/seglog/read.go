package seglog

import (
	"cmp"
	"fmt"
	"slices"
)

// Extents no further apart than maxGap share one read, of up to maxRead bytes.
const (
	maxGap  = 4 << 10
	maxRead = 4 << 20
)

// piece is a wanted extent, with its place in the answer and, once that is known, in its file.
type piece struct {
	Extent
	slot int
	at   int64
}

func (p piece) end() int64 { return p.at + int64(p.Len) }

// Read returns the bytes of extents that have been written, or nil for one that has been reclaimed.
func (l *Log) Read(extents []Extent) ([][]byte, error) {
	pieces := make([]piece, len(extents))
	for i, e := range extents {
		pieces[i] = piece{Extent: e, slot: i}
	}
	slices.SortFunc(pieces, func(a, b piece) int { return cmp.Compare(a.Pos, b.Pos) })
	out := make([][]byte, len(extents))
	for len(pieces) > 0 {
		n := 1
		for n < len(pieces) && pieces[n].Pos.Segment() == pieces[0].Pos.Segment() {
			n++
		}
		if err := l.readSegment(pieces[:n], out); err != nil {
			return nil, err
		}
		pieces = pieces[n:]
	}
	return out, nil
}

// readSegment holds no lock while it reads. If the file was swapped meanwhile, it starts again.
func (l *Log) readSegment(pieces []piece, out [][]byte) error {
	for {
		h, err := l.files.acquire(pieces[0].Pos.Segment())
		if h == nil {
			return err
		}
		err = h.readPieces(pieces, out)
		if l.files.release(h) {
			return err
		}
		for _, p := range pieces {
			out[p.slot] = nil
		}
	}
}

func (h *handle) readPieces(pieces []piece, out [][]byte) error {
	pieces, err := h.place(pieces)
	for len(pieces) > 0 && err == nil {
		start, end, n := pieces[0].at, pieces[0].end(), 1
		for ; n < len(pieces) && pieces[n].at <= end+maxGap && pieces[n].end() <= start+maxRead; n++ {
			end = max(end, pieces[n].end())
		}
		buffer := make([]byte, end-start)
		err = h.read(buffer, start)
		share(buffer, pieces[:n], out)
		pieces = pieces[n:]
	}
	return err
}

// share hands out the pieces of one read. They are copied if they would keep mostly gaps in memory.
func share(buffer []byte, pieces []piece, out [][]byte) {
	used := 0
	for _, p := range pieces {
		out[p.slot] = buffer[p.at-pieces[0].at:][:p.Len:p.Len]
		used += int(p.Len)
	}
	if used < len(buffer)/2 {
		tight := make([]byte, used)
		for _, p := range pieces {
			copy(tight, out[p.slot])
			out[p.slot], tight = tight[:p.Len:p.Len], tight[p.Len:]
		}
	}
}

// place finds sorted pieces in the file, and returns those that it holds.
func (h *handle) place(pieces []piece) ([]piece, error) {
	if h.pack != nil {
		return h.pack.place(h, pieces)
	}
	for i := range pieces {
		pieces[i].at = int64(pieces[i].Pos.Offset())
	}
	return pieces, nil
}

// Locate says where a byte is kept, for an error message.
func (l *Log) Locate(pos Pos) string {
	at := l.Damage(pos, "")
	return fmt.Sprintf("file %s, offset %d", at.Path, at.Offset)
}

// Damage is the error for a byte that is not as it was written.
func (l *Log) Damage(pos Pos, cause string) *DamageError {
	path, at := l.files.path(pos.Segment(), segmentSuffix), int64(pos.Offset())
	if h, _ := l.files.acquire(pos.Segment()); h != nil {
		defer l.files.release(h)
		if found, _ := h.place([]piece{{Extent: Extent{pos, 1}}}); len(found) > 0 {
			path, at = h.path, found[0].at
		}
	}
	return &DamageError{path, at, cause}
}
