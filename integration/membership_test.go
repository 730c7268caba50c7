package integration_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// storeBacklog leaves confirmed messages in a queue, and returns their bodies.
func storeBacklog(t testing.TB, front *harness.Server, count int) (bodies []string) {
	t.Helper()
	client := stomptest.Dial(t, front.STOMP)
	for n := range count {
		bodies = append(bodies, numberedBody(n))
		client.Post(stomptest.Message("/queue/backlog", bodies[n], "persistent", "true"))
	}
	client.Disconnect()
	return bodies
}

// administer runs `sluice cluster`, which must succeed, and returns all that it printed.
func administer(t testing.TB, at *harness.Server, args ...string) string {
	t.Helper()
	p := harness.Run(t, slices.Concat([]string{"cluster"}, args, []string{"--url", at.HTTP})...)
	if p.Wait() != 0 {
		t.Fatalf("%s failed: %s", p, p.Stderr())
	}
	return p.Stderr() + p.Stdout()
}

func TestALoneNodeWithDataGrowsIntoThree(t *testing.T) {
	t.Parallel()
	lone := harness.Launch(t, "node").AwaitReady()
	backlog := storeBacklog(t, lone, 3000)
	lone.Stop()

	cluster := harness.Found(t, 0)
	first := cluster.Launch("--data", lone.Data).AwaitReady()
	gateway := harness.Gateway(t, first) // it is never told of the others
	load := startTraffic(t, gateway)
	cluster.Join()
	cluster.Join()
	gateway.AwaitMembers("n1 n2 n3", "")
	first.Kill()
	load.finish()
	expectQueue(t, gateway, "/queue/backlog", backlog...)
}

func TestAMemberIsDrainedAndReplacedUnderLoad(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	gateway := cluster.Gateway()
	backlog, load := storeBacklog(t, gateway, 3000), startTraffic(t, gateway)
	spare, leader := cluster.Join(), cluster.Leader()
	gateway.AwaitMembers("n1 n2 n3", "n4")
	tellTheStory(t, spare.STOMP, spare.AMQP)
	stay := cluster.Others(leader)
	voters := stay[0].Name + " " + stay[1].Name + " n4"

	direct := stomptest.Dial(t, leader.STOMP)
	expectText(t, administer(t, gateway, "drain", leader.Name), "draining "+leader.Name, "holds no data any more")
	gateway.AwaitMembers(voters, leader.Name)
	direct.Send("/queue/direct", "a drained node still serves")
	harness.Eventually(t, func() error {
		if _, err := os.Stat(filepath.Join(leader.Data, "engine", "shard-0")); err == nil {
			return fmt.Errorf("%s still has its copy", leader.Name)
		}
		return nil
	})
	awaitOutput(t, []string{"3 of 3 replicas", "drained"}, func() string { return statusOf(t, gateway) })

	expectText(t, administer(t, leader, "remove", leader.Cluster), "has been removed")
	if leader.Wait() != 0 {
		t.Error("the removed node did not stop cleanly")
	}
	gateway.AwaitMembers(voters, "")
	expectFailure(t, harness.Run(t, "node", "--data", leader.Data, "--stomp", "0", "--amqp", "0", "--http", "0"), "has been removed from its cluster")

	stay[0].Kill() // the majority now rests on the newcomer
	load.finish()
	expectQueue(t, spare, "/queue/backlog", backlog...)
}

func TestADrainCanBeUndoneAndSparesTheLastMember(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 2)
	one, two := cluster.Nodes[0], cluster.Nodes[1]
	backlog := storeBacklog(t, one, 10)
	expectText(t, administer(t, one, "drain", "n2"), "1 of the 3 replicas")
	expectFailure(t, harness.Run(t, "cluster", "remove", "n1", "--url", one.HTTP), "n1 is the last member")
	expectFailure(t, harness.Run(t, "cluster", "drain", "n9", "--url", one.HTTP), `no member "n9"`)
	administer(t, one, "drain", "n2", "--undo")
	one.AwaitMembers("n1 n2", "")
	administer(t, two, "remove", "n1")
	two.AwaitMembers("n2", "")
	expectQueue(t, two, "/queue/backlog", backlog...)
}

