// Package console serves the web console: a TypeScript application, built from src/ into static/ and embedded
// here, and the few answers that it needs besides /api/v1 and /sql.
//
// Its pages load nothing from elsewhere, and its policy makes the browser refuse to read any string as markup.
package console

import (
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/sluicemq/sluice/dashboards/charts"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/access/cookie"
)

const (
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
	maxQuestion = 1 << 20
	maxPoints   = 1000
	maxSeconds  = 10 * 366 * 24 * 60 * 60
)

//go:embed static
var static embed.FS

// Console describes the process that serves it.
type Console struct {
	Version string
	Broker  bool            // This says whether /api/v1 is served.
	History *charts.History // This is nil without a collector.
	// PollInterval is that of the process's own collector.
	PollInterval time.Duration
	// Readable says why History cannot be asked now.
	Readable func() error
	// Relay takes the place of a History that is nil. It leads to the cluster's collector, while HasCollector says so.
	Relay        http.Handler
	HasCollector func() bool
}

// Handler serves / and what is below /console/: its files to anybody, and its answers to those who may monitor.
func (c Console) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", file)
	mux.HandleFunc("GET /console/{file}", file)
	answer := func(pattern string, h http.HandlerFunc) { mux.Handle(pattern, access.Require(access.Monitor, h)) }
	answer("GET /console/about", c.about)
	answer("GET /console/pulse", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, struct{}{}) })
	chart := c.chart
	if c.Relay != nil {
		chart = c.Relay.ServeHTTP
	}
	answer("POST /console/chart", chart)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache") // An upgrade must show at once.
		mux.ServeHTTP(w, r)
	})
}

func file(w http.ResponseWriter, r *http.Request) {
	http.ServeFileFS(w, r, static, "static/"+cmp.Or(r.PathValue("file"), "index.html"))
}

func (c Console) about(w http.ResponseWriter, r *http.Request) {
	reply(w, http.StatusOK, map[string]any{
		"version": c.Version, "user": access.Caller(r.Context()).Name, "canLogOut": cookie.Any(r),
		"broker": c.Broker, "history": c.History != nil || c.HasCollector(), "dashboards": charts.Dashboards,
		"pollSeconds": c.PollInterval.Seconds(),
	})
}

// question asks about the last so many seconds. The server's clock counts, since the browser's may be off.
type question struct {
	Query   charts.Query `json:"query"`
	Seconds int          `json:"seconds"`
	Points  int          `json:"points"`
}

func readQuestion(w http.ResponseWriter, r *http.Request) (q question, err error) {
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxQuestion)).Decode(&q); err != nil {
		return q, fmt.Errorf("cannot read the question: %w", err)
	}
	if q.Seconds < 1 || q.Seconds > maxSeconds || q.Points < 0 || q.Points > maxPoints {
		return q, fmt.Errorf("ask for 1 to %d seconds, in at most %d points", maxSeconds, maxPoints)
	}
	_, err = q.Query.Find()
	return q, err
}

func (c Console) chart(w http.ResponseWriter, r *http.Request) {
	q, err := readQuestion(w, r)
	if err != nil {
		refuse(w, http.StatusBadRequest, err)
		return
	}
	if err := c.Readable(); err != nil {
		refuse(w, http.StatusServiceUnavailable, err)
		return
	}
	now := time.Now()
	result, err := c.History.Run(r.Context(), q.Query, charts.Range{From: now.Add(-time.Duration(q.Seconds) * time.Second), To: now, Points: q.Points})
	if err != nil {
		refuse(w, http.StatusBadGateway, err)
		return
	}
	reply(w, http.StatusOK, result)
}

func refuse(w http.ResponseWriter, status int, err error) {
	reply(w, status, map[string]string{"error": err.Error()})
}

func reply(w http.ResponseWriter, status int, document any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(document) // An error means that the caller has gone.
}
