package integration_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/jvm"
	"github.com/sluicemq/sluice/integration/stomptest"
	"github.com/sluicemq/sluice/internal/client"
)

// runClient runs a command against a server. It must succeed.
func runClient(t *testing.T, server, input string, args ...string) string {
	t.Helper()
	p := harness.StartProgram(t, harness.Binary(t), input, append(args, "--server", server)...)
	if p.Wait() != 0 {
		t.Fatalf("%s failed", p)
	}
	return p.Stdout()
}

// exchangeOverOpenWire checks what `sluice send` and `sluice receive` promise, whichever broker is between them.
func exchangeOverOpenWire(t *testing.T, server string) {
	t.Helper()
	next := func() (m admin.Message) {
		if err := json.Unmarshal([]byte(runClient(t, server, "", "receive", "exchange", "--count", "1", "--json")), &m); err != nil {
			t.Fatal(err)
		}
		return m
	}
	const text = "grüße \x00 😀"
	runClient(t, server, text, "send", "exchange", "--priority", "7", "--ttl", "1h", "-H", "mood=😀", "-H", "correlation-id=😀", "-H", "reply-to=/topic/answers")
	m := next()
	if m.Body != text || m.Expires == 0 || m.Destination != "queue://exchange" || m.Priority != 7 || !m.Persistent {
		t.Errorf("got %+v, want a persistent text of priority 7 that expires", m)
	}
	for name, want := range map[string]string{
		"mood": "😀", "correlation-id": "😀", "reply-to": "topic://answers",
	} {
		if m.Headers[name] != want {
			t.Errorf("the header %s is %q, want %q", name, m.Headers[name], want)
		}
	}

	long := strings.Repeat("\xff\x00", 1<<20)
	runClient(t, server, long, "send", "exchange")
	runClient(t, server, countedLines(1, 700), "send", "exchange", "--lines")
	runClient(t, server, "", "send", "exchange", "chosen", "-H", "colour=red")
	if got := runClient(t, server, "", "receive", "exchange", "--count", "1", "--raw"); got != long {
		t.Errorf("%d bytes came back as %d others", len(long), len(got))
	}
	if got := runClient(t, server, "", "receive", "exchange", "--count", "600"); got != countedLines(1, 600) {
		t.Errorf("got %q, want 1 to 600", got)
	}
	if m := next(); m.Body != "601" || m.Redelivered {
		t.Errorf("got %+v, want 601 as a first delivery, since it was only prefetched before", m)
	}
	if got := runClient(t, server, "", "receive", "exchange", "--count", "1", "--selector", "colour = 'red'"); got != "chosen\n" {
		t.Errorf("the selector chose %q", got)
	}

	expectFailure(t, harness.Run(t, "receive", "exchange", "--selector", "a = = 1", "--server", server), "the broker says", "InvalidSelectorException")
	expectFailure(t, harness.Run(t, "send", "exchange", "x", "-H", "type="+strings.Repeat("t", 70_000), "--server", server), "the header type is longer")
	expectFailure(t, harness.Run(t, "send", "exchange", "x", "--server", "ssl"+strings.TrimPrefix(server, "tcp")), "the TLS handshake failed")
}

// compareHistories has one collector watch a broker over STOMP and another over OpenWire, and expects the same of both.
func compareHistories(t *testing.T, stomp, openWire string) {
	t.Helper()
	stomptest.Dial(t, stomp, "client-id", "early").Subscribe("/topic/compared.news", "activemq.subscriptionName", "reader")
	collectors := []*harness.Server{
		harness.Launch(t, "collect", append(quickPolls, "--broker", "stomp://"+stomp)...).AwaitReady(),
		harness.Launch(t, "collect", append(quickPolls, "--broker", "tcp://"+openWire)...).AwaitReady(),
	}
	worker := stomptest.Dial(t, stomp, "client-id", "worker")
	worker.Send("/queue/compared.jobs", "held", "n", "2")
	worker.Send("/queue/compared.jobs", "waiting", "n", "0")
	worker.Subscribe("/queue/compared.jobs", "selector", "n > 1", "ack", "client-individual")
	worker.ReceiveText("held")
	visitor := stomptest.Dial(t, stomp, "client-id", "visitor")
	visitor.Subscribe("/topic/compared.news")
	visitor.Disconnect()

	const events = `SELECT kind, origin, topic, destination, client_id, connection_id, object_id, user, peer, protocol, node, subscription, selector,
		reason, sequence, headers FROM events WHERE client_id IN ('early', 'worker', 'visitor') ORDER BY ALL`
	var histories []string
	for _, collect := range collectors {
		awaitRows(t, collect, "SELECT destination, depth, in_flight, consumers FROM queues WHERE destination LIKE '%compared%'", "queue://compared.jobs 2 1 1")
		awaitRows(t, collect, "SELECT client_id, destination, selector, unacknowledged FROM subscriptions WHERE client_id = 'worker'", "worker queue://compared.jobs n > 1 1")
		awaitRows(t, collect, "SELECT kind FROM events WHERE client_id = 'visitor' ORDER BY kind", "connection_closed", "connection_opened", "consumer_added", "consumer_removed")
		awaitRows(t, collect, "SELECT count() FROM unknown_advisories", "0")
		awaitRows(t, collect, "SELECT count() FROM gaps", "0")
		history, err := collect.SQL(events)
		if err != nil {
			t.Fatal(err)
		}
		histories = append(histories, history)
	}
	if histories[0] != histories[1] || !strings.Contains(histories[0], "reader") {
		t.Errorf("over STOMP the events are\n%s\nand over OpenWire\n%s", histories[0], histories[1])
	}
}

