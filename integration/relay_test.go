package integration_test

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/integration/harness"
)

const queuesNow = `POST /console/chart {"query":{"kind":"queues","metric":"now"},"seconds":60}`

func brokerAs(user string, s *harness.Server) string {
	return (&url.URL{Scheme: "stomp", User: url.UserPassword(user, passwordOf(user)), Host: s.STOMP}).String()
}

func TestEveryNodeAndGatewayServesTheCollectorsHistory(t *testing.T) {
	t.Parallel()
	const secret = "--cluster-secret=a-secret-for-the-relay"
	cluster := harness.Found(t, 3, secret, "--config", withUsers(t, "root, admin: true", "eye, monitor: true", "shop, send: '>'"))
	front, survivor := cluster.Gateway(secret), cluster.Nodes[0]
	ask := func(s *harness.Server, request string) func() string {
		return func() string { return callAs(t, s, "root", request) }
	}
	expectText(t, ask(front, "POST /sql SELECT 1")(), "404", "no collector")
	expectText(t, ask(front, "GET /console/about")(), `"history":false`)

	// The collector is told of neither the nodes nor root, who could not log in to it.
	collect := harness.Launch(t, "collect", secret, "--broker", brokerAs("eye", front), "--poll-interval", "500ms").AwaitReady()
	dialAs(t, front, "shop").Send("/queue/orders", "", "order", "7")
	for _, s := range append([]*harness.Server{front}, cluster.Nodes...) {
		awaitText(t, "200 queue://orders\t1", ask(s, "POST /sql SELECT destination, depth FROM queues WHERE depth > 0"))
		expectText(t, ask(s, queuesNow)(), "200", "queue://orders")
		expectText(t, ask(s, "GET /console/about")(), `"history":true`)
	}
	awaitText(t, "Now: ", func() string { return runAs(t, front, "eye", "", "trace", "order=7") })
	expectText(t, runAs(t, front, "root", "", "pause", "orders"), "status 0")
	awaitText(t, "root", func() string {
		return runAs(t, survivor, "eye", "", "sql", "SELECT user FROM audit WHERE action = 'pause'")
	})
	driver := clickhouse.OpenDB(&clickhouse.Options{Addr: []string{front.HTTP}, Protocol: clickhouse.HTTP, HttpUrlPath: "/sql",
		Auth: clickhouse.Auth{Username: "eye", Password: passwordOf("eye")}})
	defer driver.Close()
	if err := driver.QueryRow("SELECT destination FROM queues").Scan(new(string)); err != nil {
		t.Error("Grafana's driver cannot read through a gateway:", err)
	}
	expectText(t, ask(front, "POST /sql SELECT nothing")(), "Code: 47")
	expectText(t, callAs(t, front, "shop", "GET /api/v1/trace?q=order=7"), "403")
	expectText(t, callAs(t, front, "shop", "POST /sql SELECT 1"), "403")
	expectText(t, callAs(t, front, "", queuesNow), "401")

	collect.Signal(syscall.SIGSTOP)
	expectText(t, ask(front, "POST /sql SELECT 1")(), "collector")
	awaitText(t, `"history":false`, ask(front, "GET /console/about"))
	collect.Signal(syscall.SIGCONT)

	// The history is needed most when the cluster has lost its majority.
	for _, node := range cluster.Others(survivor) {
		node.Kill()
	}
	awaitText(t, "200 42", ask(front, "POST /sql SELECT 42"))
}

func TestAClusterWithoutUsersDoesNotOpenTheHistoryOfOneWithUsers(t *testing.T) {
	t.Parallel()
	open, closed := harness.Node(t), harness.Node(t, "--name", "closed", "--config", withUsers(t, "root, admin: true", "eye, monitor: true"))
	harness.Launch(t, "collect", "--nodes", open.Cluster, "--broker", "stomp://"+open.STOMP, "--broker", brokerAs("eye", closed)).AwaitReady()
	awaitText(t, "200 42", func() string { return callAs(t, open, "eye", "POST /sql SELECT 42") })

	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, open.URL("/sql"), strings.NewReader("SELECT 42"))
	request.Header.Set("Sluice-Caller", base64.StdEncoding.EncodeToString([]byte(`{"User":{"name":"root","admin":true}}`)))
	expectText(t, fetchText(http.DefaultClient, request), "401")
	// Only the cluster that --nodes names is offered a history that has other brokers in it.
	expectText(t, callAs(t, closed, "root", "POST /sql SELECT 42"), "404")
}

func TestARelayedCallerNeedsACertificateIfTheCollectorDemandsOne(t *testing.T) {
	t.Parallel()
	authority := issue(t, nil, "authority")
	secure := []string{"--tls-cert", issue(t, authority, "server").file, "--tls-client-ca", authority.file}
	node := harness.Node(t, "--config", withUsers(t, "root, admin: true", "eye, monitor: true"))
	front := harness.Launch(t, "gateway", append(secure, "--nodes", node.Cluster)...)
	harness.Launch(t, "collect", append(secure, "--require-client-cert", "--broker", brokerAs("eye", node))...)

	awaitText(t, "403 the collector needs a client certificate", func() string { return callAs(t, node, "eye", "POST /sql SELECT 42") })
	certified := trusting(t, authority, issue(t, authority, "eye").file)
	awaitText(t, "200 {", func() string { return getSecurely(t, front, certified, "/api/v1/trace?q=7") })
}
