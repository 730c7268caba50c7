package integration_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/Azure/go-amqp"
	"github.com/coder/websocket"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// doorman reads the advisories of new connections.
type doorman struct {
	t      *testing.T
	client *stomptest.Client
}

func watchConnections(t *testing.T, server *harness.Server) doorman {
	d := doorman{t, stomptest.Dial(t, server.STOMP)}
	d.client.Subscribe("/topic/ActiveMQ.Advisory.Connection")
	return d
}

// sees waits for the advisory that has a client's own address, and returns the node that took it.
func (d doorman) sees(client net.Conn) (node string) {
	d.t.Helper()
	for {
		if f := d.client.Receive(); f.Get(advisory.HeaderPeer) == client.LocalAddr().String() {
			return f.Get(advisory.HeaderNode)
		}
	}
}

// seesEachProtocol connects over STOMP, AMQP, WebSocket and OpenWire.
func (d doorman) seesEachProtocol(stompAddr, amqpAddr, httpAddr, openWireAddr string) {
	t := d.t
	t.Helper()
	d.sees(stomptest.Dial(t, stompAddr).Conn)

	socket := dialSocket(t, amqpAddr)
	if _, err := amqp.NewConn(amqptest.Context(t), socket, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()}); err != nil {
		t.Fatal(err)
	}
	d.sees(socket)

	socket = dialSocket(t, httpAddr)
	over := &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return socket, nil }}}
	ws, _, err := websocket.Dial(t.Context(), "ws://"+httpAddr+"/ws", &websocket.DialOptions{HTTPClient: over, Subprotocols: []string{"v12.stomp"}}) //nolint:bodyclose // the library does
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = ws.CloseNow() })
	stomptest.Over(t, abruptConn{websocket.NetConn(t.Context(), ws, websocket.MessageText)}).Send("/queue/ws", "hello")
	d.sees(socket)

	d.sees(mustLoginOpenWire(t, dialSocket(t, openWireAddr), "").Socket)
}

// abruptConn leaves out the WebSocket's closing handshake.
type abruptConn struct{ net.Conn }

func (abruptConn) Close() error { return nil }

func awaitThreeReady(t *testing.T, gateway *harness.Server) {
	t.Helper()
	awaitOutput(t, []string{"3 ready"}, func() string {
		return fmt.Sprint(strings.Count(statusOf(t, gateway, "--json"), `"ready":true`), " ready")
	})
}

func startPassthrough(t *testing.T, cluster *harness.Cluster, flags ...string) *harness.Server {
	gateway := harness.Gateway(t, cluster.Nodes[0], append(flags, "--passthrough")...)
	awaitThreeReady(t, gateway)
	return gateway
}

func TestPassthroughTakesHealthyNodesInTurnAndKeepsTheClientsAddress(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	gateway, leader := startPassthrough(t, cluster), cluster.Leader()
	door := watchConnections(t, leader)
	door.seesEachProtocol(gateway.STOMP, gateway.AMQP, gateway.HTTP, gateway.OpenWire)
	clients := map[string][]*stomptest.Client{}
	connect := func(count int) {
		for range count {
			client := stomptest.Dial(t, gateway.STOMP)
			node := door.sees(client.Conn)
			clients[node] = append(clients[node], client)
		}
	}
	connect(6)
	if len(clients["n1"]) != 2 || len(clients["n2"]) != 2 || len(clients["n3"]) != 2 {
		t.Fatalf("the nodes got %v", clients)
	}

	frozen := cluster.Others(leader)[0]
	frozen.Signal(syscall.SIGSTOP)
	if _, err := clients[frozen.Name][0].Read(); err == nil || os.IsTimeout(err) {
		t.Errorf("a client of a frozen node was not cut loose: %v", err)
	}
	connect(4)
	if len(clients[frozen.Name]) != 2 || len(clients[leader.Name]) != 4 {
		t.Fatalf("with %s frozen, the nodes got %v", frozen.Name, clients)
	}
	frozen.Kill()
	frozen.Restart()
	harness.Eventually(t, func() error {
		connect(1)
		if len(clients[frozen.Name]) == 2 {
			return fmt.Errorf("%s is back but gets no client", frozen.Name)
		}
		return nil
	})
}

