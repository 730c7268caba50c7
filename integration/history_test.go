package integration_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// awaitRows waits for a query to give these rows, with spaces between their columns.
func awaitRows(t testing.TB, server *harness.Server, query string, rows ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		got, err := server.SQL(query)
		if want := strings.Join(rows, "\n"); err == nil && strings.ReplaceAll(got, "\t", " ") != want {
			return fmt.Errorf("%s\n got %q\nwant %q", query, got, want)
		}
		return err
	})
}

var quickPolls = []string{"--poll-interval", "250ms"}

const (
	clientsAndEnds = "SELECT client_id, closed IS NOT NULL FROM connections ORDER BY client_id"
	doubledEvents  = "SELECT count() - uniqExact(kind, object_id, destination) FROM events"
	queuesCreated  = "SELECT destination FROM events WHERE kind = 'destination_created' ORDER BY destination"
)

func TestHistoryTellsWhoDidWhat(t *testing.T) {
	t.Parallel()
	up := harness.Up(t, quickPolls...)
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
	awaitRows(t, up, "SELECT sum(enqueued_delta), sum(dequeued_delta), min(dequeued_delta) FROM destination_hours", "3 1 0")
	awaitRows(t, up, "SELECT destination, depth, in_rate > out_rate, oldest_age_seconds > 0 FROM queues", "queue://orders 2 1 1")
	awaitRows(t, up, "SELECT destination, acknowledged, last_ack IS NOT NULL FROM subscriptions", "queue://orders 1 1")
	awaitRows(t, up, "SELECT connections, store_bytes > 0 FROM broker_stats ORDER BY time DESC LIMIT 1", "1 1")
	awaitRows(t, up, "SELECT count() FROM events WHERE raw LIKE '%hunter2%' OR raw LIKE '%private%' OR destination NOT IN ('', 'queue://orders')", "0")

	csv := harness.Run(t, "sql", "--url", up.URL(""), "--format", "CSV", "SELECT destination, client_id FROM destinations")
	if csv.Stdout() != "\"queue://orders\",\"shop\"\n" {
		t.Errorf("sluice sql printed %q", csv.Stdout())
	}
	if wrong := harness.Run(t, "sql", "--url", up.URL(""), "SELECT * FROM evnts"); wrong.Wait() == 0 || !strings.Contains(wrong.Stderr(), "evnts") {
		t.Errorf("a wrong query gave %q", wrong.Stderr())
	}
	script := exec.Command(harness.Binary(t), "sql", "--url", up.URL(""), "--format", "JSONEachRow")
	script.Stdin = strings.NewReader("SELECT depth FROM queues;\nSELECT ';' AS s\n")
	if out, err := script.Output(); string(out) != "{\"depth\":2}\n{\"s\":\";\"}\n" {
		t.Errorf("a script on standard input gave %q, %v", out, err)
	}
	driver := clickhouse.OpenDB(&clickhouse.Options{Protocol: clickhouse.HTTP, Addr: []string{up.HTTP}, HttpUrlPath: "/sql"})
	defer driver.Close()
	var depth int64
	if err := driver.QueryRowContext(t.Context(), "SELECT depth FROM queues WHERE destination = ?", "queue://orders").Scan(&depth); depth != 2 {
		t.Errorf("clickhouse-go read depth %d: %v", depth, err)
	}

	t.Log("a client that calls itself a collector is recorded, and a stop ends it at the time of the stop")
	stomptest.Dial(t, up.STOMP, "client-id", "sluice-collector-impostor")
	up.Stop()
	stopped := time.Now().UnixMilli()
	up.Restart()
	awaitRows(t, up, fmt.Sprintf("SELECT client_id, toUnixTimestamp64Milli(closed) <= %d, close_reason LIKE '%%shut%%' FROM connections "+
		"WHERE client_id LIKE 'sluice%%'", stopped), "sluice-collector-impostor 1 1")
	awaitRows(t, up, "SELECT reason, seconds > 0, ended IS NOT NULL FROM gaps", "the collector stopped 1 1")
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
	up := harness.Up(t, quickPolls...)
	client := stomptest.Dial(t, up.STOMP, "client-id", "first")
	client.Send("/queue/a", "x")
	if err := syscall.Kill(childOf(t, up), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	client.Send("/queue/b", "x")
	up.AwaitLog("embedded ClickHouse is not running")
	awaitRows(t, up, queuesCreated, "queue://a", "queue://b")

	awaitRows(t, up, "SELECT watched FROM brokers", "1")
	child := childOf(t, up)
	up.Kill()
	harness.Eventually(t, func() error {
		// A process that has ended but is not yet reaped has no command line.
		if command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", child)); len(command) > 0 {
			return errors.New("ClickHouse has outlived its parent")
		}
		return nil
	})
	dead := time.Now().UnixMilli()
	up.Restart()
	stomptest.Dial(t, up.STOMP, "client-id", "second")
	awaitRows(t, up, fmt.Sprintf("SELECT client_id FROM connections WHERE toUnixTimestamp64Milli(closed) <= %d", dead), "first")
	awaitRows(t, up, clientsAndEnds, "first 1", "second 0")
	awaitRows(t, up, queuesCreated, "queue://a", "queue://b")
	awaitRows(t, up, doubledEvents, "0")
}

