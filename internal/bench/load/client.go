// Package load is a STOMP, AMQP 1.0, OpenWire and NATS client made for load. It writes and reads in batches, and allocates
// nothing for a message. It promises to report every refusal, and to count a message as confirmed only if the broker said so.
//
// A connection has one goroutine of its own, which reads. One other goroutine, its owner, calls its methods.
package load

import (
	"time"
)

// Options say how all the senders and subscriptions of a connection behave.
type Options struct {
	Name     string        // It is unique to the connection, and with Durable it is the client id.
	Patience time.Duration // It is how long an answer may take while connecting, attaching and closing.
	Size     int           // It is the length of every body.

	Persistent bool
	Confirm    bool // Each send asks for a confirm.
	Transact   bool // Sends wait for Commit, which confirms them.
	Delay      time.Duration
	Marks      []Marks // Send chooses one of these for each message.

	Ack      bool
	Prefetch int
	Durable  bool // Subscriptions to topics outlast the connection.
	Discard  bool // Close deletes the durable subscriptions.

	// Deliver is given the messages of one read. They are acknowledged when it has returned, or with Transact by commits.
	Deliver func([]Delivery)
	// Fail, if there is one, is told what broke the connection.
	Fail func(error)
	// Wake is signalled whenever the broker has said something. The owner may bring its own, to share it with others.
	Wake Signal
}

// Marks are the headers that may differ between the messages of a sender. One that is zero is left out.
type Marks struct {
	Priority *uint8
	Group    string
	Part     string // It is the value of the property PartProperty.
}

// PartProperty is the name by which a selector finds Marks.Part.
const PartProperty = "part"

// delayProperty asks ActiveMQ or Sluice to hold a message back for so many milliseconds.
const delayProperty = "AMQ_SCHEDULED_DELAY"

// Subscription is what to consume.
type Subscription struct {
	Address, Selector string
}

// Delivery is a message. Its body is good only during the call that it is given to.
type Delivery struct {
	Subscription int // Subscriptions are numbered in the order in which they were made.
	Body         []byte
}

// Signal wakes one goroutine, now or when it next waits.
type Signal chan struct{}

// NewSignal makes a signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Sender sends to one address. Its methods are for use within Conn.Batch.
type Sender interface {
	// Ready reports whether the broker will take a message now.
	Ready() bool
	// Send sends a body that is in two parts, with Options.Marks[marks].
	Send(marks int, head, tail []byte)
	// Commit ends the transaction, which also acknowledges the connection's oldest delivery, if one waits for that.
	// The sender is not ready until the broker has answered.
	Commit()
	// Confirmed counts the messages that the broker has confirmed.
	Confirmed() int64
}

// protocol is the state of a conversation. It reads what it is given, and appends to its connection's output. It
// adds one to Conn.asked for each answer that the owner must wait for, and takes one off when that comes.
type protocol interface {
	greet()
	sender(address string) Sender
	subscribe(Subscription)
	leave()
	// consume acts on the whole frames of the input, and returns their length.
	consume(input []byte) (int, error)
}

// tally counts the confirms of a sender.
type tally struct {
	confirmed   int64
	uncommitted int64
	committing  bool
}

func (t *tally) Confirmed() int64 { return t.confirmed }

func (t *tally) onConfirm([]byte) { t.confirmed++ }

func (t *tally) onCommit([]byte) {
	t.confirmed += t.uncommitted
	t.uncommitted = 0
	t.committing = false
}

// answers holds what to do when each numbered request is answered, which may be in any order. Numbers wrap around.
type answers struct {
	first    uint32 // It is the number of waiting[0].
	waiting  []func(result []byte)
	answered int // So many at the start of waiting are nil.
}

func (a *answers) next() uint32 { return a.first + uint32(len(a.waiting)) }

// expect returns the request's number.
func (a *answers) expect(then func(result []byte)) uint32 {
	if a.answered > len(a.waiting)/2 {
		a.waiting = a.waiting[:copy(a.waiting, a.waiting[a.answered:])]
		a.first += uint32(a.answered)
		a.answered = 0
	}
	a.waiting = append(a.waiting, then)
	return a.next() - 1
}

// answer reports whether any request from first to last was waiting.
func (a *answers) answer(first, last uint32, result []byte) (found bool) {
	end := min(int(int32(last-a.first))+1, len(a.waiting))
	for i := max(int(int32(first-a.first)), a.answered); i < end; i++ {
		if then := a.waiting[i]; then != nil {
			a.waiting[i] = nil
			found = true
			then(result)
		}
	}
	for a.answered < len(a.waiting) && a.waiting[a.answered] == nil {
		a.answered++
	}
	return found
}
