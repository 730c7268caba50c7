package session_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/link/tcplink"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/gateway/amqp"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

const quiet = 150 * time.Millisecond

// broker is a real node, and an edge that reaches it over a link that the test can cut.
type broker struct {
	t           *testing.T
	config      engine.Config
	limits      session.Limits
	edge        *session.Edge
	stomp, amqp string
	stopNode    func()

	mu   sync.Mutex
	node *engine.Node // nil while it is out of reach
	wire net.Conn
}

// startBroker takes policies as a pattern, a setting and its value, any number of times.
func startBroker(t *testing.T, limits session.Limits, policies ...string) *broker {
	t.Helper()
	var set policy.Set
	byPattern := map[string]*policy.Policy{}
	for ; len(policies) > 0; policies = policies[3:] {
		if byPattern[policies[0]] == nil {
			byPattern[policies[0]] = new(must(policy.New(message.Address(policies[0]))))
		}
		check(t, byPattern[policies[0]].Set(policies[1], policies[2]))
	}
	for _, p := range byPattern {
		set = must(set.With(*p))
	}
	log := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	b := &broker{t: t, limits: limits, config: engine.Config{Dir: t.TempDir(), Name: "test", Policies: &set, Log: log}}
	b.startNode()
	t.Cleanup(func() { b.stopNode() })
	b.startEdge()
	return b
}

func (b *broker) startNode() {
	node := must(engine.Open(b.config))
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- node.Run(ctx) }()
	b.stopNode = sync.OnceFunc(func() {
		cancel()
		check(b.t, <-ended)
	})
	b.reach(node)
}

func (b *broker) startEdge() { b.startEdgeOn(b) }

// addGateway starts a second edge, which is the one that clients dial from now on.
func (b *broker) addGateway() { b.startEdgeOn(b.node.Node) }

func (b *broker) startEdgeOn(leader link.Leader) {
	edge := session.Start(session.Config{Leader: leader, Name: "edge", Limits: b.limits, Log: b.config.Log})
	b.t.Cleanup(func() {
		check(b.t, edge.Stop(b.patience()))
		if drawn := edge.Drawn(); slices.Max(drawn) != 0 || slices.Min(drawn) != 0 {
			b.t.Errorf("the budget still counts %v", drawn)
		}
	})
	b.edge = edge
	b.stomp, b.amqp = b.listen(stomp.Options{}.New), b.listen(amqp.Options{}.New)
	eventually(b.t, "the edge is ready", func() bool { return edge.Ready() == nil })
}

func (b *broker) patience() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), stomptest.Patience)
	time.AfterFunc(stomptest.Patience, cancel)
	return ctx
}

func (b *broker) listen(start func(*session.Conn) session.Protocol) string {
	listener, edge := must(net.Listen("tcp", "127.0.0.1:0")), b.edge
	b.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go edge.Serve(socket, session.Transport{Scheme: "test"}, start)
		}
	}()
	return listener.Addr().String()
}

// Attach implements link.Leader.
func (b *broker) Attach(ctx context.Context, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	near, far := net.Pipe()
	b.mu.Lock()
	node := b.node
	b.wire = near
	b.mu.Unlock()
	if node == nil {
		return nil, errors.New("the cable is unplugged")
	}
	go func() { _ = tcplink.Serve(ctx, far, node) }()
	return tcplink.Attach(ctx, near, hello, sink)
}

// reach cuts the link, and says which node the edge finds from now on.
func (b *broker) reach(node *engine.Node) (before *engine.Node) {
	b.mu.Lock()
	before, b.node = b.node, node
	b.mu.Unlock()
	b.cut()
	return before
}

func (b *broker) cut() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.wire != nil {
		_ = b.wire.Close()
	}
}

// keepCutting cuts the link again and again until the test ends, giving each attachment a different time.
func (b *broker) keepCutting(longest time.Duration) {
	var cutter sync.WaitGroup
	b.t.Cleanup(cutter.Wait)
	cutter.Go(func() {
		for i := 0; b.t.Context().Err() == nil; i++ {
			time.Sleep(longest * time.Duration(1+i*7%10) / 10)
			if b.edge.Ready() == nil {
				b.cut()
			}
		}
	})
}

func (b *broker) dial(headers ...string) *stomptest.Client {
	b.t.Helper()
	return stomptest.Dial(b.t, b.stomp, headers...)
}

// consumer subscribes on a new connection.
func (b *broker) consumer(destination string, headers ...string) *stomptest.Client {
	b.t.Helper()
	c := b.dial()
	c.Subscribe(destination, headers...)
	return c
}

// fill sends the numbers from 0 to n-1, and waits until they are there.
func (b *broker) fill(destination string, n int, headers ...string) {
	b.t.Helper()
	c := b.dial()
	c.Post(numbered(destination, 0, n, 0, headers...)...)
	c.Disconnect()
}

// numbered makes messages whose bodies are a number, padded to a size.
func numbered(destination string, from, to, size int, headers ...string) (frames []*frame.Frame) {
	for i := from; i < to; i++ {
		frames = append(frames, stomptest.Message(destination, strconv.Itoa(i)+strings.Repeat(" ", size), headers...))
	}
	return frames
}

// receive expects the numbers from one to before another, and returns their messages.
func receive(t *testing.T, c *stomptest.Client, from, to int) (messages []*frame.Frame) {
	t.Helper()
	for i := from; i < to; i++ {
		m := c.Receive()
		if got := strings.TrimRight(string(m.Body), " "); got != strconv.Itoa(i) {
			t.Fatalf("got message %.20s, want %d", got, i)
		}
		messages = append(messages, m)
	}
	return messages
}

// expectError skips messages, and expects an ERROR that holds some words and then the end of the connection.
func expectError(t *testing.T, c *stomptest.Client, words string) {
	t.Helper()
	f, err := c.Read()
	for err == nil && f.Command == frame.Message {
		f, err = c.Read()
	}
	if err != nil || f.Command != frame.Error || !strings.Contains(f.Get("message"), words) {
		t.Fatalf("got %v, %v; want an ERROR about %q", f, err, words)
	}
	if f, err := c.Read(); err == nil {
		t.Fatalf("got %v after the ERROR", f)
	}
}

func ack(m *frame.Frame, headers ...string) *frame.Frame {
	return frame.New(frame.Ack, append(headers, "id", m.Get("ack"))...)
}

// background runs f, which must not stop the test, and has the test's end wait for it.
func background(t *testing.T, f func() error) {
	done := make(chan error, 1)
	go func() { done <- f() }()
	t.Cleanup(func() {
		if !t.Failed() {
			check(t, <-done)
		}
	})
}

func eventually(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for deadline := time.Now().Add(stomptest.Patience); !reached(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
