package openwire

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/jmstype"
	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

// converter turns the messages of other protocols, and the broker's own, into OpenWire messages for one consumer.
type converter struct {
	limit int64 // of an inflated body
	// java is set for Java's client, which writes the strings of a map in modified UTF-8 but reads them as plain UTF-8.
	java bool

	source message.Content
	// prefix and converted are the content of the message under way, unless that is passed on piece by piece.
	prefix    []byte
	converted string
	inPieces  bool
}

// needsWhole reports whether a long message of another protocol has to be gathered before it can be converted. A text
// does, since its length in modified UTF-8 is written first.
func needsWhole(m *message.Message) bool {
	return m.Format != message.OpenWire && (!m.Streams() || m.MayBeText())
}

// begin fills in what the envelope does not say, and returns the length of the content, or -1 for null.
func (v *converter) begin(d *session.Delivery, out *frame.Message) (contentLen int64) {
	m := d.Message
	*v = converter{limit: v.limit, java: v.java}
	v.source.Open(m, v.limit)
	out.ID = foreignID(m)
	out.Producer = out.ID.Producer
	out.CorrelationID = m.Field(message.CorrelationIDField).String()
	out.JMSType = m.Field(message.TypeField).String()
	out.UserID = m.User().String()
	if sequence := m.Field(message.GroupSequenceField); !sequence.IsNull() {
		n, _ := sequence.Whole(math.MinInt32) // A STOMP header that is no number counts as none.
		out.GroupSequence = int32(min(n, math.MaxInt32))
	}
	if m.Kind == message.Advisory && describeEvent(m.Body, out) {
		contentLen = -1
	} else {
		out.Type, contentLen = v.convertBody(d)
	}
	out.Properties = v.properties(m)
	return contentLen
}

// content appends the converted form of the delivery's piece of the body.
func (v *converter) content(dst []byte, d *session.Delivery) []byte {
	if v.inPieces {
		dst = append(dst, v.source.Next(d.Body)...)
	} else {
		dst = append(append(dst, v.prefix...), v.converted...)
	}
	if d.Last {
		*v = converter{limit: v.limit, java: v.java}
	}
	return dst
}

// sequenceBits is how much of a message's number becomes its sequence number. Java's client keeps a bit for each
// number of a producer in order to find duplicates, so a great leap has to look like another producer.
const sequenceBits = 24

// foreignID gives a message an id that is shown as it is to the clients of every other protocol.
func foreignID(m *message.Message) frame.MessageID {
	return frame.MessageID{
		Text:     m.Property("JMSMessageID").String(),
		Producer: frame.ID{Connection: m.ID.Origin.String(), Session: -1, Value: int64(m.ID.Number>>sequenceBits) + 1},
		Sequence: int64(m.ID.Number & (1<<sequenceBits - 1)),
	}
}

// convertBody leaves a body that JMS cannot hold, such as a single number, as the bytes that its producer sent.
func (v *converter) convertBody(d *session.Delivery) (frame.Type, int64) {
	source := &v.source
	switch value := source.Value.(type) {
	case nil:
	case message.Entries:
		v.prefix = appendEntries(nil, value, v.java)
	case []any:
		if !slices.ContainsFunc(value, isNested) {
			v.prefix = appendItems(jmstype.Writer{}, value)
		}
	}
	if source.Value != nil && v.prefix == nil {
		source.OpenStored(d.Message)
	}
	switch {
	case source.Null || source.Class == message.EmptyClass:
		return frame.MessageType(source.Class), -1
	case source.Class == message.TextClass:
		v.converted = jmstype.Encode(packed.Text(source.Next(d.Body)))
		v.prefix = binary.BigEndian.AppendUint32(nil, uint32(len(v.converted)))
	case source.Value == nil:
		v.inPieces = true
		return frame.MessageType(source.Class), source.Len
	}
	return frame.MessageType(source.Class), int64(len(v.prefix) + len(v.converted))
}

// isNested reports whether an item is one that a stream message cannot hold.
func isNested(item any) bool {
	_, isFlat := message.JMSValue(item)
	return !isFlat
}

