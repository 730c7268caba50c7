package history

import (
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
)

func TestRowsLingerUntilTheyAreReadOrMany(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.HTTP)
	r.config.Linger = time.Hour
	recorder, _ := r.record()
	chdbtest.Await(t, time.Minute, recorder.Ready)
	r.write(recorder, replay("a", "first"))
	time.Sleep(3 * flushInterval) // Nothing is to happen.
	r.expect(openConnections, "[]")
	recorder.CatchUp()
	r.expect(openConnections, "['first']")

	r.write(recorder, Batch{Alerts: []Alert{{Time: time.Now(), Summary: noise(loadBytes)}}})
	r.expect("SELECT count() FROM sluice.alerts", "1")
}

// ClickHouse's indexes lose rows in the second next to a strict bound that is a DateTime.
func TestNoViewComparesWithWholeSeconds(t *testing.T) {
	if strings.Contains(views, "now()") {
		t.Error("views.sql has now(): use now64()")
	}
}
