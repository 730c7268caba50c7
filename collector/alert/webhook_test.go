package alert

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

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
