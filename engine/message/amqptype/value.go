package amqptype

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"

	"github.com/sluicemq/sluice/engine/packed"
)

// Value is one encoded value. Data is what follows the constructor and any size, and points into the input.
type Value struct {
	Code Code
	Data []byte
}

// Bool is the value of a boolean.
func (v Value) Bool() (value, ok bool) {
	if v.Code == Boolean {
		return v.Data[0] != 0, true
	}
	return v.Code == True, v.Code == True || v.Code == False
}

// Uint is the value of an unsigned integer of any width.
func (v Value) Uint() (uint64, bool) {
	switch v.Code {
	case Uint0, Ulong0:
		return 0, true
	case Ubyte, SmallUint, SmallUlong:
		return uint64(v.Data[0]), true
	case Ushort:
		return uint64(binary.BigEndian.Uint16(v.Data)), true
	case Uint:
		return uint64(binary.BigEndian.Uint32(v.Data)), true
	case Ulong:
		return binary.BigEndian.Uint64(v.Data), true
	}
	return 0, false
}

// Int is the value of any integer that fits, or the milliseconds of a timestamp.
func (v Value) Int() (int64, bool) {
	switch v.Code {
	case Byte, SmallInt, SmallLong:
		return int64(int8(v.Data[0])), true
	case Short:
		return int64(int16(binary.BigEndian.Uint16(v.Data))), true
	case Int:
		return int64(int32(binary.BigEndian.Uint32(v.Data))), true
	case Long, Timestamp:
		return int64(binary.BigEndian.Uint64(v.Data)), true
	}
	if n, ok := v.Uint(); ok && n <= math.MaxInt64 {
		return int64(n), true
	}
	return 0, false
}

// Float is the value of a float or a double.
func (v Value) Float() (float64, bool) {
	switch v.Code {
	case Float:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(v.Data))), true
	case Double:
		return math.Float64frombits(binary.BigEndian.Uint64(v.Data)), true
	}
	return 0, false
}

// Rune is the value of a char.
func (v Value) Rune() (rune, bool) {
	if v.Code != Char {
		return 0, false
	}
	return rune(binary.BigEndian.Uint32(v.Data)), true
}

// Text is the value of a string or a symbol. It points into the input.
func (v Value) Text() (string, bool) {
	if !v.Code.IsString() && !v.Code.IsSymbol() {
		return "", false
	}
	return packed.Text(v.Data), true
}

// Describe splits a described value. Any other comes back as it is, with None.
func (v Value) Describe() (Descriptor, Value) {
	if v.Code != Described {
		return None, v
	}
	r := NewReader(v.Data)
	return descriptorOf(r.Next()), r.Next()
}

// Items reads the items of a list or an array, or a map's keys and values in turn. Null has none.
// The elements of an array come without the descriptors that they share.
func (v Value) Items() Reader {
	if v.Code == List0 || v.Code == Null {
		return Reader{}
	}
	if v.Code < List8 {
		return Reader{err: mismatch(v.Code, "list")}
	}
	count, rest, ok := cutSize(v.Data, v.Code.width())
	if !ok {
		return Reader{err: ErrTruncated}
	}
	r := Reader{data: rest, left: count}
	if v.Code.IsArray() {
		r.enterArray()
	} else if count > len(rest) {
		r.fail(errCount)
	}
	return r
}

// Lookup finds the value that a map has under a string or symbol key. It is null if there is none.
func (v Value) Lookup(key string) Value {
	for r := v.Items(); r.More(); {
		name, ok := r.Next().Text()
		if value := r.Next(); ok && name == key {
			return value
		}
	}
	return Value{Code: Null}
}

func cutSize(data []byte, width int) (size int, rest []byte, ok bool) {
	switch {
	case len(data) < width:
		return 0, nil, false
	case width == 1:
		return int(data[0]), data[1:], true
	}
	return int(binary.BigEndian.Uint32(data)), data[4:], true
}

// Decimal spells out a decimal32, decimal64 or decimal128, which are IEEE 754 with a binary coefficient.
func (v Value) Decimal() (string, bool) {
	var exponentBits, bias int
	switch v.Code {
	case Decimal32:
		exponentBits, bias = 8, 101
	case Decimal64:
		exponentBits, bias = 10, 398
	case Decimal128:
		exponentBits, bias = 14, 6176
	default:
		return "", false
	}
	sign, top := "-"[:v.Data[0]>>7], binary.BigEndian.Uint32(v.Data)<<1
	coefficientBits, implied := 8*len(v.Data)-1-exponentBits, int64(0)
	switch {
	case top>>27 == 0b11111:
		return "NaN", true
	case top>>27 == 0b11110:
		return sign + "Inf", true
	case top>>30 == 0b11:
		top, coefficientBits, implied = top<<2, coefficientBits-2, 0b100
	}
	unit := new(big.Int).Lsh(big.NewInt(1), uint(coefficientBits))
	coefficient := new(big.Int).SetBytes(v.Data)
	coefficient.Mod(coefficient, unit).Add(coefficient, unit.Mul(unit, big.NewInt(implied)))
	return fmt.Sprintf("%s%ve%d", sign, coefficient, int(top>>(32-exponentBits))-bias), true
}
