// Package amqptest spares tests the error handling of Azure/go-amqp. Its functions fail the test instead, and
// so belong on the test's own goroutine.
package amqptest

import (
	"context"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
)

const patience = 60 * time.Second

// Client is one connection with one session.
type Client struct {
	Conn    *amqp.Conn
	Session *amqp.Session

	t testing.TB
}

// Context bounds one call of the library.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// Dial connects to host:port with SASL ANONYMOUS. The test's end closes the connection.
func Dial(t testing.TB, address string) *Client {
	t.Helper()
	conn, err := amqp.Dial(Context(t), "amqp://"+address, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()})
	check(t, "connecting", err)
	t.Cleanup(func() { conn.Close() })
	session, err := conn.NewSession(Context(t), nil)
	check(t, "beginning a session", err)
	return &Client{conn, session, t}
}

// Sender is a link to a destination.
type Sender struct {
	Link *amqp.Sender

	t testing.TB
}

// Sender attaches a link for sending.
func (c *Client) Sender(address string) Sender {
	c.t.Helper()
	link, err := c.Session.NewSender(Context(c.t), address, nil)
	check(c.t, "attaching to "+address, err)
	return Sender{link, c.t}
}

// Send returns once the message is accepted.
func (s Sender) Send(message *amqp.Message) {
	s.t.Helper()
	check(s.t, "sending", s.Link.Send(Context(s.t), message, nil))
}

// Receiver is a link from a destination.
type Receiver struct {
	Link *amqp.Receiver

	t testing.TB
}

// Receiver attaches a link that keeps so much credit open.
func (c *Client) Receiver(address string, credit int32) Receiver {
	c.t.Helper()
	link, err := c.Session.NewReceiver(Context(c.t), address, &amqp.ReceiverOptions{Credit: credit})
	check(c.t, "attaching to "+address, err)
	return Receiver{link, c.t}
}

// Receive returns the next message, unsettled.
func (r Receiver) Receive() *amqp.Message {
	r.t.Helper()
	message, err := r.Link.Receive(Context(r.t), nil)
	check(r.t, "receiving", err)
	return message
}

// Accept settles a message.
func (r Receiver) Accept(message *amqp.Message) {
	r.t.Helper()
	check(r.t, "accepting", r.Link.AcceptMessage(Context(r.t), message))
}

// Take receives the next message and accepts it.
func (r Receiver) Take() *amqp.Message {
	r.t.Helper()
	message := r.Receive()
	r.Accept(message)
	return message
}

// Close detaches, after which the broker has acted on every settlement.
func (r Receiver) Close() {
	r.t.Helper()
	check(r.t, "detaching", r.Link.Close(Context(r.t)))
}

func check(t testing.TB, doing string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s over AMQP: %v", doing, err)
	}
}
