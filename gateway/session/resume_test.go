package session_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// sendConfirmed sends numbers in bursts, and checks that each gets its receipt, in order.
func sendConfirmed(c *stomptest.Client, destination string, n int) error {
	const burst = 50
	for from := 0; from < n; from += burst {
		var frames []*frame.Frame
		for i := from; i < from+burst; i++ {
			frames = append(frames, numbered(destination, i, i+1, 200, "receipt", strconv.Itoa(i))...)
		}
		if err := c.Write(frames...); err != nil {
			return err
		}
		for i := from; i < from+burst; i++ {
			if f, err := c.Read(); err != nil || f.Get("receipt-id") != strconv.Itoa(i) || f.Command != frame.Receipt {
				return fmt.Errorf("got %v for receipt %d (%w)", f, i, err)
			}
		}
	}
	return nil
}

func TestCutsUnderLoadLoseRepeatAndReorderNothing(t *testing.T) {
	const n = 10_000
	for _, c := range []struct{ destination, mode string }{
		{"/queue/q", "auto"}, {"/queue/q", "client"}, {"/queue/q", "client-individual"}, {"/queue/small", "client-individual"},
		{"/topic/t", "auto"}, {"/topic/t", "client"},
	} {
		t.Run(c.destination[1:]+"/"+c.mode, func(t *testing.T) {
			b := startBroker(t, session.Limits{}, "queue://small", "max-length", "30")
			consumer, producer := b.consumer(c.destination, "ack", c.mode, "activemq.prefetchSize", "100"), b.dial()
			b.keepCutting(20 * time.Millisecond)
			background(t, func() error { return sendConfirmed(producer, c.destination, n) })
			for i := range n {
				if m := receive(t, consumer, i, i+1)[0]; c.mode == "client-individual" || c.mode == "client" && i%10 == 9 {
					consumer.Post(ack(m))
				}
			}
			consumer.ExpectNothing(quiet)
			consumer.Disconnect()
			b.consumer(c.destination).ExpectNothing(quiet)
		})
	}
}

func TestConsumersThatComeAndGoDuringCutsKeepTheOrder(t *testing.T) {
	const n, each = 1200, 20
	b := startBroker(t, session.Limits{})
	b.fill("/queue/q", n)
	b.keepCutting(10 * time.Millisecond)
	for from := 0; from < n; from += each {
		c := b.consumer("/queue/q", "ack", "client", "activemq.prefetchSize", "50")
		c.Post(ack(receive(t, c, from, from+each)[each-1]))
		if from/each%2 == 0 {
			c.Request(frame.New(frame.Unsubscribe, "id", "/queue/q"))
		}
		c.Disconnect()
	}
	b.consumer("/queue/q").ExpectNothing(quiet)
}

func TestAMQPReceiverSurvivesCuts(t *testing.T) {
	const n = 5000
	b := startBroker(t, session.Limits{})
	receiver, producer := amqptest.Dial(t, b.amqp).Receiver("q", 64), b.dial()
	b.keepCutting(20 * time.Millisecond)
	background(t, func() error { return sendConfirmed(producer, "/queue/q", n) })
	for i := range n {
		if got := strings.TrimSpace(text(receiver.Take())); got != strconv.Itoa(i) {
			t.Fatalf("got message %s, want %d", got, i)
		}
	}
	receiver.Close()
	b.consumer("/queue/q").ExpectNothing(quiet)
}

func text(m *goamqp.Message) string {
	if s, ok := m.Value.(string); ok {
		return s
	}
	return string(m.GetData())
}

func TestTransactionsSurviveCuts(t *testing.T) {
	const n, size = 1000, 10
	b := startBroker(t, session.Limits{})
	b.fill("/queue/in", n)
	mover := b.consumer("/queue/in", "ack", "client-individual", "activemq.prefetchSize", "25")
	b.keepCutting(10 * time.Millisecond)
	for from := 0; from < n; from += size {
		messages := receive(t, mover, from, from+size)
		for _, end := range []frame.Command{frame.Abort, frame.Commit} {
			mover.Post(frame.New(frame.Begin, "transaction", "t"))
			for _, m := range messages {
				mover.Post(ack(m, "transaction", "t"), stomptest.Message("/queue/out", string(m.Body), "transaction", "t"))
			}
			mover.Request(frame.New(end, "transaction", "t"))
		}
	}
	mover.Disconnect()
	out := b.consumer("/queue/out")
	receive(t, out, 0, n)
	out.ExpectNothing(quiet)
	b.consumer("/queue/in").ExpectNothing(quiet)
}

