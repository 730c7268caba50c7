package link

import (
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
)

// Event is one thing that a leader tells an edge. Each Kind says which fields it uses.
type Event struct {
	ID          uint64
	Count       uint64
	Tag         Tag
	From        message.Address
	Data        []byte
	Kind        Kind
	Code        Code
	Redelivered bool
}

// Kind is the kind of an event.
type Kind uint8

const (
	// Welcome accepts an attachment. Data is a Broker, ID is the leader's term, and commands up to number Count are done.
	Welcome Kind = iota + 1
	// Expired refuses an edge that the leader has given up on.
	Expired
	// Done says that commands up to number Count have been acted on and committed, except as Behind has just said.
	// ID is the leader's term.
	Done
	// Behind makes an exception to the next Done or Welcome, and to that one only: the commands from connection ID
	// with number Count and above are not done.
	Behind
	// Acted says that connection ID need not wait for its commands up to number Count. Data is the result of that one,
	// and the others have none that the edge has yet to hear. See "Early answers".
	Acted
	// Answer belongs to command number Count. It has a Code and the explanation in Data, or no Code and a
	// result in Data.
	Answer
	// Changed has the Broker in Data, which is no longer as Welcome described it.
	Changed
	// Parting says that the leader is stepping down, and has not acted on any command that is not done.
	Parting
	// Fence asks the edge for Fenced, once it has taken all the events before it.
	Fence
	// Deliver hands the encoded message in Data to consumer ID, which now holds Tag. Count is the number of
	// earlier deliveries that count. From is the destination, where that is not the message's To. A
	// browser holds nothing, and its deliveries are not settled. For Feed, Count is 1 if the message is to be traced.
	Deliver
	// Drained answers Drain for consumer ID.
	Drained
	// Browsed tells browser ID, once, that it has seen the whole queue.
	Browsed
	// Unblocked tells producer ID, or transaction ID, that there may be room for Count messages.
	Unblocked
	// Fetched answers Fetch ID with the chunk at position Count in Data, or with NotFound.
	Fetched
	// Cancelled says that consumer ID has lost its source, with a Code and the explanation in Data. The
	// edge tells the client and unsubscribes.
	Cancelled
	// Elsewhere tells consumer ID to subscribe on shard Count too, or producer ID to locate its targets again.
	// It may be repeated. A Tag.Key says how much of home's courier that shard must have had before the Subscribe.
	Elsewhere
	// Figures brings a Courier a part of the figures that it asked for in statistics request ID.
	Figures
	// Evicted says that an operator has closed connection ID, for the reason in Data. With the Code ClientIDInUse,
	// its client has connected again, and the edge treats the connection as lost.
	Evicted
	// Throttled passes a Throttle on to the edge of connection ID, with its Count.
	Throttled
	// Concluded says, with the Code Committed or RolledBack, how the XA branch of transaction ID has ended. An edge that
	// is not attached at that moment is not told.
	Concluded
)

// Code says why something was refused, so that each protocol can pick its own error.
type Code uint8

// The reasons for a refusal.
const (
	Invalid       Code = iota + 1 // a malformed name, selector, schedule or combination
	NotFound                      // a temporary destination or durable subscription that is not there
	Forbidden                     // a wrong login, a missing right, an advisory topic, or somebody else's temporary destination
	InUse                         // a durable subscription that has a consumer
	ClientIDInUse                 // a client id that another connection has
	OverLimit                     // a full queue that rejects, or a transaction that is too large
	Blocked                       // a full queue that blocks: see Send
	Unavailable                   // no leader, or the edge is shutting down; made by the edge
	RolledBack                    // an XA branch that has been rolled back, and so cannot be prepared or committed
	Committed                     // an XA branch that has been committed, and so cannot be rolled back
)

// Error is a refusal.
type Error struct {
	Code Code
	Text string
}

func (e *Error) Error() string { return e.Text }

// RolledBackFor says that a transaction was rolled back, and why. It says so once, even if the cause has said it already.
func RolledBackFor(cause string) string {
	const lead = "the transaction was rolled back"
	if strings.HasPrefix(cause, lead) {
		return cause
	}
	return lead + ": " + cause
}

// Errorf makes a refusal.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Text: fmt.Sprintf(format, args...)}
}
