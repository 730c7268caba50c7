package stomp

import (
	"bytes"
	"slices"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// chosenIDHeader is where RabbitMQ shows the id that an AMQP producer chose.
const chosenIDHeader = "amqp-message-id"

var slots = [...]session.Slot{frame.V10: session.STOMP10, frame.V11: session.STOMP11, frame.V12: session.STOMP12}

// Deliver implements session.Receiver. Headers are written in 1.2's escaping, which is how a Lines head is
// stored, and then respelled for older clients.
func (s *subscription) Deliver(d *session.Delivery) (taken int, complete bool) {
	if s.stored {
		return s.deliverStored(d)
	}
	c, m := s.conn, d.Message
	out, body := c.Out, d.Body
	foreign := m.Format != message.Lines
	if d.First {
		var rendered rendering
		switch {
		case foreign:
			if c.content == nil {
				c.content = new(message.Content)
			}
			c.content.Open(m, c.Limits().MaxMessageSize)
			rendered = renderForeign(d, c.content, s.transformation)
			body = rendered.body
		case m.Kind != message.Text && m.Kind != message.Bytes:
			rendered = renderOwn(d, s.transformation)
			body = rendered.body
		}
		if s.keeper != nil {
			s.keeper.keep(&c.ledger, d.Number)
		}
		out = s.appendOwnHeaders(out, d, &rendered)
		out = d.AppendOnce(out, slots[c.version], func(dst []byte) []byte {
			return append(c.version.Respell(s.appendSharedHeaders(dst, d), len(dst)), '\n')
		})
	} else if foreign {
		body = c.content.Next(body)
	}
	out = append(out, body...)
	if d.Last {
		out = append(out, frame.End...)
	}
	if d.Last && foreign {
		*c.content = message.Content{}
	}
	c.Out = out
	return len(d.Body), d.Last
}

// appendOwnHeaders begins the frame with what differs from one subscriber to the next.
func (s *subscription) appendOwnHeaders(dst []byte, d *session.Delivery, rendered *rendering) []byte {
	c, from := s.conn, len(dst)
	dst = s.appendAck(append(dst, s.opening...), d.Number)
	if d.Message.Format != message.Lines {
		dst = s.appendChosenID(dst, d)
	}
	if d.Redelivered || d.Count > 0 {
		dst = frame.AppendNumber(append(dst, "redelivered:true\n"...), "delivery-count:", int64(d.Count))
	} else if c.names.Dialect == dialect.RabbitMQ {
		dst = append(dst, "redelivered:false\n"...)
	}
	if d.Place != 0 {
		dst = frame.AppendNumber(dst, PlaceHeader+":", int64(d.Place))
	}
	if isTemporary(d.From) {
		dst = c.appendTemporary(dst, "destination:", d.From)
	}
	if isTemporary(d.Message.ReplyTo) {
		dst = c.appendTemporary(dst, "reply-to:", d.Message.ReplyTo)
	}
	return c.version.Respell(rendered.appendHeaders(dst), from)
}

// isTemporary is Address.IsTemporary, with a quick way out for the usual case.
func isTemporary(a message.Address) bool { return len(a) > 1 && a[1] == 'e' && a.IsTemporary() }

func (s *subscription) appendAck(dst []byte, number uint64) []byte {
	switch {
	case s.mode == ackAuto || s.conn.version < frame.V12:
		return dst
	case s.browser:
		return append(dst, "ack:"+browsedAck+"\n"...)
	}
	return frame.AppendNumber(dst, "ack:", int64(s.conn.ackBase()+number))
}

// appendSharedHeaders appends what is the same for every subscriber. The broker's headers come first.
func (s *subscription) appendSharedHeaders(dst []byte, d *session.Delivery) []byte {
	m := d.Message
	if !isTemporary(d.From) {
		dst = s.conn.appendAddress(dst, "destination:", d.From)
	}
	if m.Format == message.Lines {
		dst = appendID(dst, m.ID)
	}
	dst = frame.AppendNumber(dst, "timestamp:", m.Timestamp)
	dst = frame.AppendNumber(dst, "expires:", m.Expires)
	dst = append(append(dst, "priority:"...), '0'+m.Priority, '\n')
	if m.Persistent {
		dst = append(dst, "persistent:true\n"...)
	}
	if m.ReplyTo != "" && !isTemporary(m.ReplyTo) {
		dst = s.conn.appendAddress(dst, "reply-to:", m.ReplyTo)
	}
	if m.Format == message.Lines && needsLength(d) {
		dst = frame.AppendNumber(dst, "content-length:", m.BodyLen())
	}
	from := len(dst)
	if m.Death != nil || m.Schedule != nil || d.From != m.To || m.SentTo != "" {
		dst = s.conn.appendHistory(dst, d)
	}
	history := dst[from:]
	switch {
	case m.Format != message.Lines:
		return s.conn.appendForeignHeaders(dst, m, history)
	case len(history) == 0:
		return append(dst, m.Head...)
	}
	for name, value := range m.Headers {
		if !hides(history, name) {
			dst = append(append(append(append(dst, name...), ':'), value...), '\n')
		}
	}
	return dst
}

// hides reports whether the broker has written a header in place of the producer's own.
func hides(history []byte, name string) bool {
	return message.Reserved(name) && (bytes.HasPrefix(history, []byte(name+":")) || bytes.Contains(history, []byte("\n"+name+":")))
}

// needsLength is true for bytes, and for a text only if a NUL in it would end the frame early: clients of ActiveMQ
// tell the two apart by content-length.
func needsLength(d *session.Delivery) bool {
	kind := d.Message.Kind
	return kind == message.Bytes || kind == message.Text && d.Last && bytes.IndexByte(d.Body, 0) >= 0
}

// appendHistory tells where a dead letter, a scheduled message or a copy came from.
func (c *connection) appendHistory(dst []byte, d *session.Delivery) []byte {
	const origin = message.OriginalDestination + ":"
	m := d.Message
	switch {
	case m.Death != nil:
		dst = c.appendAddress(dst, origin, m.Death.Origin)
	case d.From != m.To:
		dst = c.appendAddress(dst, origin, m.To)
	case m.SentTo != "":
		dst = c.appendAddress(dst, origin, m.SentTo)
	}
	if m.IsListed() {
		dst = c.appendAddress(dst, "sluiceDestination:", m.SentTo)
		for name, value := range m.Schedule.Properties {
			dst = appendProperty(dst, name, value)
		}
	}
	for name, value := range m.Implied {
		if name != message.OriginalDestination {
			dst = appendProperty(dst, name, value)
		}
	}
	return dst
}

// appendForeignHeaders appends the fields and properties of a message from another protocol. It leaves out a property
// that could pass for one of the broker's headers, or that repeats a field.
func (c *connection) appendForeignHeaders(dst []byte, m *message.Message, history []byte) []byte {
	var room [len(message.Fields) + 3]string
	written := room[:0]
	// The broker writes these two headers to describe its rendering of the value.
	if m.Kind == message.Value {
		written = append(written, advisory.HeaderTransformation, message.ContentTypeField.Header())
	}
	if id := message.ScalarOf(m.AMQPField(message.AMQPMessageID)); !id.IsNull() {
		dst, written = appendProperty(dst, chosenIDHeader, id), append(written, chosenIDHeader)
	}
	if user := m.User(); !user.IsNull() && c.User() != "" { // without users, nobody has checked it
		dst = appendProperty(dst, message.UserID, user)
	}
	for _, field := range message.Fields {
		if value := m.Field(field); !value.IsNull() {
			dst, written = appendProperty(dst, field.Header(), value), append(written, field.Header())
		}
	}
	for name, value := range m.Properties {
		text := ""
		if value.IsText() {
			text = value.String()
		}
		if !value.IsNull() && roleOf(name, text).passesOn() && !slices.Contains(written, name) && !hides(history, name) {
			dst = appendProperty(dst, name, value)
		}
	}
	return dst
}

func appendProperty(dst []byte, name string, value message.Scalar) []byte {
	if value.IsText() {
		return message.AppendHeader(dst, name, value.String())
	}
	return append(value.Append(append(message.AppendEscaped(dst, name), ':')), '\n')
}
