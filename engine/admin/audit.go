package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/audit"
)

// actions names the requests below Root for the audit log. A change that is not listed is recorded all the same, by its
// method and path. A GET is recorded if it is listed, or refused.
var actions = map[string]string{
	"PUT /{sort}/{name}":                          "declare",
	"DELETE /{sort}/{name}":                       audit.Delete,
	"POST /{sort}/{name}/messages":                audit.Send,
	"DELETE /{sort}/{name}/jobs":                  audit.CancelJobs,
	"DELETE /{sort}/{name}/jobs/{job}":            audit.CancelJobs,
	"GET /queues/{name}/messages":                 audit.Browse,
	"GET /queues/{name}/messages/{place}/body":    audit.Browse,
	"POST /queues/{name}/pause":                   "pause",
	"POST /queues/{name}/resume":                  "resume",
	"POST /queues/{name}/purge":                   "purge",
	"POST /queues/{name}/move":                    "move",
	"POST /queues/{name}/replay":                  "replay",
	"POST /queues/{name}/messages/{place}/purge":  "purge",
	"POST /queues/{name}/messages/{place}/move":   "move",
	"POST /queues/{name}/messages/{place}/replay": "replay",
	"DELETE /subscriptions/{name}":                audit.Unsubscribe,
	"POST /connections/{name}/close":              "close",
	"POST /transactions/{name}/commit":            "commit",
	"POST /transactions/{name}/rollback":          "rollback",
	"PUT /policies":                               "replace_policies",
	"PATCH /policies/{name}":                      "set_policy",
	"DELETE /policies/{name}":                     "remove_policy",
	"POST /users/{name}":                          "add_user",
	"PATCH /users/{name}":                         "change_user",
	"DELETE /users/{name}":                        "remove_user",
	"PUT /profiles/{name}":                        "put_profile",
	"POST /profiles/{name}/rollback":              "rollback_profile",
	"DELETE /profiles/{name}":                     "delete_profile",
	"PUT /cluster/members/{name}/drain":           "drain_node",
	"DELETE /cluster/members/{name}/drain":        "undrain_node",
	"DELETE /cluster/members/{name}":              "remove_node",
	"PUT /cluster/queues/{name}/shard":            "move_queue",
	"POST /cluster/rebalance":                     "rebalance",
	"GET " + BackupPath:                           "backup",
}

// recordedFields are the only fields of a body or a query whose values are recorded, so a new one leaks nothing.
var recordedFields = []string{"selector", "limit", "to", "reason", "set", "unset", "policies", "grant", "revoke", "overlap", "version"}

// confidential actions have a password, a message or a config file in their body, which a complaint about it may quote.
var confidential = []string{audit.Send, "add_user", "change_user", "put_profile"}

const (
	// A request that has failed may have found no leader, and should not wait as long again for its record.
	failedPatience = time.Second
	// maxHeld is the most of an answer that waits for the final record. A longer one waits for a first.
	maxHeld = 64 << 10
)

// Audited records the requests that next serves: each change and refusal, and each reading of messages. No answer
// begins before its record is committed.
func Audited(b Broker, log *slog.Logger, next http.Handler) http.Handler {
	serve := func(action string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			a := &auditedAnswer{ResponseWriter: w, broker: b, log: log, request: r, record: describe(r, action), status: http.StatusOK}
			defer a.end()
			next.ServeHTTP(a, r.WithContext(audit.With(r.Context(), a.record)))
			a.returned = true
		}
	}
	mux := http.NewServeMux()
	mux.Handle("/", serve(""))
	mux.Handle(Root+"/check/", next) // A dry run changes nothing.
	mux.Handle("/ws", next)          // The leader records what its client does.
	for pattern, action := range actions {
		for _, sort := range []string{"queues", "topics"} {
			mux.Handle(strings.NewReplacer(" ", " "+Root, "{sort}", sort).Replace(pattern), serve(action))
			if !strings.Contains(pattern, "{sort}") {
				break
			}
		}
	}
	return mux
}

// describe begins a request's record. That has no Action if the request is of interest only when it is refused.
func describe(r *http.Request, action string) *audit.Record {
	record := audit.Begin("http", action, r.PathValue("name"))
	record.User = access.Caller(r.Context()).Name
	record.Peer = r.RemoteAddr
	path, ofAPI := strings.CutPrefix(r.URL.Path, Root)
	switch {
	case action == "":
		record.Target = r.URL.Path
		if ofAPI && r.Method != http.MethodGet && r.Method != http.MethodHead {
			record.Action = strings.ToLower(r.Method)
		}
		return record
	case strings.HasPrefix(path, "/topics/"):
		record.Target = string(dialect.ReadAddress(message.Topic, record.Target))
	case strings.HasPrefix(path, "/queues/"), strings.HasPrefix(path, "/cluster/queues/"), strings.HasPrefix(path, "/policies/"):
		record.Target = string(dialect.ReadAddress(message.Queue, record.Target))
	}
	record.Arguments = argumentsOf(r, action)
	return record
}

