package jms_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/jvm"
)

// program is a running Java program. See the package's comment.
type program struct {
	*harness.Process
	t *testing.T
}

// printed lists what follows a word, in the lines that begin with it.
func (c program) printed(word string) (values []string) {
	for line := range strings.Lines(c.Stdout()) {
		if value, found := strings.CutPrefix(strings.TrimSpace(line), word+" "); found {
			values = append(values, value)
		}
	}
	return values
}

// awaitProgress returns once messages that had not yet been sent have reached the end of the chain.
func (c program) awaitProgress() {
	c.t.Helper()
	goal := len(c.printed("sent")) + 30
	harness.Eventually(c.t, func() error {
		if !c.Running() {
			c.t.Fatal("the program has ended")
		}
		if received := len(c.printed("received")); received < goal {
			return fmt.Errorf("%d messages have arrived, want %d", received, goal)
		}
		return nil
	})
}

func (c program) askToStop() { must(c.t, os.WriteFile(filepath.Join(c.Dir(), "stop"), nil, 0o600)) }

// finish stops the program, and requires that it received each message exactly once.
func (c program) finish() {
	c.t.Helper()
	c.askToStop()
	sent := func() []string { return c.printed("sent") }
	harness.Eventually(c.t, func() error {
		if c.Running() {
			return fmt.Errorf("the program waits for the messages %.200s", fmt.Sprint(without(sent(), c.printed("received"))))
		}
		return nil
	})
	if status := c.Wait(); status != 0 {
		c.t.Fatalf("the program ended with status %d", status)
	}
	lost, repeated := without(sent(), c.printed("received")), without(c.printed("received"), sent())
	if left := c.printed("left"); lost != nil || repeated != nil || !slices.Equal(left, []string{"0"}) {
		c.t.Errorf("of %d messages, %v were lost and %v repeated, and %v were left in the queues", len(sent()), lost, repeated, left)
	}
	c.t.Logf("%d messages were sent", len(sent()))
}

// without takes each of some values out of a list, as often as it occurs among them.
func without(list, values []string) (rest []string) {
	counts := map[string]int{}
	for _, value := range values {
		counts[value]++
	}
	for _, value := range list {
		counts[value]--
		if counts[value] < 0 {
			rest = append(rest, value)
		}
	}
	return rest
}

func startWarehouse(t *testing.T, address string) program {
	return program{jvm.Build(t, "boot").Start(t, "warehouse.Warehouse", "--spring.activemq.broker-url=tcp://"+address), t}
}

func TestSpringBootAndCamelRunOnActiveMQ(t *testing.T) {
	address := harness.FreeAddress(t)
	jvm.ActiveMQ(t, "tcp://"+address)
	application := startWarehouse(t, address)
	application.awaitProgress()
	application.finish()
}

// The URL is a plain tcp:, so the application would fail if the gateway let it notice.
func TestSpringBootAndCamelLoseAndRepeatNothingWhileNodesAreKilled(t *testing.T) {
	jvm.Build(t, "boot")
	// On a busy machine an election can outlast the default timeouts.
	cluster := harness.Found(t, 3, "--reconnect-timeout", "30s")
	application := startWarehouse(t, cluster.Gateway("--leader-timeout", "60s").OpenWire)
	application.awaitProgress()
	for _, node := range cluster.Nodes {
		node.Kill()
		application.awaitProgress()
		node.Restart()
		application.awaitProgress()
	}
	application.finish()
}

func TestFailoverLosesAndRepeatsNothingWhenGatewaysDie(t *testing.T) {
	classes := jvm.Build(t, "client")
	cluster := harness.Found(t, 3)
	first, second := cluster.Gateway(), cluster.Gateway()
	const options = "?wireFormat.maxInactivityDuration=5000&wireFormat.maxInactivityDurationInitalDelay=5000"
	url := fmt.Sprintf("failover:(tcp://%s%s,tcp://%s%s)?randomize=false&maxReconnectDelay=500", first.OpenWire, options, second.OpenWire, options)
	clients := program{classes.Start(t, "Chain", url), t}
	clients.awaitProgress()
	for _, gateway := range []*harness.Server{first, second} {
		gateway.Kill()
		clients.awaitProgress()
		gateway.Restart()
	}

	// A frozen gateway keeps its sockets open. When it wakes, it reads requests that the clients have since repeated elsewhere.
	first.Signal(syscall.SIGSTOP)
	clients.awaitProgress()
	first.Signal(syscall.SIGCONT)
	first.AwaitReady()
	clients.awaitProgress()
	clients.finish()
}

func TestFailoverLosesAndRepeatsNothingWhenSocketsAreCut(t *testing.T) {
	classes := jvm.Build(t, "client")
	address, cut := relay(t, harness.Node(t).OpenWire)
	clients := program{classes.Start(t, "Chain", "failover:(tcp://"+address+")?maxReconnectDelay=100"), t}
	for range 40 {
		clients.awaitProgress()
		cut()
	}
	clients.finish()
}

// relay passes connections on to a target. cut closes those that it has, with whatever is on its way.
func relay(t *testing.T, target string) (address string, cut func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	sockets := make(chan net.Conn, 1000)
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			for from, to := range map[net.Conn]net.Conn{near: far, far: near} {
				sockets <- from
				go func() {
					_, _ = io.Copy(to, from) // Failures are the point.
					to.Close()
				}()
			}
		}
	}()
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String(), func() {
		for range len(sockets) {
			(<-sockets).Close()
		}
	}
}

func TestPreparedTransactionOutlastsARestart(t *testing.T) {
	node := harness.Node(t)
	outlast(t, node, func() {
		node.Kill()
		node.Restart()
	})
}

func TestPreparedTransactionOutlastsAFailover(t *testing.T) {
	cluster := harness.Found(t, 3)
	gateway := cluster.Gateway()
	outlast(t, gateway, func() {
		gateway.Kill()
		for _, node := range cluster.Nodes {
			node.Kill()
			cluster.Leader()
			node.Restart()
		}
		gateway.Restart()
	})
}

// outlast prepares two transactions, and ends them from another process after a fault.
func outlast(t *testing.T, server *harness.Server, fault func()) {
	classes := jvm.Build(t, "client")
	manager := func(steps, want string) {
		t.Helper()
		p := classes.Start(t, append([]string{"Xa", "tcp://" + server.OpenWire}, strings.Fields(steps)...)...)
		if status := p.Wait(); status != 0 || strings.TrimSpace(p.Stdout()) != want {
			t.Fatalf("%s: got %q and status %d, want %q", steps, p.Stdout(), status, want)
		}
	}
	const undecided = "in doubt [no, yes], in [], a [], b [], c []"
	manager("prepare:yes prepare:no", "")
	manager("show", undecided)
	fault()
	manager("show", undecided)
	manager("commit:yes rollback:no", "")
	fault()
	manager("show", "in doubt [], in [no], a [yes], b [yes], c [yes]")
}
