package integration_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// awaitRows waits for a query to give these rows, with spaces between their columns.
func awaitRows(t *testing.T, server *harness.Server, query string, rows ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		got, err := server.SQL(query)
		if want := strings.Join(rows, "\n"); err == nil && strings.ReplaceAll(got, "\t", " ") != want {
			return fmt.Errorf("%s\n got %q\nwant %q", query, got, want)
		}
		return err
	})
}

func awaitNotReady(t *testing.T, server *harness.Server, cause string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := fmt.Sprint(server.Ready()); !strings.Contains(got, cause) {
			return fmt.Errorf("/readyz says %s", got)
		}
		return nil
	})
}

const (
	clientsAndEnds = "SELECT client_id, closed IS NOT NULL FROM connections ORDER BY client_id"
	doubledEvents  = "SELECT count() - uniqExact(kind, object_id, destination) FROM events"
	queuesCreated  = "SELECT destination FROM events WHERE kind = 'destination_created' ORDER BY destination"
)

func TestHistoryTellsWhoDidWhat(t *testing.T) {
	t.Parallel()
	up := harness.Up(t)
	shop := stomptest.Dial(t, up.STOMP, "client-id", "shop", "login", "ann", "passcode", "hunter2")
	for range 3 {
		shop.Send("/queue/orders", "private body")
	}
	receiver := amqptest.Dial(t, up.AMQP).Receiver("orders", 1)
	receiver.Take()
	shop.Disconnect()

	awaitRows(t, up, "SELECT kind, destination FROM events WHERE client_id = 'shop' ORDER BY kind",
		"connection_closed ", "connection_opened ", "destination_created queue://orders",
		"producer_added queue://orders", "producer_removed queue://orders")
	awaitRows(t, up, "SELECT user, peer, closed >= opened, close_reason != '', node != '' FROM connections WHERE client_id = 'shop'",
		"ann "+shop.Conn.LocalAddr().String()+" 1 1 1")
	awaitRows(t, up, "SELECT lower(substring(protocol, 1, 4)), closed IS NULL FROM connections ORDER BY opened", "stom 0", "amqp 1")
	awaitRows(t, up, "SELECT destination, depth, enqueued, dequeued, consumers FROM destination_stats ORDER BY time DESC LIMIT 1",
		"queue://orders 2 3 1 1")
	awaitRows(t, up, "SELECT count() FROM events WHERE raw LIKE '%hunter2%' OR raw LIKE '%private%' OR destination NOT IN ('', 'queue://orders')", "0")

	csv := harness.Run(t, "sql", "--url", up.URL(""), "--format", "CSV", "SELECT destination, client_id FROM destinations")
	if csv.Stdout() != "\"queue://orders\",\"shop\"\n" {
		t.Errorf("sluice sql printed %q", csv.Stdout())
	}
	if wrong := harness.Run(t, "sql", "--url", up.URL(""), "SELECT * FROM evnts"); wrong.Wait() == 0 || !strings.Contains(wrong.Stderr(), "evnts") {
		t.Errorf("a wrong query gave %q", wrong.Stderr())
	}
}

// childOf finds the embedded ClickHouse of a process.
func childOf(t *testing.T, parent *harness.Server) (pid int) {
	t.Helper()
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent.PID()))
	if lists == nil {
		t.Skip("needs /proc to find the child process")
	}
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		if pid, err := strconv.Atoi(strings.TrimSpace(string(children))); err == nil {
			return pid
		}
	}
	t.Fatal("there is no child process")
	return 0
}

func TestHistorySurvivesKillsOfClickHouseAndOfUp(t *testing.T) {
	t.Parallel()
	up := harness.Up(t)
	client := stomptest.Dial(t, up.STOMP, "client-id", "first")
	client.Send("/queue/a", "x")
	if err := syscall.Kill(childOf(t, up), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	client.Send("/queue/b", "x")
	up.AwaitLog("embedded ClickHouse is not running")
	awaitRows(t, up, queuesCreated, "queue://a", "queue://b")

	child := childOf(t, up)
	up.Kill()
	harness.Eventually(t, func() error {
		// A process that has ended but is not yet reaped has no command line.
		if command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", child)); len(command) > 0 {
			return errors.New("ClickHouse has outlived its parent")
		}
		return nil
	})
	up.Restart()
	stomptest.Dial(t, up.STOMP, "client-id", "second")
	awaitRows(t, up, clientsAndEnds, "first 1", "second 0")
	awaitRows(t, up, queuesCreated, "queue://a", "queue://b")
	awaitRows(t, up, doubledEvents, "0")
}

func TestCollectRidesOutEachPartsAbsence(t *testing.T) {
	t.Parallel()
	for _, protocol := range []clickhouse.Protocol{clickhouse.HTTP, clickhouse.Native} {
		t.Run(protocol.String(), func(t *testing.T) {
			t.Parallel()
			node, external := harness.Node(t), chdbtest.Start(t, protocol)
			leaves := stomptest.Dial(t, node.STOMP, "client-id", "leaves")
			stays := stomptest.Dial(t, node.STOMP, "client-id", "stays")
			stays.Subscribe("/queue/a")
			collect := harness.Launch(t, "collect", "--broker", "stomp://"+node.STOMP, "--clickhouse", external.DSN()).AwaitReady()
			awaitRows(t, collect, clientsAndEnds, "leaves 0", "stays 0")

			external.Stop()
			awaitNotReady(t, collect, "takes no history")
			stomptest.Dial(t, node.STOMP, "client-id", "brief").Disconnect()
			external.Resume()
			awaitRows(t, collect, clientsAndEnds, "brief 1", "leaves 0", "stays 0")

			collect.Stop()
			leaves.Disconnect()
			stays.Send("/queue/b", "x")
			collect.Restart()
			awaitRows(t, collect, clientsAndEnds, "brief 1", "leaves 1", "stays 0")
			awaitRows(t, collect, "SELECT destination, client_id FROM consumers WHERE closed IS NULL", "queue://a stays")

			node.Kill()
			awaitNotReady(t, collect, "is not being watched")
			node.Restart()
			awaitRows(t, collect, clientsAndEnds, "brief 1", "leaves 1", "stays 1")
			awaitRows(t, collect, queuesCreated, "queue://a", "queue://b")
			awaitRows(t, collect, doubledEvents, "0")
			awaitRows(t, collect, "SELECT DISTINCT destination, depth FROM destination_stats WHERE depth > 0", "queue://b 1")
		})
	}
}

func TestUpExplainsAFailedDownload(t *testing.T) {
	t.Parallel()
	node := harness.Node(t) // its HTTP listener stands for a registry that lacks the package
	up := harness.Start(t, "XDG_CACHE_HOME="+t.TempDir(), "npm_config_registry="+node.URL("/npm"),
		"up", "--stomp", "127.0.0.1:0", "--amqp", "127.0.0.1:0", "--http", "127.0.0.1:0")
	up.AwaitLog("404 Not Found")
	up.AwaitLog("--clickhouse-library")
	up.Stop()
}
