package integration_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// pair is two nodes on one shared store.
type pair struct {
	t               testing.TB
	active, standby *harness.Server
}

func startPair(t testing.TB, flags ...string) *pair {
	t.Helper()
	flags = append(flags, "--shared-store")
	if !slices.Contains(flags, "--data") {
		flags = append(flags, "--data", t.TempDir())
	}
	return &pair{t, harness.Member(t, "a", flags...).AwaitReady(), harness.Member(t, "b", flags...)}
}

func (p *pair) gateway(flags ...string) *harness.Server {
	p.t.Helper()
	return harness.Launch(p.t, "gateway", append(flags, "--nodes", p.active.Cluster+","+p.standby.Cluster)...).AwaitReady()
}

// swap waits for the takeover that follows the active node's end, and starts that node again as the standby.
func (p *pair) swap() {
	p.t.Helper()
	p.active, p.standby = p.standby.AwaitReady(), p.active
	p.standby.Relaunch()
}

// depose freezes the active node and takes its lock away, as a file server does with a machine that it cannot reach.
func (p *pair) depose() {
	p.t.Helper()
	p.active.Signal(syscall.SIGSTOP)
	if err := os.Remove(filepath.Join(p.active.Data, "lock")); err != nil {
		p.t.Fatal(err)
	}
	p.standby.AwaitReady()
}

func TestAStandbyIsAliveButNotReadyAndRefusesClients(t *testing.T) {
	t.Parallel()
	p := startPair(t, "--activation-interval", "1s")
	health, err := http.Get(p.standby.URL("/healthz"))
	if err != nil || health.Body.Close() != nil || health.StatusCode != http.StatusOK {
		t.Fatalf("/healthz: %v, %v", health, err)
	}
	readiness := func() string { return fmt.Sprint(p.standby.Ready()) }
	holder := fmt.Sprintf("node a (process %d)", p.active.PID())
	awaitOutput(t, []string{"503", holder}, readiness)
	for _, address := range []string{p.standby.STOMP, p.standby.AMQP, p.standby.Cluster} {
		if _, err := net.Dial("tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("dialling the standby at %s: %v", address, err)
		}
	}
	refusedStart(t, holder, "node", "--data", p.active.Data)
	if status := harness.Run(t, "cluster", "status", "--url", p.standby.HTTP+","+p.active.HTTP); status.Wait() != 0 {
		t.Errorf("a list of URLs does not pass over the standby: %s", status.Stderr())
	}

	p.active.Signal(syscall.SIGSTOP)
	p.standby.AwaitLog("the active node has gone silent")
	awaitOutput(t, []string{"503", "silent"}, readiness)
	p.active.Signal(syscall.SIGCONT)
	p.standby.AwaitLog("heart-beat is back")
	stomptest.Dial(t, p.active.STOMP).Send("/queue/a", "the lock was never taken")
	p.standby.Stop()
}

func TestAStandbyTakesOverAllThatWasConfirmedBeforeAKill(t *testing.T) {
	t.Parallel()
	plain := harness.Node(t, "--config", harness.File(t, "policies:\n  - queue: orders\n    mirror: true\n"))
	durable := func(node *harness.Server) *stomptest.Client {
		c := stomptest.Dial(t, node.STOMP, "client-id", "auditor")
		c.Subscribe("/topic/VirtualTopic.Mirror.orders", "activemq.subscriptionName", "all")
		return c
	}
	durable(plain)
	plain.Stop()

	p := startPair(t, "--data", plain.Data)
	for round := range 2 {
		viaSTOMP, viaAMQP := fmt.Sprint("stomp.", round), fmt.Sprint("amqp.", round)
		loads := map[string]*confirmedLoad{viaSTOMP: stompLoad(t, p.active.STOMP, viaSTOMP), viaAMQP: amqpLoad(t, p.active.AMQP, viaAMQP)}
		loads[viaAMQP].awaitMore(t, 30)
		loads[viaSTOMP].awaitMore(t, 300)
		p.active.Kill()
		p.swap()
		for queue, load := range loads {
			if confirmed, _ := load.stop(); drainNumbered(t, p.active.STOMP, queue, 0) < confirmed {
				t.Fatalf("%s has lost some of %d confirmed messages", queue, confirmed)
			}
		}
	}
	stomptest.Dial(t, p.active.STOMP).Send("/queue/orders", "mirrored by the policy")
	p.standby.Stop()
	p.active.Stop()
	durable(harness.Node(t, "--data", plain.Data)).ReceiveText("mirrored by the policy") // and without the flag again
}

