package alert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/collector/history"
)

func TestARedirectedAlertIsDeliveredWholeOrNotAtAll(t *testing.T) {
	for status, followed := range map[int]bool{301: false, 302: false, 303: false, 307: true, 308: true} {
		arrived := make(chan string, 1)
		mux := http.NewServeMux()
		mux.Handle("/old", http.RedirectHandler("/new?token=hunter2", status))
		mux.HandleFunc("/new", func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			arrived <- r.Method + string(body)
		})
		server := httptest.NewServer(mux)
		t.Cleanup(server.Close)
		w, err := NewWebhook(server.URL+"/old", slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		w.update(history.Alert{Rule: "zombie", State: Resolved})

		switch err := w.deliver(t.Context()); {
		case followed && (err != nil || len(w.alerts) > 0 || !strings.HasPrefix(<-arrived, `POST[{"labels":{"alertname":"zombie"`)):
			t.Errorf("after a %d the alert did not arrive: %v", status, err)
		case !followed && (err == nil || len(w.alerts) != 1 || len(arrived) > 0):
			t.Errorf("after a %d the alert counts as delivered", status)
		case !followed && (!strings.Contains(err.Error(), "redirects the POST to an address at "+server.URL) || strings.Contains(err.Error(), "hunter2")):
			t.Errorf("a %d gives %q", status, err)
		}
	}
}

// The server refuses what Alertmanager 0.25 does, in its words.
func TestAlertmanagersRefusalsAreAvoidedOrExplained(t *testing.T) {
	now := time.Now()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var alerts []postedAlert
		if err := json.NewDecoder(r.Body).Decode(&alerts); err != nil || r.URL.Path != "/api/v2/alerts" {
			w.WriteHeader(http.StatusMethodNotAllowed)
		} else if cmp.Or(alerts[0].EndsAt, now.Add(5*time.Minute)).Before(alerts[0].StartsAt) {
			http.Error(w, `"start time must be before end time"`, http.StatusBadRequest)
		}
	}))
	defer server.Close()
	for _, c := range []struct{ path, state, want string }{
		{"/api/v2/alerts", Resolved, "<nil>"},
		{"/api/v2/alerts", Firing, `it answers 400 Bad Request: "start time must be before end time"`},
		{"", Firing, "it answers 405 Method Not Allowed: check the path, which for Alertmanager is /api/v2/alerts"},
	} {
		w, err := NewWebhook(server.URL+c.path, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		w.update(history.Alert{Rule: "zombie", State: c.state, Time: now, Since: now.Add(time.Hour)}) // The clock has been set back.
		if got := fmt.Sprint(w.deliver(t.Context())); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
