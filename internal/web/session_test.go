package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestASessionHoldsOnlyWithItsSecretAndUntilItsEnd(t *testing.T) {
	const login = "Basic YW5uOnMzY3JldA=="
	soon := time.Now().Add(time.Hour)
	for name, c := range map[string]struct {
		made, read string
		until      time.Time
		change     *strings.Replacer
		want       string
	}{
		"another process of the cluster": {"secret", "secret", soon, strings.NewReplacer(), login},
		"another cluster":                {"secret", "other", soon, strings.NewReplacer(), ""},
		"another process without one":    {"", "", soon, strings.NewReplacer(), ""},
		"ended":                          {"secret", "secret", time.Unix(0, 0), strings.NewReplacer(), ""},
		"its end rewritten":              {"secret", "secret", time.Unix(0, 0), strings.NewReplacer("1970-01", "2970-01"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			w, first := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/login", nil)
			first.Header.Set("Authorization", login)
			NewSessions(c.made).begin(w, first, c.until)
			kept, _, _ := strings.Cut(w.Header().Get("Set-Cookie"), ";")
			next := httptest.NewRequest(http.MethodGet, "/", nil)
			next.Header.Set("Cookie", c.change.Replace(kept))
			NewSessions(c.read).resume(next)
			if got := next.Header.Get("Authorization"); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
