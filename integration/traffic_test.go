package integration_test

import (
	"context"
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

// inFlight is how many messages a stream sends before it waits for their confirms.
const inFlight = 8

// traffic is confirmed messages flowing through one front in both protocols, on clients that never reconnect.
// Any error, and any message that is missing, repeated or out of order, fails the test.
type traffic struct {
	t       testing.TB
	streams []*stream
	ctx     context.Context
	cancel  context.CancelFunc
	quiet   atomic.Bool // the producers are to stop
	sending sync.WaitGroup
}

// stream is numbered messages from one producer to one consumer.
type stream struct {
	name                string
	confirmed, received progress
}

// progress counts, and remembers the longest wait for the next.
type progress struct {
	mu      sync.Mutex
	count   int
	last    time.Time
	longest time.Duration
}

func (p *progress) step() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.count > 0 {
		p.longest = max(p.longest, time.Since(p.last))
	}
	p.count, p.last = p.count+1, time.Now()
}

func (p *progress) now() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.count
}

func startTraffic(t testing.TB, front *harness.Server) *traffic {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	load := &traffic{t: t, ctx: ctx, cancel: cancel}
	load.add("STOMP to AMQP", load.stompProducer(front, "/queue/load.a"), load.amqpConsumer(front, "load.a"))
	load.add("AMQP to STOMP", load.amqpProducer(front, "load.b"), load.stompConsumer(front, "/queue/load.b"))
	load.add("topic", load.stompProducer(front, "/topic/load.c"), load.stompConsumer(front, "/topic/load.c"))
	t.Cleanup(cancel) // before the clients are closed
	load.flow()
	return load
}

// A producer sends inFlight messages from a number on, and calls confirmed for each.
type (
	producer func(first int, confirmed func()) error
	consumer func() (body string, err error)
)

func (l *traffic) add(name string, send producer, receive consumer) {
	s := &stream{name: name}
	l.streams = append(l.streams, s)
	fail := func(err error) {
		if l.ctx.Err() == nil {
			l.t.Errorf("%s, after %d confirmed and %d received: %v", name, s.confirmed.now(), s.received.now(), err)
		}
	}
	l.sending.Go(func() {
		for ; !l.quiet.Load(); time.Sleep(2 * time.Millisecond) { // leaves the processor to other tests
			if err := send(s.confirmed.now(), s.confirmed.step); err != nil {
				fail(err)
				return
			}
		}
	})
	go func() {
		for ; ; s.received.step() {
			body, err := receive()
			if err == nil && body != numberedBody(s.received.now()) {
				err = fmt.Errorf("got message %s", strings.TrimRight(body, "."))
			}
			if err != nil {
				fail(err)
				return
			}
		}
	}()
}

func (l *traffic) stompProducer(front *harness.Server, destination string) producer {
	client := stomptest.Dial(l.t, front.STOMP)
	return func(first int, confirmed func()) error {
		var batch []*frame.Frame
		for n := first; n < first+inFlight; n++ {
			batch = append(batch, stomptest.Message(destination, numberedBody(n), "receipt", strconv.Itoa(n)))
		}
		if err := client.Write(batch...); err != nil {
			return err
		}
		for n := first; n < first+inFlight; n++ {
			if f, err := client.Read(); err != nil {
				return err
			} else if f.Command != frame.Receipt || f.Get("receipt-id") != strconv.Itoa(n) {
				return fmt.Errorf("got %s %q, want receipt %d", f.Command, f.Headers, n)
			}
			confirmed()
		}
		return nil
	}
}

func (l *traffic) amqpProducer(front *harness.Server, address string) producer {
	link := amqptest.Dial(l.t, front.AMQP).Sender(address).Link
	return func(first int, confirmed func()) (err error) {
		var receipts [inFlight]amqp.SendReceipt
		for i := range receipts {
			receipts[i], err = link.SendWithReceipt(l.ctx, amqp.NewMessage([]byte(numberedBody(first+i))), nil)
			if err != nil {
				return err
			}
		}
		for _, receipt := range receipts {
			state, err := receipt.Wait(l.ctx)
			if _, accepted := state.(*amqp.StateAccepted); !accepted {
				return fmt.Errorf("got %v: %w", state, err)
			}
			confirmed()
		}
		return nil
	}
}

func (l *traffic) stompConsumer(front *harness.Server, destination string) consumer {
	client := stomptest.Dial(l.t, front.STOMP)
	client.Subscribe(destination, "ack", "client-individual")
	return func() (string, error) {
		f, err := client.Read()
		if err != nil {
			return "", err
		} else if f.Command != frame.Message {
			return "", fmt.Errorf("got %s %q", f.Command, f.Headers)
		}
		return string(f.Body), client.Write(frame.New(frame.Ack, "id", f.Get("ack")))
	}
}

func (l *traffic) amqpConsumer(front *harness.Server, address string) consumer {
	link := amqptest.Dial(l.t, front.AMQP).Receiver(address, 100).Link
	return func() (string, error) {
		m, err := link.Receive(l.ctx, nil)
		if err != nil {
			return "", err
		}
		return bodyOf(m), link.AcceptMessage(l.ctx, m)
	}
}

func bodyOf(m *amqp.Message) string {
	if text, ok := m.Value.(string); ok {
		return text
	}
	return string(m.GetData())
}

// flow waits until each stream has delivered some messages that are yet to be sent.
func (l *traffic) flow() {
	l.t.Helper()
	for _, s := range l.streams {
		l.await(s, s.confirmed.now()+10*inFlight)
	}
}

func (l *traffic) await(s *stream, count int) {
	l.t.Helper()
	harness.Eventually(l.t, func() error {
		if l.t.Failed() {
			l.t.FailNow()
		}
		if got := s.received.now(); got < count {
			return fmt.Errorf("%s: %d of %d messages have arrived", s.name, got, count)
		}
		return nil
	})
}

// finish stops the producers, and waits for every message that was confirmed.
func (l *traffic) finish() {
	l.t.Helper()
	l.flow()
	l.quiet.Store(true)
	// An AMQP producer waits for its confirms without a limit of its own.
	stuck := time.AfterFunc(harness.Patience, func() {
		l.t.Error("a producer's last messages were not confirmed")
		l.cancel()
	})
	l.sending.Wait()
	stuck.Stop()
	for _, s := range l.streams {
		l.await(s, s.confirmed.now())
	}
}

// longestPause is the longest that any client has waited for a confirm or a message since the last call.
func (l *traffic) longestPause() (longest time.Duration) {
	for _, s := range l.streams {
		for _, p := range []*progress{&s.confirmed, &s.received} {
			p.mu.Lock()
			longest, p.longest = max(longest, p.longest), 0
			p.mu.Unlock()
		}
	}
	return longest
}