func TestLeastConnectionsFillsTheEmptiestNode(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	gateway, leader := startPassthrough(t, cluster, "--balance", "least-connections"), cluster.Leader()
	door, emptied := watchConnections(t, leader), cluster.Others(leader)[0]
	for range 9 {
		stomptest.Dial(t, gateway.STOMP)
	}
	emptied.Kill()
	emptied.Restart()
	awaitThreeReady(t, gateway)
	for i := range 3 {
		if node := door.sees(stomptest.Dial(t, gateway.STOMP).Conn); node != emptied.Name {
			t.Fatalf("client %d went to %s, not to %s", i, node, emptied.Name)
		}
	}
}

func TestPassthroughDeliversTheAnswersToAClientThatHasStoppedWriting(t *testing.T) {
	t.Parallel()
	client := stomptest.Dial(t, harness.Found(t, 1).Gateway("--passthrough").STOMP)
	client.Post(stomptest.Message("/queue/last", "words", "receipt", "r"), frame.New(frame.Disconnect, "receipt", "bye"))
	if err := client.Conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	client.Expect(frame.Receipt)
	client.Expect(frame.Receipt)
}

func TestHAProxyKeepsTheClientsAddress(t *testing.T) {
	t.Parallel()
	haproxy, err := exec.LookPath("/usr/sbin/haproxy")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("needs Debian's haproxy")
	}
	node := harness.Node(t, "--proxy-protocol", "127.0.0.1")
	chained := harness.Gateway(t, node, "--passthrough", "--proxy-protocol", "127.0.0.0/8")
	for server, option := range map[*harness.Server]string{node: "send-proxy", chained: "send-proxy-v2"} {
		config, fronts := "defaults\n mode tcp\n timeout connect 60s\n timeout client 60s\n timeout server 60s\n", []string{}
		for i, back := range []string{server.STOMP, server.AMQP, server.HTTP, server.OpenWire} {
			fronts = append(fronts, harness.FreeAddress(t))
			config += fmt.Sprintf("listen l%d\n bind %s\n server sluice %s %s check\n", i, fronts[i], back, option)
		}
		proxy := exec.CommandContext(t.Context(), haproxy, "-db", "-f", harness.File(t, config))
		if err := proxy.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = proxy.Wait() })
		dialSocket(t, fronts[2])
		watchConnections(t, node).seesEachProtocol(fronts[0], fronts[1], fronts[2], fronts[3])
	}
}

func TestAProxyHeaderIsBelievedOnlyFromANamedProxy(t *testing.T) {
	t.Parallel()
	const login = "PROXY TCP4 192.0.2.7 192.0.2.8 7 8\r\nCONNECT\naccept-version:1.2\n\n\x00DISCONNECT\n\n\x00"
	node, other := harness.Node(t), harness.Node(t, "--proxy-protocol", "127.0.0.9")
	named := harness.Node(t, "--proxy-protocol", "127.0.0.1")
	for _, server := range []*harness.Server{node, other, harness.Gateway(t, named, "--passthrough"), named} {
		socket := dialSocket(t, server.STOMP)
		fmt.Fprint(socket, login)
		answer, _ := io.ReadAll(socket)
		if got := strings.HasPrefix(string(answer), "CONNECTED"); got != (server == named) {
			t.Errorf("%s answered %q", server, answer)
		}
	}
}

func TestOnlyANodesOwnClientsAreToldOfTheOtherNodes(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	for front, nodes := range map[*harness.Server][]*harness.Server{cluster.Gateway(): nil, cluster.Nodes[0]: cluster.Nodes[1:]} {
		var want []string
		for _, node := range nodes {
			want = append(want, node.AMQP)
		}
		harness.Eventually(t, func() error {
			list, _ := amqptest.Dial(t, front.AMQP).Conn.Properties()["failover-server-list"].([]any)
			var got []string
			for _, entry := range list {
				server := entry.(map[string]any)
				got = append(got, fmt.Sprint(server["network-host"], ":", server["port"]))
			}
			if !slices.Equal(got, want) {
				return fmt.Errorf("got %q, want %q", got, want)
			}
			return nil
		})
	}
}
