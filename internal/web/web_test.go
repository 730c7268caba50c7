package web_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/web"
)

func TestRoutesAndTheirGuards(t *testing.T) {
	server := httptest.NewServer(web.Routes{
		Host:  "broker.test",
		Ready: func() error { return errors.New("node: no leader") },
		SQL:   http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }),
	}.Handler())
	defer server.Close()

	for name, c := range map[string]struct {
		request, host, origin string
		status                int
		body                  string
	}{
		"alive while not ready":   {request: "GET /healthz", status: 200, body: "ok"},
		"not ready says why":      {request: "GET /readyz", status: 503, body: "node: no leader"},
		"a part that is absent":   {request: "GET /ws", status: 404, body: "connect to a node"},
		"a post from a program":   {request: "POST /sql", status: 200, body: "SELECT 1"},
		"a post from our page":    {request: "POST /sql", origin: server.URL, status: 200, body: "SELECT 1"},
		"a post from other pages": {request: "POST /sql", origin: "http://other.test", status: 403},
		"localhost":               {request: "GET /healthz", host: "LOCALHOST:8161", status: 200},
		"an IPv6 address":         {request: "GET /healthz", host: "[::1]:8161", status: 200},
		"the listener's own name": {request: "GET /healthz", host: "broker.test", status: 200},
		"a rebound name":          {request: "POST /sql", host: "other.test:8161", origin: "http://other.test:8161", status: 403, body: "other.test"},
		"a name that looks local": {request: "GET /ws", host: "127.0.0.1.other.test", status: 403},
	} {
		t.Run(name, func(t *testing.T) {
			method, path, _ := strings.Cut(c.request, " ")
			request, _ := http.NewRequestWithContext(t.Context(), method, server.URL+path, strings.NewReader("SELECT 1"))
			request.Host = c.host
			if c.origin != "" {
				request.Header.Set("Origin", c.origin)
			}
			response, err := server.Client().Do(request)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			if body, _ := io.ReadAll(response.Body); response.StatusCode != c.status || !strings.Contains(string(body), c.body) {
				t.Errorf("got %s %q, want %d %q", response.Status, body, c.status, c.body)
			}
		})
	}
}
