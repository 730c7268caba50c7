package message

import (
	"errors"
	"fmt"
)

// Class says what a body holds. The classes are JMS's, and have the numbers that AMQP's mapping of JMS gives them.
type Class uint8

const (
	// EmptyClass has no body.
	EmptyClass Class = iota
	// ObjectClass is a serialized Java object. It is bytes to Sluice, and never decoded.
	ObjectClass
	// MapClass has Entries as its Value.
	MapClass
	// BytesClass is bytes.
	BytesClass
	// ListClass has []any as its Value. JMS calls it a stream.
	ListClass
	// TextClass is UTF-8.
	TextClass
	// ScalarClass has a single number, boolean or time as its Value. Only AMQP has it.
	ScalarClass
)

// JavaObjectType is the content type of ObjectClass.
const JavaObjectType = "application/x-java-serialized-object"

// Content is a message's body as a protocol other than its producer's reads it. Open it, and then give Next each
// piece of the stored body.
type Content struct {
	Class Class
	// Null marks a text, bytes or an object that is missing rather than empty.
	Null bool
	// Len is the length of a text, bytes or an object.
	Len int64
	// Value is made of nil, bool, int8 to int64, uint8 to uint64, float32, float64, Char, string, []byte, time.Time,
	// []any and Entries. It points into the message.
	Value any
	// Encoding is set if the body cannot be converted. It is then shown as the bytes that are stored, and this is their
	// content type.
	Encoding string

	source    source
	data      []byte
	unwrapper unwrapper
}

// source says where Next finds the content.
type source uint8

const (
	inData     source = iota // Open has taken it from the whole body
	inPieces                 // it is the stored body
	inSections               // it is inside the AMQP sections of the stored body
)

var errInChunks = errors.New("the body is needed whole")

// Open begins on a message. A body in chunks can be converted only if the message Streams. A compressed one is
// inflated to at most limit bytes.
func (c *Content) Open(m *Message, limit int64) {
	*c = Content{}
	if err := c.open(m, limit); err != nil {
		c.OpenStored(m)
	}
}

// OpenStored begins on a message whose body is to be shown as the bytes that are stored.
func (c *Content) OpenStored(m *Message) {
	*c = Content{Class: BytesClass, Encoding: m.Format.encoding()}
	c.setStored(m)
}

// IsStored reports whether the content is the stored body itself.
func (c *Content) IsStored() bool { return c.source == inPieces }

// Next returns the content that the next piece of the stored body holds. It points into that piece where it can.
func (c *Content) Next(piece []byte) []byte {
	switch c.source {
	case inPieces:
		return piece
	case inSections:
		return c.unwrapper.next(piece)
	}
	return c.data
}

func (c *Content) setStored(m *Message) {
	c.source = inPieces
	c.Len = m.BodyLen()
}

func (c *Content) setData(data []byte) {
	c.data = data
	c.Len = int64(len(data))
}

// setValue takes its class from the value.
func (c *Content) setValue(value any) {
	switch v := value.(type) {
	case nil:
		c.Class, c.Null = TextClass, true
	case string, Char:
		c.Class = TextClass
		c.setData(fmt.Append(nil, v))
	case []byte:
		c.Class = BytesClass
		c.setData(v)
	case Entries:
		c.Class, c.Value = MapClass, v
	case []any:
		c.Class, c.Value = ListClass, v
	default:
		c.Class, c.Value = ScalarClass, v
	}
}
