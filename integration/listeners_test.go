package integration_test

import (
	"fmt"
	"net"
	"strconv"
	"testing"

	"github.com/Azure/go-amqp"

	wire "github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/openwiretest"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// loginOpenWire logs in as a user of withUsers, or without a name as nobody.
func loginOpenWire(socket net.Conn, user string) (*openwiretest.Client, error) {
	if user == "" {
		return openwiretest.LogIn(socket, "", "")
	}
	return openwiretest.LogIn(socket, user, passwordOf(user))
}

func mustLoginOpenWire(t *testing.T, socket net.Conn, user string) *openwiretest.Client {
	t.Helper()
	c, err := loginOpenWire(socket, user)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestOpenWireHasTheSameLoginsRightsAndLimitsOnEveryKindOfProcess(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--config", withUsers(t, "shop, send: a", "root, admin: true"), "--openwire", "off")
	expectText(t, node.Stdout(), "OpenWire  off; --openwire 61616 turns it on")
	reader := dialAs(t, node, "root")
	reader.Subscribe("/queue/a")
	limited := harness.Gateway(t, node, "--max-connections", "3")
	for _, front := range []*harness.Server{limited, harness.Gateway(t, node, "--passthrough")} {
		shop := mustLoginOpenWire(t, dialSocket(t, front.OpenWire), "shop")
		if err := shop.Send("a", wire.TransactionID{}); err != nil {
			t.Fatal(err)
		}
		reader.Receive()
		expectText(t, fmt.Sprint(shop.Send("b", wire.TransactionID{})), `user "shop" has no send right`)
		_, err := loginOpenWire(dialSocket(t, front.OpenWire), "stranger")
		expectText(t, fmt.Sprint(err), "login refused")
	}
	awaitOutput(t, []string{"limit of 3 connections"}, func() string {
		_, err := loginOpenWire(dialSocket(t, limited.OpenWire), "shop")
		return fmt.Sprint(err)
	})
}

func TestAStandbyTakesOverTheOpenWirePort(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	if socket, err := net.Dial("tcp", p.standby.OpenWire); err == nil {
		socket.Close()
		t.Error("a standby accepts OpenWire clients")
	}
	p.active.Kill()
	mustLoginOpenWire(t, dialSocket(t, p.standby.AwaitReady().OpenWire), "")
}

func TestAClientOnTheWrongPortIsToldTheRightOneInItsOwnProtocol(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	addresses := map[string]string{"stomp": node.STOMP, "amqp": node.AMQP, "openwire": node.OpenWire, "http": node.HTTP}
	clients := map[string]func(address string) string{
		"stomp": func(address string) string {
			return answerTo(dialSocket(t, address), "CONNECT\naccept-version:1.2\n\n\x00")
		},
		"amqp": func(address string) string {
			conn, err := amqp.NewConn(amqptest.Context(t), dialSocket(t, address), &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()})
			if err == nil {
				_, err = conn.NewSession(amqptest.Context(t), nil)
			}
			return fmt.Sprint(err)
		},
		"openwire": func(address string) string {
			_, err := loginOpenWire(dialSocket(t, address), "")
			return fmt.Sprint(err)
		},
		"http": func(address string) string { return callAs(t, &harness.Server{HTTP: address}, "", "GET /") },
	}
	for speaks, connect := range clients {
		_, port, _ := net.SplitHostPort(addresses[speaks])
		for listener, address := range addresses {
			if listener != speaks {
				expectText(t, connect(address), fmt.Sprintf("connect to the %s port, %s", speaks, port))
			}
		}
	}
	node.AwaitLog("turned away a client that speaks OpenWire: connect to the openwire port")
	stomptest.Dial(t, node.STOMP).Send("/queue/q", "the ports still work")

	_, err := loginOpenWire(dialSocket(t, harness.Gateway(t, node, "--openwire", "off").STOMP), "")
	expectText(t, fmt.Sprint(err), "connect to the openwire port, which the broker opens with --openwire")
}

// The standard ports are needed here, so the nodes run in a network namespace of their own.
func TestTheStandardOpenWirePortIsTakenOnlyByAPlainStartThatFindsItFree(t *testing.T) {
	t.Parallel()
	harness.Need(t, "a network namespace", "unshare", "--map-root-user", "--net", "ip", "link", "set", "lo", "up")
	namespace := harness.StartProgram(t, "unshare", "", "--map-root-user", "--net", "sh", "-c", "ip link set lo up && echo ready >&2 && exec sleep 600")
	namespace.AwaitLog("ready")
	start := func(flags ...string) *harness.Process {
		enter := []string{"--target", strconv.Itoa(namespace.PID()), "--user", "--net", "--preserve-credentials", harness.Binary(t), "node"}
		return harness.StartProgram(t, "nsenter", "", append(enter, flags...)...)
	}

	moved := harness.Serving(start("--stomp", "2001", "--amqp", "2002", "--http", "2003"))
	plain := harness.Serving(start())
	if moved.OpenWire != "" || plain.OpenWire != "127.0.0.1:61616" {
		t.Errorf("a node with moved ports has OpenWire at %q, and a plain one at %q", moved.OpenWire, plain.OpenWire)
	}
	expectFailure(t, start("--stomp", "0", "--amqp", "0", "--http", "0", "--openwire", "61616"), "--openwire 127.0.0.1:61616: the port is in use")

	plain.Stop()
	harness.Serving(start("--stomp", "0", "--amqp", "0", "--http", "0", "--openwire", "61616")) // It stands for an ActiveMQ.
	expectText(t, harness.Serving(start()).Stdout(), "STOMP     stomp://127.0.0.1:61613", "OpenWire  off, since port 61616 is in use")
}
