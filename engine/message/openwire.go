package message

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf8"
	"unsafe"

	"github.com/sluicemq/sluice/engine/message/jmstype"
	"github.com/sluicemq/sluice/engine/packed"
)

// This file reads a message in the OpenWire format into the model.

// lengthPrefix is the size of the number that precedes a text, and compressed bytes.
const lengthPrefix = 4

// maxDeflation is the highest ratio that zlib's compression can reach.
const maxDeflation = 1032

// jmsProperties names the properties that stand for a field.
var jmsProperties = [len(Fields)]string{ContentTypeField: "JMS_AMQP_ContentType", ContentEncodingField: "JMS_AMQP_ContentEncoding"}

var errBadContent = errors.New("the body is not what its class says")

// openWireMap reads the properties, which come first in the head so that a selector decodes nothing else.
func (m *Message) openWireMap() jmstype.Reader {
	head := packed.NewReader(m.Head)
	return jmstype.ReadMap(head.Bytes())
}

func (m *Message) openWireProperty(name string) Scalar {
	for r := m.openWireMap(); r.More(); {
		if key, value := r.Key(), r.Next(); key == name {
			return JMSScalar(value)
		}
	}
	return Scalar{}
}

func (m *Message) openWireProperties(yield func(string, Scalar) bool) {
	for r := m.openWireMap(); r.More(); {
		key, value := r.Key(), r.Next()
		isField := key == jmsProperties[ContentTypeField] || key == jmsProperties[ContentEncodingField]
		if !isField && !yield(key, JMSScalar(value)) {
			return
		}
	}
}

func (m *Message) openWireField(f Field) Scalar {
	head := m.OpenWireHead()
	switch {
	case f == CorrelationIDField:
		return optional(head.CorrelationID)
	case f == TypeField:
		return optional(head.Type)
	case f == GroupSequenceField && head.GroupSequence != 0:
		return sizedInt(int64(head.GroupSequence), 4)
	case f == ContentTypeField && head.Class == ObjectClass:
		return StringScalar(JavaObjectType)
	case jmsProperties[f] != "":
		return m.openWireProperty(jmsProperties[f])
	}
	return Scalar{}
}

// JMSScalar is the value of an OpenWire property. Maps and lists are null.
func JMSScalar(v jmstype.Value) Scalar {
	switch v.Code {
	case jmstype.Bool:
		return BoolScalar(v.Int() != 0)
	case jmstype.Byte, jmstype.Short, jmstype.Int, jmstype.Long:
		return sizedInt(v.Int(), len(v.Data))
	case jmstype.Float, jmstype.Double:
		return sizedFloat(v.Float(), len(v.Data))
	case jmstype.Char:
		return StringScalar(string(rune(v.Int())))
	case jmstype.String, jmstype.BigString:
		return StringScalar(jmstype.Decode(v.Data))
	case jmstype.Bytes:
		return hexScalar(v.Data)
	}
	return Scalar{}
}

func (c *Content) openOpenWire(m *Message, limit int64) error {
	head := m.OpenWireHead()
	c.Class = head.Class
	c.Null = head.Null && head.Class == ObjectClass
	if m.Streams() {
		c.setStored(m)
		return nil
	}
	body, err := head.Inflate(m.Body, limit)
	if err != nil {
		return err
	}
	switch head.Class {
	case TextClass:
		return c.openOpenWireText(body)
	case BytesClass, ObjectClass:
		c.setData(body)
	case MapClass, ListClass:
		return c.openOpenWireValue(body)
	}
	return nil
}

// Inflate returns the body of a message with this head as it is without compression, in at most limit bytes.
func (h *OpenWireHead) Inflate(body []byte, limit int64) ([]byte, error) {
	if !h.Compressed || len(body) == 0 {
		return body, nil
	}
	stream, err := h.inflater(body, limit+lengthPrefix+1)
	if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(stream)
	if int64(len(plain)) > limit+lengthPrefix {
		return nil, errors.New("the body is too long once it is inflated")
	}
	return plain, err
}

// inflater reads at most length bytes of what a compressed body holds.
func (h *OpenWireHead) inflater(body []byte, length int64) (io.Reader, error) {
	if h.Class == BytesClass { // Java deflates the whole of its buffer, and puts the length of what counts in front.
		if len(body) < lengthPrefix {
			return nil, errBadContent
		}
		length = min(length, int64(binary.BigEndian.Uint32(body)))
		body = body[lengthPrefix:]
	}
	stream, err := zlib.NewReader(bytes.NewReader(body))
	return io.LimitReader(stream, length), err
}

// MostInflated returns a bound on the length of the body without compression.
func (m *Message) MostInflated() int64 {
	if m.Format == OpenWire && m.OpenWireHead().Compressed {
		return m.BodyLen() * maxDeflation
	}
	return m.BodyLen()
}

// InflatesLong reports whether a body that is stored in one piece is longer than a chunk without compression.
func (m *Message) InflatesLong() bool {
	if m.Format != OpenWire || m.MostInflated() <= ChunkSize {
		return false
	}
	head := m.OpenWireHead()
	stream, err := head.inflater(m.Body, ChunkSize+1)
	if err != nil {
		return false
	}
	length, _ := io.Copy(io.Discard, stream) // A malformed body is as long as what comes before the fault.
	return length > ChunkSize
}

func (c *Content) openOpenWireText(body []byte) error {
	if len(body) == 0 || body[0] >= utf8.RuneSelf { // a negative length
		c.Null = true
		return nil
	}
	if len(body) < lengthPrefix {
		return errBadContent
	}
	text := jmstype.Decode(body[lengthPrefix:])
	c.setData(unsafe.Slice(unsafe.StringData(text), len(text)))
	return nil
}

func (c *Content) openOpenWireValue(body []byte) error {
	r, code := jmstype.ReadItems(body), jmstype.List
	if c.Class == MapClass {
		r, code = jmstype.ReadMap(body), jmstype.Map
	}
	budget := maxValues
	c.Value = jmsItems(&r, code, &budget)
	if budget < 0 {
		return errTooManyValues
	}
	return r.Err()
}

// jmsItems reads a map as Entries, or a list as []any.
func jmsItems(r *jmstype.Reader, code jmstype.Code, budget *int) any {
	entries, items := Entries{}, []any{}
	for ; r.More() && *budget >= 0; *budget-- {
		if code == jmstype.Map {
			entries = append(entries, Entry{r.Key(), jmsValue(r.Next(), budget)})
		} else {
			items = append(items, jmsValue(r.Next(), budget))
		}
	}
	if code == jmstype.Map {
		return entries
	}
	return items
}

func jmsValue(v jmstype.Value, budget *int) any {
	switch v.Code {
	case jmstype.Map, jmstype.List:
		r := jmstype.ReadItems(v.Data)
		return jmsItems(&r, v.Code, budget)
	case jmstype.Bytes:
		return v.Data
	case jmstype.Char:
		return Char(v.Int())
	}
	return JMSScalar(v).Value()
}
