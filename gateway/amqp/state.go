package amqp

import (
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// state is a delivery state, as far as it matters to us.
type state struct {
	outcome       link.Outcome // zero unless the state is terminal
	reason        string       // of a rejection
	transactional bool
	transaction   transactionID
}

func (s *state) read(r *amqptype.Reader) {
	kind, fields := r.Composite()
	if kind == amqptype.TransactionalState {
		s.transactional, s.transaction = true, readTransactionID(&fields)
		outer := fields
		kind, fields = outer.Composite()
		r.Fail(outer.Err())
	}
	switch kind {
	case amqptype.Accepted:
		s.outcome = link.Ack
	case amqptype.Rejected:
		s.outcome, s.reason = link.Reject, readReason(&fields)
	case amqptype.Released:
		s.outcome = link.Decline
	case amqptype.Modified:
		s.outcome = modifiedOutcome(fields.Bool(), fields.Bool())
	}
	r.Fail(fields.Err())
}

// maxReason bounds what a dead letter keeps of a receiver's description, which may be a whole stack trace.
const maxReason = 2048

// readReason gives the condition and description of a rejection's error as one text.
func readReason(r *amqptype.Reader) string {
	kind, problem := r.Composite()
	if kind != amqptype.Error {
		return ""
	}
	reason := problem.Text()
	if description := problem.Text(); description != "" {
		reason += ": " + description
	}
	return validText(reason[:min(len(reason), maxReason)])
}

func modifiedOutcome(failed, undeliverableHere bool) link.Outcome {
	switch {
	case undeliverableHere:
		return link.Undeliverable
	case failed:
		return link.Fail
	}
	return link.Decline
}

// outcomeNames are the outcomes that a receiver may use.
var outcomeNames = []string{
	amqptype.Accepted.String(), amqptype.Rejected.String(), amqptype.Released.String(), amqptype.Modified.String(),
}

func appendOutcome(w amqptype.Writer, outcome link.Outcome) amqptype.Writer {
	switch start := len(w); outcome {
	case link.Ack:
		return w.Composite(start, amqptype.Accepted)
	case link.Reject:
		return w.Composite(start, amqptype.Rejected)
	case link.Undeliverable:
		return w.Bool(true).Bool(true).Composite(start, amqptype.Modified)
	case link.Fail:
		return w.Bool(true).Composite(start, amqptype.Modified)
	default:
		return w.Composite(start, amqptype.Released)
	}
}

// appendVerdict appends the state of a send: accepted unless there is a fault, within a transaction if it has one.
func appendVerdict(w amqptype.Writer, tx transactionID, f *fault) amqptype.Writer {
	start := len(w)
	if tx != 0 {
		w = tx.append(w)
	}
	if f == nil {
		w = appendOutcome(w, link.Ack)
	} else {
		w = f.append(w).Composite(len(w), amqptype.Rejected)
	}
	if tx != 0 {
		w = w.Composite(start, amqptype.TransactionalState)
	}
	return w
}
