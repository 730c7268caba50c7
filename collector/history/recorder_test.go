package history

import (
	"errors"
	"fmt"
	"io"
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

func record(t *testing.T, options clickhouse.Options, log io.Writer) (r *Recorder, stop func()) {
	t.Helper()
	r, err := NewRecorder(options, nil, slog.New(slog.NewTextHandler(log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	return r, chdbtest.Background(t, r.Run)
}

func connect(t *testing.T, server *chdbtest.Server) clickhouse.Conn {
	t.Helper()
	conn, err := clickhouse.Open(new(server.Writer()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// expect waits until the query's one value, as text, is want.
func expect(t *testing.T, server *chdbtest.Server, query, want string) {
	t.Helper()
	conn := connect(t, server)
	chdbtest.Await(t, time.Minute, func() error {
		var got string
		if err := conn.QueryRow(t.Context(), "SELECT toString(("+query+"))").Scan(&got); err != nil || got == want {
			return err
		}
		return fmt.Errorf("%s gives %s, want %s", query, got, want)
	})
}

func connectionEvent(kind advisory.Kind, broker, id string) Event {
	return Event{Time: time.Now(), Broker: broker, Kind: kind, ConnectionID: id, ObjectID: id, Origin: Live}
}

func replay(r *Recorder, broker string, ids ...string) {
	r.AddEvent(Event{Kind: ReplayBegan, Broker: broker})
	for _, id := range ids {
		r.AddEvent(connectionEvent(advisory.ConnectionOpened, broker, id))
	}
	r.AddEvent(Event{Kind: advisory.ReplayEnded, Broker: broker, Time: time.Now()})
}

const openConnections = "SELECT arraySort(groupArray(connection_id)) FROM sluice.connections WHERE closed IS NULL"

func TestReplayThatComesBeforeClickHouseIsStillComparedWithTheRecord(t *testing.T) {
	server := chdbtest.Start(t, clickhouse.HTTP)
	r, stop := record(t, server.Writer(), t.Output())
	replay(r, "a", "stays", "leaves")
	replay(r, "b", "elsewhere")
	stop()
	server.Stop()

	r, _ = record(t, server.Writer(), t.Output())
	r.AddEvent(Event{Kind: ReplayBegan, Broker: "b"}) // cut short, so it proves nothing
	replay(r, "a", "stays", "comes")
	replay(r, "a", "stays", "comes")
	r.AddEvent(connectionEvent(advisory.ConnectionClosed, "a", "leaves"))
	server.Resume()
	expect(t, server, openConnections, "['comes','elsewhere','stays']")
	expect(t, server, "SELECT count(), countIf(origin = 'inferred') FROM sluice.events", "(5,1)")
}

// forgetful loses the answers to the first inserts, after ClickHouse has stored them.
type forgetful struct {
	http.RoundTripper
	losses *atomic.Int32
}

func (f forgetful) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := f.RoundTripper.RoundTrip(request)
	if err == nil && strings.HasPrefix(request.URL.Query().Get("query"), "INSERT") && f.losses.Add(-1) >= 0 {
		return nil, errors.Join(errors.New("the answer was lost"), response.Body.Close())
	}
	return response, err
}

func TestInsertWhoseAnswerIsLostIsStoredOnce(t *testing.T) {
	server := chdbtest.Start(t, clickhouse.HTTP)
	var losses atomic.Int32
	losses.Store(4)
	options := server.Writer()
	options.TransportFunc = func(t *http.Transport) (http.RoundTripper, error) { return forgetful{t, &losses}, nil }
	r, stop := record(t, options, t.Output())
	r.AddEvent(connectionEvent(advisory.ConnectionOpened, "a", "one"))
	r.AddStats(DestinationStats{Time: time.Now(), Destination: "queue://q"})
	chdbtest.Await(t, time.Minute, func() error {
		if losses.Load() >= 0 {
			return errors.New("no insert has been confirmed")
		}
		return nil
	})
	stop()
	expect(t, server, "SELECT (SELECT count() FROM sluice.events), (SELECT count() FROM sluice.destination_stats)", "(1,1)")
	expect(t, server, openConnections, "['one']")
}

func TestBacklogIsBoundedAndItsDropsAreCounted(t *testing.T) {
	server := chdbtest.Start(t, clickhouse.Native)
	server.Stop()
	var log strings.Builder
	r, stop := record(t, server.Writer(), &log)
	const offered = 150_000
	kept, event := 0, Event{Time: time.Now(), Kind: advisory.Unknown, Raw: strings.Repeat("x", 400)}
	for range offered {
		if r.AddEvent(event) {
			kept++
		}
	}
	if kept == 0 || kept*len(event.Raw) > backlogBytes/2 || r.HasRoom() {
		t.Fatalf("kept %d of %d", kept, offered)
	}
	server.Resume()
	expect(t, server, "SELECT count() FROM sluice.events", strconv.Itoa(kept))
	stop()
	if !r.HasRoom() || !strings.Contains(log.String(), "total="+strconv.Itoa(offered-kept)) {
		t.Errorf("room: %v, log:\n%s", r.HasRoom(), &log)
	}
}

func TestMigrationsCanBeRepeatedButRefuseANewerSchema(t *testing.T) {
	conn := connect(t, chdbtest.Start(t, clickhouse.HTTP))
	ctx := t.Context()
	err := errors.Join(
		migrate(ctx, conn), conn.Exec(ctx, "TRUNCATE sluice.migrations"), migrate(ctx, conn),
		conn.Exec(ctx, "INSERT INTO sluice.migrations (version) SELECT 9999"))
	if err != nil {
		t.Fatal(err)
	}
	if err := migrate(ctx, conn); err == nil || !strings.Contains(err.Error(), "upgrade Sluice") {
		t.Errorf("got %v", err)
	}
}
