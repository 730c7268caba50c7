package integration_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/harness"
)

func TestACollectorThatStartsDuringAnOutageStillServesItsUsers(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--config", withUsers(t, "root, admin: true", "eye, monitor: true", "gone, monitor: true"))
	collect := harness.Launch(t, "collect", "--nodes", node.Cluster, "--broker", brokerAs("eye", node)).AwaitReady()
	expectText(t, runAs(t, node, "root", "", "user", "remove", "gone"), "status 0")
	awaitText(t, "401", func() string { return callAs(t, collect, "gone", "POST /sql SELECT 1") })
	node.Kill()
	collect.Stop()
	collect.Relaunch()
	awaitText(t, "200 42", func() string { return callAs(t, collect, "root", "POST /sql SELECT 42") })
	for _, user := range []string{"gone", ""} {
		expectText(t, callAs(t, collect, user, "POST /sql SELECT 42"), "401")
	}
}

func TestAMissingClickHouseIsLoggedOnce(t *testing.T) {
	t.Parallel()
	up := harness.Launch(t, "up", "--clickhouse-library", "/nonexistent/libchdb.so")
	up.AwaitLog("ClickHouse is not running")
	time.Sleep(2 * time.Second) // It tries three more times meanwhile.
	if n := strings.Count(up.Stderr(), "level=ERROR"); n != 1 {
		t.Errorf("the log has %d errors", n)
	}
}
