package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/sluicemq/sluice/engine/message/jmstype"
)

// The bounds on what one frame may hold.
const (
	maxDepth = 16     // structures within structures, and the causes of an exception
	maxItems = 32_768 // the elements of all its arrays and stack traces together
	// MaxString is the longest string that the wire can carry, in bytes. A longer one is cut when it is written.
	MaxString = math.MaxUint16
)

var (
	errShort = errors.New("it ends in the middle of a field")
	errLong  = errors.New("its content is too long to wait for")
)

// A coder moves the fields of one frame between their variables and a buffer, in either direction. After a fault it
// reads only zeros, so that a layout need not check for one.
//
// The tight encoding keeps all of a frame's booleans as bits in front of the other fields. It also uses those bits to
// say what is null, and how wide each long is.
type coder struct {
	Format
	reading bool
	buffer  []byte
	at      int // how much of the buffer has been read
	bits    []byte
	bit     int    // how many bits have been written
	ahead   uint64 // the bit that was read last, the next ones above it, and then one that marks their end

	depth, items int
	err          error
	need         int // with errShort, the length of buffer that would have held the field

	gap      gap
	blanks   *[blanks]int // of the stencil that is being cut, if one is
	received *receivedCache
	sent     *sentCache
}

// gap is a message's content that belongs to the frame, but is not in the buffer.
type gap struct {
	at, length int
	above      int  // if it is not zero, reading stops with errLong at a content that is longer
	skipped    bool // the content has been taken out of the buffer that is being read
}

func (c *coder) fail(err error) {
	if c.err == nil {
		c.err = err
		c.buffer, c.at, c.bits, c.ahead = nil, 0, nil, 0
	}
}

func (c *coder) failf(format string, args ...any) {
	if c.err == nil {
		c.fail(fmt.Errorf(format, args...))
	}
}

// take reads n bytes, or returns nil.
func (c *coder) take(n int) []byte {
	if n > len(c.buffer)-c.at {
		if c.err == nil {
			c.need = c.at + n
		}
		c.fail(errShort)
		return nil
	}
	c.at += n
	return c.buffer[c.at-n : c.at : c.at]
}

// number writes the lowest bytes of a value, or reads that many, and returns the value.
func (c *coder) number(value uint64, width int) uint64 {
	if !c.reading {
		end := len(c.buffer) + width
		c.buffer = binary.BigEndian.AppendUint64(c.buffer, value<<(64-8*width))[:end]
		return value
	}
	if rest := c.buffer[c.at:]; len(rest) >= 8 {
		c.at += width
		return binary.BigEndian.Uint64(rest) >> (64 - 8*width)
	}
	value = 0
	for _, b := range c.take(width) {
		value = value<<8 | uint64(b)
	}
	return value
}

// flag writes a boolean, or reads one, and returns it.
func (c *coder) flag(value bool) bool {
	c.ahead >>= 1
	if c.ahead > 1 {
		return c.ahead&1 != 0
	}
	return c.slowFlag(value)
}

// slowFlag is flag when no bits have been read ahead.
func (c *coder) slowFlag(value bool) bool {
	if !c.Tight {
		var b uint64
		if value {
			b = 1
		}
		return c.number(b, 1) != 0
	}
	if c.reading {
		n := min(len(c.bits), 7)
		if n == 0 {
			c.failf("it has too few bits for its booleans")
			return false
		}
		ahead := uint64(1)
		for i := n - 1; i >= 0; i-- {
			ahead = ahead<<8 | uint64(c.bits[i])
		}
		c.bits, c.ahead = c.bits[n:], ahead
		return ahead&1 != 0
	}
	i, mask := c.bit>>3, byte(1)<<(c.bit&7)
	c.bit++
	if mask == 1 {
		c.bits = append(c.bits, 0)
	}
	if value {
		c.bits[i] |= mask
	}
	return value
}

// set stores what has been read. A command that is being written is left alone, so that several goroutines may write it.
func set[T any](c *coder, field *T, value T) {
	if c.reading {
		*field = value
	}
}

func (c *coder) bool(field *bool)   { set(c, field, c.flag(*field)) }
func (c *coder) byte(field *byte)   { set(c, field, byte(c.number(uint64(*field), 1))) }
func (c *coder) int32(field *int32) { set(c, field, int32(c.number(uint64(*field), 4))) }

func (c *coder) int64(field *int64) {
	value, width := uint64(*field), 8
	if c.Tight {
		switch {
		case c.flag(value > math.MaxUint16):
			if !c.flag(value > math.MaxUint32) {
				width = 4
			}
		case c.flag(value != 0):
			width = 2
		default:
			return
		}
	}
	set(c, field, int64(c.number(value, width)))
}

