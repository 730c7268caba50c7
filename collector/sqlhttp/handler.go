// Package sqlhttp lets users query the history over HTTP, as they would ClickHouse itself, without
// giving them ClickHouse.
//
// Users' credentials and settings never reach the server. A query is read-only, bounded in time and
// memory, and screened so that it names no file, no other host and no other database.
package sqlhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"golang.org/x/sync/semaphore"

	"github.com/sluicemq/sluice/collector/chconn"
	"github.com/sluicemq/sluice/collector/history"
)

const (
	maxQueryLen   = 64 << 10
	maxConcurrent = 4
	timeLimit     = 30 * time.Second
)

// externalMemory is for each query on an external server. The embedded one has limits of its own.
const externalMemory = 512 << 20

// limits go with every query. Under readonly=1 a query cannot lift them.
var limits = clickhouse.Settings{
	"readonly":           1,
	"max_execution_time": int(timeLimit.Seconds()),
	"max_threads":        2,
	"cancel_http_readonly_queries_on_client_close": 1,
}

// passedOn are the URL parameters that reach the server, besides param_NAME. They only shape the
// answer, whereas some other format settings name files.
var passedOn = []string{
	"default_format", "client_protocol_version", "compress", "date_time_output_format",
	"output_format_json_quote_64bit_integers", "output_format_pretty_color", "output_format_pretty_max_rows",
}

// request is a query that has been screened.
type request struct {
	text       string // The text is as the user wrote it.
	format     string // The format comes from the FORMAT clause, or else from the request's default.
	parameters url.Values
	limits     clickhouse.Settings
}

// Handler serves queries.
type Handler struct {
	conn     clickhouse.Conn
	ready    func() error
	embedded bool
	answer   func(context.Context, http.ResponseWriter, request) error
	slots    *semaphore.Weighted
}

// NewHandler queries the server that options name, but only while ready returns nil.
func NewHandler(options clickhouse.Options, embedded bool, ready func() error) (*Handler, error) {
	options.Auth.Database = history.Database
	options.Settings = nil
	options.MaxOpenConns = maxConcurrent
	options.MaxIdleConns = 1
	conn, err := chconn.Open(options)
	if err != nil {
		return nil, err
	}
	h := &Handler{conn: conn, ready: ready, embedded: embedded, slots: semaphore.NewWeighted(maxConcurrent)}
	h.answer = h.answerNatively
	if options.Protocol == clickhouse.HTTP {
		h.answer = newRelay(options, conn).answer
	}
	return h, nil
}

// Close ends the connections to the server.
func (h *Handler) Close() error { return h.conn.Close() }

// refusal is an error that has its own HTTP status.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A result is users' text, which a browser must never run, whatever format the query chose.
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "sandbox")
	err := h.serve(w, r)
	if refused, ok := errors.AsType[*refusal](err); ok {
		http.Error(w, refused.text, refused.status)
	} else if exception, ok := errors.AsType[*clickhouse.Exception](err); ok {
		if exception.Code == memoryLimitExceeded {
			exception.Message = h.memoryAdvice()
		}
		w.Header().Set(exceptionCodeHeader, fmt.Sprint(exception.Code))
		http.Error(w, fmt.Sprintf("Code: %d. DB::Exception: %s", exception.Code, exception.Message), http.StatusBadRequest)
	} else if err != nil {
		http.Error(w, "ClickHouse does not answer: "+err.Error(), http.StatusBadGateway)
	}
}

// memoryLimitExceeded is ClickHouse's code for a query that it has ended for want of memory.
const memoryLimitExceeded = 241

func (h *Handler) memoryAdvice() string {
	if h.embedded {
		return "the query needs more memory than one query may have: narrow it, or raise --max-memory"
	}
	return fmt.Sprintf("the query needs more than %d MiB of memory, or than the server has left: narrow it", externalMemory>>20)
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request) error {
	q, err := readRequest(w, r)
	if err != nil {
		return err
	}
	if err := h.ready(); err != nil {
		return refuse(http.StatusServiceUnavailable, "history is unavailable: %v", err)
	}
	err = h.run(w, r, q, 1)
	if exception, ok := errors.AsType[*clickhouse.Exception](err); ok && isOutOfSharedMemory(exception) {
		return h.run(w, r, q, maxConcurrent) // The query runs again, alone.
	}
	return err
}

// isOutOfSharedMemory reports whether a query was ended for the memory that all queries took together.
func isOutOfSharedMemory(e *clickhouse.Exception) bool {
	return e.Code == memoryLimitExceeded && strings.Contains(e.Message, "User memory limit exceeded")
}

// run answers a query as soon as the given number of slots are free.
func (h *Handler) run(w http.ResponseWriter, r *http.Request, q request, slots int64) error {
	waiting, stopWaiting := context.WithTimeout(r.Context(), timeLimit)
	defer stopWaiting()
	if err := h.slots.Acquire(waiting, slots); err != nil {
		return refuse(http.StatusTooManyRequests, "other queries have kept this one waiting for %v: try again later", timeLimit)
	}
	defer h.slots.Release(slots)
	// Neither a server that hangs nor a client that does not read may keep the slot. The context has
	// no deadline, since the driver would turn that into a longer max_execution_time.
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer time.AfterFunc(2*timeLimit, cancel).Stop()
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(2 * timeLimit))
	ownFormat, err := h.screen(ctx, q.text)
	if err != nil {
		return err
	}
	q.format = cmp.Or(ownFormat, q.parameters.Get("default_format"), "TabSeparated")
	q.limits = maps.Clone(limits)
	if !h.embedded {
		q.limits["max_memory_usage"] = externalMemory
	}
	return h.answer(ctx, w, q)
}

// readRequest takes the query from the URL, the body or both, as ClickHouse does.
func readRequest(w http.ResponseWriter, r *http.Request) (request, error) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return request{}, refuse(http.StatusMethodNotAllowed, "POST the query as the request's body")
	}
	if err := new(http.CrossOriginProtection).Check(r); err != nil {
		return request{}, refuse(http.StatusForbidden, "pages of other sites may not query the history")
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxQueryLen+1))
	if err != nil {
		return request{}, refuse(http.StatusBadRequest, "reading the query: %v", err)
	}
	given := r.URL.Query()
	q := request{text: strings.TrimSpace(given.Get("query") + "\n" + string(body)), parameters: url.Values{}}
	switch {
	case max(len(body), len(q.text)) > maxQueryLen:
		return q, refuse(http.StatusRequestEntityTooLarge, "the query is longer than %d KiB", maxQueryLen>>10)
	case q.text == "":
		return q, refuse(http.StatusBadRequest, "the query is empty: try SHOW TABLES")
	}
	for name, values := range given {
		if strings.HasPrefix(name, "param_") || slices.Contains(passedOn, name) {
			q.parameters.Set(name, values[0])
		}
	}
	if format := r.Header.Get("X-ClickHouse-Format"); format != "" {
		q.parameters.Set("default_format", format)
	}
	return q, nil
}
