package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/chdb"
	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
)

func TestMain(m *testing.M) {
	chdb.RunIfChild()
	os.Exit(m.Run())
}

const day = 24 * time.Hour

var usualRetention = Retention{Events: 90 * day, Polls: 2 * day, Minutes: 30 * day, Hours: 730 * day, Trace: 7 * day}

// rig is a ClickHouse and a spool, on which recorders come and go.
type rig struct {
	*chdbtest.Server
	t      testing.TB
	config Config
	conn   clickhouse.Conn
}

func newRig(t testing.TB, protocol clickhouse.Protocol) *rig {
	t.Helper()
	return rigOf(t, chdbtest.Start(t, protocol))
}

func rigOf(t testing.TB, server *chdbtest.Server) *rig {
	t.Helper()
	conn, err := clickhouse.Open(new(server.Writer()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return &rig{server, t, Config{
		Server: server.Writer(), Dir: t.TempDir(), SpoolSize: 1 << 30, Retention: usualRetention, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}, conn}
}

func (r *rig) record() (recorder *Recorder, stop func()) {
	r.t.Helper()
	recorder, err := NewRecorder(r.config)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = recorder.Close() })
	halt := chdbtest.Background(r.t, recorder.Run)
	return recorder, func() {
		halt()
		_ = recorder.Close()
	}
}

func (r *rig) write(to *Recorder, batch Batch) {
	r.t.Helper()
	if err := to.Write(&batch, nil); err != nil {
		r.t.Fatal(err)
	}
}

// expect waits until the query's one row, as text, is want.
func (r *rig) expect(query, want string) {
	r.t.Helper()
	chdbtest.Await(r.t, 30*time.Second, func() error {
		var got string
		if err := r.conn.QueryRow(r.t.Context(), "SELECT ifNull(toString(("+query+")), 'no row')").Scan(&got); err != nil || got == want {
			return err
		}
		return fmt.Errorf("%s\n got %s\nwant %s", query, got, want)
	})
}

func connectionEvent(kind advisory.Kind, broker, id string) Event {
	return Event{Time: time.Now(), Kind: kind, Origin: Live, Object: Object{Broker: broker, ObjectID: id, Client: Client{ConnectionID: id}}}
}

func replay(broker string, ids ...string) (b Batch) {
	end := Event{Kind: advisory.ReplayEnded, Object: Object{Broker: broker}, Time: time.Now(), Present: map[Key]bool{}}
	for _, id := range ids {
		e := connectionEvent(advisory.ConnectionOpened, broker, id)
		key, _ := e.Key()
		b.Events = append(b.Events, e)
		end.Present[key] = true
	}
	b.Events = append(b.Events, end)
	return b
}

const openConnections = "SELECT arraySort(groupArray(connection_id)) FROM sluice.connections WHERE closed IS NULL"

func TestSpoolOutlastsBothClickHouseAndTheRecorder(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Native)
	recorder, stop := r.record()
	r.write(recorder, replay("a", "stays", "leaves"))
	r.write(recorder, replay("b", "elsewhere"))
	r.expect(openConnections, "['elsewhere','leaves','stays']")
	r.Kill()
	r.write(recorder, replay("a", "stays", "comes"))
	stop()

	recorder, _ = r.record()
	r.write(recorder, replay("a", "stays", "comes"))
	r.write(recorder, Batch{Events: []Event{connectionEvent(advisory.ConnectionClosed, "a", "leaves")}, Watches: []Watch{{Broker: "a", LastPoll: time.Now()}}})
	r.Resume()
	r.expect("SELECT count() FROM sluice.watches", "1")
	r.expect(openConnections, "['comes','elsewhere','stays']")
	r.expect("SELECT count(), countIf(origin = 'inferred'), count(opened) FROM sluice.events", "(5,1,1)")
}

// forgetful loses every answer to the inserts into one table, after ClickHouse has stored them.
type forgetful struct {
	http.RoundTripper
	table  string
	losses *atomic.Int32
}

func (f forgetful) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := f.RoundTripper.RoundTrip(request)
	if err == nil && strings.HasPrefix(request.URL.Query().Get("query"), "INSERT INTO sluice."+f.table) {
		f.losses.Add(1)
		return nil, errors.Join(errors.New("the answer was lost"), response.Body.Close())
	}
	return response, err
}

func TestRecorderThatDiesAfterAnyInsertStoresEachRowOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.HTTP)
	for i, table := range []string{"events", "stored_stats", "lifetimes"} {
		var losses atomic.Int32
		r.config.Server.TransportFunc = func(t *http.Transport) (http.RoundTripper, error) { return forgetful{t, table, &losses}, nil }
		recorder, stop := r.record()
		batch := replay("a", table) // The replay ends the connection of the round before.
		batch.Events[0].Time = time.Now().Add(-40 * day)
		batch.Destinations = []DestinationStats{{Time: time.Now(), Destination: "queue://q", Change: Change{EnqueuedDelta: 1}}}
		r.write(recorder, batch)
		chdbtest.Await(t, time.Minute, func() error {
			if losses.Load() == 0 {
				return errors.New("no answer has been lost")
			}
			return nil
		})
		stop()

		r.config.Server.TransportFunc = nil
		recorder, stop = r.record()
		r.write(recorder, Batch{Alerts: []Alert{{Time: time.Now()}}}) // This row must not join the load that was under way.
		r.expect("SELECT count() FROM sluice.alerts", strconv.Itoa(i+1))
		stop()
		r.expect(openConnections, "['"+table+"']")
		r.expect("SELECT count() FROM sluice.events", strconv.Itoa(2*i+1))
		for _, statistics := range []string{"stats", "minutes", "hours"} {
			r.expect("SELECT sum(enqueued_delta) FROM sluice.destination_"+statistics, strconv.Itoa(i+1))
		}
	}
}

