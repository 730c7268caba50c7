package message

import "github.com/sluicemq/sluice/engine/packed"

// This file is the only place that chooses between the formats. A protocol delivers a message of its own format as it
// is, and reads any other through these methods and Content. So a new protocol adds one case to each, and no converter
// for any pair. They are switches, since a call through a table would move every message to the heap.

// Format says how Head and Body are written.
type Format uint8

const (
	// Lines has "name:value\n" header lines in STOMP 1.2 escaping as its Head, and the bare content
	// as its Body. STOMP producers and the broker itself write it.
	Lines Format = iota + 1
	// AMQP has the message-annotations, properties and application-properties sections as its Head,
	// and the body sections and footer as its Body, all as they were sent.
	AMQP
	// OpenWire has an OpenWireHead as its Head, and the content as its Body, as it was sent.
	OpenWire
)

// Valid reports whether this release knows the format.
func (f Format) Valid() bool { return f >= Lines && f <= OpenWire }

// RepeatsTimes reports whether Head has the timestamp and the expiry too, so that the broker cannot change them.
func (f Format) RepeatsTimes() bool { return f == AMQP }

// encoding is the content type of a body as the format stores it.
func (f Format) encoding() string {
	switch f {
	case AMQP:
		return "application/x-amqp-sections"
	case OpenWire:
		return "application/x-openwire-content"
	}
	return "application/octet-stream"
}

// JMSProperty is the name under which ActiveMQ shows JMS a content type or a content encoding, which JMS has no place for.
func (f Format) JMSProperty(field Field) string {
	if f == Lines {
		return field.Header()
	}
	return jmsProperties[field]
}

// Properties yields the user's properties, which no Field is among. One may have a Reserved name.
func (m *Message) Properties(yield func(name string, value Scalar) bool) {
	switch m.Format {
	case Lines:
		m.linesProperties(yield)
	case AMQP:
		m.amqpProperties(yield)
	case OpenWire:
		m.openWireProperties(yield)
	}
}

func (m *Message) property(name string, scratch *Scratch) Scalar {
	switch m.Format {
	case Lines:
		return m.linesProperty(name, scratch)
	case AMQP:
		return m.amqpProperty(name)
	case OpenWire:
		return m.openWireProperty(name)
	}
	return Scalar{}
}

// Field is the value of a field, or null.
func (m *Message) Field(f Field) Scalar { return m.field(f, nil) }

func (m *Message) field(f Field, scratch *Scratch) Scalar {
	switch m.Format {
	case Lines:
		return m.linesProperty(f.Header(), scratch)
	case AMQP:
		return m.amqpField(f)
	case OpenWire:
		return m.openWireField(f)
	}
	return Scalar{}
}

// ChosenID is the id that the producer gave the message, as text. It is null if there is none, and in a repeat.
// Clients know a message by this id if it has one, and otherwise by ID.
func (m *Message) ChosenID() Scalar {
	if m.Schedule != nil && m.Schedule.Fired > 0 {
		return Scalar{}
	}
	switch m.Format {
	case AMQP:
		return idScalar(m.AMQPField(AMQPMessageID))
	case OpenWire:
		head := m.OpenWireHead()
		return StringScalar(head.ID())
	}
	return Scalar{}
}

// User is the user that the producer named, or null. Where there are users, the edge has made it the true one.
func (m *Message) User() Scalar {
	switch m.Format {
	case AMQP:
		return optional(packed.Text(m.AMQPField(AMQPUserID).Data))
	case OpenWire:
		return optional(m.OpenWireHead().User)
	}
	return Scalar{}
}

// Streams reports whether Content can read the body piece by piece. Any other body has to be gathered first.
func (m *Message) Streams() bool {
	switch m.Format {
	case Lines, AMQP:
		return m.Kind == Text || m.Kind == Bytes
	case OpenWire:
		return m.Kind == Bytes && !m.OpenWireHead().Compressed
	}
	return false
}

func (c *Content) open(m *Message, limit int64) error {
	if len(m.Chunks) > 0 && !m.Streams() {
		return errInChunks
	}
	switch m.Format {
	case Lines:
		c.openLines(m)
	case AMQP:
		return c.openAMQP(m)
	case OpenWire:
		return c.openOpenWire(m, limit)
	}
	return nil
}
