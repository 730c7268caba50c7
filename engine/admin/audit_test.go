package admin

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/internal/audit"
)

// auditSpy is a broker that has only an audit log.
type auditSpy struct {
	Broker
	records []audit.Record
	fault   error
}

func (s *auditSpy) Audit(_ context.Context, r audit.Record) error {
	s.records = append(s.records, r)
	return s.fault
}

func (s *auditSpy) serve(method, path, body string, next http.HandlerFunc) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	Audited(s, slog.New(slog.DiscardHandler), next).ServeHTTP(w, httptest.NewRequestWithContext(context.Background(), method, path, strings.NewReader(body)))
	return w
}

func TestEveryDocumentedChangeHasAnAction(t *testing.T) {
	var path string
	for _, match := range regexp.MustCompile(`(?m)^  (/\S+):|^    (put|post|patch|delete):`).FindAllStringSubmatch(string(openAPI), -1) {
		if match[1] != "" {
			path = strings.NewReplacer("{", "", "}", "").Replace(match[1])
			continue
		}
		var spy auditSpy
		spy.serve(strings.ToUpper(match[2]), path, "", func(http.ResponseWriter, *http.Request) {})
		if !strings.HasPrefix(path, Root+"/check/") && (len(spy.records) != 1 || spy.records[0].Target == path) {
			t.Errorf("%s %s is recorded as %+v: name it in actions", match[2], path, spy.records)
		}
	}
}

func TestChangeThatNobodyHasNamedIsRecordedWithoutItsBody(t *testing.T) {
	var spy auditSpy
	spy.serve("POST", Root+"/keys/rotate", `{"key": "hunter2"}`, func(w http.ResponseWriter, r *http.Request) {
		if audit.From(r.Context()) == nil {
			t.Error("the leader would not hear of the record")
		}
		reply(w, http.StatusOK, Outcome{Count: 3})
	})
	if r := spy.records[0]; r.Action != "post" || r.Target != Root+"/keys/rotate" || r.Count != 3 || len(r.Arguments) > 0 {
		t.Errorf("got %+v", r)
	}
}

func TestMessagesAreNotShownUnlessThatIsOnRecord(t *testing.T) {
	for _, size := range []int{1, 2 * maxHeld} {
		spy := auditSpy{fault: errors.New("no leader")}
		w := spy.serve("GET", Root+"/queues/q/messages", "", func(w http.ResponseWriter, _ *http.Request) {
			reply(w, http.StatusOK, strings.Repeat("private", size))
		})
		if w.Code != http.StatusServiceUnavailable || strings.Contains(w.Body.String(), "private") {
			t.Errorf("got %d %.80s", w.Code, w.Body)
		}
	}
}
