package integration_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// legacyPolls has a queue take 10 messages every five minutes, from four days ago until two days ago.
const legacyPolls = `INSERT INTO sluice.stored_stats (time, broker, destination, depth, seconds, enqueued_delta, dequeued_delta)
	SELECT now() - INTERVAL 4 DAY + 300 * number, 'shop', 'queue://legacy', number, 300, 10, 9 FROM numbers(576)`

// The walk is dashboards/console/test/cluster.ts.
func TestConsoleOfAClusterThroughAGateway(t *testing.T) {
	chromium := findChromium(t)
	const secret = "--cluster-secret=a-secret-for-the-console"
	cluster := harness.Found(t, 3, secret, "--config", withUsers(t, "root, admin: true", "eye, monitor: true"))
	authority := issue(t, nil, "authority")
	server := issue(t, authority, "server")
	front := harness.Launch(t, "gateway", secret, "--nodes", cluster.Addresses(), "--tls-cert", server.file)

	var brokers []string
	pids := map[string]int{}
	for _, node := range cluster.Nodes {
		brokers = append(brokers, brokerAs("eye", node)+"?name=shop")
		pids[node.Name] = node.PID()
	}
	external := chdbtest.Start(t, clickhouse.HTTP)
	collect := harness.Launch(t, "collect", secret, "--nodes", cluster.Addresses(), "--clickhouse", external.DSN(),
		"--broker", "failover:("+strings.Join(brokers, ",")+")", "--config", harness.File(t, "poll-interval: 500ms\nalerts: [{node-down: 1s}]")).AwaitReady()
	writer := clickhouse.OpenDB(new(external.Writer()))
	defer writer.Close()
	harness.Eventually(t, func() error { return writer.QueryRow("SELECT broker FROM sluice.watches").Scan(new(string)) })
	if _, err := writer.Exec(legacyPolls); err != nil {
		t.Fatal(err)
	}
	stockShop(t, cluster.Nodes[0])
	awaitReadySecurely(t, front, authority)

	key := sha256.Sum256(server.cert.RawSubjectPublicKeyInfo)
	encoded, _ := json.Marshal(pids) // Strings and numbers always encode.
	walk(t, chromium, "cluster", "GATEWAY=https://"+front.HTTP, "COLLECT="+collect.URL(""), "PASSWORD="+passwordOf("root"),
		"PIDS="+string(encoded), "TRUSTED_KEY="+base64.StdEncoding.EncodeToString(key[:]))
}

// stockShop leaves 2,012 messages in queues, with one consumer. Two connections stay open. A topic has one
// consumer too, and two offline subscriptions with a backlog.
func stockShop(t *testing.T, node *harness.Server) {
	away := dialAs(t, node, "root", "client-id", "away")
	away.Subscribe("/topic/prices.eu", "id", "1", "ack", "client", "activemq.subscriptionName", "by-name")
	away.Subscribe("/topic/prices.*", "id", "2", "ack", "client", "activemq.subscriptionName", "by-wildcard")
	away.Disconnect()

	shop := dialAs(t, node, "root", "client-id", "shop")
	shop.Send("/topic/prices.eu", "")
	shop.Send("/queue/quotes", "", "order", "7", "expires", "1")
	for queue, count := range map[string]int{"orders": 12, "parked": 2000} {
		for n := range count {
			shop.Post(stomptest.Message("/queue/"+queue, fmt.Sprint(n)))
		}
	}
	shop.Subscribe("/topic/prices.eu")

	packer := amqpSession(t, "amqp://"+node.AMQP, &amqp.ConnOptions{ContainerID: "packer", SASLType: amqp.SASLTypePlain("root", passwordOf("root"))})
	if _, err := packer.NewReceiver(amqptest.Context(t), "orders", &amqp.ReceiverOptions{Credit: 10}); err != nil {
		t.Fatal(err)
	}
}
