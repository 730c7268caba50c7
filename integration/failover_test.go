package integration_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// expectQueue takes these messages from a queue, which must hold no others.
func expectQueue(t testing.TB, front *harness.Server, queue string, bodies ...string) {
	t.Helper()
	client := stomptest.Dial(t, front.STOMP)
	client.Send(queue, "the end")
	client.Subscribe(queue)
	for _, body := range append(bodies, "the end") {
		client.ReceiveText(body)
	}
	client.Disconnect()
}

// leaveUnfinished has clients hold deliveries, an open transaction, a client id and a temporary queue. The
// function that it returns finishes all of that on the same connections.
func leaveUnfinished(t *testing.T, front *harness.Server, name string) (finish func()) {
	t.Helper()
	in, out := "/queue/"+name+".in", "/queue/"+name+".out"
	stomp := stomptest.Dial(t, front.STOMP, "client-id", name)
	stomp.Subscribe(in, "ack", "client-individual")
	stomp.Subscribe("/temp-queue/replies")
	stomp.Send(in, "held")
	stomp.Send(in, "moved")
	held, moved := stomp.ReceiveText("held"), stomp.ReceiveText("moved")
	stomp.Request(frame.New(frame.Begin, "transaction", "open"))
	stomp.Ack(moved, "transaction", "open")
	stomp.Send(out, "before", "transaction", "open")

	stomp.Send("/queue/"+name+".amqp", "held too")
	receiver := amqptest.Dial(t, front.AMQP).Receiver(name+".amqp", 5)
	heldToo := receiver.Receive()

	return func() {
		t.Helper()
		expectQueue(t, front, out)
		stomp.Send(out, "after", "transaction", "open")
		stomp.Request(frame.New(frame.Commit, "transaction", "open"))
		stomp.Ack(held)
		stomp.Send("/temp-queue/replies", "still mine")
		stomp.ReceiveText("still mine") // and no repeat of what it held
		stomp.Disconnect()
		receiver.Accept(heldToo)
		receiver.Close()
		expectQueue(t, front, in)
		expectQueue(t, front, out, "before", "after")
		expectQueue(t, front, "/queue/"+name+".amqp")
	}
}

func TestGatewayClientsOutliveTheDeathOfEachNode(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	gateway := cluster.Gateway()
	load := startTraffic(t, gateway)
	kill := func(round int, node *harness.Server) {
		finish := leaveUnfinished(t, gateway, fmt.Sprint("round", round))
		node.Kill()
		load.flow()
		finish()
		node.Restart()
		load.flow()
	}
	for i, node := range cluster.Nodes {
		kill(2*i, node)
		kill(2*i+1, cluster.Leader())
	}
	load.finish()
}

func TestGatewayClientsOutliveAFrozenLeaderAndItsReturn(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	gateway := cluster.Gateway()
	load, finish := startTraffic(t, gateway), leaveUnfinished(t, gateway, "frozen")
	leader := cluster.Leader()
	leader.Signal(syscall.SIGSTOP)
	load.flow()
	leader.Signal(syscall.SIGCONT)
	finish()
	harness.Eventually(t, leader.Ready)
	load.finish()
}

func TestGatewayClientsOutliveALeaderThatIsCutOffFromTheOtherNodes(t *testing.T) {
	t.Parallel()
	cluster, network := harness.FoundOnNetwork(t, nil)
	gateway := cluster.Gateway()
	load, finish := startTraffic(t, gateway), leaveUnfinished(t, gateway, "cut")
	leader := cluster.Leader()
	heal := network.CutOff(leader)
	load.flow()
	awaitNotReady(t, leader, "only 1 of 3 replicas")
	heal()
	finish()
	leader.AwaitReady()
	load.finish()
}

func TestGatewayClientsOutliveARollingRestart(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	gateway := cluster.Gateway()
	load, finish := startTraffic(t, gateway), leaveUnfinished(t, gateway, "rolling")
	for _, node := range cluster.Nodes {
		node.Stop()
		node.Restart()
	}
	finish()
	load.finish()
}

func TestAFollowersClientsOutliveTheLeader(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	leader := cluster.Leader()
	follower := cluster.Others(leader)[0]
	load, finish := startTraffic(t, follower), leaveUnfinished(t, follower, "follower")
	leader.Kill()
	load.flow()
	finish()
	load.finish()
}

func TestWhatADeadGatewaysConsumersHeldGoesToAnothers(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	doomed, other := cluster.Gateway(), cluster.Gateway()
	first := stomptest.Dial(t, doomed.STOMP, "client-id", "worker")
	first.Subscribe("/queue/jobs", "ack", "client-individual")
	first.Send("/queue/jobs", "job")
	first.ReceiveText("job")
	first.Request(frame.New(frame.Begin, "transaction", "open"))
	first.Send("/queue/results", "never committed", "transaction", "open")
	second := stomptest.Dial(t, other.STOMP)
	second.Subscribe("/queue/jobs")

	doomed.Kill()
	if again := second.ReceiveText("job"); again.Get("redelivered") != "true" {
		t.Errorf("the job is not marked as redelivered: %q", again.Headers)
	}
	stomptest.Dial(t, other.STOMP, "client-id", "worker")
	expectQueue(t, other, "/queue/results")
}

// handOnHeldMessage kills the leader while a client of its own holds a message, and returns how long a gateway's
// client then waits for that message.
func handOnHeldMessage(t testing.TB, leader, gateway *harness.Server) time.Duration {
	direct, other := stomptest.Dial(t, leader.STOMP, "client-id", "worker"), stomptest.Dial(t, gateway.STOMP)
	direct.Subscribe("/queue/jobs", "ack", "client-individual")
	direct.Send("/queue/jobs", "job")
	direct.ReceiveText("job")
	other.Subscribe("/queue/jobs", "ack", "client-individual")
	began := time.Now()
	leader.Kill()
	job := other.ReceiveText("job")
	waited := time.Since(began)
	other.Ack(job)
	other.Disconnect()
	return waited
}

func TestWhatADeadLeadersOwnClientsHeldIsFreed(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	leader := cluster.Leader()
	handOnHeldMessage(t, leader, cluster.Gateway())
	stomptest.Dial(t, cluster.Others(leader)[0].STOMP, "client-id", "worker")
}

func TestAMinorityConfirmsNothingAndSaysWhy(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	gateway, survivor := cluster.Gateway(), cluster.Leader()
	clients := []*stomptest.Client{stomptest.Dial(t, survivor.STOMP), stomptest.Dial(t, gateway.STOMP)}
	clients[0].Send("/queue/kept", "confirmed")
	dead := cluster.Others(survivor)
	for _, node := range dead {
		node.Kill()
	}
	for _, client := range clients {
		client.Post(stomptest.Message("/queue/doubtful", "never confirmed", "receipt", "r"))
	}

	const why = "only 1 of 3 replicas can be reached"
	for _, front := range []*harness.Server{survivor, gateway} {
		awaitNotReady(t, front, why, dead[0].Cluster, dead[1].Cluster)
	}
	if status := harness.Run(t, "cluster", "status", "--url", survivor.HTTP); status.Wait() != 1 ||
		!strings.Contains(status.Stderr(), why) || strings.Count(status.Stdout(), "down (") != 2 {
		t.Errorf("status printed %q and %q", status.Stdout(), status.Stderr())
	}
	for _, client := range clients {
		if told := client.Expect(frame.Error); !strings.Contains(told.Get("message"), why) {
			t.Errorf("the client was told %q", told.Get("message"))
		}
	}
	dead[0].Restart()
	expectQueue(t, gateway.AwaitReady(), "/queue/kept", "confirmed")
}
