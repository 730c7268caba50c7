package stomp

import (
	"strings"

	"github.com/sluicemq/sluice/engine/message"
)

// role is what a header of a message is for.
type role uint8

const (
	forUser      role = iota // passed on to the consumer
	forBroker                // only the broker's own may be shown to a consumer
	forDirective             // see message.Directive
	forField                 // a field under its JMS name
	forHint                  // passed on, and obeyed as well

	forDestination
	forReceipt
	forTransaction
	forLength
	forBodyType
	forPersistent
	forPriority
	forExpires
	forTimestamp
	forReplyTo
	forStored
	roles
)

// roleOf is a switch because that is several times faster than a map.
func roleOf(name, value string) role {
	switch name {
	case "destination":
		return forDestination
	case "receipt":
		return forReceipt
	case "transaction":
		return forTransaction
	case "content-length":
		return forLength
	case "amq-msg-type":
		return forBodyType
	case "persistent":
		return forPersistent
	case "priority":
		return forPriority
	case "expires":
		return forExpires
	case "timestamp":
		return forTimestamp
	case "reply-to", "JMSReplyTo":
		return forReplyTo
	case StoredHeader:
		return forStored
	case "JMSCorrelationID", "JMSType":
		return forField
	case "expiration", "destination-type", "JMSXGroupSeq", message.DuplicateKey:
		return forHint
	case "", "message-id", "subscription", "ack", "redelivered", "delivery-count",
		"JMSRedelivered", "JMSXDeliveryCount", message.UserID, message.ScheduledJobID:
		return forBroker
	}
	if message.DirectiveOf(name) != 0 {
		return forDirective
	}
	if name == "browser" && strings.TrimSpace(value) == "end" {
		return forBroker
	}
	// Many clients trim names, so to them "content-length " would be the real thing.
	if trimmed := strings.TrimSpace(name); len(trimmed) < len(name) && (!roleOf(trimmed, value).passesOn() || message.Reserved(trimmed)) {
		return forBroker
	}
	return forUser
}

func (r role) passesOn() bool { return r == forUser || r == forHint }
