// Package jmstype reads and writes the typed values in which OpenWire keeps a message's properties, the bodies of map
// and stream messages, and a connection's options. Reading copies nothing and trusts nothing.
package jmstype

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// Code is the byte that precedes a value and gives its type.
type Code byte

// The types.
const (
	Null Code = iota
	Bool
	Byte
	Char
	Short
	Int
	Long
	Double
	Float
	String
	Bytes
	Map
	List
	BigString
)

var fixedSizes = [...]int{Bool: 1, Byte: 1, Char: 2, Short: 2, Int: 4, Long: 8, Double: 8, Float: 4}

// maxDepth bounds the nesting of maps and lists.
const maxDepth = 32

var (
	errTruncated = errors.New("a value is cut short")
	errTooDeep   = fmt.Errorf("maps and lists nest deeper than %d levels", maxDepth)
)

// Value is one encoded value. Data is a number's bytes, the content of a string or an array, or the items of a map or
// a list, without their count.
type Value struct {
	Code Code
	Data []byte
}

// Int is the value of a Bool, a Char or a whole number.
func (v Value) Int() int64 {
	switch v.Code {
	case Bool, Byte:
		return int64(int8(v.Data[0]))
	case Char:
		return int64(binary.BigEndian.Uint16(v.Data))
	case Short:
		return int64(int16(binary.BigEndian.Uint16(v.Data)))
	case Int:
		return int64(int32(binary.BigEndian.Uint32(v.Data)))
	case Long:
		return int64(binary.BigEndian.Uint64(v.Data))
	}
	return 0
}

// Float is the value of a Float or a Double.
func (v Value) Float() float64 {
	if v.Code == Float {
		return float64(math.Float32frombits(binary.BigEndian.Uint32(v.Data)))
	}
	return math.Float64frombits(binary.BigEndian.Uint64(v.Data))
}

// Reader reads the items of a map or a list. After an error there are no more.
type Reader struct {
	data  []byte
	depth int
	err   error
}

// ReadMap reads a map that has no code before it, which is how properties and a map message's body are written.
// No bytes make an empty map.
func ReadMap(data []byte) Reader {
	r := Reader{data: data}
	if len(data) > 0 {
		items := r.items(Map)
		r.data = items
	}
	return r
}

// ReadItems reads the Data of a map or a list, or the body of a stream message.
func ReadItems(data []byte) Reader { return Reader{data: data} }

// More reports whether an item is left.
func (r *Reader) More() bool { return len(r.data) > 0 }

// Err is the reason why reading stopped early, or nil. ReadMap has checked the whole map already.
func (r *Reader) Err() error { return r.err }

// Key reads the key that precedes each value of a map.
func (r *Reader) Key() string { return Decode(r.take(r.length(2))) }

// Next reads a value.
func (r *Reader) Next() Value {
	code := Code(r.length(1))
	var data []byte
	switch {
	case code <= Float:
		data = r.take(fixedSizes[code])
	case code == String:
		data = r.take(r.length(2))
	case code == Bytes, code == BigString:
		data = r.take(r.length(4))
	case code == Map, code == List:
		data = r.items(code)
	default:
		r.fail(fmt.Errorf("a value has the unknown type %d", code))
	}
	if r.err != nil {
		return Value{}
	}
	return Value{code, data}
}

// items passes over a map or a list, whose length in bytes is not written anywhere.
func (r *Reader) items(code Code) []byte {
	if r.depth == maxDepth {
		r.fail(errTooDeep)
	}
	r.depth++
	count := r.length(4)
	start := r.data
	for ; count > 0 && r.err == nil; count-- {
		if code == Map {
			r.take(r.length(2))
		}
		r.Next()
	}
	r.depth--
	if r.err != nil {
		return nil
	}
	return start[:len(start)-len(r.data)]
}

// length reads a number of one, two or four bytes. A negative one stands for null, and reads as 0.
func (r *Reader) length(size int) int {
	var n int32
	for _, b := range r.take(size) {
		n = n<<8 | int32(b)
	}
	return int(max(n, 0))
}

func (r *Reader) take(n int) []byte {
	if n > len(r.data) {
		r.fail(errTruncated)
		return nil
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

func (r *Reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.data = nil
}
