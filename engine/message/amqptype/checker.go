package amqptype

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"
)

// MaxDepth is how deep lists, maps, arrays and descriptors may be nested.
const MaxDepth = 100

var (
	errDepth  = errors.New("values are nested")
	errOddMap = errors.New("a map has a key without a value")
	errUTF8   = errors.New("a string is not UTF-8")
)

// Checker checks that a run of values is well formed throughout. It takes them in pieces of any
// length and keeps none, so a value may be far larger than memory. The zero Checker is ready.
type Checker struct {
	// Depth, unless zero, is a lower limit than MaxDepth.
	Depth int

	open []container
	at   int64 // bytes taken so far
	err  error

	// The value in progress.
	step        step
	code        Code
	need        int64 // bytes until the step is over
	size, count int64
	partial     [utf8.UTFMax]byte // a character that two pieces share
	partialLen  int
}

type step uint8

const (
	atConstructor step = iota
	inSize
	inCount
	inContent
)

// container is a value whose items are being checked.
type container struct {
	end     int64
	left    int64
	sized   bool // its items must end exactly at end
	array   bool
	element Code // Described until the array's constructor has been read
}

// Reset readies c for other input.
func (c *Checker) Reset() { *c = Checker{Depth: c.Depth, open: c.open[:0]} }

// Check checks values that are there in full.
func (c *Checker) Check(data []byte) error {
	c.Reset()
	_ = c.Feed(data) // Finish repeats the error
	return c.Finish()
}

// Between reports whether the input so far ends with a whole value.
func (c *Checker) Between() bool { return len(c.open) == 0 && c.step == atConstructor }

// Finish says that the input is over.
func (c *Checker) Finish() error {
	if !c.Between() {
		c.fail(ErrTruncated)
	}
	return c.err
}

// Feed checks the next piece.
func (c *Checker) Feed(piece []byte) error {
	for len(piece) > 0 && c.err == nil {
		piece = piece[c.advance(piece):]
	}
	return c.err
}

// FeedValue is Feed, but stops where an outermost value ends. It returns the number of bytes taken.
func (c *Checker) FeedValue(piece []byte) (int, error) {
	taken := 0
	for taken < len(piece) && c.err == nil {
		taken += c.advance(piece[taken:])
		if c.Between() {
			break
		}
	}
	return taken, c.err
}

func (c *Checker) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *Checker) advance(piece []byte) int {
	if c.step == inContent {
		n := min(c.need, int64(len(piece)))
		c.at, c.need = c.at+n, c.need-n
		if c.code.IsString() {
			c.checkText(piece[:n])
		}
		if c.need == 0 {
			c.complete()
		}
		return int(n)
	}
	c.at++
	switch c.step {
	case atConstructor:
		c.constructor(Code(piece[0]))
	case inSize:
		c.size, c.need = c.size<<8|int64(piece[0]), c.need-1
		if c.need == 0 {
			c.sizeKnown()
		}
	default:
		c.count, c.need = c.count<<8|int64(piece[0]), c.need-1
		if c.need == 0 {
			c.enter()
		}
	}
	return 1
}

// limit is the offset that the value in progress must not pass.
func (c *Checker) limit() int64 {
	if len(c.open) == 0 {
		return math.MaxInt64
	}
	return c.open[len(c.open)-1].end
}

func (c *Checker) constructor(code Code) {
	ofArray := len(c.open) > 0 && c.open[len(c.open)-1].array
	switch {
	case c.at > c.limit():
		c.fail(errCount)
	case !code.known():
		c.fail(unknown(code))
	case code == Described && ofArray:
		c.push(container{end: c.limit(), left: 1})
	case code == Described:
		c.push(container{end: c.limit(), left: 2})
	case ofArray:
		c.elements(code)
	case code.sized():
		c.expectSize(code)
	default:
		c.content(code, int64(code.width()))
	}
}

// elements starts on the items of an array. Those of a fixed width are taken as one.
func (c *Checker) elements(code Code) {
	array := &c.open[len(c.open)-1]
	array.element = code
	switch size := array.left * int64(code.width()); {
	case size == 0 && array.left > maxEmptyElements:
		c.fail(errCount)
	case code.sized() && array.left > 0:
		c.expectSize(code)
	default:
		array.left = 1
		c.content(code, size)
	}
}

func (c *Checker) expectSize(code Code) {
	c.step, c.code, c.need, c.size = inSize, code, int64(code.width()), 0
}

func (c *Checker) sizeKnown() {
	switch width := int64(c.code.width()); {
	case c.code < List8:
		c.content(c.code, c.size)
	case c.size < width || c.size > c.limit()-c.at:
		c.fail(ErrTruncated)
	default:
		c.step, c.need, c.count = inCount, width, 0
	}
}

func (c *Checker) content(code Code, size int64) {
	c.step, c.code, c.need = inContent, code, size
	if size > c.limit()-c.at {
		c.fail(ErrTruncated)
	} else if size == 0 {
		c.complete()
	}
}

func (c *Checker) enter() {
	if c.code.IsMap() && c.count%2 != 0 {
		c.fail(errOddMap)
	}
	c.step = atConstructor
	c.push(container{end: c.at + c.size - int64(c.code.width()), left: c.count, sized: true, array: c.code.IsArray()})
	if c.count == 0 && !c.code.IsArray() {
		c.open[len(c.open)-1].left = 1
		c.complete()
	}
}

func (c *Checker) push(inner container) {
	if limit := cmp.Or(c.Depth, MaxDepth); len(c.open) == limit {
		c.fail(fmt.Errorf("%w more than %d deep", errDepth, limit))
	}
	c.open = append(c.open, inner)
}

// complete ends the value in progress, and each container of which it is the last item.
func (c *Checker) complete() {
	c.step = atConstructor
	if c.partialLen > 0 {
		c.fail(errUTF8)
	}
	for ; len(c.open) > 0; c.open = c.open[:len(c.open)-1] {
		top := &c.open[len(c.open)-1]
		if top.array && top.element == Described {
			return // that was the elements' descriptor
		}
		top.left--
		if top.left > 0 {
			if top.array {
				c.expectSize(top.element)
			}
			return
		}
		if top.sized && c.at != top.end {
			c.fail(errCount)
		}
	}
}

func (c *Checker) checkText(text []byte) {
	for c.partialLen > 0 && len(text) > 0 {
		c.partial[c.partialLen], text = text[0], text[1:]
		c.partialLen++
		if utf8.FullRune(c.partial[:c.partialLen]) {
			if !utf8.Valid(c.partial[:c.partialLen]) {
				c.fail(errUTF8)
			}
			c.partialLen = 0
		}
	}
	for i := len(text) - 1; c.need > 0 && i >= 0 && i > len(text)-utf8.UTFMax; i-- {
		if !utf8.FullRune(text[i:]) {
			c.partialLen, text = copy(c.partial[:], text[i:]), text[:i]
			break
		}
	}
	if !utf8.Valid(text) {
		c.fail(errUTF8)
	}
}