// string reads a view of the buffer, unless the text has to be converted.
func (c *coder) string(field *string) {
	if !c.flag(*field != "") {
		return
	}
	if c.reading {
		if c.Tight {
			c.flag(false)
		}
		*field = jmstype.Decode(c.take(int(c.number(0, 2))))
		return
	}
	text, ascii := *field, isASCII(*field)
	if !ascii {
		text = jmstype.Encode(text)
	}
	n := min(len(text), MaxString)
	for n < len(text) && !utf8.RuneStart(text[n]) {
		n--
	}
	if c.Tight {
		c.flag(ascii && n < math.MaxInt16) // Java reads the length of an ASCII string as signed
	}
	c.number(uint64(n), 2)
	c.buffer = append(c.buffer, text[:n]...)
}

// isASCII reports whether a text is the same in modified UTF-8 and in ASCII, which excludes NUL.
func isASCII(text string) bool {
	for i := range len(text) {
		if text[i]-1 >= utf8.RuneSelf-1 {
			return false
		}
	}
	return true
}

// length writes or reads the length of a byte sequence.
func (c *coder) length(n int) int {
	length := int32(c.number(uint64(n), 4))
	if length < 0 {
		c.failf("it gives a field the length %d", length)
		return 0
	}
	return int(length)
}

// raw writes bytes, or reads n of them as a view of the buffer.
func (c *coder) raw(field *[]byte, n int) {
	if c.reading {
		*field = c.take(n)
	} else {
		c.buffer = append(c.buffer, *field...)
	}
}

func (c *coder) bytes(field *[]byte) {
	if c.flag(*field != nil) {
		c.raw(field, c.length(len(*field)))
	}
}

// content is bytes for the content of a message, which may be left out of the buffer.
func (c *coder) content(m *Message) {
	if !c.flag(m.Content != nil || m.Omitted > 0) {
		return
	}
	n := c.length(len(m.Content) + m.Omitted)
	switch outermost := c.reading && c.depth == 0; {
	case m.Omitted > 0:
		c.gap.at, c.gap.length = len(c.buffer), n
	case outermost && c.gap.skipped:
		m.Omitted = n
	case outermost && c.gap.above > 0 && n > c.gap.above:
		c.gap.at, c.gap.length = c.at, n
		c.fail(errLong)
	default:
		c.raw(&m.Content, n)
	}
}

// count writes or reads the length of an array.
func (c *coder) count(n int) int {
	n = int(c.number(uint64(n), 2))
	c.items += n
	if c.reading && c.items > maxItems {
		c.failf("its arrays have more than %d elements", maxItems)
		return 0
	}
	return n
}

// descend goes one level deeper, unless that is too deep. The caller comes back with c.depth--.
func (c *coder) descend() bool {
	if c.reading && c.depth == maxDepth {
		c.failf("its structures are nested more than %d deep", maxDepth)
		return false
	}
	c.depth++
	return true
}

// typeOf begins a nested structure with its type, which is zero for null.
func (c *coder) typeOf(t Type) Type {
	if !c.flag(t != 0) {
		return 0
	}
	t = Type(c.number(uint64(t), 1))
	if c.Tight && (t.isMessage() || t == wireFormatInfo) && c.flag(false) {
		c.failf("it holds a message that was encoded in advance, which no known client sends")
	}
	return t
}

// expect checks the type of a nested structure that is not null.
func (c *coder) expect(t, least, most Type, what string) bool {
	if t != 0 && (t < least || t > most) {
		c.failf("it has a structure of type %d where %s belongs", t, what)
	}
	return t != 0 && c.err == nil
}

// nested writes or reads a structure of any type. It keeps only a command.
func (c *coder) nested(field *Command) {
	var t Type
	if *field != nil {
		t = (*field).wireType()
	}
	t = c.typeOf(t)
	if t == 0 || !c.descend() {
		return
	}
	if c.reading {
		*field = newCommand(t)
	}
	switch {
	case *field != nil:
		(*field).layout(c)
	case t == messageID:
		new(MessageID).layout(c)
	case t == bridgeFilter && c.Version >= 10:
		c.reference(new(reference), cached)
		c.number(0, 8)
	case t == bridgeFilter:
		c.number(0, 4)
		c.reference(new(reference), cached)
	default:
		(&reference{kind: t}).layout(c)
	}
	c.depth--
}

// unusedArray passes over an array of structures.
func (c *coder) unusedArray() {
	if !c.flag(false) {
		return
	}
	for range c.count(0) {
		c.unusedNested()
	}
}

func (c *coder) unusedNested() {
	var unused Command
	c.nested(&unused)
}

func (c *coder) unusedString() {
	var unused string
	c.string(&unused)
}