func TestAStockActiveMQ6IsWatchedAndUsedOverOpenWire(t *testing.T) {
	t.Parallel()
	stock, withStatistics := "tcp://"+harness.FreeAddress(t), "tcp://"+harness.FreeAddress(t)
	jvm.ActiveMQ(t, stock)
	jvm.ActiveMQ(t, withStatistics, jvm.Statistics)
	runClient(t, stock, "", "send", "early", "before the collector")
	collect := harness.Launch(t, "collect", append(quickPolls, "--broker", stock+"?name=stock", "--broker", withStatistics+"?name=counted")...).AwaitReady()
	collect.AwaitLog("add <statisticsBrokerPlugin/>")

	for _, server := range []string{stock, withStatistics} {
		runClient(t, server, countedLines(1, 3), "send", "orders", "--lines")
		runClient(t, server, "", "receive", "orders", "--count", "1", "--selector", "JMSPriority = 4")
	}
	awaitRows(t, collect, "SELECT kind, origin, destination, selector FROM events WHERE broker = 'stock' AND destination != '' AND kind != 'slow_consumer' ORDER BY kind, destination",
		"consumer_added live queue://orders JMSPriority = 4", "consumer_removed live queue://orders JMSPriority = 4",
		"destination_created found queue://early ", "destination_created live queue://orders ")
	awaitRows(t, collect, "SELECT broker, count(), count(closed), countIf(peer LIKE '127.0.0.1:%') FROM connections GROUP BY broker ORDER BY broker", "counted 2 2 2", "stock 2 2 2")
	awaitRows(t, collect, "SELECT broker, destination, depth FROM queues", "counted queue://orders 2")
	awaitRows(t, collect, "SELECT count() FROM unknown_advisories", "0")
	exchangeOverOpenWire(t, stock)

	// Only a listing tells a new collector of a subscription that is offline.
	const durables = "SELECT client_id, subscription, destination, selector, connection_id != '' FROM subscriptions WHERE subscription != ''"
	owner := dialOwn(t, stock, "owner")
	if err := owner.Attach(t.Context(), &client.Subscription{From: "/topic/prices", Name: "feed", Selector: "n > 1", Prefetch: 1}); err != nil {
		t.Fatal(err)
	}
	awaitRows(t, collect, durables, "owner feed topic://prices n > 1 1")
	_ = owner.Close()
	awaitRows(t, collect, durables, "owner feed topic://prices n > 1 0")
	collect.Kill()
	awaitRows(t, harness.Launch(t, "collect", append(quickPolls, "--broker", stock)...).AwaitReady(), durables, "owner feed topic://prices n > 1 0")

	secure, authority := behindTLS(t, strings.TrimPrefix(stock, "tcp://"))
	runClient(t, "ssl://"+secure, "", "send", "secret", "over TLS", "--tls-ca", authority)
	if got := runClient(t, "ssl://"+secure, "", "receive", "secret", "--count", "1", "--tls-ca", authority); got != "over TLS\n" {
		t.Errorf("got %q over ssl://", got)
	}
}

func TestSluiceIsWatchedAndUsedOverOpenWire(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	compareHistories(t, node.STOMP, node.OpenWire)
	exchangeOverOpenWire(t, "tcp://"+node.OpenWire)
}
