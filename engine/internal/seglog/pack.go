package seglog

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"slices"
	"sort"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

// A pack holds what survives of one segment: a preamble, a sorted table of runs, a checksum of both, and the
// runs' bytes.
const (
	packMagic        = "SLUICEP1"
	packPreambleSize = 16 // It holds the magic, the segment number and the count of runs.
	rowSize          = 12 // A row holds a run's offset in the segment, its length and its offset in the pack.
	rowsPerBlock     = 256
	copyChunk        = 1 << 20
)

// packTable is the small part of a pack's table that stays in memory.
type packTable struct {
	rows   int
	firsts []uint32 // It has the segment offset at which each block of rows starts.
}

func encodePackPreamble(segment uint32, rows int) []byte {
	return le.AppendUint32(le.AppendUint32([]byte(packMagic), segment), uint32(rows))
}

func loadPackTable(h *handle) (*packTable, error) {
	damage := &DamageError{Path: h.path, Cause: "its table fails its checksum"}
	b := make([]byte, packPreambleSize)
	if err := h.read(b, 0); err != nil {
		return nil, err
	}
	size, err := h.Size()
	if err != nil {
		return nil, err
	}
	t := &packTable{rows: int(le.Uint32(b[packPreambleSize-4:]))}
	end := packPreambleSize + t.rows*rowSize
	if !bytes.Equal(b, encodePackPreamble(h.segment, t.rows)) || int64(end) > size {
		return nil, damage
	}
	b = make([]byte, end+4)
	if err := h.read(b, 0); err != nil {
		return nil, err
	}
	if checksum(b[:end]) != le.Uint32(b[end:]) {
		return nil, damage
	}
	for at := packPreambleSize; at < end; at += rowsPerBlock * rowSize {
		t.firsts = append(t.firsts, le.Uint32(b[at:]))
	}
	return t, nil
}

func (t *packTable) place(h *handle, pieces []piece) ([]piece, error) {
	var found []piece
	rows, loaded := make([]byte, rowsPerBlock*rowSize), -1
	for _, p := range pieces {
		offset := p.Pos.Offset()
		block := sort.Search(len(t.firsts), func(i int) bool { return t.firsts[i] > offset }) - 1
		if block < 0 {
			continue
		}
		if block != loaded {
			rows = rows[:min(rowsPerBlock, t.rows-block*rowsPerBlock)*rowSize]
			loaded = block
			if err := h.read(rows, int64(packPreambleSize+block*rowsPerBlock*rowSize)); err != nil {
				return nil, err
			}
		}
		after := sort.Search(len(rows)/rowSize, func(i int) bool { return le.Uint32(rows[i*rowSize:]) > offset })
		row := rows[max(after-1, 0)*rowSize:]
		if within := int64(offset - le.Uint32(row)); within+int64(p.Len) <= int64(le.Uint32(row[4:])) {
			p.at = int64(le.Uint32(row[8:])) + within
			found = append(found, p)
		}
	}
	return found, nil
}

// mergeExtents sorts extents and joins those that touch, in place.
func mergeExtents(extents []Extent) []Extent {
	slices.SortFunc(extents, func(a, b Extent) int { return cmp.Compare(a.Pos, b.Pos) })
	runs := extents[:0]
	for _, e := range extents {
		if last := len(runs) - 1; last >= 0 && e.Pos <= runs[last].Pos+Pos(runs[last].Len) {
			runs[last].Len = max(runs[last].Len, uint32(e.Pos-runs[last].Pos)+e.Len)
		} else {
			runs = append(runs, e)
		}
	}
	return runs
}

// replace puts a file that holds only the survivors in the place of a segment, or of its earlier pack.
func (p *Plan) replace(ctx context.Context, fs vfs.FS, segment uint32, survivors []Extent) error {
	l := p.log
	runs := mergeExtents(survivors)
	size := uint32(packPreambleSize + len(runs)*rowSize + 4)
	table := append(make([]byte, 0, size), encodePackPreamble(segment, len(runs))...)
	for _, run := range runs {
		table = le.AppendUint32(le.AppendUint32(le.AppendUint32(table, run.Pos.Offset()), run.Len), size)
		size += run.Len
	}
	table = le.AppendUint32(table, checksum(table))
	err := vfs.Replace(fs, l.files.path(segment, packSuffix), func(file vfs.File) error {
		w := bufio.NewWriterSize(&vfs.Writer{File: file}, copyChunk)
		_, _ = w.Write(table) // A failure shows in Flush.
		if err := l.copyRuns(ctx, w, runs); err != nil {
			return err
		}
		return w.Flush()
	})
	if err != nil {
		return err
	}
	if old := l.files.swap(segment, stored{packSuffix, int64(size)}); old.suffix == segmentSuffix {
		return l.files.discard(segment, old, p.spareLimit)
	}
	return nil
}

// copyRuns uses up runs, writing their bytes a chunk at a time.
func (l *Log) copyRuns(ctx context.Context, w *bufio.Writer, runs []Extent) error {
	var batch []Extent
	for len(runs) > 0 && ctx.Err() == nil {
		batch = batch[:0]
		for room := uint32(copyChunk); room > 0 && len(runs) > 0; {
			n := min(runs[0].Len, room)
			batch = append(batch, Extent{runs[0].Pos, n})
			room -= n
			runs[0] = (Extent{runs[0].Pos + Pos(n), runs[0].Len - n})
			if runs[0].Len == 0 {
				runs = runs[1:]
			}
		}
		parts, err := l.Read(batch)
		if err != nil {
			return err
		}
		for i, part := range parts {
			if pos := batch[i].Pos; len(part) != int(batch[i].Len) {
				return &DamageError{l.files.path(pos.Segment(), packSuffix), int64(pos.Offset()), "bytes still in use are missing"}
			}
			_, _ = w.Write(part)
		}
	}
	return ctx.Err()
}
