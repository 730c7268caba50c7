package link

import (
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/message/trace"
)

// Outcome is what became of a delivery. The delivery count is what clients are shown. Failures are what
// counts towards dead-lettering. Outcomes are stored in the log, so a new one goes last.
type Outcome uint8

const (
	// Ack consumes the message.
	Ack Outcome = iota + 1
	// Unsent returns a message that the client never saw, unmarked.
	Unsent
	// Release returns it marked as redelivered. A consumer that ends in good order gives this to all that it held.
	Release
	// Abandon also raises its delivery count. A lost connection gives this to all that it held, but for
	// the oldest.
	Abandon
	// Lose also counts a failure. A lost connection gives this to the oldest message that it held.
	Lose
	// Fail counts a failure that the client has reported, or that a rollback implies.
	Fail
	// Nack dead-letters the message, or is Fail if the policy sets retries.
	Nack
	// Reject dead-letters the message.
	Reject
	// Expire returns a message whose time ran out, by the edge's clock, before the client saw it.
	Expire
	// Keep leaves deliveries with their consumer, or releases them if it is gone. It is for Abort and Commit only.
	Keep
	// Decline is Release by a consumer that stays, and so may be sent the message again at once.
	Decline
	// Undeliverable is Reject, unless the message has expired. JMS clients say this of one that did in their prefetch.
	Undeliverable
)

// Condemns reports whether the client has judged the message itself, which then matters more than its expiry.
func (o Outcome) Condemns() bool { return o == Reject || o == Nack }

// Step is the outcome as a trace shows it, with the client's reason for a rejection.
func (o Outcome) Step(reason string) (trace.Event, string) {
	switch o {
	case Ack:
		return trace.Acknowledged, ""
	case Unsent:
		return trace.Returned, "the client never saw it"
	case Abandon:
		return trace.Returned, "the connection was lost"
	case Lose:
		return trace.Failed, "the connection was lost"
	case Fail:
		return trace.Failed, "the client gave it back as failed, or rolled back"
	case Nack:
		return trace.Failed, "NACK"
	case Reject, Undeliverable:
		return trace.Failed, strings.TrimSuffix("rejected: "+reason, ": ")
	case Expire:
		return trace.Returned, "it expired before the client saw it"
	default:
		return trace.Returned, "the client let go of it"
	}
}

// PromptRetries is how often a failed message is delivered again at once, unless a policy sets a back-off.
const PromptRetries = 5

// A message that is declined again and again, while nothing else happens, waits a little longer each time.
const (
	promptDeclines  = 20
	declineWait     = 10 * time.Millisecond
	longDeclineWait = time.Second
)

// Redelivery is a destination's rule for messages that come back. The leader applies it to queues, and the edge to
// the subscribers that it feeds.
type Redelivery struct {
	// MaxFailures is the number of failed deliveries after which a message is dead-lettered. Zero is none.
	MaxFailures int `json:"maxFailures,omitempty"`
	// NackRetries is how often a NACKed message is delivered again before it is dead-lettered.
	NackRetries int `json:"nackRetries,omitempty"`
	// The first Prompt failures cost no wait. The next costs Backoff, which then doubles up to MaxBackoff.
	Prompt     int           `json:"prompt,omitempty"`
	Backoff    time.Duration `json:"backoff,omitempty"`
	MaxBackoff time.Duration `json:"maxBackoff,omitempty"`
}

// Attempts is what has become of a message's deliveries so far.
type Attempts struct {
	Deliveries, Failures uint32
	// A run of declines is not stored: a new leader starts to count again.
	declines, progress uint32
}

// Judge adds an outcome to a message's attempts. It returns how long the message waits before it is delivered again,
// or that it is a dead letter. progress is any number that changes when a message of the same queue is consumed or fails.
func (r *Redelivery) Judge(a *Attempts, outcome Outcome, progress uint32) (wait time.Duration, dead bool) {
	switch outcome {
	case Decline:
		if a.progress != progress {
			a.declines, a.progress = 0, progress
		}
		a.declines++
		return doubled(declineWait, longDeclineWait, int(a.declines)-promptDeclines), false
	case Abandon:
		a.Deliveries++
		return 0, false
	case Lose, Fail, Nack, Reject, Undeliverable:
		a.Deliveries++
		a.Failures++
		return r.afterFailure(outcome, int(a.Failures))
	default:
		return 0, false
	}
}

func (r *Redelivery) afterFailure(outcome Outcome, failures int) (wait time.Duration, dead bool) {
	prompt := r.Prompt
	switch {
	case outcome == Reject, outcome == Undeliverable, outcome == Nack && failures > r.NackRetries:
		return 0, true
	case r.MaxFailures > 0 && failures >= r.MaxFailures:
		return 0, true
	case outcome == Lose: // most connections are lost for reasons that have nothing to do with the message
		prompt = PromptRetries
	}
	return doubled(r.Backoff, r.MaxBackoff, failures-prompt), false
}

// doubled is the nth of the waits that begin with first and double up to limit. There is none before the first.
func doubled(first, limit time.Duration, n int) time.Duration {
	if n < 1 {
		return 0
	}
	wait := first
	for ; n > 1 && wait > 0 && wait < limit; n-- {
		wait += min(wait, limit-wait)
	}
	return wait
}
