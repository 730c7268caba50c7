package integration_test

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// refusedStart runs a command that must fail with one line, and must leave its working directory empty.
func refusedStart(t *testing.T, want string, args ...string) {
	t.Helper()
	p := harness.Run(t, append([]string{"SLUICE_STOMP=0", "SLUICE_AMQP=0", "SLUICE_HTTP=0"}, args...)...)
	if line := p.Stderr(); p.Wait() != 1 || p.Stdout() != "" || strings.Count(line, "\n") != 1 || !strings.Contains(line, want) {
		t.Errorf("%s: got status %d and %q, want 1 and one line with %q", p, p.Wait(), line, want)
	}
	if left, _ := os.ReadDir(p.Dir()); len(left) > 0 {
		t.Errorf("%s left %v behind", p, left)
	}
}

// silentPort is held by the test, and never answers.
func silentPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func TestStartUpFaultsGetOneLineAndChangeNothing(t *testing.T) {
	t.Parallel()
	taken := silentPort(t)
	for _, listener := range []string{"--stomp", "--amqp", "--openwire", "--http", "--cluster"} {
		refusedStart(t, listener+" "+taken+": the port is in use", "up", listener, taken)
		refusedStart(t, "anyone who reached it could", "node", listener, "0.0.0.0:0")
	}
	refusedStart(t, `line 2: unknown setting "stopm": did you mean "stomp"?`, "node", "--config", harness.File(t, "name: a\nstopm: 1\n"))
	refusedStart(t, "no such file", "SLUICE_CONFIG=absent.yaml", "node")
	refusedStart(t, `node has no flag --stopm: did you mean "stomp"?`, "node", "--stopm", "1")
	refusedStart(t, `SLUICE_MAX_MESSAGE_SIZE: "big" is not a size`, "SLUICE_MAX_MESSAGE_SIZE=big", "node")
	refusedStart(t, "takes only flags", "node", "sluice.yaml")
	refusedStart(t, "needs --nodes", "gateway")
	refusedStart(t, "needs --broker", "collect")
	refusedStart(t, "stomp://", "collect", "--broker", "ftp://"+taken)
	refusedStart(t, "--clickhouse is malformed", "up", "--clickhouse", "db:9000")
	refusedStart(t, "one query, in quotes", "sql", "SELECT", "1")
}

func TestADataDirectoryInUseIsRefusedAndItsHolderNamed(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	for _, command := range []string{"node", "up"} {
		refusedStart(t, strconv.Itoa(node.PID()), command, "--data", node.Data)
	}
	if _, err := os.Stat(filepath.Join(node.Data, "history")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the refused process wrote into the directory: %v", err)
	}
	stomptest.Dial(t, node.STOMP).Send("/queue/a", "still here")
}

func TestACleanStopTellsTheClients(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		node := harness.Node(t)
		for _, server := range []*harness.Server{harness.Gateway(t, node), node} {
			stomp := stomptest.Dial(t, server.STOMP)
			receiver := amqptest.Dial(t, server.AMQP).Receiver("a", 1)

			server.Signal(signal)
			stomp.Expect(frame.Error)
			stomp.Conn.Close()
			_, err := receiver.Link.Receive(amqptest.Context(t), nil)
			if closed, ok := errors.AsType[*amqp.ConnError](err); !ok || closed.RemoteErr == nil || closed.RemoteErr.Condition != amqp.ErrCondConnectionForced {
				t.Errorf("AMQP got %v, want a forced close", err)
			}
			if status := server.Wait(); status != 0 || strings.Contains(server.Stderr(), "level=ERROR") {
				t.Errorf("%s ended with status %d after %s, or logged an error", server, status, signal)
			}
		}
	}
}

func TestASecondSignalExitsAtOnce(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	gateway := harness.Gateway(t, node)
	stomptest.Dial(t, gateway.STOMP).Send("/queue/a", "x")
	node.Signal(syscall.SIGSTOP) // so that the gateway cannot finish saying goodbye

	gateway.Signal(os.Interrupt)
	gateway.AwaitLog("stopping")
	if err := gateway.Ready(); err == nil || !strings.Contains(err.Error(), "stopping") {
		t.Errorf("/readyz says %v", err)
	}
	gateway.Signal(os.Interrupt)
	if status := gateway.Wait(); status != 1 || !strings.Contains(gateway.Stderr(), "stopped at once") {
		t.Errorf("got status %d", status)
	}
}

func TestAGatewayIsReadyOnlyWhileItHasANode(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	gateway := harness.Gateway(t, node)
	node.Kill()
	awaitNotReady(t, gateway, "clients: ")
	node.Restart()
	gateway.AwaitReady()
}

func TestHangUpReloadsPolicies(t *testing.T) {
	t.Parallel()
	const mirror = "policies:\n  - queue: orders\n    mirror: true\n"
	file := harness.File(t, "policies: []\n")
	node := harness.Node(t, "--config", file)
	reload := func(content, logged string) {
		t.Helper()
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		node.Signal(syscall.SIGHUP)
		node.AwaitLog(logged)
	}
	requireMirrored := func() {
		t.Helper()
		c := stomptest.Dial(t, node.STOMP)
		c.Subscribe("/topic/VirtualTopic.Mirror.orders")
		c.Send("/queue/orders", "copied")
		c.ReceiveText("copied")
	}

	reload(mirror+"amqp-idle-timeout: 5s\n", "applied=[queue://orders]")
	node.AwaitLog(`"restart required" settings=[amqp-idle-timeout]`)
	requireMirrored()

	reload("policies:\n  - queue: orders\n    mirror: perhaps\n", "line 3: mirror")
	requireMirrored()

	reload("", "the stored policies stay")
	node.Stop()
	node.Restart()
	requireMirrored()
}

func TestMaxMessageSizeIsSettable(t *testing.T) {
	t.Parallel()
	c := stomptest.Dial(t, harness.Node(t, "--max-message-size", "1 kB").STOMP)
	c.Send("/queue/a", strings.Repeat("x", 1000))
	c.Post(stomptest.Message("/queue/a", strings.Repeat("x", 1001), "receipt", "too-big"))
	c.Expect(frame.Error)
}

func TestUpCarriesOnWithoutClickHouse(t *testing.T) {
	t.Parallel()
	up := harness.Launch(t, "up", "--clickhouse-library", "absent.so")
	tellTheStory(t, up.STOMP, up.AMQP)
	awaitNotReady(t, up, "history: ", "absent.so")
	up.AwaitLog("absent.so")
	up.Stop()
}

func TestTheSuggestedCommandsWork(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil && os.Getenv("CI") == "" {
		t.Skip("needs curl")
	}
	up := harness.Up(t)
	steps := regexp.MustCompile(`(?m)^  # .*\n  (.*)$`).FindAllStringSubmatch(up.Stdout(), -1)
	shows := []string{"ready", "Sent 1 message", "Hello!", "queue://hello"}
	if len(steps) != len(shows)+1 {
		t.Fatalf("it suggests %d commands, want %d and the demo", len(steps), len(shows))
	}
	expectText(t, steps[len(shows)][1], "demo --stomp stomp://"+up.STOMP+" --amqp amqp://"+up.AMQP) // It would run until stopped.
	for i, step := range steps[:len(shows)] {
		awaitOutput(t, shows[i:i+1], func() string {
			ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
			defer cancel()
			shell := exec.CommandContext(ctx, "sh", "-c", "exec "+step[1])
			shell.Env = append(os.Environ(), "no_proxy=*")
			output, _ := shell.CombinedOutput() // a failure shows in it
			return string(output)
		})
	}
	up.Stop()
}
