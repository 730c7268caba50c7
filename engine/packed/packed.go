// Package packed writes and reads the compact fields that messages, log records, checkpoints and the
// link are made of. Reading copies nothing: byte slices and strings point into the input, which must
// not change afterwards.
package packed

import (
	"encoding/binary"
	"unsafe"
)

// Writer is a buffer to which fields are appended.
type Writer []byte

// Byte appends one byte.
func (w Writer) Byte(b byte) Writer { return append(w, b) }

// Uint appends a number in as few bytes as it needs.
func (w Writer) Uint(n uint64) Writer { return binary.AppendUvarint(w, n) }

// Int appends a signed number in as few bytes as it needs.
func (w Writer) Int(n int64) Writer { return binary.AppendVarint(w, n) }

// Fixed appends a number in eight bytes.
func (w Writer) Fixed(n uint64) Writer { return binary.LittleEndian.AppendUint64(w, n) }

// Bytes appends a length and that many bytes.
func (w Writer) Bytes(b []byte) Writer { return append(w.Uint(uint64(len(b))), b...) }

// String is Bytes for a string.
func (w Writer) String(s string) Writer { return append(w.Uint(uint64(len(s))), s...) }

// Reader reads what a Writer wrote. After a field that is cut short, every field reads as zero and
// Failed is true, so a caller checks once, at the end.
type Reader struct {
	data   []byte
	at     int
	failed bool
}

// NewReader starts at the first field of data.
func NewReader(data []byte) Reader { return Reader{data: data} }

// Failed reports whether a field was cut short.
func (r *Reader) Failed() bool { return r.failed }

// More reports whether any input is left.
func (r *Reader) More() bool { return r.at < len(r.data) }

// Offset is the number of bytes read so far.
func (r *Reader) Offset() int { return r.at }

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if r.at >= len(r.data) {
		r.failed = true
		return 0
	}
	r.at++
	return r.data[r.at-1]
}

// Uint reads a number.
func (r *Reader) Uint() uint64 {
	if r.at < len(r.data) && r.data[r.at] < 0x80 {
		r.at++
		return uint64(r.data[r.at-1])
	}
	n, size := binary.Uvarint(r.data[r.at:])
	if size <= 0 {
		r.fail()
		return 0
	}
	r.at += size
	return n
}

// Int reads a signed number.
func (r *Reader) Int() int64 {
	n := r.Uint()
	return int64(n>>1) ^ -int64(n&1)
}

// Fixed reads a number of eight bytes.
func (r *Reader) Fixed() uint64 {
	if len(r.data)-r.at < 8 {
		r.fail()
		return 0
	}
	r.at += 8
	return binary.LittleEndian.Uint64(r.data[r.at-8:])
}

// Count reads the length of a list whose items take at least a byte each, so it is safe to allocate.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.data)-r.at) {
		r.fail()
		return 0
	}
	return int(n)
}

// Bytes reads a length and that many bytes.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	r.at += n
	return r.data[r.at-n : r.at : r.at]
}

// String is Bytes for a string.
func (r *Reader) String() string { return Text(r.Bytes()) }

// Rest reads all that is left.
func (r *Reader) Rest() []byte {
	rest := r.data[r.at:]
	r.at = len(r.data)
	return rest
}

func (r *Reader) fail() { r.at, r.failed = len(r.data), true }

// Text views bytes as a string, which is valid for as long as they do not change.
func Text(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