func TestAStandbyTakesOverTheUsers(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	expectText(t, runAs(t, p.active, "", passwordOf("root"), "user", "add", "root", "--admin"), "status 0")
	p.active.Kill()
	p.swap()
	expectText(t, callAs(t, p.active, "", "GET /api/v1/users"), "401")
	dialAs(t, p.active, "root").Send("/queue/a", "known to the standby")
}

func TestADeposedNodeThatWakesUpConfirmsNothing(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	late := stomptest.Dial(t, p.active.STOMP)
	late.Send("/queue/q", numberedBody(0))
	p.depose()
	late.Post(stomptest.Message("/queue/q", "to the deposed node", "receipt", "late"))
	stomptest.Dial(t, p.standby.STOMP).Send("/queue/q", numberedBody(1))

	p.active.Signal(syscall.SIGCONT)
	for f, err := late.Read(); err == nil; f, err = late.Read() {
		if f.Command == frame.Receipt {
			t.Fatal("the deposed node confirmed a message")
		}
	}
	if status := p.active.Wait(); status != 1 || !strings.Contains(p.active.Stderr(), "has lost the shared store") {
		t.Errorf("the deposed node ended with status %d", status)
	}
	p.standby.Kill()
	p.standby.Restart()
	if held := drainNumbered(t, p.standby.STOMP, "q", 0); held != 2 {
		t.Errorf("the store holds %d messages, want 2", held)
	}
}

func TestAGatewayKeepsItsClientsThroughTakeovers(t *testing.T) {
	t.Parallel()
	p := startPair(t, "--reconnect-timeout", "1m")
	load := startTraffic(t, p.gateway("--leader-timeout", "1m"))
	p.active.Kill()
	p.swap()
	load.flow()
	p.active.Stop()
	p.swap()
	load.flow()
	p.depose()
	load.flow()
	p.active.Signal(syscall.SIGCONT)
	p.active.Wait()
	load.finish()
}

func TestHeldDeliveriesWaitForTheReconnectTimeoutAfterATakeover(t *testing.T) {
	t.Parallel()
	const timeout = 5 * time.Second // longer than the default
	p := startPair(t, "--reconnect-timeout", timeout.String())
	gateway := p.gateway()
	holder := stomptest.Dial(t, gateway.STOMP)
	holder.Subscribe("/queue/q", "ack", "client-individual")
	stomptest.Dial(t, gateway.STOMP).Send("/queue/q", "held")
	holder.ReceiveText("held")

	gateway.Signal(syscall.SIGSTOP)
	killed := time.Now()
	p.active.Kill()
	other := stomptest.Dial(t, p.standby.AwaitReady().STOMP)
	other.Subscribe("/queue/q")
	if m := other.ReceiveText("held"); time.Since(killed) < timeout || m.Get("redelivered") != "true" {
		t.Errorf("it came after %v, with %q", time.Since(killed), m.Headers)
	}
}

func TestADirectClientsDeliveriesDoNotWaitForAConnectionThatCannotResume(t *testing.T) {
	t.Parallel()
	p := startPair(t, "--reconnect-timeout", "1h")
	receive := func(node *harness.Server) *frame.Frame {
		c := stomptest.Dial(t, node.STOMP, "client-id", "worker")
		c.Subscribe("/queue/q", "ack", "client-individual")
		return c.ReceiveText("held")
	}
	stomptest.Dial(t, p.active.STOMP).Send("/queue/q", "held")
	receive(p.active)
	p.active.Kill()
	if m := receive(p.standby.AwaitReady()); m.Get("redelivered") != "true" {
		t.Errorf("it came again with %q", m.Headers)
	}
}

