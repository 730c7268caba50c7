package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// rabbitMQ is the pair of links on which RabbitMQ takes requests like HTTP's.
type rabbitMQ struct {
	requests *amqpLink
	replies  chan *Message
}

// ErrNotFound is RabbitMQ's answer about something that it does not have.
var ErrNotFound = errors.New("RabbitMQ has no such thing")

// ManageRabbitMQ makes a request over AMQP, such as GET /queues/orders, and returns the reply's body. The body of the
// request is an encoded AMQP value. If ctx ends first, so does the connection.
func (c *Conn) ManageRabbitMQ(ctx context.Context, method, path string, body amqptype.Writer) (any, error) {
	a, isAMQP := c.protocol.(*amqp)
	if !isAMQP {
		return nil, errors.New("RabbitMQ can be asked about its queues only over amqp://")
	}
	defer context.AfterFunc(ctx, func() { c.fail(context.Cause(ctx)) })()
	a.managing.Lock()
	defer a.managing.Unlock()
	if err := a.openManagement(); err != nil {
		return nil, err
	}
	w := amqptype.Writer{}.Ulong(0).Null().String(path).String(method).String("$me").Composite(0, amqptype.Properties)
	if err := a.transfer(a.management.requests, w.Describe(amqptype.BodyValue).Raw(body), 0); err != nil {
		return nil, err
	}
	select {
	case <-c.life.Done():
		return nil, context.Cause(c.life)
	case reply := <-a.management.replies:
		if reply.Fault != nil {
			return nil, reply.Fault
		}
		var content message.Content
		content.Open(reply.Model, math.MaxInt32)
		switch status := reply.Model.Field(message.TypeField).String(); {
		case status == "404":
			return nil, fmt.Errorf("%w as %s", ErrNotFound, path)
		case !strings.HasPrefix(status, "2"):
			return nil, Refusal(fmt.Sprintf("%s %s has the status %s: %s", method, path, status, content.Next(reply.Model.Body)))
		}
		return content.Value, nil
	}
}

func (a *amqp) openManagement() error {
	if a.management != nil {
		return nil
	}
	const name, address = "management", "/management"
	source, target := terminus(amqptype.Source, address), terminus(amqptype.Target, address)
	r := &rabbitMQ{replies: make(chan *Message, 1)}
	replies := &Subscription{Whole: true, Prefetch: math.MaxInt32, Deliver: func(m *Message) {
		select {
		case r.replies <- m:
		default: // Nobody has asked.
		}
	}}
	r.requests, _ = a.attach(&amqpLink{name: name, paired: true}, source, target)
	_, attached := a.attach(&amqpLink{name: name, paired: true, to: replies}, source, target)
	if err := attached(context.Background()); err != nil {
		return err
	}
	a.management = r
	return nil
}

// declareOnRabbitMQ makes a durable queue of the broker's default type, and leaves one that is there as it is.
func (a *amqp) declareOnRabbitMQ(ctx context.Context, queue string) error {
	path, _ := a.address(queue)
	_, err := a.ManageRabbitMQ(ctx, http.MethodGet, path, amqptype.Writer{}.Null())
	if errors.Is(err, ErrNotFound) {
		_, err = a.ManageRabbitMQ(ctx, http.MethodPut, path, amqptype.Writer{}.String("durable").Bool(true).Map(0))
	}
	return err
}
