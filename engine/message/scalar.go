package message

import (
	"math"
	"strconv"
)

// Scalar is the value of a property, whichever protocol wrote it. The zero value is null.
type Scalar struct {
	text string
	bits uint64
	typ  ScalarType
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
