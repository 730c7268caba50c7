package gateway_test

import (
	"context"
	"log/slog"
	"net"
	"net/http/httptest"
	"testing"

	"github.com/coder/websocket"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	return listener
}

func TestGatewayServesEachKindOfClientUntilStopped(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	node, err := engine.Open(engine.Config{Dir: t.TempDir(), Name: "test", Log: log})
	check(t, err)
	ended := make(chan error, 1)
	go func() { ended <- node.Run(t.Context()) }()
	t.Cleanup(func() { check(t, <-ended) })

	config := gateway.Config{Leader: node, STOMP: listen(t), AMQP: listen(t), Log: log}
	g := gateway.Start(config)
	web := httptest.NewServer(g.WebSocket())
	defer web.Close()

	socket, _, err := websocket.Dial(t.Context(), web.URL, &websocket.DialOptions{Subprotocols: []string{"v12.stomp"}})
	check(t, err)
	browser := stomptest.Over(t, websocket.NetConn(context.Background(), socket, websocket.MessageText))
	browser.Subscribe("/topic/news")
	receiver := amqptest.Dial(t, config.AMQP.Addr().String()).Receiver("topic://news", 1)
	stomptest.Dial(t, config.STOMP.Addr().String()).Send("/topic/news", "hello")
	browser.ReceiveText("hello")
	if got := receiver.Take().Value; got != "hello" {
		t.Errorf("the AMQP client got %v", got)
	}
	check(t, g.Ready())

	check(t, g.Stop(amqptest.Context(t)))
	browser.Expect(frame.Error)
	if _, err := config.STOMP.Accept(); err == nil || g.Ready() == nil {
		t.Error("the gateway is still serving")
	}
}
