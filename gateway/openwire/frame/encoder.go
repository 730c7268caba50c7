package frame

import (
	"encoding/binary"
	"slices"
)

// The first byte of a tight frame's bits is their length if that is short, and otherwise says how wide the length is.
const (
	shortBits     = 64
	oneByteLength = 0xc0
	twoByteLength = 0x80
)

// Encoder writes one direction of a connection. Its zero value writes the WireFormatInfo that comes first. Frames must
// be sent in the order in which they were written, and none left out, since each may fill the peer's cache.
type Encoder struct {
	Format
	coder coder
	cache sentCache
}

// Append appends a command as a frame.
func (e *Encoder) Append(dst []byte, command Command) []byte {
	dst, _ = e.AppendAround(dst, command)
	return dst
}

// AppendAround is Append for a command whose message has Omitted set. The content belongs at the offset that it returns.
func (e *Encoder) AppendAround(dst []byte, command Command) (frames []byte, contentAt int) {
	return e.encode(dst, command, nil)
}

// encode returns the offset of an omitted content. Without one, that is how far the fields have been moved after they were written.
func (e *Encoder) encode(dst []byte, command Command, at *[blanks]int) (frames []byte, contentAt int) {
	start, t := len(dst), command.wireType()
	if !e.NoSize {
		dst = append(dst, 0, 0, 0, 0)
	}
	dst = append(dst, byte(t))
	bitsAt, room := len(dst), 0
	if e.Tight {
		room = roomForBits(t)
		dst = append(dst, make([]byte, 1+room)...)
	}
	c := &e.coder
	*c = coder{Format: e.Format, buffer: dst, bits: c.bits[:0], sent: &e.cache, blanks: at}
	command.layout(c)
	dst, c.buffer = c.buffer, nil
	contentAt = c.gap.at
	switch {
	case !e.Tight:
	case len(c.bits) <= room:
		dst[bitsAt] = byte(room)
		copy(dst[bitsAt+1:], c.bits)
	default:
		bits := prefixBits(c.bits)
		dst = slices.Replace(dst, bitsAt, bitsAt+1+room, bits...)
		contentAt += len(bits) - 1 - room
	}
	if !e.NoSize {
		binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4+c.gap.length))
	}
	return dst, contentAt
}

// roomForBits is how many bytes are set aside for a frame's bits. Readers ignore spare bits, so there is no need to
// count them first, or to move a message's content afterwards.
func roomForBits(t Type) int {
	switch {
	case t == messageDispatch || t.isMessage():
		return 12
	case t == PlainResponse:
		return 1
	}
	return 6
}

func prefixBits(bits []byte) []byte {
	if len(bits) < shortBits {
		return append([]byte{byte(len(bits))}, bits...)
	}
	return append(binary.BigEndian.AppendUint16([]byte{twoByteLength}, uint16(len(bits))), bits...)
}
