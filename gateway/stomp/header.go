package stomp

import (
	"strings"

	"github.com/sluicemq/sluice/engine/message"
)

// role is what a header of a message is for.
type role uint8

const (
	forUser   role = iota // passed on to the consumer
	forBroker             // only the broker's own may be shown to a consumer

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
	forGroup
	forDelay
	forPeriod
	forRepeat
	forCron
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
	case "reply-to":
		return forReplyTo
	case "JMSXGroupID":
		return forGroup
	case "AMQ_SCHEDULED_DELAY":
		return forDelay
	case "AMQ_SCHEDULED_PERIOD":
		return forPeriod
	case "AMQ_SCHEDULED_REPEAT":
		return forRepeat
	case "AMQ_SCHEDULED_CRON":
		return forCron
	case "", "message-id", "subscription", "ack", "redelivered", "delivery-count":
		return forBroker
	}
	if message.Reserved(name) || name == "browser" && strings.TrimSpace(value) == "end" {
		return forBroker
	}
	// Many clients trim names, so to them "content-length " would be the real thing.
	if trimmed := strings.TrimSpace(name); len(trimmed) < len(name) && roleOf(trimmed, value) != forUser {
		return forBroker
	}
	return forUser
}