func TestClientsOutliveARestartOfTheNode(t *testing.T) {
	b := startBroker(t, session.Limits{})
	b.fill("/queue/q", 4)
	holder, subscriber := b.consumer("/queue/q", "ack", "client-individual"), b.consumer("/topic/t")
	held := receive(t, holder, 0, 4)
	holder.Post(frame.New(frame.Begin, "transaction", "t"), ack(held[0], "transaction", "t"))
	holder.Send("/topic/t", "0", "transaction", "t")
	rival := b.consumer("/queue/q")

	b.stopNode()
	b.startNode()

	holder.Request(frame.New(frame.Commit, "transaction", "t"))
	receive(t, subscriber, 0, 1)
	holder.Ack(held[1])
	rival.ExpectNothing(quiet)
	holder.Disconnect()
	receive(t, rival, 2, 4)
	rival.ExpectNothing(quiet)
}

func TestLongMessagesSurviveCuts(t *testing.T) {
	body := make([]byte, 5<<20+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	for _, destination := range []string{"/queue/q", "/topic/t"} {
		t.Run(destination[1:], func(t *testing.T) {
			b := startBroker(t, session.Limits{})
			consumer, producer := b.consumer(destination), b.dial()
			b.keepCutting(200 * time.Millisecond)
			for i := range 4 {
				producer.Send(destination, string(body), "content-length", strconv.Itoa(len(body)))
				producer.Send(destination, strconv.Itoa(i))
			}
			for i := range 4 {
				// The receipt must wait for the end of whatever message is under way.
				consumer.Send("/queue/other", "aside")
				if m := consumer.Receive(); !bytes.Equal(m.Body, body) {
					t.Fatalf("message %d came changed, with %d bytes", i, len(m.Body))
				}
				receive(t, consumer, i, i+1)
			}
			consumer.Disconnect()
			b.consumer(destination).ExpectNothing(quiet)
		})
	}
}

func TestWithoutALeaderClientsAreToldWhy(t *testing.T) {
	b := startBroker(t, session.Limits{LeaderTimeout: 200 * time.Millisecond})
	waiting := b.dial()
	node := b.reach(nil)
	waiting.Post(stomptest.Message("/queue/q", "x", "receipt", "r"))
	expectError(t, waiting, "the cable is unplugged")
	if err := b.edge.Ready(); err == nil || !strings.Contains(err.Error(), "the cable is unplugged") {
		t.Errorf("Ready returned %v", err)
	}
	if answer := exchange(t, b.stomp, "CONNECT\n\n\x00"); !strings.Contains(answer, "no leader") {
		t.Errorf("a new client got %q", answer)
	}
	b.reach(node)
	eventually(t, "the edge is back", func() bool { return b.edge.Ready() == nil })
	b.dial().Send("/queue/q", "y")
}

func TestExpiredEdgeDropsItsClientsAndStartsOver(t *testing.T) {
	b := startBroker(t, session.Limits{LeaderTimeout: time.Hour})
	b.fill("/queue/q", 1)
	holder := b.consumer("/queue/q", "ack", "client")
	receive(t, holder, 0, 1)

	node := b.reach(nil)
	other := &broker{t: t, config: b.config, node: node}
	other.startEdge()
	witness := other.consumer("/queue/q")
	receive(t, witness, 0, 1) // so the leader has given up on the first edge
	check(t, other.edge.Stop(b.patience()))

	b.reach(node)
	expectError(t, holder, "connect again")
	b.fill("/topic/t", 1)
	subscriber := b.consumer("/topic/t")
	b.fill("/topic/t", 3)
	receive(t, subscriber, 0, 3)
}
