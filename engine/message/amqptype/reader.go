package amqptype

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/sluicemq/sluice/engine/packed"
)

// maxEmptyElements bounds an array whose elements take no bytes, and whose size therefore bounds nothing.
const maxEmptyElements = 1 << 16

// ErrTruncated reports a value that is longer than the bytes that hold it.
var ErrTruncated = errors.New("a value is cut short")

var errCount = errors.New("a list, map or array does not hold the number of items that it declares")

func mismatch(got Code, want string) error { return fmt.Errorf("found %v where %s belongs", got, want) }

func unknown(code Code) error { return fmt.Errorf("0x%02x is not an AMQP type", byte(code)) }

// uncounted is the number of items left in a Reader that ends with its input.
const uncounted = -1

// Reader reads values that follow each other. Past the last one and after an error every value reads
// as null, just like the fields that a sender leaves out, so a caller checks Err once, at the end.
type Reader struct {
	data    []byte
	left    int
	element Code // what an array's items are; Described if each item has its own constructor
	err     error
}

// NewReader starts at the first value in data.
func NewReader(data []byte) Reader { return Reader{data: data, left: uncounted} }

// Err is the first thing that was wrong.
func (r *Reader) Err() error { return r.err }

// More reports whether another value follows.
func (r *Reader) More() bool { return r.left > 0 || r.left == uncounted && len(r.data) > 0 }

// Rest is the input that has not been read.
func (r *Reader) Rest() []byte { return r.data }

// Fail makes err the reader's error, unless it is nil or there is one already.
func (r *Reader) Fail(err error) {
	if err != nil {
		r.fail(err)
	}
}

func (r *Reader) fail(err error) Value {
	if r.err == nil {
		*r = Reader{err: err}
	}
	return Value{Code: Null}
}

// Next reads a value of any type, without looking inside lists, maps and arrays.
func (r *Reader) Next() Value {
	if !r.More() {
		return Value{Code: Null}
	}
	if r.left > 0 {
		r.left--
	}
	if r.element != Described {
		return r.content(r.element)
	}
	if len(r.data) == 0 {
		return r.fail(ErrTruncated)
	}
	code := Code(r.data[0])
	r.data = r.data[1:]
	if code != Described {
		return r.content(code)
	}
	start := r.data
	r.skip(2)
	if r.err != nil {
		return Value{Code: Null}
	}
	return Value{Described, start[:len(start)-len(r.data)]}
}

// content reads what follows a constructor.
func (r *Reader) content(code Code) Value {
	if !code.known() {
		return r.fail(unknown(code))
	}
	size, rest, ok := code.width(), r.data, true
	if code.sized() {
		size, rest, ok = cutSize(rest, size)
	}
	if !ok || size > len(rest) {
		return r.fail(ErrTruncated)
	}
	r.data = rest[size:]
	return Value{code, rest[:size:size]}
}

// skip passes over values. A described one counts as two more, so nesting costs no stack.
func (r *Reader) skip(values int) {
	for ; values > 0 && r.err == nil; values-- {
		if len(r.data) == 0 {
			r.fail(ErrTruncated)
			return
		}
		code := Code(r.data[0])
		r.data = r.data[1:]
		if code == Described {
			values += 2
		} else {
			r.content(code)
		}
	}
}

func (r *Reader) enterArray() {
	for len(r.data) > 0 && Code(r.data[0]) == Described {
		r.data = r.data[1:]
		r.skip(1)
	}
	if len(r.data) == 0 {
		r.fail(ErrTruncated)
		return
	}
	r.element, r.data = Code(r.data[0]), r.data[1:]
	if r.left > len(r.data) && (r.element.width() > 0 || r.left > maxEmptyElements) {
		r.fail(errCount)
	}
}

// Raw reads a value and returns it as it is encoded. Past the last one it returns nothing.
func (r *Reader) Raw() []byte {
	start := r.data
	r.Next()
	if r.err != nil {
		return nil
	}
	return start[:len(start)-len(r.data)]
}

// Composite reads a described list and returns a reader of its fields. Null gives None.
func (r *Reader) Composite() (Descriptor, Reader) {
	descriptor, list := r.Described()
	if descriptor == None && list.Code == Null {
		return None, Reader{}
	}
	if descriptor == None || !list.Code.IsList() {
		r.fail(mismatch(list.Code, "a described list"))
		return None, Reader{}
	}
	return descriptor, list.Items()
}