// visit has so many clients come, send to a queue of the same name, and go.
func visit(t *testing.T, address, name string, clients int) {
	t.Helper()
	for i := range clients {
		c := stomptest.Dial(t, address, "client-id", fmt.Sprint(name, "-", i))
		c.Send("/queue/"+name, "x")
		c.Disconnect()
	}
}

// visits counts the rows for each name: connections, those that have ended, and events about them.
const visits = `SELECT client, count(), count(closed), any(n) FROM client_connections JOIN (SELECT splitByChar('-', client_id)[1] AS client, count() AS n
	FROM events WHERE object = 'connection' GROUP BY client) AS e USING client WHERE client NOT LIKE 'sluice%' GROUP BY client ORDER BY client`

func TestNothingIsLostOrDoubledWhenEachPartIsKilled(t *testing.T) {
	t.Parallel()
	node, external := harness.Node(t), chdbtest.Start(t, clickhouse.Native)
	stays := stomptest.Dial(t, node.STOMP, "client-id", "stays")
	stays.Subscribe("/queue/stays")
	collect := harness.Launch(t, "collect", append(quickPolls, "--broker", "stomp://"+node.STOMP, "--clickhouse", external.DSN())...).AwaitReady()
	awaitRows(t, collect, clientsAndEnds, "stays 0")

	visit(t, node.STOMP, "a", 20)
	external.Kill()
	visit(t, node.STOMP, "b", 20)
	awaitNotReady(t, collect, "takes no history")
	for _, name := range []string{"c", "d"} { // the spool fills while the collector is killed, time and again
		visit(t, node.STOMP, name, 20)
		collect.Kill()
		visit(t, node.STOMP, name+"x", 20)
		collect.Relaunch()
	}
	external.Resume()
	all := []string{"a 20 20 40", "b 20 20 40", "c 20 20 40", "cx 20 20 40", "d 20 20 40", "dx 20 20 40"}
	awaitRows(t, collect, visits, append(all, "stays 1 0 1")...)
	awaitRows(t, collect, "SELECT count() FROM events WHERE origin != 'live' AND client_id NOT LIKE 's%'", "0")

	node.Kill()
	awaitRows(t, collect, "SELECT watched FROM brokers", "0")
	node.Restart()
	awaitRows(t, collect, visits, append(all, "stays 1 1 2")...)
	awaitRows(t, collect, "SELECT count(), sum(depth), min(in_rate) >= 0 FROM queues", "7 120 1")
	awaitRows(t, collect, doubledEvents, "0")
	awaitRows(t, collect, "SELECT count() - uniqExact(time, destination) FROM destination_stats", "0")
	awaitRows(t, collect, "SELECT count() >= 2, count(ended) = count() FROM gaps", "1 1")
	awaitRows(t, collect, "SELECT count() FROM destination_stats JOIN gaps USING broker WHERE time > began AND time < ended", "0")
}

func TestFullSpoolLeavesAGapButLosesNoEventOfASluice(t *testing.T) {
	t.Parallel()
	node, external := harness.Node(t), chdbtest.Start(t, clickhouse.HTTP)
	collect := harness.Launch(t, "collect", append(quickPolls, "--broker", "stomp://"+node.STOMP, "--clickhouse", external.DSN(), "--spool-size", "30kB")...)
	awaitRows(t, collect, "SELECT watched FROM brokers", "1")
	external.Kill()
	visit(t, node.STOMP, "a", 10)
	awaitNotReady(t, collect, "raise --spool-size")
	visit(t, node.STOMP, "b", 10)
	external.Resume()
	awaitRows(t, collect, visits, "a 10 10 20", "b 10 10 20")
	awaitRows(t, collect, "SELECT count() > 0 FROM gaps WHERE ended IS NOT NULL", "1")
}

func TestHistoryOfAClusterShowsItsNodesAndMirrors(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3, "--config", harness.File(t, "policies:\n  - queue: orders\n    mirror: true\n"))
	leader := cluster.Leader()
	collect := harness.Launch(t, "collect", append(quickPolls, "--broker", "stomp://"+leader.STOMP+"?mirror=true")...).AwaitReady()
	awaitRows(t, collect, "SELECT count(), countIf(reachable AND voter AND disk_bytes > 0 AND memory_bytes > 0 AND elections > 0), sum(shards_led) > 0 FROM nodes", "3 3 1")
	client := stomptest.Dial(t, leader.STOMP)
	for i := range 12 {
		client.Send("/queue/orders", "12345")
		client.Send(fmt.Sprint("/queue/q", i), "x")
	}
	awaitRows(t, collect, "SELECT destination, sum(messages), sum(bytes) FROM mirrored_traffic GROUP BY destination", "queue://orders 12 60")
	awaitRows(t, collect, "SELECT count(), sum(depth) FROM queues", "13 24")
	awaitRows(t, collect, "SELECT uniqExact(node) FROM node_stats WHERE sync_ms > 0", "3")

	down := cluster.Others(leader)[0]
	down.Kill()
	awaitRows(t, collect, "SELECT node, disk_bytes, replica_lag > 0 FROM nodes WHERE NOT reachable", down.Name+` \N 1`)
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
