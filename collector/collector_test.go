package collector_test

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/collector"
	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/collector/sqlclient"
	"github.com/sluicemq/sluice/integration/harness"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) {
	collector.RunIfChild()
	os.Exit(m.Run())
}

// running is a collector with its /sql served.
type running struct {
	*collector.Collector
	t   testing.TB
	url string
}

func run(t testing.TB, config collector.Config) *running {
	t.Helper()
	const year = 365 * 24 * time.Hour
	config.Dir, config.SpoolSize, config.PollInterval = t.TempDir(), 1<<30, cmp.Or(config.PollInterval, 200*time.Millisecond)
	config.Retention = history.Retention{Events: year, Polls: year, Minutes: year, Hours: year, Trace: year}
	config.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	c, err := collector.New(config)
	if err != nil {
		t.Fatal(err)
	}
	chdbtest.Background(t, c.Run)
	server := httptest.NewServer(c.SQL())
	t.Cleanup(server.Close)
	return &running{Collector: c, t: t, url: server.URL}
}

// awaitHistory allows for the first test on a machine, which downloads the engine.
func (r *running) awaitHistory() *running {
	r.t.Helper()
	chdbtest.Await(r.t, 10*patience, r.Readable)
	return r
}

func (r *running) awaitComplaint(text string) {
	r.t.Helper()
	chdbtest.Await(r.t, patience, func() error {
		if got := fmt.Sprint(r.Ready()); !strings.Contains(got, text) {
			return fmt.Errorf("Ready says %q, want %q", got, text)
		}
		return nil
	})
}

func (r *running) query(query, format string) (string, error) {
	var out strings.Builder
	base, _ := url.Parse(r.url)
	err := sqlclient.Client{Servers: []*url.URL{base}, Format: cmp.Or(format, "PrettyCompact")}.Query(r.t.Context(), query, &out)
	return out.String(), err
}

// expect waits for a query to give these rows, with single spaces between their words.
func (r *running) expect(query string, rows ...string) {
	r.t.Helper()
	chdbtest.Await(r.t, patience, func() error {
		out, err := r.query(query, "TSVRaw")
		var got []string
		for line := range strings.Lines(out) {
			got = append(got, strings.Join(strings.Fields(line), " "))
		}
		if err == nil && !slices.Equal(got, rows) {
			err = fmt.Errorf("%s\n got %q\nwant %q", query, got, rows)
		}
		return err
	})
}

func TestBadSettingsAreRefusedWithoutShowingPasswords(t *testing.T) {
	for want, configs := range map[string][]collector.Config{
		"--alert-webhook is malformed": {{Webhook: "alertmanager/hunter2"}},
		"--clickhouse is malformed":    {{ClickHouse: "http://u:hunter2%@host"}, {ClickHouse: "host:9000"}, {ClickHouse: "mysql://u:hunter2@host"}},
		`history lives in "sluice"`:    {{ClickHouse: "http://u:hunter2@host/other"}},
	} {
		for _, config := range configs {
			if _, err := collector.New(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%+v: %v", config, err)
			}
		}
	}
}

func TestReadyAndSQLSayWhatIsAway(t *testing.T) {
	broker, server := harness.FreeAddress(t), harness.FreeAddress(t)
	c := run(t, collector.Config{Brokers: []string{"stomp://u:hunter2@" + broker}, ClickHouse: "http://u:hunter2@" + server})
	c.awaitComplaint("broker " + broker + " is not being watched: dial")
	c.awaitComplaint("ClickHouse at " + server + " takes no history")
	_, err := c.query("SELECT 1", "")
	if all := fmt.Sprint(err, c.Ready()); !strings.HasPrefix(all, "history is unavailable") || strings.Contains(all, "hunter2") {
		t.Error(all)
	}
}
