// Package stomptest is a small STOMP client for tests. It imports nothing of the broker but the frame codec,
// so any package's tests may use it.
//
// A method that has no error result fails the test instead, and so belongs on the test's own goroutine.
// Headers are given as alternating names and values.
package stomptest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// Patience bounds each read and write. It is long because it only runs out in a test that fails.
const Patience = 60 * time.Second

const maxBody = 1 << 30

// Client is one connection. One goroutine may call Write while another calls Read.
type Client struct {
	Conn      net.Conn
	Connected *frame.Frame // the server's answer to CONNECT

	t        testing.TB
	reader   *frame.Reader
	version  frame.Version
	early    []*frame.Frame // came while Request waited for its receipt
	requests int
}

// Dial connects and logs in, with STOMP 1.2 unless headers say otherwise. The test's end closes the socket.
func Dial(t testing.TB, address string, headers ...string) *Client {
	t.Helper()
	conn, err := net.DialTimeout("tcp", address, Patience)
	if err != nil {
		t.Fatal(err)
	}
	return Over(t, conn, headers...)
}

// Over is Dial for a connection that is open already.
func Over(t testing.TB, conn net.Conn, headers ...string) *Client {
	t.Helper()
	t.Cleanup(func() { conn.Close() })
	c, err := LogIn(conn, headers...)
	if err != nil {
		t.Fatalf("logging in: %v", err)
	}
	c.t = t
	return c
}

// LogIn is Over for a test that expects failures. Its client is good only for the methods that return an error.
func LogIn(conn net.Conn, headers ...string) (c *Client, err error) {
	c = &Client{Conn: conn, reader: frame.NewReader(conn, maxBody)}
	if err := c.Write(with(frame.New(frame.Connect, headers...), "accept-version", "1.2", "host", "localhost")); err != nil {
		return nil, err
	}
	c.Connected, err = c.Read()
	if err != nil {
		return nil, err
	} else if c.Connected.Command != frame.Connected {
		return nil, fmt.Errorf("got %s, want %s", describe(c.Connected), frame.Connected)
	}
	c.version = c.reader.Version()
	return c, nil
}

// Message makes a SEND frame.
func Message(destination, body string, headers ...string) *frame.Frame {
	f := with(frame.New(frame.Send, headers...), "destination", destination)
	f.Body = []byte(body)
	return f
}

// Write writes frames in one piece.
func (c *Client) Write(frames ...*frame.Frame) error {
	var wire []byte
	for _, f := range frames {
		wire = f.Append(wire, c.version)
	}
	if err := c.Conn.SetWriteDeadline(time.Now().Add(Patience)); err != nil {
		return err
	}
	_, err := c.Conn.Write(wire)
	return err
}

// Read returns the next frame, whatever it is.
func (c *Client) Read() (*frame.Frame, error) {
	if len(c.early) == 0 {
		return c.readWithin(Patience)
	}
	f := c.early[0]
	c.early = c.early[1:]
	return f, nil
}

func (c *Client) readWithin(limit time.Duration) (*frame.Frame, error) {
	if err := c.Conn.SetReadDeadline(time.Now().Add(limit)); err != nil {
		return nil, err
	}
	return c.reader.Read()
}

// Post writes frames and waits for no answer.
func (c *Client) Post(frames ...*frame.Frame) {
	c.t.Helper()
	if err := c.Write(frames...); err != nil {
		c.t.Fatalf("writing %s: %v", frames[0].Command, err)
	}
}

// Request writes a frame and waits for its receipt. Frames that come first are kept for later reads.
func (c *Client) Request(f *frame.Frame) {
	c.t.Helper()
	c.requests++
	id := "request-" + strconv.Itoa(c.requests)
	c.Post(with(f, "receipt", id))
	for {
		got, err := c.readWithin(Patience)
		switch {
		case err != nil:
			c.t.Fatalf("waiting for the receipt of %s: %v", f.Command, err)
		case got.Command == frame.Error:
			c.t.Fatalf("%s was answered with %s", f.Command, describe(got))
		case got.Command == frame.Receipt && got.Get("receipt-id") == id:
			return
		}
		c.early = append(c.early, got)
	}
}

// Expect returns the next frame, which must have the given command.
func (c *Client) Expect(command frame.Command) *frame.Frame {
	c.t.Helper()
	f, err := c.Read()
	if err != nil {
		c.t.Fatalf("waiting for %s: %v", command, err)
	}
	if f.Command != command {
		c.t.Fatalf("got %s, want %s", describe(f), command)
	}
	return f
}

// ExpectNothing fails the test if a frame comes, or the connection ends, within the given time.
func (c *Client) ExpectNothing(quiet time.Duration) {
	c.t.Helper()
	if len(c.early) > 0 {
		c.t.Fatalf("got %s, want nothing", describe(c.early[0]))
	}
	if f, err := c.readWithin(quiet); err == nil {
		c.t.Fatalf("got %s, want nothing", describe(f))
	} else if !errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the connection ended: %v", err)
	}
}

// Send sends a message and waits until it is confirmed.
func (c *Client) Send(destination, body string, headers ...string) {
	c.t.Helper()
	c.Request(Message(destination, body, headers...))
}

// Subscribe returns once the subscription stands. Its id is the destination unless headers give another.
func (c *Client) Subscribe(destination string, headers ...string) {
	c.t.Helper()
	c.Request(with(frame.New(frame.Subscribe, headers...), "destination", destination, "id", destination))
}

// Receive returns the next frame, which must be a message.
func (c *Client) Receive() *frame.Frame {
	c.t.Helper()
	return c.Expect(frame.Message)
}

// ReceiveText is Receive for a message that must have the given body.
func (c *Client) ReceiveText(body string) *frame.Frame {
	c.t.Helper()
	f := c.Receive()
	if string(f.Body) != body {
		c.t.Fatalf("got %s, want the body %.200q", describe(f), body)
	}
	return f
}

// Ack acknowledges a message and waits for the receipt.
func (c *Client) Ack(message *frame.Frame, headers ...string) {
	c.t.Helper()
	c.Request(c.settlement(frame.Ack, message, headers))
}

// Nack refuses a message and waits for the receipt.
func (c *Client) Nack(message *frame.Frame, headers ...string) {
	c.t.Helper()
	c.Request(c.settlement(frame.Nack, message, headers))
}

func (c *Client) settlement(command frame.Command, message *frame.Frame, headers []string) *frame.Frame {
	f := frame.New(command, headers...)
	if c.version == frame.V12 {
		return with(f, "id", message.Get("ack"))
	}
	return with(f, "message-id", message.Get("message-id"), "subscription", message.Get("subscription"))
}

// Disconnect says goodbye, waits for the receipt and closes the socket.
func (c *Client) Disconnect() {
	c.t.Helper()
	c.Request(frame.New(frame.Disconnect))
	c.Conn.Close()
}

// with copies a frame and adds those of the headers that it lacks.
func with(f *frame.Frame, headers ...string) *frame.Frame {
	full := &frame.Frame{Command: f.Command, Headers: append([]frame.Header(nil), f.Headers...), Body: f.Body}
	for _, h := range frame.New(f.Command, headers...).Headers {
		if _, has := f.Lookup(h.Name); !has {
			full.Headers = append(full.Headers, h)
		}
	}
	return full
}

func describe(f *frame.Frame) string {
	return fmt.Sprintf("%s %q %.200q", f.Command, f.Headers, f.Body)
}
