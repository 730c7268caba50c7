package policy

import (
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// Rules is how one destination behaves, once every policy that covers it has had its say.
type Rules struct {
	// Limits on a queue, or on each subscription queue of a topic. Zero is none.
	MaxLength, MaxBytes int64
	Overflow            Overflow

	link.Redelivery
	DeadLetterQueue message.Address

	// DuplicateWindow is how many of the last duplicate keys the destination remembers.
	DuplicateWindow int
	// Declare says that the destination always exists.
	Declare bool
	// Forward copies what is sent to the destination to others. With ForwardOnly, the destination keeps no copy itself.
	Forward     *Forwarding
	ForwardOnly bool
	// Mirror copies each message of a queue to the topic VirtualTopic.Mirror.<queue>.
	Mirror bool
	// Together names a set of queues and topics that are placed on one shard.
	Together string
	// RemoveIdleAfter removes a destination that has been empty and unused for so long. Zero is never.
	RemoveIdleAfter time.Duration
	// TimeZone is that of the cron lines of its messages, whichever node leads. Nil is UTC.
	TimeZone *time.Location

	// Retain is how many of a topic's last messages are kept for retroactive subscribers.
	Retain int
	// A plain topic subscriber with more than MaxPendingBytes waiting is closed, or loses its oldest.
	MaxPendingBytes int64
	DropForSlow     bool

	// Untraced keeps the destination's messages out of the trace, and TraceHeaders names the headers that it has in clear.
	Untraced     bool
	TraceHeaders []string

	// Advisories that fire for every message, and so are off unless asked for.
	AdviseDelivered, AdviseConsumed, AdviseNoConsumer bool
}

// Overflow is what a full queue does with another message.
type Overflow string

// The choices for a full queue.
const (
	Block      Overflow = "block"
	Reject     Overflow = "reject"
	DropOldest Overflow = "drop-oldest"
)
