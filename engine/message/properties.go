package message

import (
	"slices"
	"strings"
	"sync"

	"github.com/sluicemq/sluice/engine/packed"
)

// Field is something that the protocols have a place for, but the envelope does not.
type Field uint8

// The fields. In AMQP, TypeField is the subject.
const (
	CorrelationIDField Field = iota
	TypeField
	ContentTypeField
	ContentEncodingField
	GroupSequenceField
)

var fieldHeaders = [...]string{"correlation-id", "type", "content-type", "content-encoding", "JMSXGroupSeq"}

// Fields lists every Field.
var Fields = [...]Field{CorrelationIDField, TypeField, ContentTypeField, ContentEncodingField, GroupSequenceField}

// Header is the field's name in a Lines head.
func (f Field) Header() string { return fieldHeaders[f] }

// FieldOf finds the field that a header stands for.
func FieldOf(header string) (Field, bool) {
	i := slices.Index(fieldHeaders[:], header)
	return Field(i), i >= 0
}

// JMSFieldOf finds the field that JMS has a name of its own for. Producers may set a field by that name too.
func JMSFieldOf(name string) (Field, bool) {
	switch name {
	case "JMSCorrelationID":
		return CorrelationIDField, true
	case "JMSType":
		return TypeField, true
	}
	return GroupSequenceField, name == "JMSXGroupSeq"
}

// The properties that a Death or a Schedule implies.
const (
	OriginalDestination = "original-destination" // an Address, which STOMP spells in its own way
	OriginalExpiration  = "originalExpiration"
	DeathCause          = "dlqDeliveryFailureCause"
	DeathTime           = "dlqTime"
	ScheduledJobID      = "scheduledJobId"
)

var impliedNames = [...]string{OriginalDestination, OriginalExpiration, DeathCause, DeathTime, ScheduledJobID}

// Reserved reports whether the broker may give a message a property of this name, which then hides the producer's.
func Reserved(name string) bool { return slices.Contains(impliedNames[:], name) }

// Implied yields the properties that the broker adds to a dead letter or a scheduled message.
func (m *Message) Implied(yield func(name string, value Scalar) bool) {
	if m.Death == nil && m.Schedule == nil {
		return
	}
	for _, name := range impliedNames {
		if value := m.implied(name, nil); !value.IsNull() && !yield(name, value) {
			return
		}
	}
}

func (m *Message) implied(name string, scratch *Scratch) Scalar {
	if s := m.Schedule; name == ScheduledJobID && s != nil && s.Job != (ID{}) {
		return scratch.id(s.Job)
	}
	if d := m.Death; d != nil {
		switch name {
		case OriginalDestination:
			return StringScalar(string(d.Origin))
		case OriginalExpiration:
			return IntScalar(d.Expires)
		case DeathCause:
			return StringScalar(d.Reason)
		case DeathTime:
			return IntScalar(d.Time)
		}
	}
	return Scalar{}
}

// ClaimsDeath reports whether a message has the properties of a dead letter. ActiveMQ gives no cause after a STOMP NACK.
func (m *Message) ClaimsDeath() bool {
	return !m.Property(DeathCause).IsNull() || !m.Property(OriginalExpiration).IsNull()
}

// Origin is where a dead letter came from, or empty. One that died on another broker says so itself.
func (m *Message) Origin() Address {
	if m.Death != nil {
		return m.Death.Origin
	}
	named := m.Property(OriginalDestination)
	origin := Address(named.String())
	if name, isQueue := strings.CutPrefix(string(origin), "/queue/"); isQueue {
		origin = Queue.Address(name)
	}
	if named.IsNull() && m.Format == OpenWire {
		origin = m.OpenWireHead().Original
	}
	if origin.Check() != nil || !origin.CanBeDeclared() {
		return ""
	}
	return origin.Clone()
}

// TypeHeader names for Property what STOMP shows as type: an AMQP subject, or else the property of that name, which
// for JMS is just a property.
const TypeHeader = "type:"

// Property is the value that a selector sees under a name: a JMS header, an implied property or one of
// the user's. It is null if there is none.
func (m *Message) Property(name string) Scalar { return (*Scratch)(nil).Property(m, name) }

// Scratch holds the few values that must be spelled out before they can be read, such as ids and escaped
// headers, so that looking them up allocates nothing. The zero value is ready, and nil uses the heap.
type Scratch struct{ buffer *[]byte }

var scratchBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Property is Message.Property, with a value that is valid until Release.
func (s *Scratch) Property(m *Message, name string) Scalar {
	switch name {
	case "JMSPriority":
		return IntScalar(int64(m.Priority))
	case "JMSTimestamp":
		return IntScalar(m.Timestamp)
	case "JMSExpiration":
		return IntScalar(m.Expires)
	case "JMSDeliveryMode":
		if m.Persistent {
			return StringScalar("PERSISTENT")
		}
		return StringScalar("NON_PERSISTENT")
	case "JMSDestination":
		return StringScalar(string(m.To))
	case "JMSReplyTo":
		return optional(string(m.ReplyTo))
	case "JMSXGroupID":
		return optional(m.Group)
	case "JMSXGroupSeq", "JMSType", "JMSCorrelationID":
		field, _ := JMSFieldOf(name)
		return m.field(field, s)
	case TypeHeader:
		if value := m.field(TypeField, s); !value.IsNull() {
			return value
		}
		name = TypeField.Header()
	case UserID:
		return m.User()
	case "JMSRedelivered":
		return BoolScalar(m.Returns > 0)
	case "JMSXDeliveryCount":
		return IntScalar(int64(m.Returns) + 1)
	case "JMSMessageID":
		return s.messageID(m)
	case OriginalDestination, OriginalExpiration, DeathCause, DeathTime, ScheduledJobID:
		if value := m.implied(name, s); !value.IsNull() {
			return value
		}
	case ScheduledDelay, ScheduledPeriod, ScheduledRepeat, ScheduledCron, ScheduledDue:
		if m.IsListed() {
			return m.Schedule.property(name)
		}
	}
	if m.Format == Lines { // which keeps its fields among its properties
		return m.linesProperty(name, s)
	}
	if f, isField := FieldOf(name); isField && f != TypeField { // under the name that a STOMP consumer sees
		if value := m.field(f, s); !value.IsNull() {
			return value
		}
	}
	return m.property(name, s)
}

// Release ends the life of the values that s has returned.
func (s *Scratch) Release() {
	if s.buffer != nil {
		*s.buffer = (*s.buffer)[:0]
		scratchBuffers.Put(s.buffer)
		s.buffer = nil
	}
}

func (s *Scratch) messageID(m *Message) Scalar {
	if chosen := m.ChosenID(); !chosen.IsNull() {
		return chosen
	}
	return s.id(m.ID)
}

func (s *Scratch) id(id ID) Scalar {
	const longest = len("ID:0123456789abcdef:18446744073709551615")
	return StringScalar(s.keep(id.Append(s.room(longest))))
}

// room returns an empty slice to which n bytes can be appended and then given to keep.
func (s *Scratch) room(n int) []byte {
	if s == nil {
		return make([]byte, 0, n)
	}
	if s.buffer == nil {
		s.buffer = scratchBuffers.Get().(*[]byte)
	}
	*s.buffer = slices.Grow(*s.buffer, n)
	return (*s.buffer)[len(*s.buffer):]
}

func (s *Scratch) keep(text []byte) string {
	if s != nil {
		*s.buffer = (*s.buffer)[:len(*s.buffer)+len(text)]
	}
	return packed.Text(text)
}

func optional(text string) Scalar {
	if text == "" {
		return Scalar{}
	}
	return StringScalar(text)
}