// argumentsOf leaves the body to be read again.
func argumentsOf(r *http.Request, action string) map[string]string {
	arguments := map[string]string{"place": r.PathValue("place"), "job": r.PathValue("job")}
	for _, name := range recordedFields {
		arguments[name] = r.URL.Query().Get(name)
	}
	if action == audit.Send || action == "put_profile" {
		return arguments
	}
	var read bytes.Buffer
	var body any
	decoder := json.NewDecoder(io.TeeReader(io.LimitReader(r.Body, maxRequest), &read))
	decoder.UseNumber()
	_ = decoder.Decode(&body) // The handler says what is wrong with it.
	r.Body = io.NopCloser(io.MultiReader(&read, r.Body))
	if shard, is := body.(json.Number); is {
		arguments["shard"] = shard.String()
	}
	fields, _ := body.(map[string]any)
	for written, value := range fields {
		is := func(name string) bool { return strings.EqualFold(name, written) } // The handlers read names in this way.
		if is("password") {
			arguments["password"] = "(hidden)"
		} else if i := slices.IndexFunc(recordedFields, is); i >= 0 {
			arguments[recordedFields[i]] += asText(value)
		}
	}
	return arguments
}

func asText(value any) string {
	if text, is := value.(string); is {
		return text
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It has just been decoded.
	return strings.TrimSpace(encoded.String())
}

// auditedAnswer holds an answer back until its record is committed.
type auditedAnswer struct {
	http.ResponseWriter
	broker  Broker
	log     *slog.Logger
	request *http.Request
	record  *audit.Record

	status   int
	held     []byte
	begun    bool
	withheld error // It says why the answer, which would show messages, is not given.
	returned bool  // The handler has not broken the connection off.
}

// note takes the count, and the error of a stream, from a document that is about to be written.
func note(w http.ResponseWriter, document any) {
	a, audited := w.(*auditedAnswer)
	if !audited {
		return
	}
	switch d := document.(type) {
	case Outcome:
		a.record.Count = d.Count + d.Jobs
		a.record.Reason = d.Error
	case Page[Message]:
		a.record.Count = int64(len(d.Items))
	case Sent:
		a.record.Count = 1
		a.record.Arguments["message_id"] = d.ID
	}
}

// Unwrap is for http.ResponseController.
func (a *auditedAnswer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

func (a *auditedAnswer) WriteHeader(status int) {
	a.status = status
	if status == http.StatusForbidden && a.record.Action == "" {
		a.record.Action = "read"
	}
	if a.record.Action == "" {
		a.ResponseWriter.WriteHeader(status)
		a.begun = true
	}
}

func (a *auditedAnswer) Write(data []byte) (int, error) {
	if !a.begun && a.record.Action != "" && len(a.held)+len(data) <= maxHeld {
		a.held = append(a.held, data...)
		return len(data), nil
	}
	a.begin()
	if a.withheld != nil {
		return 0, a.withheld
	}
	return a.ResponseWriter.Write(data)
}

// Flush implements http.Flusher.
func (a *auditedAnswer) Flush() {
	a.begin()
	_ = http.NewResponseController(a.ResponseWriter).Flush() // It fails only if the caller has gone.
}

// begin commits the record as it is, and lets the answer go.
func (a *auditedAnswer) begin() {
	if a.begun {
		return
	}
	a.begun = true
	if a.record.Action == "" {
		return
	}
	if err := a.commit(); err != nil && a.request.Method == http.MethodGet && a.status == http.StatusOK {
		a.withheld = errors.New("no messages are shown while that cannot be recorded: " + err.Error())
		reply(a.ResponseWriter, http.StatusServiceUnavailable, failure{a.withheld.Error()})
		return
	}
	a.ResponseWriter.WriteHeader(a.status)
	_, _ = a.ResponseWriter.Write(a.held) // It fails only if the caller has gone.
}

func (a *auditedAnswer) end() {
	r := a.record
	if r.Action == "" {
		return
	}
	r.Outcome = audit.Done
	if a.status >= http.StatusBadRequest {
		var f failure
		_ = json.Unmarshal(a.held, &f) // What is no such document has no reason to give.
		r.Reason = cmp.Or(f.Error, http.StatusText(a.status))
	}
	switch {
	case a.status == http.StatusForbidden:
		r.Outcome = audit.Refused
	case a.status == http.StatusBadRequest && slices.Contains(confidential, r.Action):
		r.End(errors.New("the request is not valid"))
	case !a.returned || a.withheld != nil:
		r.End(errors.New("the answer was cut off"))
	case r.Reason != "":
		r.Outcome = audit.Failed
	}
	if a.begun || !a.returned {
		_ = a.commit() // It is in this process's log instead.
	} else {
		a.begin()
	}
}

func (a *auditedAnswer) commit() error {
	ctx := context.WithoutCancel(a.request.Context())
	if a.status >= http.StatusBadRequest {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, failedPatience)
		defer cancel()
	}
	return Commit(ctx, a.broker, a.record, a.log)
}

// Commit adds a record to the broker's audit log or, if that cannot be reached, to the log of this process.
func Commit(ctx context.Context, b Broker, r *audit.Record, log *slog.Logger) error {
	clipped := r.Clipped()
	err := b.Audit(audit.With(ctx, nil), clipped)
	if err != nil {
		clipped.Log(log, slog.LevelWarn, "audit, not confirmed by the cluster")
	}
	return err
}
