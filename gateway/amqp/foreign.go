package amqp

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/session"
)

// needsWhole reports whether a long message has to be gathered before it can be converted.
func needsWhole(m *message.Message) bool { return m.Format != message.AMQP && !m.Streams() }

// appendForeign appends the sections of a message from another protocol or from the broker. If its content is the
// stored body, that is left for the caller to append.
func appendForeign(w amqptype.Writer, d *session.Delivery, content *message.Content) amqptype.Writer {
	w = w.Describe(amqptype.MessageAnnotations)
	start := len(w)
	w = w.Symbol(jmsType).Byte(int8(content.Class))
	w = appendScheme(w, jmsDestination, d.From)
	w = appendScheme(w, jmsReplyTo, d.Message.ReplyTo).Map(start)
	w = appendApplicationProperties(appendProperties(w, d, content), d)
	switch {
	case content.Class == message.EmptyClass:
		return w
	case content.Null || content.Value != nil:
		return appendValue(w.Describe(amqptype.BodyValue), content.Value)
	case content.Class == message.TextClass:
		w = w.Describe(amqptype.BodyValue).Sized(amqptype.String8, int(content.Len))
	default:
		w = w.Describe(amqptype.Data).Sized(amqptype.Binary8, int(content.Len))
	}
	if content.IsStored() {
		return w
	}
	return append(w, content.Next(d.Body)...)
}

func appendScheme(w amqptype.Writer, key string, address message.Address) amqptype.Writer {
	if n := slices.Index(jmsSchemes[:], address.Scheme()); n >= 0 {
		return w.Symbol(key).Byte(int8(n))
	}
	return w
}

func appendProperties(w amqptype.Writer, d *session.Delivery, content *message.Content) amqptype.Writer {
	m, start := d.Message, len(w)
	w = appendID(w, m)
	if user := m.User(); user.IsNull() {
		w = w.Null()
	} else {
		w = w.Binary([]byte(user.String()))
	}
	w = appendField(w.String(string(d.From)), m.Field(message.TypeField), amqptype.String8).StringOrNull(validText(string(m.ReplyTo)))
	if correlation := m.Field(message.CorrelationIDField); correlation.IsNull() {
		w = w.Null()
	} else {
		w = message.AppendAMQPID(w, validText(correlation.String()))
	}
	contentType := m.Field(message.ContentTypeField)
	if contentType.IsNull() && content.Encoding != "" {
		contentType = message.StringScalar(content.Encoding)
	}
	w = appendField(w, contentType, amqptype.Symbol8)
	w = appendField(w, m.Field(message.ContentEncodingField), amqptype.Symbol8)
	w = appendTime(appendTime(w, m.Expires), m.Timestamp).StringOrNull(validText(m.Group))
	if text := m.Field(message.GroupSequenceField).String(); text != "" {
		if sequence, err := strconv.ParseInt(text, 10, 64); err == nil {
			w = w.Uint(uint32(sequence))
		}
	}
	return w.Composite(start, amqptype.Properties)
}

func appendID(w amqptype.Writer, m *message.Message) amqptype.Writer {
	if chosen := m.ChosenID(); !chosen.IsNull() {
		return message.AppendAMQPID(w, chosen.String())
	}
	var room [48]byte
	id := m.ID.Append(room[:0])
	return append(w.Sized(amqptype.String8, len(id)), id...)
}

func appendField(w amqptype.Writer, value message.Scalar, code amqptype.Code) amqptype.Writer {
	if value.IsNull() {
		return w.Null()
	}
	text := validText(value.String())
	if code == amqptype.Symbol8 {
		text = strings.Map(asciiOnly, text)
	}
	return append(w.Sized(code, len(text)), text...)
}

func appendTime(w amqptype.Writer, ms int64) amqptype.Writer {
	if ms == 0 {
		return w.Null()
	}
	return w.Timestamp(ms)
}

func appendApplicationProperties(w amqptype.Writer, d *session.Delivery) amqptype.Writer {
	before := len(w)
	w = w.Describe(amqptype.ApplicationProperties)
	start, noted := len(w), hasHistory(d)
	for name, value := range d.Message.Properties {
		switch {
		case noted && replaced(d, name), name == message.UserID:
		case value.IsText():
			w = appendText(appendText(w, name), value.String())
		default:
			w = appendValue(appendText(w, name), value.Value())
		}
	}
	w = appendImplied(w, d)
	if len(w) == start {
		return w[:before]
	}
	return w.Map(start)
}

// appendValue appends a value of one of the types that JMS has.
func appendValue(w amqptype.Writer, value any) amqptype.Writer {
	start := len(w)
	switch v := value.(type) {
	case message.Entries:
		for _, entry := range v {
			w = appendValue(appendValue(w, entry.Key), entry.Value)
		}
		return w.Map(start)
	case []any:
		for _, item := range v {
			w = appendValue(w, item)
		}
		return w.List(start)
	case string:
		return appendText(w, v)
	case []byte:
		return w.Binary(v)
	case message.Char:
		return w.Char(rune(v))
	case bool:
		return w.Bool(v)
	case int8:
		return w.Byte(v)
	case int16:
		return w.Short(v)
	case int32:
		return w.Int(v)
	case int64:
		return w.Long(v)
	case float32:
		return w.Float(v)
	case float64:
		return w.Double(v)
	}
	return w.Null()
}

func appendText(w amqptype.Writer, text string) amqptype.Writer { return w.String(validText(text)) }

// validText makes a STOMP header fit for a string. One that is not UTF-8 would break the client that reads it.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

func asciiOnly(r rune) rune {
	if r >= utf8.RuneSelf {
		return '?'
	}
	return r
}
