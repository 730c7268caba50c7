// Package trace is the model of a message's way through the broker: its steps, the digests by which it is found, the
// batches in which steps travel, and the meter that sheds them when they are too many.
//
// Nothing here holds a body, nor a header's value unless a policy has named that header.
package trace

import "github.com/sluicemq/sluice/engine/message"

// Topic carries the batches. Only a subscription that names it gets them, and there are no steps while it has none.
const Topic = message.Address(message.Topic) + message.AdvisoryPrefix + "Trace"

// Event is what happened to a message. Events are stored in batches, so a new one goes last.
type Event uint8

// The events. Those from Failed on are failures, which are shed last.
const (
	Sent Event = iota + 1
	Staged
	Scheduled
	Delivered
	Acknowledged
	Returned
	Failed
	Expired
	DeadLettered
	Moved
	Replayed
	Purged
	Dropped
	Duplicate
)

var eventNames = [...]string{"", "sent", "staged", "scheduled", "delivered", "acknowledged", "returned", "failed", "expired",
	"dead_lettered", "moved", "replayed", "purged", "dropped", "duplicate"}

func (e Event) String() string { return eventNames[e] }

// Number stands for a message in all its steps, and for its copies too. Zero is none. One producer's messages have
// consecutive numbers, which take little room.
type Number uint64

// Everything is the number in a step that befell all the messages of a place, as when a queue is deleted.
const Everything Number = 0

// NumberOf returns the number of the message with an id.
func NumberOf(id message.ID) Number {
	const spread = 0x9e3779b97f4a7c15 // An imported message may have any origin, such as 1 or 2.
	return Number(uint64(id.Origin)*spread + id.Number)
}

// Place is where a message is: a destination, or one subscription to a topic.
type Place struct{ Destination, Subscription string }

// Actor is the client or the operator that caused a step.
type Actor struct{ ConnectionID, ClientID, User, Peer string }

// Step is one thing that happened to a message.
type Step struct {
	Time    int64 // in Unix milliseconds
	Message Number
	Event   Event
	// Place and Actor are what Writer.Place and Writer.Actor have returned, or zero for none.
	Place, Actor int
	// Other is where a copy that is Sent comes from, or else where the message goes to.
	Other  string
	Reason string
}

// Gap is a time in which steps may be missing: those of one destination, or of all if that is empty.
type Gap struct {
	Began, Ended int64
	Destination  string
	Reason       string
}
