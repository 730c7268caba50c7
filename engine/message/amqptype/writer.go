package amqptype

import (
	"encoding/binary"
	"math"
	"slices"
)

// Writer is a buffer to which values are appended, each in its shortest encoding. A list or a map is
// made by appending its items and then wrapping everything from the length that the buffer had before:
//
//	start := len(w)
//	w = w.Uint(handle).Bool(closed).Composite(start, Detach)
type Writer []byte

// Null appends null.
func (w Writer) Null() Writer { return append(w, byte(Null)) }

// Bool appends a boolean.
func (w Writer) Bool(b bool) Writer {
	if b {
		return append(w, byte(True))
	}
	return append(w, byte(False))
}

// Ubyte appends a ubyte.
func (w Writer) Ubyte(n uint8) Writer { return append(w, byte(Ubyte), n) }

// Ushort appends a ushort.
func (w Writer) Ushort(n uint16) Writer { return append(w, byte(Ushort), byte(n>>8), byte(n)) }

// Uint appends a uint.
func (w Writer) Uint(n uint32) Writer {
	switch {
	case n == 0:
		return append(w, byte(Uint0))
	case n <= math.MaxUint8:
		return append(w, byte(SmallUint), byte(n))
	}
	return w.fixed32(Uint, n)
}

// Ulong appends a ulong.
func (w Writer) Ulong(n uint64) Writer {
	switch {
	case n == 0:
		return append(w, byte(Ulong0))
	case n <= math.MaxUint8:
		return append(w, byte(SmallUlong), byte(n))
	}
	return w.fixed64(Ulong, n)
}

// Byte appends a byte, which is signed.
func (w Writer) Byte(n int8) Writer { return append(w, byte(Byte), byte(n)) }

// Int appends an int.
func (w Writer) Int(n int32) Writer {
	if n == int32(int8(n)) {
		return append(w, byte(SmallInt), byte(n))
	}
	return w.fixed32(Int, uint32(n))
}

// Long appends a long.
func (w Writer) Long(n int64) Writer {
	if n == int64(int8(n)) {
		return append(w, byte(SmallLong), byte(n))
	}
	return w.fixed64(Long, uint64(n))
}

// Short appends a short.
func (w Writer) Short(n int16) Writer { return append(w, byte(Short), byte(n>>8), byte(n)) }

// Char appends a char.
func (w Writer) Char(r rune) Writer { return w.fixed32(Char, uint32(r)) }

// Float appends a float.
func (w Writer) Float(f float32) Writer { return w.fixed32(Float, math.Float32bits(f)) }

// Double appends a double.
func (w Writer) Double(f float64) Writer { return w.fixed64(Double, math.Float64bits(f)) }

// Timestamp appends a time in Unix milliseconds.
func (w Writer) Timestamp(ms int64) Writer { return w.fixed64(Timestamp, uint64(ms)) }

// Binary appends a binary value.
func (w Writer) Binary(b []byte) Writer { return append(w.Sized(Binary8, len(b)), b...) }

// String appends a string, which must be UTF-8.
func (w Writer) String(s string) Writer { return append(w.Sized(String8, len(s)), s...) }

// Symbol appends a symbol.
func (w Writer) Symbol(s string) Writer { return append(w.Sized(Symbol8, len(s)), s...) }

// StringOrNull appends a string, or null for an empty one.
func (w Writer) StringOrNull(s string) Writer {
	if s == "" {
		return w.Null()
	}
	return w.String(s)
}

// Sized appends what precedes size bytes of Binary8, String8 or Symbol8, widened as needed.
func (w Writer) Sized(code Code, size int) Writer {
	if size <= math.MaxUint8 {
		return append(w, byte(code), byte(size))
	}
	return w.fixed32(code|wide, uint32(size))
}

// Symbols appends an array of symbols, or null if there are none.
func (w Writer) Symbols(symbols ...string) Writer {
	if len(symbols) == 0 {
		return w.Null()
	}
	start := len(w)
	w = append(w, byte(Symbol32))
	for _, s := range symbols {
		w = append(binary.BigEndian.AppendUint32(w, uint32(len(s))), s...)
	}
	return w.wrap(start, None, Array8, len(symbols))
}

// Value appends a value of any type, as it was read.
func (w Writer) Value(v Value) Writer {
	switch {
	case !v.Code.sized():
		w = append(w, byte(v.Code))
	case v.Code.width() == 1:
		w = append(w, byte(v.Code), byte(len(v.Data)))
	default:
		w = w.fixed32(v.Code, uint32(len(v.Data)))
	}
	return append(w, v.Data...)
}

// Raw appends an encoded value, or null if there is none.
func (w Writer) Raw(encoded []byte) Writer {
	if len(encoded) == 0 {
		return w.Null()
	}
	return append(w, encoded...)
}

// Describe appends a descriptor, which the next value then has.
func (w Writer) Describe(d Descriptor) Writer { return append(w, byte(Described)).Ulong(uint64(d)) }

// List turns the values from offset start into a list.
func (w Writer) List(start int) Writer {
	count, _, _ := w.count(start)
	return w.wrap(start, None, List8, count)
}

// Map turns the keys and values from offset start into a map.
func (w Writer) Map(start int) Writer {
	count, _, _ := w.count(start)
	return w.wrap(start, None, Map8, count)
}

// Composite turns the values from offset start into a described list, without the nulls at its end.
func (w Writer) Composite(start int, d Descriptor) Writer {
	_, count, end := w.count(start)
	return w[:end].wrap(start, d, List8, count)
}

// count counts the values from offset start: all of them, and those up to the last that is not null.
func (w Writer) count(start int) (all, used, usedEnd int) {
	usedEnd = start
	for r := NewReader(w[start:]); r.More(); {
		all++
		if r.Next().Code != Null {
			used, usedEnd = all, len(w)-len(r.data)
		}
	}
	return all, used, usedEnd
}

func (w Writer) wrap(start int, d Descriptor, code Code, count int) Writer {
	var room [20]byte
	prefix, size := Writer(room[:0]), len(w)-start
	if d != None {
		prefix = prefix.Describe(d)
	}
	switch {
	case count == 0 && code == List8:
		prefix = append(prefix, byte(List0))
	case size < math.MaxUint8:
		prefix = append(prefix, byte(code), byte(size+1), byte(count))
	default:
		prefix = binary.BigEndian.AppendUint32(prefix.fixed32(code|wide, uint32(size+4)), uint32(count))
	}
	w = slices.Grow(w, len(prefix))[:len(w)+len(prefix)]
	copy(w[start+len(prefix):], w[start:])
	copy(w[start:], prefix)
	return w
}

func (w Writer) fixed32(code Code, n uint32) Writer {
	return binary.BigEndian.AppendUint32(append(w, byte(code)), n)
}

func (w Writer) fixed64(code Code, n uint64) Writer {
	return binary.BigEndian.AppendUint64(append(w, byte(code)), n)
}
