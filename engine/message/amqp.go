package message

import (
	"fmt"
	"strconv"

	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// JMSTypeAnnotation is the message annotation by which JMS clients name the class of each message.
const JMSTypeAnnotation = "x-opt-jms-msg-type"

// RepeatAnnotations make a message repeat. Its copies are shown without them, so that passing one on repeats nothing.
var RepeatAnnotations = [...]string{"x-opt-delivery-period", "x-opt-delivery-repeat", "x-opt-delivery-cron"}

// The places of the fields in AMQP's properties section.
const (
	AMQPMessageID = iota
	AMQPUserID
	AMQPTo
	AMQPSubject
	AMQPReplyTo
	AMQPCorrelationID
	AMQPContentType
	AMQPContentEncoding
	AMQPExpiry
	AMQPCreationTime
	AMQPGroupID
	AMQPGroupSequence
	AMQPReplyToGroupID
	AMQPFields
)

var amqpFields = [...]int{
	TypeField: AMQPSubject, CorrelationIDField: AMQPCorrelationID, ContentTypeField: AMQPContentType,
	ContentEncodingField: AMQPContentEncoding, GroupSequenceField: AMQPGroupSequence,
}

// AMQPPlace is the field's place in the properties section.
func (f Field) AMQPPlace() int { return amqpFields[f] }

// AMQPSection is the content of one section of an AMQP Head, or null.
func (m *Message) AMQPSection(want amqptype.Descriptor) amqptype.Value {
	for r := amqptype.NewReader(m.Head); r.More(); {
		if section, content := r.Described(); section == want {
			return content
		}
	}
	return amqptype.Value{Code: amqptype.Null}
}

func (m *Message) amqpProperty(name string) Scalar {
	return ScalarOf(m.AMQPSection(amqptype.ApplicationProperties).Lookup(name))
}

func (m *Message) amqpProperties(yield func(string, Scalar) bool) {
	for r := m.AMQPSection(amqptype.ApplicationProperties).Items(); r.More(); {
		name, ok := r.Next().Text()
		if value := r.Next(); ok && !yield(name, ScalarOf(value)) {
			return
		}
	}
}

func (m *Message) amqpField(f Field) Scalar {
	value := m.AMQPField(amqpFields[f])
	switch n, isNumber := value.Uint(); {
	case f == CorrelationIDField:
		return idScalar(value)
	case f == GroupSequenceField && isNumber:
		return sizedInt(int64(int32(n)), 4) // JMS ends a group with -1
	}
	return ScalarOf(value)
}

// AMQPField is a field of the properties section. It is null in a message of another format.
func (m *Message) AMQPField(place int) amqptype.Value {
	if m.Format != AMQP {
		return amqptype.Value{Code: amqptype.Null}
	}
	fields := m.AMQPSection(amqptype.Properties).Items()
	for range place {
		fields.Next()
	}
	return fields.Next()
}

// ScalarOf spells out as text what a Scalar has no type for. Lists, maps and arrays are null.
func ScalarOf(v amqptype.Value) Scalar {
	_, v = v.Describe()
	if text, ok := v.Text(); ok {
		return StringScalar(text)
	}
	if n, ok := v.Int(); ok {
		return sizedInt(n, intSize(v.Code))
	}
	if b, ok := v.Bool(); ok {
		return BoolScalar(b)
	}
	if f, ok := v.Float(); ok {
		return sizedFloat(f, len(v.Data))
	}
	if n, ok := v.Uint(); ok {
		return HeaderScalar(strconv.FormatUint(n, 10))
	}
	if r, ok := v.Rune(); ok {
		return StringScalar(string(r))
	}
	if decimal, ok := v.Decimal(); ok {
		return HeaderScalar(decimal)
	}
	switch d := v.Data; {
	case v.Code == amqptype.UUID:
		return StringScalar(fmt.Sprintf("%x-%x-%x-%x-%x", d[:4], d[4:6], d[6:8], d[8:10], d[10:]))
	case v.Code.IsBinary():
		return hexScalar(d)
	}
	return Scalar{}
}

// intSize is the size of a type of integer, which may be more than that of its encoding.
func intSize(code amqptype.Code) int {
	switch code {
	case amqptype.Byte, amqptype.Ubyte:
		return 1
	case amqptype.Short, amqptype.Ushort:
		return 2
	case amqptype.SmallInt, amqptype.Int, amqptype.Uint0, amqptype.SmallUint, amqptype.Uint:
		return 4
	}
	return 8
}
