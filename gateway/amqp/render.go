package amqp

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/session"
)

// The values of x-opt-jms-msg-type that we write.
const (
	jmsMap   = 2
	jmsBytes = 3
	jmsText  = 5
)

// jmsOrigin repeats message.OriginalDestination under a name that JMS allows, for its clients hide others.
const jmsOrigin = "originalDestination"

// maxScratch is the most room that a connection keeps between deliveries.
const maxScratch = 4 << 10

// render returns what goes before a delivery's stored body, or in place of it too if whole is set. The result
// is valid until the next call.
func (c *connection) render(d *session.Delivery) (front []byte, whole bool) {
	m := d.Message
	front = appendHeader(c.scratch[:0], d, c.Now())
	switch {
	case m.Format != message.AMQP:
		entries, isMap := mapOf(m)
		whole = isMap
		front = d.AppendOnce(front, session.AMQP, func(dst []byte) []byte { return appendConverted(dst, d, entries, isMap) })
	case hasHistory(d):
		front = d.AppendOnce(front, session.AMQP, func(dst []byte) []byte { return appendAmended(dst, d) })
	default:
		front = append(front, m.Head...)
	}
	if cap(front) <= maxScratch {
		c.scratch = front
	}
	return front, whole
}

func appendHeader(w amqptype.Writer, d *session.Delivery, now int64) amqptype.Writer {
	const fields = 5
	m := d.Message
	w = append(w.Describe(amqptype.Header), byte(amqptype.List8), 0, fields)
	sizeAt := len(w) - 2
	w = w.Bool(m.Persistent).Ubyte(m.Priority)
	if ttl := max(m.Expires-now, 1); m.Expires != 0 && ttl <= math.MaxUint32 {
		w = w.Uint(uint32(ttl))
	} else {
		w = w.Null()
	}
	w = w.Bool(!d.Redelivered && d.Count == 0).Uint(uint32(min(d.Count, math.MaxUint32)))
	w[sizeAt] = byte(len(w) - sizeAt - 1)
	return w
}

// hasHistory reports whether a delivery is more than the producer's message, and so gains properties that say what.
func hasHistory(d *session.Delivery) bool {
	m := d.Message
	return m.Death != nil || d.From != m.To || m.Schedule != nil
}

// replaced reports whether a producer's property gives way to the broker's, or has been obeyed and must not be again
// if the copy is forwarded.
func replaced(d *session.Delivery, name string) bool {
	m := d.Message
	switch {
	case name == jmsOrigin, name == message.OriginalDestination:
		return m.Death != nil || d.From != m.To || m.IsListed()
	case name == message.ScheduledJobID, message.DirectiveOf(name).Schedules():
		return m.Schedule != nil
	}
	return m.Death != nil && message.Reserved(name)
}

// appendAmended appends the head of an AMQP message that the broker has scheduled, copied or dead-lettered.
func appendAmended(w amqptype.Writer, d *session.Delivery) amqptype.Writer {
	m := d.Message
	a := amendment{properties: mapChange{drop: func(key string) bool { return replaced(d, key) }, add: appendImplied(nil, d)}}
	if m.Schedule != nil {
		a.annotations.drop = func(key string) bool { return key == deliveryRepeat || key == deliveryPeriod || key == deliveryCron }
	}
	if m.Schedule != nil && m.Schedule.Fired > 0 { // each repeat has its own id
		a.fields[message.AMQPMessageID] = amqptype.Writer(nil).String(m.ID.String())
	}
	if m.Death != nil { // JMS clients would throw away a dead letter whose time has passed
		a.fields[message.AMQPExpiry] = amqptype.Writer(nil).Null()
	}
	return a.append(w, m.Head)
}

// appendImplied appends the application properties that say how a message came to be where it is.
func appendImplied(w amqptype.Writer, d *session.Delivery) amqptype.Writer {
	m := d.Message
	add := func(name string, value message.Scalar) bool {
		w = w.String(name)
		if value.Type() == message.IntType {
			w = w.Long(value.Int())
		} else {
			w = appendText(w, value.String())
		}
		return true
	}
	m.Implied(add)
	origin := m.To
	switch {
	case m.Death != nil:
		return w.String(jmsOrigin).String(string(m.Death.Origin))
	case m.IsListed():
		origin = m.SentTo
		m.Schedule.Properties(add)
	case d.From == m.To:
		return w
	}
	return w.String(message.OriginalDestination).String(string(origin)).String(jmsOrigin).String(string(origin))
}

