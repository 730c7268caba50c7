package console_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/dashboards/charts"
	"github.com/sluicemq/sluice/dashboards/console"
	"github.com/sluicemq/sluice/internal/access"
)

const depth = `"query":{"kind":"queues","metric":"depth"}`

func TestConsoleServesItselfAndExplainsRefusals(t *testing.T) {
	node := console.Console{Version: "v1.2.3", Broker: true, Relay: http.NotFoundHandler(), HasCollector: func() bool { return false }}
	starting := console.Console{History: new(charts.History), Readable: func() error { return errors.New("ClickHouse is starting") }}
	for name, c := range map[string]struct {
		console       console.Console
		request, body string
		status        int
		answer        string
	}{
		"the page":           {node, "GET /", "", 200, `src="console/console.js"`},
		"the bundle":         {node, "GET /console/console.js", "", 200, "console/about"},
		"no such file":       {node, "GET /console/main.tsx", "", 404, "not found"},
		"its parts":          {node, "GET /console/about", "", 200, `"history":false`},
		"no collector":       {node, "POST /console/chart", `{` + depth + `,"seconds":60}`, 404, "page not found"},
		"ClickHouse is away": {starting, "POST /console/chart", `{` + depth + `,"seconds":60}`, 503, "ClickHouse is starting"},
		"no range":           {starting, "POST /console/chart", `{` + depth + `}`, 400, "seconds"},
		"too many points":    {starting, "POST /console/chart", `{` + depth + `,"seconds":60,"points":1001}`, 400, "at most 1000 points"},
		"no such metric":     {starting, "POST /console/chart", `{"query":{"kind":"queues","metric":"x"},"seconds":60}`, 400, "use one of depth"},
		"no JSON":            {starting, "POST /console/chart", `depth`, 400, "cannot read the question"},
	} {
		t.Run(name, func(t *testing.T) {
			method, path, _ := strings.Cut(c.request, " ")
			w := httptest.NewRecorder()
			c.console.Handler().ServeHTTP(w, httptest.NewRequest(method, path, strings.NewReader(c.body)))
			if w.Code != c.status || !strings.Contains(w.Body.String(), c.answer) {
				t.Errorf("got %d %.200q, want %d %q", w.Code, w.Body, c.status, c.answer)
			}
			if policy := w.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
				t.Errorf("the policy is %q", policy)
			}
		})
	}
}

func TestConsoleIsOnlyForThoseWhoMayMonitor(t *testing.T) {
	ctx := access.With(t.Context(), &access.User{Name: "shop"})
	w := httptest.NewRecorder()
	console.Console{}.Handler().ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, "/console/chart", nil))
	if w.Code != http.StatusForbidden {
		t.Errorf("got %d %q", w.Code, w.Body)
	}
}
