package integration_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// numberedBody is the body of the nth message of a queue, counting from 0.
func numberedBody(n int) string { return strconv.Itoa(n) + strings.Repeat(".", n%1500) }

// confirmedLoad is a producer that sends numbered messages until it is stopped or its connection fails.
type confirmedLoad struct {
	confirmed atomic.Int64
	stopping  atomic.Bool
	running   sync.WaitGroup
	err       error
}

// startLoad calls send, which returns how many messages from the nth on it got confirmed, over and over.
func startLoad(t *testing.T, send func(n int) (int, error)) *confirmedLoad {
	const most = 1_000_000
	l := &confirmedLoad{}
	l.running.Go(func() {
		for n := 0; l.err == nil && n < most && !l.stopping.Load(); {
			var more int
			more, l.err = send(n)
			n += more
			l.confirmed.Store(int64(n))
			time.Sleep(time.Millisecond) // keeps the backlog, and so the test, short
		}
	})
	t.Cleanup(func() { l.stopping.Store(true) })
	return l
}

// stompLoad keeps many sends in flight, every other one persistent: a confirm promises the same for both.
func stompLoad(t *testing.T, address, queue string) *confirmedLoad {
	const window = 25
	c := stomptest.Dial(t, address)
	return startLoad(t, func(first int) (int, error) {
		var frames []*frame.Frame
		for n := first; n < first+window; n++ {
			frames = append(frames, stomptest.Message("/queue/"+queue, numberedBody(n), "receipt", strconv.Itoa(n), "persistent", strconv.FormatBool(n%2 == 0)))
		}
		if err := c.Write(frames...); err != nil {
			return 0, err
		}
		for i := range window {
			if f, err := c.Read(); err != nil {
				return i, err
			} else if f.Command != frame.Receipt || f.Get("receipt-id") != strconv.Itoa(first+i) {
				return i, fmt.Errorf("got %s %q, want receipt %d", f.Command, f.Headers, first+i)
			}
		}
		return window, nil
	})
}

func amqpLoad(t *testing.T, address, queue string) *confirmedLoad {
	sender := amqptest.Dial(t, address).Sender(queue)
	return startLoad(t, func(n int) (int, error) {
		message := &amqp.Message{Value: numberedBody(n), Header: &amqp.MessageHeader{Durable: n%2 == 0, Priority: 4}}
		if err := sender.Link.Send(amqptest.Context(t), message, nil); err != nil {
			return 0, err
		}
		return 1, nil
	})
}

func (l *confirmedLoad) awaitMore(t *testing.T, more int64) {
	t.Helper()
	want := l.confirmed.Load() + more
	harness.Eventually(t, func() error {
		if got := l.confirmed.Load(); got < want {
			return fmt.Errorf("%d messages are confirmed, want %d", got, want)
		}
		return nil
	})
}

// stop returns how many messages were confirmed, and what ended the load if not this call.
func (l *confirmedLoad) stop() (int, error) {
	l.stopping.Store(true)
	l.running.Wait()
	return int(l.confirmed.Load()), l.err
}

// drainNumbered requires a queue to hold the messages from first on, each once and in order, and returns the
// number after the last.
func drainNumbered(t *testing.T, address, queue string, first int) int {
	t.Helper()
	c := stomptest.Dial(t, address)
	c.Send("/queue/"+queue, "end")
	c.Subscribe("/queue/" + queue)
	for n := first; ; n++ {
		switch body := string(c.Receive().Body); body {
		case numberedBody(n):
		case "end":
			c.Disconnect()
			return n
		default:
			t.Fatalf("%s: got %.20q (%d bytes), want message %d", queue, body, len(body), n)
		}
	}
}

