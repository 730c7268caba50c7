// Package audit says who did what to a broker: the record, and how it travels with the request that it describes.
//
// Whoever takes a request puts its record in the context. The cluster port carries that to a shard's leader, which
// writes the record in the same log entry as any change that the request makes. So an operation needs no code of its
// own to be recorded, and no crash can keep the change and lose the record.
package audit

import (
	"context"
	"encoding/json"
	"log/slog"
	"math/rand/v2"
	"strings"
	"time"
)

// Outcome is how a request has ended.
type Outcome string

// A record stays Started if the process that took the request never gets to say more.
const (
	Started Outcome = "started"
	Done    Outcome = "done"
	Refused Outcome = "refused" // The user lacked a right, or could not log in.
	Failed  Outcome = "failed"
)

// These are the actions that more than one package names.
const (
	Browse      = "browse"
	Export      = "export"
	Import      = "import"
	Send        = "send"
	Receive     = "receive"
	Delete      = "delete"
	Unsubscribe = "unsubscribe"
	CancelJobs  = "cancel_jobs"
)

// CommandClient begins the client id of `sluice send` and `sluice receive`. They are a person's commands, so their
// messages are counted on record, unlike those of other clients.
const CommandClient = "sluice-command-"

const (
	maxText     = 512
	maxArgument = 2048
)

// Record is one request. A later one with the same ID replaces it. The JSON names are part of the disk format.
type Record struct {
	ID   uint64 `json:"id"`
	Time int64  `json:"time"` // when the request came, in Unix milliseconds
	// Revision is the record's place in the broker's audit log.
	Revision uint64 `json:"revision,omitempty"`

	User string `json:"user,omitempty"`
	Peer string `json:"peer,omitempty"`
	Via  string `json:"via,omitempty"` // a protocol, or what else has brought the request

	Action    string            `json:"action"`
	Target    string            `json:"target,omitempty"`
	Arguments map[string]string `json:"arguments,omitempty"`

	Count   int64   `json:"count,omitempty"`
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason,omitempty"`
}

// Begin starts the record of a request that has just come.
func Begin(via, action, target string) *Record {
	return &Record{ID: rand.Uint64(), Time: time.Now().UnixMilli(), Via: via, Action: action, Target: target, Outcome: Started}
}

// End notes the outcome: Done, unless there is an error.
func (r *Record) End(err error) {
	r.Outcome = Done
	if err != nil {
		r.Outcome = Failed
		r.Reason = err.Error()
	}
}

// Clipped returns a copy in which no text that a user has chosen is long. It shares no memory with r.
func (r *Record) Clipped() Record {
	c := *r
	c.User, c.Target, c.Reason = clip(r.User, maxText), clip(r.Target, maxText), clip(r.Reason, maxText)
	c.Arguments = map[string]string{}
	for name, value := range r.Arguments {
		if value != "" {
			c.Arguments[name] = clip(value, maxArgument)
		}
	}
	return c
}

func clip(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return strings.Clone(text)
}

// Encode returns the record as JSON.
func (r *Record) Encode() []byte {
	data, _ := json.Marshal(r) // Strings and numbers always encode.
	return data
}

// Log writes the record as one line, in which the handler quotes whatever needs it.
func (r *Record) Log(log *slog.Logger, level slog.Level, message string) {
	details := []any{"user", r.User, "peer", r.Peer, "via", r.Via, "action", r.Action, "target", r.Target, "count", r.Count, "outcome", r.Outcome}
	if len(r.Arguments) > 0 {
		arguments, _ := json.Marshal(r.Arguments) // Strings always encode.
		details = append(details, "arguments", string(arguments))
	}
	if r.Reason != "" {
		details = append(details, "reason", r.Reason)
	}
	log.Log(context.Background(), level, message, details...)
}

type contextKey struct{}

// With returns a context whose changes are recorded under r, for as long as that has an Action. r may be nil.
func With(ctx context.Context, r *Record) context.Context {
	return context.WithValue(ctx, contextKey{}, r)
}

// From returns a copy of the context's record, or nil.
func From(ctx context.Context) *Record {
	if r, _ := ctx.Value(contextKey{}).(*Record); r != nil && r.Action != "" {
		return new(r.Clipped())
	}
	return nil
}

// Page is a part of a broker's audit log.
type Page struct {
	Records []Record `json:"records"`
	More    bool     `json:"more"`
	// Dropped is the highest revision that the broker has dropped to make room.
	Dropped uint64 `json:"dropped"`
}
