package session_test

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
)

const littleMemory = 64 << 20

// startSmall starts a broker that fails the test if it ever counts more than so many bytes for its clients.
func startSmall(t *testing.T, most int64, policies ...string) *broker {
	t.Helper()
	b := startBroker(t, session.Limits{MaxMemory: littleMemory}, policies...)
	background(t, func() error {
		for ; t.Context().Err() == nil; time.Sleep(time.Millisecond) {
			if used := b.edge.Memory(); used > most {
				return fmt.Errorf("the edge kept %d bytes, want at most %d", used, most)
			}
		}
		return nil
	})
	return b
}

// passLong shows that a long message gets through in both protocols.
func (b *broker) passLong() {
	b.t.Helper()
	body := strings.Repeat("y", 1500_000)
	b.dial().Send("/queue/healthy", body)
	c := amqptest.Dial(b.t, b.amqp)
	m := c.Receiver("healthy", 1).Take()
	c.Sender("back").Send(m)
	b.consumer("/queue/back").ReceiveText(body)
}

// write sends bytes in the background, for as long as the broker takes them.
func write(t *testing.T, conn net.Conn, data []byte) {
	var writing sync.WaitGroup
	writing.Go(func() { _, _ = conn.Write(data) })
	t.Cleanup(func() {
		_ = conn.Close()
		writing.Wait()
	})
}

func TestHugePrefetchIsCutToWhatMemoryAllows(t *testing.T) {
	const n = 60_000
	b := startSmall(t, littleMemory/4)
	b.fill("/queue/q", n)
	greedy := b.consumer("/queue/q", "ack", "client", "activemq.prefetchSize", "100000000")
	const allowed = littleMemory / 32 * 6 / 192
	var held []*frame.Frame
	for {
		greedy.Post(frame.New(frame.Begin, "transaction", "t"), frame.New(frame.Abort, "transaction", "t", "receipt", "r"))
		before := len(held)
		for f := must(greedy.Read()); f.Command == frame.Message; f = must(greedy.Read()) {
			held = append(held, f)
		}
		if len(held) == before && len(held) > allowed/4 {
			break
		}
	}
	if len(held) > allowed*2/3 {
		t.Fatalf("one client holds %d messages, of %d for all", len(held), allowed)
	}

	b.fill("/queue/other", 1000)
	receive(t, b.consumer("/queue/other", "ack", "client"), 0, 1000)
	greedy.Post(ack(held[len(held)-1]))
	receive(t, greedy, len(held), len(held)+1000)
}

func TestHalfSentFramesNeitherFillMemoryNorStarveOthers(t *testing.T) {
	b := startSmall(t, littleMemory/4)
	half := []byte("SEND\ndestination:/queue/q\ncontent-length:500000\n\n" + strings.Repeat("x", 499_000))
	first := b.dial()
	must(first.Conn.Write(half))
	for range 40 {
		write(t, b.dial().Conn, half)
	}
	b.fill("/queue/short", 1000)
	receive(t, b.consumer("/queue/short"), 0, 1000)
	b.dial().Send("/queue/long", strings.Repeat("y", 1500_000))
	expectError(t, first, "stopped in the middle of a message")
}

func TestMoreLongSendsThanMemoryHoldsAllFinish(t *testing.T) {
	const senders, each = 100, 2
	b := startSmall(t, littleMemory/2)
	var sending sync.WaitGroup
	for range senders {
		c, frames := b.dial(), numbered("/queue/q", 0, each, 600_000)
		sending.Go(func() {
			if err := c.Write(frames...); err != nil {
				t.Error(err)
			}
		})
	}
	c := b.consumer("/queue/q")
	for range senders * each {
		if m := c.Receive(); len(m.Body) != 600_001 {
			t.Fatalf("got %d bytes", len(m.Body))
		}
	}
	sending.Wait()
}

func TestConsumersThatStopReadingNeitherFillMemoryNorStarveOthers(t *testing.T) {
	const stuck, n = 30, 1200
	b := startSmall(t, littleMemory/2)
	for range stuck {
		c := b.consumer("/queue/q", "ack", "client")
		check(t, c.Conn.(*net.TCPConn).SetReadBuffer(4096))
	}
	producer := b.dial()
	for range 10 {
		producer.Post(numbered("/queue/q", 0, n, 15_000)...)
	}
	producer.Disconnect()
	b.passLong()
}

func TestBlockedProducersNeitherFillMemoryNorStarveOthers(t *testing.T) {
	b := startSmall(t, littleMemory/2, "queue://full", "max-length", "1")
	var flood []byte
	for _, f := range numbered("/queue/full", 0, 2000, 1000) {
		flood = f.Append(flood, frame.V12)
	}
	for range 40 {
		write(t, b.dial().Conn, flood)
	}
	eventually(t, "sends are parked", func() bool { return b.edge.Memory() > littleMemory/8 })
	b.passLong()
}