func TestSpoolIsBoundedAndKeepsNotesWithTheirRows(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.HTTP)
	r.Kill()
	r.config.SpoolSize = 20_000
	recorder, _ := r.record()
	if _, err := NewRecorder(r.config); err == nil || !strings.Contains(err.Error(), "in use by another process") {
		t.Errorf("a second recorder on the spool: %v", err)
	}
	batch := Batch{Nodes: []NodeStats{{Time: time.Now(), DiskBytes: sql.NullInt64{Valid: true}}}}
	kept, noted, err := 0, 0, error(nil)
	for ; err == nil && kept < 1000; kept++ {
		err = recorder.Write(&batch, Notes{"kept": kept + 1})
	}
	kept--
	if !errors.Is(err, ErrFull) || recorder.Recall("kept", &noted) != nil || noted != kept || kept == 0 {
		t.Fatalf("kept %d, noted %d: %v", kept, noted, err)
	}
	r.Resume()
	r.expect("SELECT count(), count(disk_bytes), count(memory_bytes) FROM sluice.node_stats", fmt.Sprintf("(%d,%[1]d,0)", kept))
	chdbtest.Await(t, time.Minute, func() error { return recorder.Write(&batch, nil) })
}

func TestSchemaFollowsRetentionAndRefusesANewerOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.HTTP)
	ctx := t.Context()
	const tables = "SELECT engine_full FROM system.tables WHERE database = 'sluice' AND engine LIKE '%MergeTree' AND name != 'migrations'"
	shorter := usualRetention
	shorter.Events = day
	err := errors.Join(
		migrate(ctx, r.conn, usualRetention), migrate(ctx, r.conn, usualRetention),
		r.conn.Exec(ctx, "INSERT INTO sluice.events (time) SELECT now() - INTERVAL number * 2 DAY FROM system.numbers LIMIT 2"),
		migrate(ctx, r.conn, shorter), r.conn.Exec(ctx, "INSERT INTO sluice.migrations (version) SELECT 9999"))
	if err != nil {
		t.Fatal(err)
	}
	r.expect("SELECT count() FROM sluice.events", "1")
	r.expect("SELECT countIf(engine_full NOT LIKE '% TTL %') FROM ("+tables+")", "0")
	for table, ttl := range shorter.byTable() { // If a clause differed, each start would alter its table again.
		r.expect(fmt.Sprintf("SELECT count() FROM (%s AND name = '%s') WHERE position(engine_full, '%s') > 0", tables, table, ttl), "1")
	}
	if err := migrate(ctx, r.conn, shorter); err == nil || !strings.Contains(err.Error(), "upgrade Sluice") {
		t.Errorf("got %v", err)
	}
}

// A crash can come between a migration and the note of it.
func TestEachMigrationCanRunTwiceAndKeepsTheRows(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.HTTP)
	ctx, s := t.Context(), schema{conn: r.conn}
	files, _ := fs.Glob(migrations, "migrations/*.sql")
	const poll = "INSERT INTO sluice.%s (time, broker, destination, enqueued_delta) SELECT now(), 'a', 'queue://q', 1"
	err := r.conn.Exec(ctx, "CREATE DATABASE sluice")
	for i, file := range files {
		script, _ := migrations.ReadFile(file)
		err = errors.Join(err, s.execute(ctx, string(script)), s.execute(ctx, string(script)))
		if i == 1 {
			err = errors.Join(err, r.conn.Exec(ctx, fmt.Sprintf(poll, "destination_stats")))
		}
	}
	err = errors.Join(err, s.execute(ctx, views), r.conn.Exec(ctx, fmt.Sprintf(poll, "stored_stats")))
	if err != nil {
		t.Fatal(err)
	}
	for _, view := range []string{"stats", "minutes", "hours", "totals"} {
		r.expect("SELECT sum(enqueued_delta) FROM sluice.destination_"+view, "2")
	}
}

// readOnly fails the test on any statement that returns no rows.
type readOnly struct {
	clickhouse.Conn
	t *testing.T
}

func (c readOnly) Exec(_ context.Context, statement string, _ ...any) error {
	c.t.Errorf("it ran %.80s", statement)
	return nil
}

func TestAnUpToDateSchemaIsOnlyRead(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t, clickhouse.HTTP), t.Context()
	err := errors.Join(migrate(ctx, r.conn, usualRetention), migrate(ctx, readOnly{r.conn, t}, usualRetention),
		r.conn.Exec(ctx, "DROP VIEW sluice.zombies"), migrate(ctx, r.conn, usualRetention))
	if err != nil {
		t.Fatal(err)
	}
	r.expect("SELECT count() FROM sluice.zombies", "0")
}