func TestKillUnderLoadKeepsWhatWasConfirmedAndNotWhatWasAcknowledged(t *testing.T) {
	t.Parallel()
	const acknowledged = 40
	node := harness.Node(t)
	for round := range 3 {
		viaSTOMP, viaAMQP := fmt.Sprint("stomp.", round), fmt.Sprint("amqp.", round)
		loads := map[string]*confirmedLoad{viaSTOMP: stompLoad(t, node.STOMP, viaSTOMP), viaAMQP: amqpLoad(t, node.AMQP, viaAMQP)}

		// Both consumers hold more than they acknowledge when the node dies.
		stomp := stomptest.Dial(t, node.STOMP)
		stomp.Subscribe("/queue/"+viaAMQP, "ack", "client-individual")
		other := amqptest.Dial(t, node.AMQP)
		receiver := other.Receiver(viaSTOMP, 10)
		for n := range acknowledged {
			stomp.Ack(stomp.ReceiveText(numberedBody(n)))
			if got := receiver.Take().Value; got != numberedBody(n) {
				t.Fatalf("got %.20q, want message %d", got, n)
			}
		}
		other.Sender("barrier") // AMQP does not answer an accept, but its answer to this attach covers them
		loads[viaSTOMP].awaitMore(t, 1000)
		loads[viaAMQP].awaitMore(t, 20)

		node.Kill()
		for _, load := range loads {
			load.running.Wait()
		}
		node.Restart()
		for queue, load := range loads {
			confirmed, _ := load.stop()
			if kept := drainNumbered(t, node.STOMP, queue, acknowledged); kept < confirmed {
				t.Errorf("%s: %d messages were confirmed, but it ends after %d", queue, confirmed, kept)
			}
		}
	}
}

func TestWaitingTransientMessagesReachTheDisk(t *testing.T) {
	t.Parallel()
	const count = 200
	for name, end := range map[string]func(*harness.Server){
		"at a clean stop": func(node *harness.Server) { node.Stop() },
		"within a second": func(node *harness.Server) {
			time.Sleep(3 * time.Second) // the promise is a time; the rest is room for a loaded machine
			node.Kill()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := harness.Node(t)
			watcher := stomptest.Dial(t, node.STOMP)
			watcher.Subscribe("/topic/sent")

			// Asking for a receipt would force them into the log, so a topic message shows that they have arrived.
			producer := stomptest.Dial(t, node.STOMP)
			for n := range count {
				producer.Post(stomptest.Message("/queue/waiting", numberedBody(n)))
			}
			producer.Post(stomptest.Message("/topic/sent", "all"))
			watcher.ReceiveText("all")

			end(node)
			node.Restart()
			if kept := drainNumbered(t, node.STOMP, "waiting", 0); kept != count {
				t.Errorf("%d of %d messages were kept", kept, count)
			}
		})
	}
}

func TestGatewayClientsRideThroughANodeRestart(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*harness.Process){"kill": (*harness.Process).Kill, "clean stop": (*harness.Process).Stop} {
		t.Run(name, func(t *testing.T) {
			node := harness.Node(t)
			gateway := harness.Gateway(t, node)

			stomp := stomptest.Dial(t, gateway.STOMP)
			stomp.Subscribe("/topic/news")
			stomp.Send("/queue/held", "held")
			stomp.Subscribe("/queue/held", "ack", "client-individual")
			held := stomp.ReceiveText("held")
			stomp.Request(frame.New(frame.Begin, "transaction", "open"))
			stomp.Send("/queue/held", "committed", "transaction", "open")

			receiver := amqptest.Dial(t, gateway.AMQP).Receiver("flowing", 50)
			flowing, waiting := stompLoad(t, gateway.STOMP, "flowing"), amqpLoad(t, gateway.AMQP, "waiting")
			taken := 0
			takeUpTo := func(limit int) {
				for ; taken < limit; taken++ {
					if got := receiver.Take().Value; got != numberedBody(taken) {
						t.Fatalf("got %.20q, want message %d", got, taken)
					}
				}
			}
			takeUpTo(120)
			waiting.awaitMore(t, 10)

			end(node.Process)
			node.Restart()

			flowing.awaitMore(t, 100)
			waiting.awaitMore(t, 10)
			sent, err := flowing.stop()
			stored, otherErr := waiting.stop()
			if err != nil || otherErr != nil {
				t.Fatalf("the producers noticed: %v, %v", err, otherErr)
			}
			takeUpTo(sent)
			receiver.Close()
			for queue, want := range map[string][2]int{"flowing": {sent, sent}, "waiting": {0, stored}} {
				if got := drainNumbered(t, gateway.STOMP, queue, want[0]); got != want[1] {
					t.Errorf("%s ends after %d messages, want %d", queue, got, want[1])
				}
			}

			stomp.Ack(held)
			stomp.Request(frame.New(frame.Commit, "transaction", "open"))
			stomp.ReceiveText("committed")
			stomptest.Dial(t, node.STOMP).Send("/topic/news", "back")
			stomp.ReceiveText("back")
		})
	}
}