// mapOf decodes a statistics reply or a STOMP producer's map. One that cannot be decoded goes out as its text.
func mapOf(m *message.Message) (advisory.Map, bool) {
	if m.Kind != message.Map && m.Kind != message.TextMap || len(m.Chunks) > 0 {
		return nil, false
	}
	entries, err := advisory.DecodeMap(m.Body)
	return entries, err == nil
}

// appendConverted appends the sections of a message from STOMP or the broker, up to the content of its body.
func appendConverted(w amqptype.Writer, d *session.Delivery, entries advisory.Map, isMap bool) amqptype.Writer {
	m, kind := d.Message, int8(jmsText)
	if isMap {
		kind = jmsMap
	} else if m.Kind == message.Bytes || !utf8.Valid(m.Body) {
		kind = jmsBytes
	}
	w = w.Describe(amqptype.MessageAnnotations)
	w = appendScheme(appendScheme(w.Symbol(jmsType).Byte(kind), jmsDestination, d.From), jmsReplyTo, m.ReplyTo).Map(len(w))
	w = appendApplicationProperties(appendProperties(w, d), d)
	switch kind {
	case jmsMap:
		return appendMap(w.Describe(amqptype.BodyValue), entries)
	case jmsBytes:
		return w.Describe(amqptype.Data).Sized(amqptype.Binary8, int(m.BodyLen()))
	}
	return w.Describe(amqptype.BodyValue).Sized(amqptype.String8, int(m.BodyLen()))
}

func appendScheme(w amqptype.Writer, key string, address message.Address) amqptype.Writer {
	if n := slices.Index(jmsSchemes[:], address.Scheme()); n >= 0 {
		return w.Symbol(key).Byte(int8(n))
	}
	return w
}

func appendProperties(w amqptype.Writer, d *session.Delivery) amqptype.Writer {
	var room [48]byte
	m, start := d.Message, len(w)
	id := m.ID.Append(room[:0])
	w = append(w.Sized(amqptype.String8, len(id)), id...).Null().String(string(d.From))
	w = appendField(w, m, message.TypeField, amqptype.String8).StringOrNull(validText(string(m.ReplyTo)))
	if correlation := m.Field(message.CorrelationIDField); correlation.IsNull() {
		w = w.Null()
	} else {
		w = message.AppendAMQPID(w, validText(correlation.String()))
	}
	w = appendField(w, m, message.ContentTypeField, amqptype.Symbol8)
	w = appendField(w, m, message.ContentEncodingField, amqptype.Symbol8)
	w = appendTime(appendTime(w, m.Expires), m.Timestamp).StringOrNull(validText(m.Group))
	if text := m.Field(message.GroupSequenceField).String(); text != "" {
		if sequence, err := strconv.ParseInt(text, 10, 64); err == nil {
			w = w.Uint(uint32(sequence))
		}
	}
	return w.Composite(start, amqptype.Properties)
}

func appendField(w amqptype.Writer, m *message.Message, f message.Field, code amqptype.Code) amqptype.Writer {
	value := m.Field(f)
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
		if !noted || !replaced(d, name) {
			w = appendText(appendText(w, name), value.String())
		}
	}
	w = appendImplied(w, d)
	if len(w) == start {
		return w[:before]
	}
	return w.Map(start)
}

func appendMap(w amqptype.Writer, entries advisory.Map) amqptype.Writer {
	start := len(w)
	for _, entry := range entries {
		w = appendText(w, entry.Key)
		switch value := entry.Value.(type) {
		case string:
			w = appendText(w, value)
		case int64:
			w = w.Long(value)
		case int32:
			w = w.Int(value)
		case float64:
			w = w.Double(value)
		case bool:
			w = w.Bool(value)
		default:
			w = w.Null()
		}
	}
	return w.Map(start)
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
