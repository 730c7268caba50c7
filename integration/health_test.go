package integration_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// statusOf returns what `sluice cluster status` prints, and then its exit status.
func statusOf(t testing.TB, at *harness.Server, flags ...string) string {
	t.Helper()
	p := harness.Run(t, append([]string{"cluster", "status", "--url", at.HTTP}, flags...)...)
	status := p.Wait()
	return fmt.Sprint(p.Stdout(), p.Stderr(), "exit ", status)
}

func TestTroubleWithTheClusterPagesUnderItsOwnName(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	gateway := cluster.Gateway()
	status := func() string { return statusOf(t, gateway) }
	alerts := harness.File(t, "alerts:\n  - {node-down: 1s, too-few-replicas: 1s, silent: 4s, resolve-after: 1s, disk-filling: off}\n")
	collect := harness.Launch(t, "collect", append(quickPolls, "--broker", "stomp://"+gateway.STOMP, "--config", alerts)...).AwaitReady()
	const open = "SELECT rule, subject FROM open_alerts ORDER BY rule"
	awaitOutput(t, []string{"has 3 of 3 replicas.", "exit 0"}, status)
	name := regexp.MustCompile(`sluice-\w{8}`).FindString(status())

	t.Log("the leader dies")
	dead := cluster.Leader()
	dead.Kill()
	awaitRows(t, collect, open, "node_down "+dead.Name, "too_few_replicas "+name)
	awaitOutput(t, []string{"Cluster " + name + " has 2 of 3 replicas: " + dead.Name + " is down.", "exit 1"}, status)
	expectText(t, callAs(t, gateway, "", "GET /metrics"), `node="`+dead.Name+`"} 0`, "sluice_replicas_up 2", "sluice_replicas_wanted 3", "sluice_node_disk_room_bytes{")

	t.Log("it comes back, and names the cluster")
	harness.Member(t, dead.Name, "--data", dead.Data, "--cluster", dead.Cluster, "--cluster-name", "payments").AwaitReady()
	awaitOutput(t, []string{"Cluster payments has 3 of 3 replicas.", "exit 0"}, status)
	awaitRows(t, collect, "SELECT count() FROM open_alerts", "0")

	t.Log("the majority dies while the collector is away")
	collect.Stop()
	for _, node := range cluster.Others(dead) {
		node.Kill()
	}
	collect.Relaunch()
	awaitOutput(t, []string{"Cluster payments has 1 of 3 replicas and no leader", "exit 1"}, status)
	awaitRows(t, collect, open, "broker_silent payments")
	awaitRows(t, collect, "SELECT DISTINCT broker FROM (SELECT broker FROM watches UNION ALL SELECT broker FROM alerts)", name)
}

func TestCertificatesNearTheirEndAndFullDisksPage(t *testing.T) {
	t.Parallel()
	certificate := issue(t, nil, "server")
	node := harness.Node(t, "--name", "n1", "--min-free-disk", "1000TiB")
	harness.Launch(t, "gateway", "--name", "front", "--nodes", node.Cluster, "--tls-cert", certificate.file)
	collect := harness.Launch(t, "collect", append(quickPolls, "--broker", "stomp://"+node.STOMP)...).AwaitReady()
	awaitRows(t, collect, "SELECT broker, rule, subject FROM open_alerts ORDER BY rule", "n1 certificate_expiring front", "n1 disk_filling n1")
	expectText(t, callAs(t, node, "", "GET /metrics"),
		fmt.Sprintf(`sluice_certificate_expiry_timestamp_seconds{process="front"} %g`, float64(certificate.cert.NotAfter.Unix())))
}

func TestConsumersOnAnotherShardAreNamed(t *testing.T) {
	t.Parallel()
	o, _ := shardedOperator(t)
	for range 2 { // The second has the client id of one that has just gone.
		client := stomptest.Dial(t, o.server.STOMP, "client-id", "billing", "login", "ann")
		client.Subscribe("/queue/orders")
		harness.Eventually(t, func() error {
			all := pageOf[admin.Consumer](o, "consumers", "orders")
			if len(all) != 1 || all[0].ClientID != "billing" || all[0].User != "ann" || !strings.Contains(all[0].Peer, "127.0.0.1:") {
				return fmt.Errorf("the consumers are %+v", all)
			}
			return nil
		})
		client.Disconnect()
	}
}

func TestDeadLetterOfASubscriptionGoesBackToItAlone(t *testing.T) {
	t.Parallel()
	o, node := shardedOperator(t)
	collect := harness.Launch(t, "collect", append(quickPolls, "--broker", "stomp://"+o.server.STOMP)...).AwaitReady()
	subscribe := func(id string, headers ...string) *stomptest.Client {
		c := stomptest.Dial(t, o.server.STOMP, "client-id", id)
		c.Subscribe("/topic/prices", append(headers, "ack", "client-individual")...)
		return c
	}
	durable := []string{"activemq.subscriptionName", "s"}
	picky, leaving, content, plain := subscribe("picky", durable...), subscribe("leaving", durable...), subscribe("content", durable...), subscribe("plain")
	long := strings.Repeat("x", 600<<10)
	content.Send("/topic/prices", long, "persistent", "true")
	content.Receive()
	for _, c := range []*stomptest.Client{picky, leaving, plain} {
		c.Post(frame.New(frame.Nack, "id", c.Receive().Get("ack")))
	}
	reject(t, o.server, "orders")
	awaitRows(t, collect, "SELECT destination, left(reason, 20), count() FROM events WHERE kind = 'message_dead_lettered' GROUP BY ALL ORDER BY 1",
		"queue://orders rejected by a consum 1", "topic://prices NACK from a consumer 3")
	leaving.Disconnect()
	for _, s := range pageOf[admin.Subscription](o, "subscriptions") {
		if s.ClientID == "leaving" {
			expectText(t, callAs(t, node, "", "DELETE /api/v1/subscriptions/"+s.ID), "200")
		}
	}

	o.sees("Left 1 that came from a topic", "replay", "ActiveMQ.DLQ")
	if again := picky.Receive(); string(again.Body) != long || again.Get("dlqDeliveryFailureCause") != "" {
		t.Errorf("the subscription got %.300s", again)
	}
	awaitOutput(t, []string{"after its durable subscription had been deleted"}, func() string { return o.feed("", "browse", "ActiveMQ.DLQ") })
	o.sees("Replayed 0 messages.\nLeft 2 that came from a topic", "replay", "ActiveMQ.DLQ")
	content.Send("/topic/prices", "next")
	if next := content.Receive(); string(next.Body) != "next" {
		t.Errorf("another subscription got %.300s", next)
	}
}