// Described is Next followed by Describe.
func (r *Reader) Described() (Descriptor, Value) {
	// Nearly every descriptor on the wire is one byte, and needs only one pass.
	if d := r.data; len(d) > 3 && d[0] == 0 && Code(d[1]) == SmallUlong && d[2] != 0 && r.left != 0 && r.element == Described {
		r.data = d[3:]
		return Descriptor(d[2]), r.Next()
	}
	return r.Next().Describe()
}

// Bool reads a boolean. Null is false.
func (r *Reader) Bool() bool {
	v := r.Next()
	value, ok := v.Bool()
	r.expect(v, ok, "a boolean")
	return value
}

// Uint reads an unsigned number of up to 32 bits, and reports whether it was there.
func (r *Reader) Uint() (uint32, bool) {
	v := r.Next()
	n, ok := v.Uint()
	ok = ok && n <= math.MaxUint32
	r.expect(v, ok, "a uint")
	return uint32(n), ok
}

// UintOr is Uint for a field that has a default.
func (r *Reader) UintOr(fallback uint32) uint32 {
	if n, ok := r.Uint(); ok {
		return n
	}
	return fallback
}

// Required is Uint for a mandatory field.
func (r *Reader) Required(field string) uint32 {
	n, ok := r.Uint()
	if !ok {
		r.fail(errors.New("the mandatory field " + field + " is missing"))
	}
	return n
}

// Ulong reads an unsigned number. Null is zero.
func (r *Reader) Ulong() uint64 {
	v := r.Next()
	n, ok := v.Uint()
	r.expect(v, ok, "a ulong")
	return n
}

// Timestamp reads Unix milliseconds. Null is zero.
func (r *Reader) Timestamp() int64 {
	v := r.Next()
	n, ok := v.Int()
	r.expect(v, ok, "a timestamp")
	return n
}

// Text reads a string or a symbol, which points into the input. Null is empty.
func (r *Reader) Text() string {
	v := r.Next()
	text, ok := v.Text()
	r.expect(v, ok, "a string or symbol")
	return text
}

// Binary reads a binary value, which points into the input. Null is nil.
func (r *Reader) Binary() []byte {
	v := r.Next()
	if !r.expect(v, v.Code.IsBinary(), "a binary") {
		return nil
	}
	return v.Data
}

// Map reads a map or null.
func (r *Reader) Map() Value {
	v := r.Next()
	if !r.expect(v, v.Code.IsMap(), "a map") {
		return Value{Code: Null}
	}
	return v
}

// Symbols reads a field that may be null, one symbol or an array of them. The result is a copy.
func (r *Reader) Symbols() []string {
	v := r.Next()
	if !v.Code.IsArray() && !v.Code.IsList() {
		if !r.expect(v, v.Code.IsSymbol() || v.Code.IsString(), "a symbol or an array of symbols") {
			return nil
		}
		return []string{string(v.Data)}
	}
	var symbols []string
	items := v.Items()
	for items.More() {
		if item := items.Next(); items.expect(item, item.Code.IsSymbol() || item.Code.IsString(), "a symbol") {
			symbols = append(symbols, strings.Clone(packed.Text(item.Data)))
		}
	}
	r.Fail(items.err)
	return symbols
}

// expect fails unless v is null or has the wanted type, and returns ok.
func (r *Reader) expect(v Value, ok bool, want string) bool {
	if !ok && v.Code != Null {
		r.fail(mismatch(v.Code, want))
	}
	return ok
}

// Prefix is the start of a described value, up to its content.
type Prefix struct {
	Descriptor Descriptor
	Code       Code  // Described if another descriptor follows
	Len        int   // of the prefix
	Size       int64 // of the content that follows it; zero if Code is Described
}

// WrongContent is the error of a section that cannot hold its type.
func (p Prefix) WrongContent() error { return fmt.Errorf("%v holds a %v", p.Descriptor, p.Code) }

// ReadPrefix reads the start of a described value whose content need not have arrived. It gives
// ErrTruncated if data does not hold the whole prefix.
func ReadPrefix(data []byte) (Prefix, error) {
	if len(data) == 0 {
		return Prefix{}, ErrTruncated
	}
	if Code(data[0]) != Described {
		return Prefix{}, mismatch(Code(data[0]), "a described type")
	}
	r := NewReader(data[1:])
	p := Prefix{Descriptor: descriptorOf(r.Next())}
	if len(r.data) == 0 {
		r.fail(ErrTruncated)
		return Prefix{}, r.err
	}
	p.Code = Code(r.data[0])
	size, rest, ok := p.Code.width(), r.data[1:], true
	if p.Code.sized() {
		size, rest, ok = cutSize(rest, size)
	}
	if !ok {
		return Prefix{}, ErrTruncated
	}
	p.Len, p.Size = len(data)-len(rest), int64(size)
	return p, nil
}
