package advisory

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Event is a received advisory.
type Event struct {
	Kind Kind
	// Body is nil if it could not be read, and for NoConsumer, whose body is a user's message.
	Body Body
	// Destination is what the event is about, from the body or else from the topic's name.
	Destination string
	// Raw is the body as received, less any password and any user's content or headers.
	Raw []byte

	// Only Sluice sends the rest.
	Time         time.Time
	Sequence     uint64
	Node         string
	Peer         string
	Protocol     string
	CloseReason  string
	FailureCause string
	Replay       bool
}

// Kind says what happened.
type Kind string

// The kinds of event.
const (
	ConnectionOpened    Kind = "connection_opened"
	ConnectionClosed    Kind = "connection_closed"
	DestinationCreated  Kind = "destination_created"
	DestinationRemoved  Kind = "destination_removed"
	ConsumerAdded       Kind = "consumer_added"
	ConsumerRemoved     Kind = "consumer_removed"
	SubscriptionRemoved Kind = "subscription_removed"
	ProducerAdded       Kind = "producer_added"
	ProducerRemoved     Kind = "producer_removed"
	BrokerStarted       Kind = "broker_started"
	MessageDeadLettered Kind = "message_dead_lettered"
	NoConsumerFound     Kind = "no_consumer"
	Alert               Kind = "alert"
	ReplayEnded         Kind = "replay_ended"
	Unknown             Kind = "unknown"
)

// familyKinds has the families whose topic alone says what happened.
var familyKinds = map[Family]Kind{
	Expired:          "message_expired",
	MessageDLQd:      MessageDeadLettered,
	MessageDelivered: "message_delivered",
	MessageConsumed:  "message_consumed",
	MessageDiscarded: "message_discarded",
	NoConsumer:       NoConsumerFound,
	SlowConsumer:     "slow_consumer",
	FastProducer:     "fast_producer",
	Full:             "full",
	"MasterBroker":   BrokerStarted,
	"Alert":          Alert,
	"Audit":          Audited,
}

// Decode reads a STOMP MESSAGE from an advisory topic. header returns "" for a header that is missing.
// With an error, the event still holds all that the topic and headers tell.
func Decode(header func(name string) string, body []byte) (Event, error) {
	family, about := splitTopic(header("destination"))
	event := readHeaders(header)
	event.Kind, event.Destination = Unknown, about
	if kind, ok := familyKinds[family]; ok {
		event.Kind = kind
	}
	if header(HeaderReplayEnd) == "true" {
		event.Kind = ReplayEnded
		return event, nil
	}
	if family == NoConsumer {
		return event, nil
	}
	root, err := parse(body)
	if err != nil {
		if !mentionsPrivate(body) {
			event.Raw = body
		}
		return event, fmt.Errorf("unreadable advisory on %.200q: %w", header("destination"), err)
	}
	event.Raw = redact(root, body)
	event.Body = readBody(root)
	kind, about := describe(event.Body)
	if event.Kind == Unknown {
		event.Kind = kind
	}
	if about != "" {
		event.Destination = about
	}
	return event, nil
}

func readHeaders(header func(string) string) Event {
	event := Event{
		Node: header(HeaderNode), Peer: header(HeaderPeer), Protocol: header(HeaderProtocol),
		CloseReason: header(HeaderCloseReason), FailureCause: header(HeaderFailureCause), Replay: header(HeaderReplay) == "true",
	}
	event.Sequence, _ = strconv.ParseUint(header(HeaderSequence), 10, 64)
	if ms, err := strconv.ParseInt(header(HeaderTime), 10, 64); err == nil && ms > 0 {
		event.Time = time.UnixMilli(ms)
	}
	return event
}

// splitTopic undoes Family.Topic.
func splitTopic(topic string) (family Family, about string) {
	_, suffix, _ := strings.Cut(topic, Prefix)
	first, rest, _ := strings.Cut(suffix, ".")
	kind, name, _ := strings.Cut(rest, ".")
	return Family(first), joinDestination(kind, strings.ReplaceAll(name, "&sbquo;", ","))
}

// describe tells what a body means on a topic that reports both comings and goings.
func describe(body Body) (kind Kind, about string) {
	switch b := body.(type) {
	case ConnectionInfo:
		return ConnectionOpened, ""
	case DestinationInfo:
		if b.Removed {
			return DestinationRemoved, b.Destination
		}
		return DestinationCreated, b.Destination
	case ConsumerInfo:
		return ConsumerAdded, b.Destination
	case ProducerInfo:
		return ProducerAdded, b.Destination
	case RemoveSubscriptionInfo:
		return SubscriptionRemoved, ""
	case LoginInfo:
		return LoginFailed, ""
	case ProfileInfo:
		return b.Event, ""
	case Message:
		return Unknown, b.Destination
	case RemoveInfo:
		switch b.Class {
		case ConnectionClass:
			return ConnectionClosed, ""
		case ConsumerClass:
			return ConsumerRemoved, ""
		case ProducerClass:
			return ProducerRemoved, ""
		}
	}
	return Unknown, ""
}

// privateFields can hold a password, or a user's content or headers.
var privateFields = []string{"password", "content", "text", "properties", "marshalledProperties", "networkProperties",
	"correlationId", "groupID", "type"}

// mentionsPrivate judges a body that cannot be taken apart.
func mentionsPrivate(body []byte) bool {
	text := string(body)
	return slices.ContainsFunc(privateFields, func(field string) bool {
		return strings.Contains(text, `"`+field+`"`) || strings.Contains(text, "<"+field)
	})
}

// redact returns body itself if root, its parsed form, holds nothing private.
func redact(root element, body []byte) []byte {
	private := func(field element) bool {
		return (field.text != "" || len(field.children) > 0) && slices.Contains(privateFields, field.name)
	}
	if !slices.ContainsFunc(root.children, private) {
		return body
	}
	root.children = slices.DeleteFunc(slices.Clone(root.children), private)
	return root.json()
}