// properties converts the producer's properties, and the fields that JMS has no place for.
func (v *converter) properties(m *message.Message) []byte {
	list := propertyList{items: jmstype.Writer(nil).Count(0), plain: v.java}
	for name, value := range m.Properties {
		if m.Kind == message.Advisory {
			list.add(name, advisoryProperty(name, value))
		} else if !isReplaced(m, name) {
			list.add(name, value.Value())
		}
	}
	contentType := m.Field(message.ContentTypeField).Value()
	if contentType == nil && v.source.Encoding != "" {
		contentType = v.source.Encoding
	}
	list.add(m.Format.JMSProperty(message.ContentTypeField), contentType)
	list.add(m.Format.JMSProperty(message.ContentEncodingField), m.Field(message.ContentEncodingField).Value())
	list.addHistory(m)
	if list.count == 0 {
		return nil
	}
	binary.BigEndian.PutUint32(list.items, uint32(list.count))
	return list.items
}

// propertyList is encoded properties, with their number.
type propertyList struct {
	items jmstype.Writer
	count int
	plain bool // Strings are written in plain UTF-8.
}

// add passes over a nil value.
func (l *propertyList) add(name string, value any) {
	if value != nil {
		l.items = appendValue(l.items.Key(name), value, l.plain)
		l.count++
	}
}

// addHistory adds the properties that the broker gives to a dead letter or a scheduled message.
func (l *propertyList) addHistory(m *message.Message) {
	add := func(name string, value message.Scalar) bool {
		if name != message.OriginalDestination { // OpenWire has a field for it.
			l.add(name, value.Value())
		}
		return true
	}
	m.Implied(add)
	if m.IsListed() {
		m.Schedule.Properties(add)
	}
}

// isReplaced reports whether a producer's property is left out: the broker writes its own of that name, or has obeyed
// it and must not do so again if the consumer forwards the message.
func isReplaced(m *message.Message, name string) bool {
	return name == message.UserID || m.Death != nil && message.Reserved(name) ||
		m.Schedule != nil && (name == message.ScheduledJobID || message.DirectiveOf(name).Schedules())
}

// appendEntries appends a map without its code. Like the two functions below, it returns nil if JMS cannot hold a value.
func appendEntries(w jmstype.Writer, entries message.Entries, plain bool) jmstype.Writer {
	w = w.Count(len(entries))
	for _, entry := range entries {
		key, isString := entry.Key.(string)
		if !isString {
			return nil
		}
		w = appendValue(w.Key(key), entry.Value, plain)
		if w == nil {
			return nil
		}
	}
	return w
}

func appendItems(w jmstype.Writer, items []any) jmstype.Writer {
	for i := 0; i < len(items) && w != nil; i++ {
		w = appendValue(w, items[i], false)
	}
	return w
}

// appendValue writes a string as plain UTF-8 if plain is set, and otherwise as modified UTF-8.
func appendValue(w jmstype.Writer, value any, plain bool) jmstype.Writer {
	value, _ = message.JMSValue(value)
	switch v := value.(type) {
	case nil:
		return w.Code(jmstype.Null)
	case string:
		if plain {
			return w.Encoded(strings.ToValidUTF8(v, "\uFFFD"))
		}
		return w.String(v)
	case message.Char:
		if v > math.MaxUint16 {
			return appendValue(w, v.String(), plain)
		}
		return w.Int(jmstype.Char, int64(v))
	case []byte:
		return w.Bytes(v)
	case bool:
		return w.Bool(v)
	case int8:
		return w.Int(jmstype.Byte, int64(v))
	case int16:
		return w.Int(jmstype.Short, int64(v))
	case int32:
		return w.Int(jmstype.Int, int64(v))
	case int64:
		return w.Int(jmstype.Long, v)
	case float32:
		return w.Float(v)
	case float64:
		return w.Double(v)
	case message.Entries:
		return appendEntries(w.Code(jmstype.Map), v, false)
	case []any:
		return appendItems(w.Code(jmstype.List).Count(len(v)), v)
	}
	return nil
}
