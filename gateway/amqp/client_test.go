package amqp

import (
	"errors"
	"reflect"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/integration/amqptest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func refusedWith(t testing.TB, err error, condition string) {
	t.Helper()
	var problem *amqp.Error
	if !errors.As(err, &problem) || string(problem.Condition) != condition {
		t.Fatalf("got %v, want %s", err, condition)
	}
}

// client is a go-amqp connection with one session. Its links take options, which amqptest's do not.
type client struct {
	t       testing.TB
	conn    *amqp.Conn
	session *amqp.Session
}

func (b *broker) connect(options *amqp.ConnOptions) *client {
	b.t.Helper()
	conn, err := amqp.Dial(amqptest.Context(b.t), "amqp://"+b.amqp, options)
	must(b.t, err)
	b.t.Cleanup(func() { _ = conn.Close() })
	session, err := conn.NewSession(amqptest.Context(b.t), nil)
	must(b.t, err)
	return &client{b.t, conn, session}
}

func (c *client) sender(address string, options *amqp.SenderOptions) *amqp.Sender {
	c.t.Helper()
	sender, err := c.session.NewSender(amqptest.Context(c.t), address, options)
	must(c.t, err)
	return sender
}

func (c *client) send(address string, messages ...*amqp.Message) {
	c.t.Helper()
	sender := c.sender(address, nil)
	for _, m := range messages {
		must(c.t, sender.Send(amqptest.Context(c.t), m, nil))
	}
	must(c.t, sender.Close(amqptest.Context(c.t)))
}

func (c *client) put(address string, texts ...string) {
	c.t.Helper()
	messages := make([]*amqp.Message, len(texts))
	for i, text := range texts {
		messages[i] = &amqp.Message{Value: text}
	}
	c.send(address, messages...)
}

// expectEmpty shows that a queue is empty without waiting: a message put in now is the first to come out.
func (c *client) expectEmpty(address string) {
	c.t.Helper()
	c.put(address, "the end")
	r := c.receiver(address, nil)
	r.take("the end")
	r.close()
}

type receiver struct {
	t testing.TB
	*amqp.Receiver
}

func (c *client) receiver(address string, options *amqp.ReceiverOptions) receiver {
	c.t.Helper()
	r, err := c.session.NewReceiver(amqptest.Context(c.t), address, options)
	must(c.t, err)
	return receiver{c.t, r}
}

func (r receiver) next() *amqp.Message {
	r.t.Helper()
	m, err := r.Receive(amqptest.Context(r.t), nil)
	must(r.t, err)
	return m
}

// take accepts messages with the given texts, and returns the last.
func (r receiver) take(texts ...string) (m *amqp.Message) {
	r.t.Helper()
	for _, text := range texts {
		m = r.next()
		equal(r.t, m.Value, any(text))
		must(r.t, r.AcceptMessage(amqptest.Context(r.t), m))
	}
	return m
}

func (r receiver) close() {
	r.t.Helper()
	must(r.t, r.Close(amqptest.Context(r.t)))
}
