package demo

import (
	"context"
	"errors"

	"github.com/Azure/go-amqp"
)

// retries is when a worker gives up on a message. The broker itself would go on trying for ten minutes.
const retries = 3

type amqpClient struct {
	conn    *amqp.Conn
	session *amqp.Session
	senders map[string]*amqp.Sender
}

func (b Broker) amqp(ctx context.Context, name string) (client, error) {
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	options := &amqp.ConnOptions{ContainerID: name}
	if b.AMQP.User == nil {
		options.SASLType = amqp.SASLTypeAnonymous()
	}
	conn, err := amqp.Dial(ctx, b.AMQP.String(), options)
	if err != nil {
		return nil, err
	}
	session, err := conn.NewSession(ctx, nil)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &amqpClient{conn, session, map[string]*amqp.Sender{}}, nil
}

func (c *amqpClient) send(ctx context.Context, destination string, l letter) (err error) {
	if c.senders[destination] == nil {
		c.senders[destination], err = c.session.NewSender(ctx, destination, nil)
		if err != nil {
			return err
		}
	}
	return c.senders[destination].Send(ctx, &amqp.Message{
		Header:     &amqp.MessageHeader{Durable: l.lifetime == 0, TTL: l.lifetime, Priority: 4},
		Properties: &amqp.MessageProperties{ContentType: new("application/json")},
		Data:       [][]byte{[]byte(l.body)},
	}, nil)
}

func (c *amqpClient) consume(ctx context.Context, destination string, prefetch int, work worker) error {
	receiver, err := c.session.NewReceiver(ctx, destination, &amqp.ReceiverOptions{Credit: int32(prefetch)})
	for err == nil {
		var m *amqp.Message
		m, err = receiver.Receive(ctx, nil)
		if err != nil {
			break
		}
		body := m.GetData()
		if text, ok := m.Value.(string); ok {
			body = []byte(text)
		}
		switch {
		case work(ctx, body):
			err = receiver.AcceptMessage(ctx, m)
		case ctx.Err() != nil:
			err = ctx.Err()
		case m.Header != nil && m.Header.DeliveryCount >= retries:
			err = receiver.RejectMessage(ctx, m, &amqp.Error{Condition: amqp.ErrCondDecodeError, Description: "the worker cannot make sense of this message"})
		default:
			err = receiver.ModifyMessage(ctx, m, &amqp.ModifyMessageOptions{DeliveryFailed: true})
		}
	}
	return err
}

func (c *amqpClient) leave() { _ = c.conn.Close() }
