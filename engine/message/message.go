// Package message is the one form that a message has between its producer's edge, the log and its
// consumer's edge: a small envelope that the engine reads, around the bytes that the producer sent.
// Whatever their Format, those bytes are read through one model: fields, typed properties and Content.
//
// An encoded message is immutable. Decode therefore copies nothing, and whatever outlives the
// message (an Address kept in a map, say) must be cloned.
package message

import (
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// Kind says what the content is.
type Kind uint8

const (
	// Text is a STOMP body without content-length, an AMQP string value or a JMS text message.
	Text Kind = iota + 1
	// Bytes is a STOMP body with content-length, AMQP data sections or a binary value, or a JMS bytes or object message.
	Bytes
	// Value is any other AMQP or OpenWire body: a map, a list, a number or nothing.
	Value
	// Advisory is an advisory's JSON, which an edge renders as each subscriber asked.
	Advisory
	// Map is a statistics reply in ActiveMQ's jms-map-json, rendered in the same way.
	Map
	// TextMap is a map in jms-map-json or jms-map-xml, as a STOMP producer wrote it.
	TextMap
)

const (
	// DefaultPriority is the priority of a message that names none.
	DefaultPriority = 4
	// MaxPriority is the highest priority. Edges clamp to it.
	MaxPriority = 9
	// ChunkSize is the longest Body, and the longest chunk of a body that is longer.
	ChunkSize = 512 << 10
)

// Message is a decoded envelope. Times are Unix milliseconds, and zero means none.
type Message struct {
	ID         ID
	Timestamp  int64
	Expires    int64
	Format     Format
	Kind       Kind
	Priority   uint8
	Persistent bool
	EndsGroup  bool    // the group's next message may go to another consumer
	To         Address // of a composite, one member
	SentTo     Address // what the producer named instead, if that was a composite or this is a Listed copy
	ReplyTo    Address // anything that is no address of ours is kept as it was written
	Group      string
	Head       []byte
	Body       []byte // empty when the body is in Chunks
	// ContentLength is the length of a Text or Bytes content without AMQP's section framing. Only the
	// AMQP format sets it.
	ContentLength int64

	// Key and Recipient matter only to the leader that the message is sent to.
	Key       Key
	Recipient *Recipient
	hiddenKey bool // Obey has seen a HiddenKey.

	Chunks   []Chunk // written by the leader
	Schedule *Schedule
	Death    *Death

	// Returns is how often a queue has had the message back. It is not stored: the leader sets it for selectors.
	Returns uint32
}

// ID identifies a message. Origin is the connection that sent it, which is what no-local compares.
type ID struct {
	Origin ConnectionID
	Number uint64
}

// Append appends the id as clients see it.
func (id ID) Append(dst []byte) []byte {
	return strconv.AppendUint(append(id.Origin.Append(dst), ':'), id.Number, 10)
}

func (id ID) String() string { return string(id.Append(nil)) }

// ParseID undoes String. The result is zero for any other text.
func ParseID(text string) ID {
	rest, isID := strings.CutPrefix(text, idPrefix)
	hex, decimal, _ := strings.Cut(rest, ":")
	if !isID || len(hex) != 16 {
		return ID{}
	}
	origin, originErr := strconv.ParseUint(hex, 16, 64)
	number, numberErr := strconv.ParseUint(decimal, 10, 64)
	if originErr != nil || numberErr != nil {
		return ID{}
	}
	return ID{Origin: ConnectionID(origin), Number: number}
}

// ConnectionID is a random number that an edge gives to a connection.
type ConnectionID uint64

// Append appends the id as clients see it.
func (id ConnectionID) Append(dst []byte) []byte {
	const digits = "0123456789abcdef"
	text := [19]byte{'I', 'D', ':'}
	for i := len(text) - 1; i >= 3; i, id = i-1, id>>4 {
		text[i] = digits[id&15]
	}
	return append(dst, text[:]...)
}

func (id ConnectionID) String() string { return string(id.Append(nil)) }

// Chunk is one piece of a long body. An edge fetches it from the leader when it is due to be written.
type Chunk struct {
	Pos uint64
	Len uint32
}

// Schedule delays or repeats a message.
type Schedule struct {
	At     int64  // not before this time; in a Listed copy, when the job is next due
	Delay  int64  // milliseconds after the leader took it, or after each cron match
	Period int64  // milliseconds between repeats
	Repeat int64  // further copies; -1 repeats for ever
	Cron   string // five fields
	// The leader writes the rest. A message that has a Job has been through the scheduler.
	Job   ID
	Fired int64 // copies made so far, or Listed
}

// Listed marks a copy that shows a job to somebody who asked the scheduler for it.
const Listed = -1

// ScheduledDue is the property in which such a copy says when its job is next due.
const ScheduledDue = "sluiceDue"

// IsListed reports whether the message is such a copy.
func (m *Message) IsListed() bool { return m.Schedule != nil && m.Schedule.Fired == Listed }

// Properties yields a Listed job's schedule under the names that set it, and when it is next due.
func (s *Schedule) Properties(yield func(name string, value Scalar) bool) {
	numbers := [...]int64{s.Delay, s.Period, s.Repeat, s.At}
	for i, name := range [...]string{ScheduledDelay, ScheduledPeriod, ScheduledRepeat, ScheduledDue} {
		if numbers[i] != 0 && !yield(name, IntScalar(numbers[i])) {
			return
		}
	}
	if s.Cron != "" {
		yield(ScheduledCron, StringScalar(s.Cron))
	}
}

func (s *Schedule) property(name string) Scalar {
	for key, value := range s.Properties {
		if key == name {
			return value
		}
	}
	return Scalar{}
}

// Death records why a message is a dead letter.
type Death struct {
	Origin  Address
	Reason  string
	Time    int64
	Expires int64 // what the message's own Expires was
	// Subscription is the durable one that a topic's message has left, or nil.
	Subscription *Recipient
}

// Rank is the priority by which the message is queued. Some AMQP libraries, such as go-amqp, write priority 0 unless
// the program names another, so an AMQP message ranks that low only if a JMS client, which means it, has sent it.
func (m *Message) Rank() uint8 {
	if m.Priority == 0 && m.Format == AMQP && m.AMQPSection(amqptype.MessageAnnotations).Lookup(JMSTypeAnnotation).Code == amqptype.Null {
		return DefaultPriority
	}
	return m.Priority
}

// BodyLen is the length of the body as stored, in Body or in Chunks.
func (m *Message) BodyLen() int64 {
	n := int64(len(m.Body))
	for _, c := range m.Chunks {
		n += int64(c.Len)
	}
	return n
}
