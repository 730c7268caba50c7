package message

import (
	"encoding/hex"
	"math"
	"strconv"

	"github.com/sluicemq/sluice/engine/packed"
)

// Scalar is the value of a property, whichever protocol wrote it. The zero value is null.
type Scalar struct {
	text string
	bits uint64
	typ  ScalarType
	size uint8 // in bytes, of a number that was written in fewer than 8
}

// ScalarType says what a Scalar holds.
type ScalarType uint8

// The types of a Scalar.
const (
	NullType ScalarType = iota
	BoolType
	IntType
	FloatType
	StringType
	// HeaderType is a string from a protocol that has no other type. Selectors read it as a number or a
	// boolean where they need one.
	HeaderType
)

// BoolScalar holds a boolean.
func BoolScalar(b bool) Scalar { return Scalar{typ: BoolType, bits: uint64(bit(b, 1))} }

// IntScalar holds an integer.
func IntScalar(n int64) Scalar { return Scalar{typ: IntType, bits: uint64(n)} }

// FloatScalar holds a floating-point number.
func FloatScalar(f float64) Scalar { return Scalar{typ: FloatType, bits: math.Float64bits(f)} }

// sizedInt holds an integer of size bytes, or of twice that if it is unsigned and does not fit.
func sizedInt(n int64, size int) Scalar {
	if n>>(8*size-1) > 0 {
		size *= 2
	}
	return Scalar{typ: IntType, bits: uint64(n), size: uint8(size % 8)}
}

// sizedFloat holds a float of 4 bytes as the double that is spelled like it, so that 0.1 does not become 0.10000000149.
func sizedFloat(f float64, size int) Scalar {
	if size == 4 {
		var room [24]byte
		f, _ = strconv.ParseFloat(packed.Text(strconv.AppendFloat(room[:0], f, 'g', -1, 32)), 64)
	}
	return Scalar{typ: FloatType, bits: math.Float64bits(f), size: uint8(size % 8)}
}

func hexScalar(data []byte) Scalar { return StringScalar(hex.EncodeToString(data)) }

// StringScalar holds a string.
func StringScalar(s string) Scalar { return Scalar{typ: StringType, text: s} }

// HeaderScalar holds the text of a header.
func HeaderScalar(s string) Scalar { return Scalar{typ: HeaderType, text: s} }

// Type says what v holds.
func (v Scalar) Type() ScalarType { return v.typ }

// IsNull reports whether v holds nothing.
func (v Scalar) IsNull() bool { return v.typ == NullType }

// IsText reports whether v is a string or the text of a header.
func (v Scalar) IsText() bool { return v.typ >= StringType }

// Bool is the value of a BoolType.
func (v Scalar) Bool() bool { return v.bits != 0 }

// Int is the value of an IntType.
func (v Scalar) Int() int64 { return int64(v.bits) }

// Float is the value of a FloatType or an IntType.
func (v Scalar) Float() float64 {
	if v.typ == IntType {
		return float64(v.Int())
	}
	return math.Float64frombits(v.bits)
}

// Value is nil, a bool, a string, or a number of the size in which it was written.
func (v Scalar) Value() any {
	switch {
	case v.typ == NullType:
		return nil
	case v.typ == BoolType:
		return v.Bool()
	case v.IsText():
		return v.text
	case v.typ == FloatType && v.size == 4:
		return float32(v.Float())
	case v.typ == FloatType:
		return v.Float()
	case v.size == 1:
		return int8(v.bits)
	case v.size == 2:
		return int16(v.bits)
	case v.size == 4:
		return int32(v.bits)
	}
	return v.Int()
}

// Append appends v as text, which for null is nothing.
func (v Scalar) Append(dst []byte) []byte {
	switch v.typ {
	case BoolType:
		return strconv.AppendBool(dst, v.Bool())
	case IntType:
		return strconv.AppendInt(dst, v.Int(), 10)
	case FloatType:
		if size := math.Abs(v.Float()); size >= 1e-6 && size < 1e21 {
			return strconv.AppendFloat(dst, v.Float(), 'f', -1, 64)
		}
		return strconv.AppendFloat(dst, v.Float(), 'g', -1, 64)
	}
	return append(dst, v.text...)
}

// String is v as text. It allocates only for a number or a boolean.
func (v Scalar) String() string {
	if v.IsText() {
		return v.text
	}
	return string(v.Append(nil))
}
