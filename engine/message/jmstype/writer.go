package jmstype

import (
	"encoding/binary"
	"math"
)

// MaxShortString is the longest key, and the longest string with the code String, in bytes.
const MaxShortString = math.MaxUint16

// Writer is a buffer to which values are appended.
type Writer []byte

// Count begins a map or a list of n items. One that is itself a value has its Code before that.
func (w Writer) Count(n int) Writer { return binary.BigEndian.AppendUint32(w, uint32(n)) }

// Code appends a bare code: Null, or the start of a Map or a List.
func (w Writer) Code(code Code) Writer { return append(w, byte(code)) }

// Key appends the key of a map's next value. One that is too long is cut.
func (w Writer) Key(key string) Writer {
	key = Encode(key)
	n := min(len(key), MaxShortString)
	for n < len(key) && key[n]&0xc0 == 0x80 {
		n--
	}
	return append(binary.BigEndian.AppendUint16(w, uint16(n)), key[:n]...)
}

// Bool appends a boolean.
func (w Writer) Bool(b bool) Writer {
	if b {
		return w.Int(Bool, 1)
	}
	return w.Int(Bool, 0)
}

// Int appends a Byte, a Char, a Short, an Int or a Long.
func (w Writer) Int(code Code, n int64) Writer {
	var all [8]byte
	binary.BigEndian.PutUint64(all[:], uint64(n))
	return append(w.Code(code), all[len(all)-fixedSizes[code]:]...)
}

// Float appends a Float.
func (w Writer) Float(f float32) Writer { return w.Int(Float, int64(math.Float32bits(f))) }

// Double appends a Double.
func (w Writer) Double(f float64) Writer { return w.Int(Double, int64(math.Float64bits(f))) }

// String appends a string in modified UTF-8.
func (w Writer) String(text string) Writer { return w.Encoded(Encode(text)) }

// Encoded appends a string whose bytes are to go as they are.
func (w Writer) Encoded(text string) Writer {
	if len(text) > MaxShortString {
		return append(w.Code(BigString).Count(len(text)), text...)
	}
	return append(binary.BigEndian.AppendUint16(w.Code(String), uint16(len(text))), text...)
}

// Bytes appends an array of bytes.
func (w Writer) Bytes(b []byte) Writer { return append(w.Code(Bytes).Count(len(b)), b...) }
