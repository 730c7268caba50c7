package integration_test

import (
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestAFormerPasswordAndItsConnectionsLastForTheOverlap(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--config", withUsers(t, "root, admin: true", "shop, send: '>'"))
	front := harness.Gateway(t, node)
	early := dialAs(t, front, "shop")
	change := func(overlap string) {
		expectText(t, runAs(t, node, "root", "second\n", "user", "password", "shop", "--overlap", overlap), "the former until", "status 0")
	}
	change("1h")
	awaitOutput(t, []string{"<nil>"}, func() string { return refusalOf(t, front, "shop", "second") })
	fresh, late := stomptest.Dial(t, front.STOMP, "login", "shop", "passcode", "second"), dialAs(t, front, "shop")
	early.Send("/queue/a", "")
	if users := callAs(t, node, "root", "GET /api/v1/users"); strings.Contains(users, "pbkdf2") {
		t.Errorf("a hash is shown: %s", users)
	}

	change("5s") // The same password again only moves the end.
	expectError(t, early, "former password")
	expectError(t, late, "former password")
	expectText(t, refusalOf(t, front, "shop", passwordOf("shop")), "is wrong")
	fresh.Send("/queue/a", "")
}

func TestTheClusterSecretChangesByRollingRestarts(t *testing.T) {
	t.Parallel()
	const old, next = "the-secret-that-was", "the-secret-that-will-be"
	file := harness.File(t, "cluster-secret: "+old)
	cluster := harness.Found(t, 3, "--config", file)
	for _, settings := range []string{"cluster-secret: " + next + "\nformer-cluster-secret: " + old, "cluster-secret: " + next} {
		client := stomptest.Dial(t, cluster.Gateway("--config", file).STOMP) // This gateway is a step behind the nodes.
		rewrite(t, file, settings)
		for _, node := range cluster.Nodes {
			node.Stop()
			node.Restart()
			client.Send("/queue/a", "")
		}
	}
	harness.Launch(t, "gateway", "--nodes", cluster.Addresses(), "--cluster-secret", old).AwaitLog("cluster-secret differs")
}
