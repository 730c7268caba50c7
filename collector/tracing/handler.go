package tracing

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"golang.org/x/sync/semaphore"

	"github.com/sluicemq/sluice/collector/chconn"
	"github.com/sluicemq/sluice/engine/message/trace"
)

// How many messages an answer has.
const (
	DefaultLimit = 20
	MaxLimit     = 1000
)

const (
	maxConcurrent = 2
	patience      = 30 * time.Second
)

// Config is what a Handler needs of its collector.
type Config struct {
	Server   clickhouse.Options
	Keys     func() []trace.Key
	Readable func() error // It says why the history cannot be read.
	Current  func() error // It says why the history lacks what has just happened.
}

// Handler serves searches.
type Handler struct {
	config Config
	conn   clickhouse.Conn
	slots  *semaphore.Weighted
}

// NewHandler does not connect yet.
func NewHandler(config Config) (*Handler, error) {
	conn, err := chconn.Open(config.Server)
	return &Handler{config, conn, semaphore.NewWeighted(maxConcurrent)}, err
}

// Close ends the connections.
func (h *Handler) Close() error { return h.conn.Close() }

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	headers, err := parse(r.URL.Query().Get("q"))
	if err != nil {
		refuse(w, http.StatusBadRequest, err)
		return
	}
	text := cmp.Or(r.URL.Query().Get("limit"), strconv.Itoa(DefaultLimit))
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 || limit > MaxLimit {
		refuse(w, http.StatusBadRequest, fmt.Errorf("the limit must be a number from 1 to %d, and %.40q is none", MaxLimit, text))
		return
	}
	if err := h.config.Readable(); err != nil {
		refuse(w, http.StatusServiceUnavailable, err)
		return
	}
	answer, err := h.search(r.Context(), headers, limit)
	if err != nil {
		refuse(w, http.StatusBadGateway, fmt.Errorf("cannot read the trace: %w", err))
		return
	}
	if err := h.config.Current(); err != nil {
		answer.Warning = err.Error()
	}
	reply(w, http.StatusOK, answer)
}

func (h *Handler) search(request context.Context, headers []header, limit int) (Answer, error) {
	// The driver would send a deadline as a setting, which a read-only user may not change.
	ctx, cancel := context.WithCancel(request)
	defer cancel()
	defer time.AfterFunc(patience, cancel).Stop()
	if err := h.slots.Acquire(ctx, 1); err != nil {
		return Answer{}, err
	}
	defer h.slots.Release(1)
	answer, err := finder{h.conn, h.config.Keys()}.find(ctx, headers, limit)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("the search took over %v: lower its limit", patience)
	}
	return answer, err
}

func refuse(w http.ResponseWriter, status int, err error) {
	reply(w, status, map[string]string{"error": err.Error()})
}

func reply(w http.ResponseWriter, status int, document any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(document) // The client has gone.
}
