package seglog

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

const (
	// DefaultSegmentSize is the offset at or past which a segment takes no more entries.
	DefaultSegmentSize = 64 << 20
	// MaxSegmentSize keeps every offset within 32 bits.
	MaxSegmentSize = 1 << 30
	// MaxEntrySize is the most data in one entry.
	MaxEntrySize = 256 << 20

	segmentMagic = "SLUICEL1"
	preambleSize = 20 // It holds the magic, the segment number, the salt and a checksum.
	headerSize   = 36

	// Start is where a log's first record goes.
	Start = Pos(1<<32 | preambleSize)

	// Terminator is the data of an entry that ends its segment early. No other entry is one byte long.
	Terminator = "\x00"
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian
)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// Entry is one item of the log.
type Entry struct {
	Index, Term uint64
	Kind        uint32
	Data        []byte
}

// Mark is a place between entries: after the one with Index and Term, and before the record at Next.
type Mark struct {
	Index, Term uint64
	Next        Pos
}

// Data is the position of the next entry's first byte of data.
func (m Mark) Data() Pos { return m.Next + headerSize }

// After is the mark that follows one more entry. This rule alone decides where bytes go.
func (m Mark) After(term uint64, length int, segmentSize uint32) Mark {
	next := m.Data() + Pos(length)
	if next.Offset() >= segmentSize || length == len(Terminator) {
		next = At(next.Segment()+1, preambleSize)
	}
	return Mark{Index: m.Index + 1, Term: term, Next: next}
}

// header precedes each entry's data.
type header struct {
	index, term  uint64
	kind, length uint32
	dataSum      uint32
	// synced is how much of the segment was durable when this record was written.
	synced uint32
}

// encode fills b. The checksum covers the position and the file's salt, so that neither the leftovers in a
// recycled file nor a message made to look like a record can pass for one.
func (h header) encode(b []byte, pos Pos, salt uint32) {
	le.PutUint32(b[4:], h.dataSum)
	le.PutUint64(b[8:], h.index)
	le.PutUint64(b[16:], h.term)
	le.PutUint32(b[24:], h.kind)
	le.PutUint32(b[28:], h.length)
	le.PutUint32(b[32:], h.synced)
	le.PutUint32(b, headerSum(b, pos, salt))
}

func decodeHeader(b []byte, pos Pos, salt uint32) (h header, ok bool) {
	h = header{
		dataSum: le.Uint32(b[4:]), index: headerIndex(b), term: le.Uint64(b[16:]),
		kind: le.Uint32(b[24:]), length: le.Uint32(b[28:]), synced: le.Uint32(b[32:]),
	}
	return h, h.index != 0 && h.length <= MaxEntrySize && le.Uint32(b) == headerSum(b, pos, salt)
}

func headerIndex(b []byte) uint64 { return le.Uint64(b[8:]) }

func headerSum(b []byte, pos Pos, salt uint32) uint32 {
	return crc32.Update(salt^pos.Offset()^pos.Segment()*0x9e3779b1, castagnoli, b[4:headerSize])
}

func encodePreamble(segment, salt uint32) []byte {
	b := le.AppendUint32(le.AppendUint32([]byte(segmentMagic), segment), salt)
	return le.AppendUint32(b, checksum(b))
}

// DamageError says that bytes which had been synced are no longer as they were written.
type DamageError struct {
	Path   string
	Offset int64
	Cause  string
}

func (e *DamageError) Error() string {
	return e.Finding() + "; `sluice repair` saves the rest and lists what is lost"
}

// Finding is the error without the advice, which is for a node that has no others to heal from.
func (e *DamageError) Finding() string {
	return fmt.Sprintf("file %s is damaged at offset %d: %s", e.Path, e.Offset, e.Cause)
}
