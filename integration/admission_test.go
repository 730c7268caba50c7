package integration_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
)

const secret = "a secret that is long enough"

func awaitUnready(t *testing.T, server *harness.Server, why string) {
	t.Helper()
	awaitNotReady(t, server, why)
}

func TestOnlyThoseWithTheSecretGetIn(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 2, "--cluster-secret", secret)
	gateway, through := cluster.Gateway("--cluster-secret", secret), cluster.Gateway("--cluster-secret", secret, "--passthrough")
	tellTheStory(t, gateway.STOMP, through.AMQP)

	node := cluster.Nodes[0]
	wrong := harness.Member(t, "wrong", "--join", node.Cluster, "--cluster-secret", "not "+secret)
	awaitUnready(t, wrong, "its --cluster-secret differs")
	node.AwaitLog("its --cluster-secret differs")
	awaitUnready(t, harness.Launch(t, "gateway", "--nodes", node.Cluster), "it has a --cluster-secret and this process has none")
	node.AwaitLog("it has no --cluster-secret")
	node.AwaitMembers("n1 n2", "")

	identity, err := os.ReadFile(filepath.Join(node.Data, "engine", "identity.json"))
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{node.Stdout(), node.Stderr(), wrong.Stderr(), gateway.Stderr(), string(identity), administer(t, node, "status", "--json")} {
		if strings.Contains(text, secret) {
			t.Errorf("the secret shows in %q", text)
		}
	}
}

func TestANodeOfAnotherCluster(t *testing.T) {
	t.Parallel()
	ours, theirs := harness.Found(t, 1).Nodes[0], harness.Found(t, 1).Nodes[0]
	backlog := storeBacklog(t, theirs, 3)
	theirs.Stop()
	joining := harness.Run(t, "node", "--data", theirs.Data, "--join", ours.Cluster, "--cluster", "0", "--stomp", "0", "--amqp", "0", "--http", "0")
	expectFailure(t, joining, "belongs to another cluster", "empty --data")
	ours.AwaitLog("belongs to another cluster")
	ours.AwaitMembers("n1", "")
	theirs.Restart()
	expectQueue(t, theirs, "/queue/backlog", backlog...)

	t.Log("a gateway keeps to its cluster when another takes over the address")
	gateway := harness.Gateway(t, ours)
	ours.Stop()
	harness.Member(t, "usurper", "--cluster", ours.Cluster).AwaitLog("belongs to another cluster")
	awaitUnready(t, gateway, "belongs to another cluster")
}

func TestFoundersSayWhatTheyWaitFor(t *testing.T) {
	t.Parallel()
	a, b, c := harness.FreeAddress(t), harness.FreeAddress(t), harness.FreeAddress(t)
	first := harness.Member(t, "a", "--cluster", a, "--peers", a+";"+b)
	awaitUnready(t, first, "waiting for all of --peers to found the cluster ("+b)
	harness.Member(t, "b", "--cluster", b, "--peers", "failover:("+a+","+b+","+c+")")
	awaitUnready(t, first, b+" has other --peers")
}

func TestAMemberDoesNotStartWithHalfOfItsFilesOrWithoutItsPort(t *testing.T) {
	t.Parallel()
	node := harness.Found(t, 2).Nodes[0]
	node.Stop()
	start := func(flags ...string) *harness.Process {
		return harness.Run(t, append([]string{"node", "--data", node.Data, "--stomp", "0", "--amqp", "0", "--http", "0"}, flags...)...)
	}
	expectFailure(t, start(), "is part of a cluster")
	for _, name := range []string{"shard-0", "identity.json"} {
		path := filepath.Join(node.Data, "engine", name)
		if err := os.Rename(path, path+".away"); err != nil {
			t.Fatal(err)
		}
		expectFailure(t, start("--cluster", "0"), name+" is missing")
		if err := os.Rename(path+".away", path); err != nil {
			t.Fatal(err)
		}
	}
	node.Restart()
}

func TestClusterSettingsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	refusedStart(t, "--cluster-secret", "node", "--cluster", "0.0.0.0:0")
	refusedStart(t, "at least 16 characters", "node", "--cluster-secret", "short")
	a, b := harness.FreeAddress(t), harness.FreeAddress(t)
	refusedStart(t, "need --cluster", "node", "--join", a)
	for _, args := range [][]string{
		{"gateway", "--nodes", a + ":" + b}, {"node", "--peers", a + ":" + b}, {"node", "--join", a + ":" + b},
		{"cluster", "status", "--url", "http://" + a + ":http://" + b}, {"sql", "--url", a + ":" + b, "SELECT 1"},
		{"collect", "--broker", "stomp://" + a + ":stomp://" + b},
	} {
		refusedStart(t, "joined with a colon", args...)
	}
}
