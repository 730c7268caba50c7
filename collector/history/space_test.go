package history

import (
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/chdb"
	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
)

// noise cannot be compressed.
func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return string(data)
}

func TestAHistoryAtItsSizeLosesItsOldestRowsAndNothingThatIsOpen(t *testing.T) {
	t.Parallel()
	const size, rounds = 32 << 20, 12
	r := rigOf(t, chdbtest.StartWithin(t, clickhouse.HTTP, chdb.Limits{LargestPart: 1}))
	r.config.Space.Size = 4 * size // No insert then waits for merged parts to be deleted.
	recorder, stop := r.record()
	r.write(recorder, replay("a", "stays"))
	for round := range rounds {
		id := fmt.Sprint("visitor-", round)
		opened, closed := connectionEvent(advisory.ConnectionOpened, "a", id), connectionEvent(advisory.ConnectionClosed, "a", id)
		opened.Raw = noise(1 << 20)
		opened.Selector = noise(400 << 10)
		r.write(recorder, Batch{Events: []Event{opened, closed}})
		r.expect("SELECT count(closed) FROM sluice.connections", fmt.Sprint(round+1))
	}
	stop()

	r.config.Space.Size = size / 2
	recorder, _ = r.record()
	r.write(recorder, Batch{Alerts: []Alert{{Time: time.Now()}}})
	r.expect(fmt.Sprintf("SELECT sum(bytes_on_disk) BETWEEN %d AND %d FROM system.parts WHERE active", size/16, size/4), "1")
	const oldestAndNewest = "SELECT countIf(connection_id = 'visitor-0'), countIf(connection_id = 'visitor-11') FROM sluice."
	r.expect(oldestAndNewest+"events", "(0,2)")
	r.expect(oldestAndNewest+"connections", "(0,1)")
	r.expect(openConnections, "['stays']")
}

func TestACrampedDiskStopsRowsAndMergesButNotQueries(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.HTTP)
	var spare atomic.Int64
	spare.Store(math.MaxInt64)
	r.config.Available = r.Ready
	r.config.Space.Spare = spare.Load
	recorder, _ := r.record()
	r.write(recorder, replay("a", "before"))
	r.expect(openConnections, "['before']")

	merge := func() error { return r.conn.Exec(t.Context(), "OPTIMIZE TABLE sluice.events FINAL") }
	spare.Store(-1)
	chdbtest.Await(t, time.Minute, func() error {
		if err := merge(); err == nil || !strings.Contains(err.Error(), "ABORTED") {
			return fmt.Errorf("merges go on: %w", err)
		}
		return nil
	})
	if err := recorder.Write(new(replay("a", "meanwhile")), nil); !errors.Is(err, ErrNoRoom) {
		t.Errorf("got %v", err)
	}
	r.expect(openConnections, "['before']")

	spare.Store(math.MaxInt64)
	chdbtest.Await(t, time.Minute, merge)
	r.write(recorder, replay("a", "after"))
	r.expect(openConnections, "['after']")
}

func TestTheServerItselfKeepsOutOfTheReserve(t *testing.T) {
	t.Parallel()
	r := rigOf(t, chdbtest.StartWithin(t, clickhouse.HTTP, chdb.Limits{KeepFree: 1 << 60}))
	if err := migrate(t.Context(), r.conn, usualRetention); err == nil || !strings.Contains(err.Error(), "NOT_ENOUGH_SPACE") {
		t.Errorf("an insert gave %v", err)
	}
}
