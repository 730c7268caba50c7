package stomp_test

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

const (
	queue       = "/queue/q"
	topic       = "/topic/t"
	deadLetters = "/queue/ActiveMQ.DLQ"
	absent      = "\x00absent"
)

var versions = []string{"1.0", "1.1", "1.2"}

func (b *broker) dial(headers ...string) *stomptest.Client {
	b.t.Helper()
	return stomptest.Dial(b.t, b.stomp, headers...)
}

// open connects a socket and writes to it, without logging in.
func (b *broker) open(wire string) (net.Conn, *frame.Reader) {
	b.t.Helper()
	conn, err := net.Dial("tcp", b.stomp)
	must(b.t, err)
	b.t.Cleanup(func() { conn.Close() })
	must(b.t, conn.SetDeadline(time.Now().Add(stomptest.Patience)))
	write(b.t, conn, wire)
	return conn, frame.NewReader(conn, 1<<20)
}

// expectOnly shows what a queue holds without waiting: it reads up to a message that it sends itself.
func (b *broker) expectOnly(destination string, bodies ...string) {
	b.t.Helper()
	c := b.dial()
	c.Send(destination, "the end")
	c.Subscribe(destination)
	receiveAll(c, append(bodies, "the end")...)
	c.Disconnect()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, conn net.Conn, wire string) {
	t.Helper()
	_, err := io.WriteString(conn, wire)
	must(t, err)
}

func sendAll(c *stomptest.Client, destination string, bodies ...string) {
	for _, body := range bodies {
		c.Send(destination, body)
	}
}

func receiveAll(c *stomptest.Client, bodies ...string) (messages []*frame.Frame) {
	for _, body := range bodies {
		messages = append(messages, c.ReceiveText(body))
	}
	return messages
}

// expectHeaders takes names and values. Each header must be there exactly once, unless its value is absent.
func expectHeaders(t testing.TB, f *frame.Frame, pairs ...string) {
	t.Helper()
	for _, want := range frame.New("", pairs...).Headers {
		var got []string
		for _, h := range f.Headers {
			if h.Name == want.Name {
				got = append(got, h.Value)
			}
		}
		if want.Value == absent && len(got) > 0 || want.Value != absent && (len(got) != 1 || got[0] != want.Value) {
			t.Errorf("header %s is %q, want %q, in %v", want.Name, got, want.Value, f)
		}
	}
}

type reader interface{ Read() (*frame.Frame, error) }

func next(t testing.TB, r reader, want frame.Command) *frame.Frame {
	t.Helper()
	f, err := r.Read()
	if err != nil || f.Command != want {
		t.Fatalf("got %v (%v), want %s", f, err, want)
	}
	return f
}

// expectError requires an ERROR that gives the cause, and then the end of the connection.
func expectError(t testing.TB, r reader, cause string) *frame.Frame {
	t.Helper()
	f := next(t, r, frame.Error)
	if !strings.Contains(f.Get("message"), cause) {
		t.Errorf("got the error %q, want %q", f.Get("message"), cause)
	}
	if more, err := r.Read(); !errors.Is(err, io.EOF) {
		t.Errorf("after the error came %v (%v), want the end", more, err)
	}
	return f
}