func TestAStandbyWaitsForAStoreThatHasGoneAndSoDoesAGatewayForAWhile(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	client := stomptest.Dial(t, p.gateway("--leader-timeout", "100ms").STOMP)
	client.Send("/queue/q", "kept")
	away := filepath.Join(t.TempDir(), "unmounted")
	if err := os.Rename(p.active.Data, away); err != nil {
		t.Fatal(err)
	}
	p.standby.AwaitLog("has gone")
	expectText(t, client.Expect(frame.Error).Get("message"), "no leader")
	if p.active.Wait() != 1 || p.standby.Ready() == nil {
		t.Fatal("a node carries on without the store")
	}
	if err := os.Rename(away, p.active.Data); err != nil {
		t.Fatal(err)
	}
	c := stomptest.Dial(t, p.standby.AwaitReady().STOMP)
	c.Subscribe("/queue/q")
	c.ReceiveText("kept")
}

func TestASharedStoreIsNoPartOfACluster(t *testing.T) {
	t.Parallel()
	const refusal = "shared store cannot be part of a cluster"
	node := harness.Member(t, "n", "--shared-store").AwaitReady()
	joiner := harness.Run(t, "SLUICE_STOMP=0", "SLUICE_AMQP=0", "SLUICE_HTTP=0", "node", "--shared-store", "--cluster", "0", "--join", node.Cluster)
	if joiner.Wait() != 1 || !strings.Contains(joiner.Stderr(), refusal) {
		t.Errorf("a shared store that is told to join printed %q", joiner.Stderr())
	}
	other := harness.Member(t, "other", "--join", node.Cluster)
	other.AwaitLog(refusal)
	if status, err := node.Status(); err != nil || len(status.Members) != 1 {
		t.Errorf("the members are %v (%v)", status.Members, err)
	}
	node.Stop()
	harness.Node(t, "--data", node.Data, "--cluster", node.Cluster, "--name", "plain").AwaitMembers("other plain", "") // without the flag it may grow
}

func TestCheckStorageTestsADirectoryInUseAndLeavesNothing(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--shared-store")
	check := harness.Run(t, "check-storage", node.Data)
	inMemory := strings.Contains(check.Stdout(), "is in memory") // as the temporary directory is on some machines
	for _, want := range []string{"ok      locking", "ok      takeover", "ok      active node  its lock is seen", "median"} {
		if !strings.Contains(check.Stdout(), want) && (want != "median" || !inMemory) {
			t.Errorf("%q is not in %q", want, check.Stdout())
		}
	}
	if left, _ := filepath.Glob(filepath.Join(node.Data, "check*")); len(left) > 0 || (check.Wait() != 0) != inMemory {
		t.Errorf("it ended with status %d and left %v", check.Wait(), left)
	}
	stomptest.Dial(t, node.STOMP).Send("/queue/a", "undisturbed")
	refusedStart(t, "cannot write in nowhere", "check-storage", "nowhere")
}

// BenchmarkTakeover times kill -9 of a node that holds a million messages of 1 KiB, until its standby has
// confirmed one more and delivered the oldest. Each kill comes straight after a burst, so there is log to replay.
func BenchmarkTakeover(b *testing.B) {
	const waiting, burst, batch = 1_000_000, 50_000, 1000
	p := startPair(b)
	frames := slices.Repeat([]*frame.Frame{stomptest.Message("/queue/q", strings.Repeat("x", 1024), "persistent", "true")}, batch-1)
	send := func(count int) {
		c := stomptest.Dial(b, p.active.STOMP)
		for range count / batch {
			c.Post(frames...)
			c.Send("/queue/q", "confirms the batch")
		}
	}
	send(waiting)
	var longest time.Duration
	for b.Loop() {
		b.StopTimer()
		send(burst)
		b.StartTimer()
		killed := time.Now()
		p.active.Kill()
		c := stomptest.Dial(b, p.standby.AwaitReady().STOMP)
		c.Send("/queue/q", "confirmed")
		c.Subscribe("/queue/q", "ack", "client", "activemq.prefetchSize", "1")
		c.Receive()
		longest = max(longest, time.Since(killed))
		b.StopTimer()
		p.swap()
		b.StartTimer()
	}
	b.ReportMetric(longest.Seconds(), "s-longest")
}
