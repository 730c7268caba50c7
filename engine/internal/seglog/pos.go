package seglog

// Pos is the place of a byte in a shard's log: a segment number and an offset in that segment. It follows
// from the entries alone, so it is the same on every replica, and later bytes have higher positions. No
// byte is at position zero.
type Pos uint64

// At joins a segment number and an offset.
func At(segment, offset uint32) Pos { return Pos(segment)<<32 | Pos(offset) }

// Segment is the number of the segment that holds the byte.
func (p Pos) Segment() uint32 { return uint32(p >> 32) }

// Offset is the byte's distance from the start of its segment.
func (p Pos) Offset() uint32 { return uint32(p) }

// Extent is a run of bytes within one entry.
type Extent struct {
	Pos Pos
	Len uint32
}
