package amqp

import (
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// The error conditions that we use.
const (
	internalError       = "amqp:internal-error"
	notFound            = "amqp:not-found"
	unauthorizedAccess  = "amqp:unauthorized-access"
	decodeError         = "amqp:decode-error"
	resourceLimit       = "amqp:resource-limit-exceeded"
	invalidField        = "amqp:invalid-field"
	notImplemented      = "amqp:not-implemented"
	resourceLocked      = "amqp:resource-locked"
	resourceDeleted     = "amqp:resource-deleted"
	illegalState        = "amqp:illegal-state"
	frameSizeTooSmall   = "amqp:frame-size-too-small"
	connectionForced    = "amqp:connection:forced"
	framingError        = "amqp:connection:framing-error"
	handleInUse         = "amqp:session:handle-in-use"
	unattachedHandle    = "amqp:session:unattached-handle"
	transferLimit       = "amqp:link:transfer-limit-exceeded"
	messageSizeExceeded = "amqp:link:message-size-exceeded"
	unknownTransaction  = "amqp:transaction:unknown-id"
	transactionRollback = "amqp:transaction:rollback"
)

// maxDescription lets any error fit in a frame of minFrameSize.
const maxDescription = 360

// fault is an AMQP error. Nil is none.
type fault struct {
	condition, description string
	field                  string // the field at fault, where clients look for it in the error's info
}

func faultf(condition, format string, args ...any) *fault {
	return &fault{condition: condition, description: fmt.Sprintf(format, args...)}
}

func malformed(what any, err error) *fault {
	if err == nil {
		return nil
	}
	return faultf(decodeError, "malformed %v: %v", what, err)
}

var conditions = map[link.Code]string{
	link.Invalid: invalidField, link.NotFound: notFound, link.Forbidden: unauthorizedAccess,
	link.InUse: resourceLocked, link.ClientIDInUse: invalidField, link.OverLimit: resourceLimit,
	link.Blocked: resourceLimit, link.Unavailable: internalError,
}

// refusal translates the engine's refusal, if there is one.
func refusal(err *link.Error) *fault {
	if err == nil {
		return nil
	}
	f := &fault{condition: conditions[err.Code], description: err.Text}
	if err.Code == link.ClientIDInUse {
		f.field = "container-id"
	}
	return f
}

func (f *fault) append(w amqptype.Writer) amqptype.Writer {
	if f == nil {
		return w.Null()
	}
	start := len(w)
	w = w.Symbol(f.condition).String(strings.ToValidUTF8(f.description[:min(len(f.description), maxDescription)], "?"))
	if info := len(w); f.field != "" {
		w = w.Symbol("invalid-field").Symbol(f.field).Map(info)
	}
	return w.Composite(start, amqptype.Error)
}
