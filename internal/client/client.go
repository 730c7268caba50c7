// Package client is the client that Sluice's own commands use to reach any broker, over STOMP, AMQP 1.0 or OpenWire.
//
// Whatever the protocol, headers have their STOMP names, and a destination is a queue's name or has a prefix such as
// /topic/ or topic://. A send counts as confirmed only when the broker has said so. A refusal that no caller waits for
// ends the connection, and becomes its error.
//
// A message has two forms. Headers and Body suit programs that make or read simple messages. Model is the broker's own
// form, with every type of body and property, and suits programs that pass messages on.
package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/sluicemq/sluice/engine/message"
)

// Message is a message that is sent or received.
type Message struct {
	// Headers holds the standard headers and the properties. A value is a string unless the protocol has types.
	Headers map[string]any
	// Body is sent as text if it is valid UTF-8, and otherwise as bytes.
	Body []byte

	// Model takes the place of Headers, Body, Persistent, Priority and TTL. A Whole subscription sets it, unless it sets
	// Fault, which says why the message cannot be had whole. ID goes with it, and is empty if the message has none.
	Model *message.Message
	ID    string
	Fault error
	// Stored sends the Model exactly as it is, with its id and its death, if the connection HasStoredForm.
	Stored bool
	// Returning says that the broker may have had a message with this ID before.
	Returning bool

	// These apply to a message that is sent.
	To         string
	Persistent bool
	Priority   *uint8 // Nil leaves it at the default.
	TTL        time.Duration

	// These are set in a message that was received.
	Subscription *Subscription
	Failures     int // It counts the earlier deliveries that failed, where the protocol tells that.
	// Fresh is set in a Model if the broker says that it has never delivered the message before.
	Fresh bool
	// Place tells a Model from the other messages of its queue, and is the same when it is delivered again. It is zero
	// if the broker offers no such thing.
	Place uint64
	// End marks the end of what a browser finds. It is no message, and is not acknowledged.
	End bool
	tag any // The protocol needs it to acknowledge the message.
}

// Get returns a header as text, or "" if the message has no such header.
func (m *Message) Get(name string) string {
	switch value := m.Headers[name].(type) {
	case nil:
		return ""
	case string:
		return value
	default:
		return fmt.Sprint(value)
	}
}

func (m *Message) priority() uint8 {
	if m.Priority == nil {
		return message.DefaultPriority
	}
	return *m.Priority
}

// AckMode says how the messages of a subscription are acknowledged.
type AckMode int

// The modes of acknowledgement.
const (
	AckEach       AckMode = iota // Ack covers the messages that it is given.
	AckCumulative                // Ack also covers all the earlier messages. AMQP does not have this mode.
	AckAuto                      // A message is acknowledged when it arrives. AMQP does not have this mode.
)

// Subscription says what to consume, and how.
type Subscription struct {
	ID             string // It is unique within the connection.
	From, Selector string
	Ack            AckMode
	// Prefetch is how many messages may be unacknowledged.
	Prefetch int
	// Limit, unless it is zero, is how many messages the caller will take. The client then keeps the broker from
	// sending many more, which would go back marked as redelivered.
	Limit int
	// SizeOnly keeps nothing of a message but the headers destination and content-length.
	SizeOnly bool
	// Whole gives each message a Model.
	Whole bool
	// Stored makes that Model exactly what the broker has, if the connection HasStoredForm.
	Stored bool
	// Browse lists a queue without consuming it. Acknowledgements only make room for more.
	Browse bool
	// Name names a durable subscription of the connection's client id. A broker empties one that has another topic,
	// selector or NoLocal.
	Name    string
	NoLocal bool
	// Deliver, if it is set, takes the messages in place of Receive. The connection is not read until it returns.
	Deliver func(*Message)

	// Transformation names the syntax in which objects and maps are to be written, as in STOMP.
	Transformation string
	// Durable names a durable subscription on Sluice that belongs to no client id, and has one reader at a time.
	Durable string
	// MarkReplayEnd asks Sluice for a message that follows the advisories which it replays.
	MarkReplayEnd bool

	handle    any // The protocol knows the subscription by it.
	arrived   int // The reader counts the messages.
	acked     int
	lastTaken any // It is the tag of the latest message that Receive has returned.
}

// Product is a kind of broker.
type Product string

// The products that the client can tell apart.
const (
	Sluice   Product = "Sluice"
	Artemis  Product = "Artemis"
	RabbitMQ Product = "RabbitMQ"
	ActiveMQ Product = "ActiveMQ"
	Unknown  Product = "the broker"
)

// productOf reads what a broker calls itself. Sluice and Artemis also mention others, so the order matters.
func productOf(name string) Product {
	for _, p := range [...]Product{Sluice, Artemis, RabbitMQ, ActiveMQ} {
		if strings.Contains(strings.ToLower(name), strings.ToLower(string(p))) {
			return p
		}
	}
	return Unknown
}

// Confirm waits until the broker has confirmed one message, or has refused it.
type Confirm func(context.Context) error

// protocol translates a connection's calls for one wire protocol. It hands the messages that arrive to Conn.deliver,
// and the reason for the connection's end to Conn.fail.
type protocol interface {
	// send and subscribe return no Confirm unless one is asked for.
	send(m *Message, confirmed bool) (Confirm, error)
	subscribe(s *Subscription, confirmed bool) (Confirm, error)
	// unsubscribe also deletes a durable subscription if forget is set.
	unsubscribe(s *Subscription, forget bool) Confirm
	declare(ctx context.Context, queue string) error
	// barrier is confirmed once the broker has acted on all that came before.
	barrier() Confirm
	ack([]*Message) error
	// nack asks for another delivery if the reason is empty, and otherwise rejects the message.
	nack(m *Message, reason string) error
	// disconnect returns once the broker has acted on all that came before, or the connection has ended.
	disconnect() error
}

var errRefusal = errors.New("the broker says")

// IsRefusal reports whether an error is something that a broker has said, rather than a failure to reach it.
func IsRefusal(err error) bool { return errors.Is(err, errRefusal) }

// Refusal makes an error of what a broker has said, without the control characters that could steer a terminal.
func Refusal(reason string) error {
	return fmt.Errorf("%w: %.1000s", errRefusal, strings.Join(strings.FieldsFunc(reason, unicode.IsControl), " "))
}

// respell replaces the first prefix that a destination has. Each pair is an old prefix and a new one.
func respell(destination string, pairs ...string) string {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if name, found := strings.CutPrefix(destination, pairs[0]); found {
			return pairs[1] + name
		}
	}
	return destination
}