func TestOthersTakeTheReplicasOfANodeThatStaysDown(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3, "--replace-after", "1s")
	spare, dead := cluster.Join(), cluster.Nodes[0]
	backlog := storeBacklog(t, spare, 100)
	dead.Kill()
	spare.AwaitMembers("n2 n3 n4", "n1")
	dead.Restart()
	expectQueue(t, dead, "/queue/backlog", backlog...)

	dead.Kill()
	administer(t, spare, "remove", "n1")
	late := harness.Run(t, "node", "--data", dead.Data, "--cluster", dead.Cluster, "--stomp", "0", "--amqp", "0", "--http", "0")
	expectText(t, late.Stderr(), "has been removed from the cluster")
}

func TestAFounderThatLostItsDirectoryComesBackAsANewMember(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	gateway, amnesiac := cluster.Gateway(), cluster.Leader()
	backlog, load := storeBacklog(t, gateway, 1000), startTraffic(t, gateway)
	before, _ := gateway.Status()
	amnesiac.Kill()
	if err := os.RemoveAll(amnesiac.Data); err != nil {
		t.Fatal(err)
	}
	amnesiac.Restart()
	amnesiac.AwaitLog("installed a snapshot")
	amnesiac.AwaitMembers("n1 n2 n3", "")
	if after, _ := amnesiac.Status(); after.Cluster != before.Cluster || after.Find(amnesiac.Name)[0].ID == before.Find(amnesiac.Name)[0].ID {
		t.Errorf("want the same cluster and a new id, but %+v became %+v", before, after)
	}
	cluster.Others(amnesiac)[0].Kill()
	load.finish()
	expectQueue(t, gateway, "/queue/backlog", backlog...)
}

func TestANodeThatIsFarBehindCatchesUpBySnapshotUnderTraffic(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	gateway, leader := cluster.Gateway(), cluster.Leader()
	behind := cluster.Others(leader)[0]
	behind.Kill()
	backlog := storeBacklog(t, gateway, 1000)
	churn, large := stomptest.Dial(t, leader.STOMP), strings.Repeat("x", 1<<20)
	churn.Subscribe("/queue/churn")
	for range 460 { // more than the log that is kept for a node that is away
		churn.Send("/queue/churn", large)
		churn.Receive()
	}
	load := startTraffic(t, gateway)
	behind.Restart()
	behind.AwaitLog("installed a snapshot")
	leader.Kill()
	load.finish()
	expectQueue(t, gateway, "/queue/backlog", backlog...)
}

func TestEveryNodeMayChangeItsAddress(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	backlog := storeBacklog(t, cluster.Nodes[0], 10)
	for _, node := range cluster.Nodes {
		node.Stop()
	}
	moved := harness.Found(t, 0)
	first := moved.Launch("--data", cluster.Nodes[0].Data)
	for _, node := range cluster.Nodes[1:] {
		moved.Launch("--data", node.Data, "--join", first.Cluster)
	}
	gateway := harness.Gateway(t, first)
	awaitOutput(t, strings.Split(moved.Addresses(), ","), func() string { return statusOf(t, gateway) })
	for _, node := range moved.Nodes {
		node.AwaitReady()
	}
	first.Kill()
	expectQueue(t, gateway, "/queue/backlog", backlog...)
}

func TestTheNumberOfReplicasIsSettableFromAnyNode(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3, "--replicas", "1")
	cluster.Nodes[2].AwaitMembers("n1", "n2 n3")
	cluster.Join("--replicas", "4").AwaitMembers("n1 n2 n3 n4", "")
}

func TestPoliciesOfAnyNodeBindTheWholeCluster(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 1, "--replicas", "1")
	cluster.Join("--config", harness.File(t, "policies:\n- queue: small\n  max-length: 1\n  overflow: reject\n"))
	client := stomptest.Dial(t, cluster.Nodes[0].STOMP)
	client.Send("/queue/small", "fits")
	client.Post(stomptest.Message("/queue/small", "does not", "receipt", "r"))
	expectText(t, client.Expect(frame.Error).Get("message"), "small")
}

func TestAFastConsumerOnOneNodeTakesWhatASlowOneOnAnotherLeaves(t *testing.T) {
	t.Parallel()
	nodes := harness.Found(t, 3).Nodes
	slow := stomptest.Dial(t, nodes[0].STOMP)
	slow.Subscribe("/queue/backlog", "ack", "client-individual", "activemq.prefetchSize", "1")
	backlog := storeBacklog(t, nodes[1], 100)
	slow.ReceiveText(backlog[0])
	expectQueue(t, nodes[2], "/queue/backlog", backlog[1:]...)
}
