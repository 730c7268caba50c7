package integration_test

import (
	"bytes"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// onEachRoute runs a test with clients on a node, on a gateway, and on one each.
func onEachRoute(t *testing.T, test func(t *testing.T, stompAddr, amqpAddr string)) {
	t.Run("direct", func(t *testing.T) {
		node := harness.Node(t)
		test(t, node.STOMP, node.AMQP)
	})
	t.Run("gateway", func(t *testing.T) {
		gateway := harness.Gateway(t, harness.Node(t))
		test(t, gateway.STOMP, gateway.AMQP)
	})
	t.Run("across", func(t *testing.T) {
		node := harness.Node(t)
		test(t, node.STOMP, harness.Gateway(t, node).AMQP)
	})
}

// tellTheStory passes a message each way between the protocols, while a third client sees the queues appear.
func tellTheStory(t *testing.T, stompAddr, amqpAddr string) {
	watcher := stomptest.Dial(t, stompAddr)
	watcher.Subscribe("/topic/ActiveMQ.Advisory.Queue")
	seesQueue := func(name string) {
		t.Helper()
		for !strings.Contains(string(watcher.Receive().Body), strconv.Quote(name)) {
			t.Logf("an advisory came before that of %s", name)
		}
	}
	stomp, other := stomptest.Dial(t, stompAddr), amqptest.Dial(t, amqpAddr)

	stomp.Send("/queue/orders", "one tea", "table", "7", "correlation-id", "order-1")
	seesQueue("orders")
	order := other.Receiver("orders", 10).Take()
	if order.Value != "one tea" || order.ApplicationProperties["table"] != "7" || order.Properties.CorrelationID != "order-1" {
		t.Errorf("AMQP got %q with %v and %+v", order.Value, order.ApplicationProperties, order.Properties)
	}

	other.Sender("bills").Send(&amqp.Message{
		Value: "2.50", ApplicationProperties: map[string]any{"table": int32(7)}, Properties: &amqp.MessageProperties{CorrelationID: "order-1"},
	})
	seesQueue("bills")
	stomp.Subscribe("/queue/bills")
	if bill := stomp.ReceiveText("2.50"); bill.Get("table") != "7" || bill.Get("correlation-id") != "order-1" {
		t.Errorf("STOMP got %q", bill.Headers)
	}
}

func TestMessagesCrossBetweenProtocols(t *testing.T) {
	t.Parallel()
	onEachRoute(t, tellTheStory)
}

func TestTheStoryEndsUpInTheHistory(t *testing.T) {
	t.Parallel()
	up := harness.Up(t)
	tellTheStory(t, up.STOMP, up.AMQP)
	awaitOutput(t, []string{"queue://orders", "queue://bills"}, func() string {
		return harness.Run(t, "sql", "--url", up.URL(""), "SELECT * FROM events").Stdout()
	})
	up.Stop()
}

func TestALargeMessageArrivesWhole(t *testing.T) {
	t.Parallel()
	body := make([]byte, 12<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	onEachRoute(t, func(t *testing.T, stompAddr, amqpAddr string) {
		stomp, other := stomptest.Dial(t, stompAddr), amqptest.Dial(t, amqpAddr)
		stomp.Send("/queue/there", string(body))
		if got := bytes.Join(other.Receiver("there", 1).Take().Data, nil); !bytes.Equal(got, body) {
			t.Errorf("AMQP got %d bytes that are not the %d sent", len(got), len(body))
		}
		other.Sender("back").Send(amqp.NewMessage(body))
		stomp.Subscribe("/queue/back")
		if got := stomp.Receive().Body; !bytes.Equal(got, body) {
			t.Errorf("STOMP got %d bytes that are not the %d sent", len(got), len(body))
		}
	})
}
