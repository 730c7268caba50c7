//go:build linux

package chaos_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
	"github.com/sluicemq/sluice/internal/client"
)

// deadLetters gets a message whose consumers have died too often.
const deadLetters = "queue://ActiveMQ.DLQ"

// queues is where the producers send. Two are topics, which are read through what sources names.
var (
	queues  = []string{"topic://VirtualTopic.chaos", "queue://chaos.b", "topic://chaos.c", "queue://chaos.d"}
	sources = map[string]string{queues[0]: "queue://Consumer.a.VirtualTopic.chaos", queues[2]: "topic://chaos.*?consumer.sharedDurable=all"}
)

// pace leaves the processor to the nodes.
const pace = 10 * time.Millisecond

// crowd is clients that connect again after any failure.
type crowd struct {
	*history
	names       []string
	connections atomic.Int64
	running     sync.WaitGroup
}

// connection is one life of a client. It ends with its context.
type connection struct {
	*history
	ctx     context.Context
	client  string
	address string
	id      int
}

func (c *crowd) add(ctx context.Context, name, address string, live func(connection) error) {
	c.names = append(c.names, name)
	c.running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(5 * pace) {
			life, end := context.WithCancel(ctx)
			_ = live(connection{c.history, life, name, address, int(c.connections.Add(1))}) // faults are the point
			end()
		}
	})
}

func (c connection) dial() (net.Conn, error) {
	conn, err := net.Dial("tcp", c.address)
	if err == nil {
		context.AfterFunc(c.ctx, func() { conn.Close() })
	}
	return conn, err
}

func (c connection) speakSTOMP() (*stomptest.Client, error) {
	conn, err := c.dial()
	if err != nil {
		return nil, err
	}
	return stomptest.LogIn(conn)
}

func awaitReceipt(conn *stomptest.Client, id string) error {
	f, err := conn.Read()
	if err == nil && (f.Command != frame.Receipt || f.Get("receipt-id") != id) {
		err = fmt.Errorf("got %s %q", f.Command, f.Headers)
	}
	return err
}

func produceSTOMP(c connection) error {
	conn, err := c.speakSTOMP()
	for ; err == nil; time.Sleep(pace) {
		var frames []*frame.Frame
		numbers := c.attempt(c.id, false, queues...)
		for i, n := range numbers {
			frames = append(frames, stomptest.Message(queues[i], body(n), "receipt", strconv.Itoa(n)))
		}
		err = conn.Write(frames...)
		for i := 0; i < len(numbers) && err == nil; i++ {
			err = awaitReceipt(conn, strconv.Itoa(numbers[i]))
			if err == nil {
				c.conclude(c.client, confirmed, numbers[i])
			}
		}
	}
	return err
}

// transact sends to every shard in one transaction, and aborts one in five.
func transact(c connection) error {
	conn, err := c.speakSTOMP()
	for ; err == nil; time.Sleep(pace) {
		numbers := c.attempt(c.id, true, queues...)
		id, end := strconv.Itoa(numbers[0]), frame.Commit
		frames := []*frame.Frame{frame.New(frame.Begin, "transaction", id)}
		for i, n := range numbers {
			frames = append(frames, stomptest.Message(queues[i], body(n), "transaction", id, "persistent", "true"))
		}
		if rand.N(5) == 0 {
			end = frame.Abort
			c.conclude("", aborted, numbers...)
		}
		err = conn.Write(append(frames, frame.New(end, "transaction", id, "receipt", id))...)
		if err == nil {
			err = awaitReceipt(conn, id)
		}
		if err == nil && end == frame.Commit {
			c.conclude(c.client, confirmed, numbers...)
		}
	}
	return err
}

func consumeSTOMP(queue string) func(connection) error {
	return func(c connection) error {
		conn, err := c.speakSTOMP()
		if err == nil {
			err = conn.Write(frame.New(frame.Subscribe, "id", "s", "destination", cmp.Or(sources[queue], queue), "ack", "client-individual", "activemq.prefetchSize", "50"))
		}
		for err == nil {
			var f *frame.Frame
			f, err = conn.Read()
			switch {
			case err != nil:
			case f.Command == frame.Receipt:
				c.note(c.client, event{body: f.Get("receipt-id"), queue: queue})
			case f.Command == frame.Message:
				c.note(c.client, event{string(f.Body), c.id, queue, f.Get("redelivered") == "true"})
				err = conn.Write(frame.New(frame.Ack, "id", f.Get("ack"), "receipt", string(f.Body)))
			default:
				err = fmt.Errorf("got %s %q", f.Command, f.Headers)
			}
		}
		return err
	}
}

func (c connection) speakAMQP(work func(*amqp.Session) error) error {
	socket, err := c.dial()
	if err != nil {
		return err
	}
	conn, err := amqp.NewConn(c.ctx, socket, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous(), HostName: "localhost"})
	if err != nil {
		return err
	}
	defer conn.Close()
	session, err := conn.NewSession(c.ctx, nil)
	if err != nil {
		return err
	}
	return work(session)
}

func produceAMQP(c connection) error {
	return c.speakAMQP(func(session *amqp.Session) (err error) {
		links := make([]*amqp.Sender, len(queues))
		for i := 0; i < len(queues) && err == nil; i++ {
			links[i], err = session.NewSender(c.ctx, queues[i], nil)
		}
		for i := 0; err == nil; i = (i + 1) % len(queues) {
			n := c.attempt(c.id, false, queues[i])[0]
			m := amqp.NewMessage([]byte(body(n)))
			m.Header = &amqp.MessageHeader{Durable: true, Priority: 4}
			var receipt amqp.SendReceipt
			var state amqp.DeliveryState
			receipt, err = links[i].SendWithReceipt(c.ctx, m, nil)
			if err == nil {
				state, err = receipt.Wait(c.ctx)
			}
			if _, accepted := state.(*amqp.StateAccepted); accepted {
				c.conclude(c.client, confirmed, n)
			}
			time.Sleep(pace / 3)
		}
		return err
	})
}

func consumeAMQP(queue string) func(connection) error {
	return func(c connection) error {
		return c.speakAMQP(func(session *amqp.Session) error {
			link, err := session.NewReceiver(c.ctx, queue, &amqp.ReceiverOptions{Credit: 50})
			for err == nil {
				var m *amqp.Message
				m, err = link.Receive(c.ctx, nil)
				if err == nil {
					text, _ := m.Value.(string)
					c.note(c.client, event{text + string(m.GetData()), c.id, queue, m.Header != nil && !m.Header.FirstAcquirer})
					err = link.AcceptMessage(c.ctx, m)
				}
			}
			return err
		})
	}
}

func (c connection) speakOpenWire() (*client.Conn, error) {
	servers, err := client.ParseServers("tcp://"+c.address, client.Login{})
	if err != nil {
		return nil, err
	}
	return client.Dial(c.ctx, servers[0], client.Options{})
}

func produceOpenWire(c connection) error {
	conn, err := c.speakOpenWire()
	for i := 0; err == nil; i = (i + 1) % len(queues) {
		n := c.attempt(c.id, false, queues[i])[0]
		var confirm client.Confirm
		confirm, err = conn.Send(&client.Message{To: queues[i], Body: []byte(body(n)), Persistent: true})
		if err == nil {
			err = confirm(c.ctx)
		}
		if err == nil {
			c.conclude(c.client, confirmed, n)
		}
		time.Sleep(pace / 3)
	}
	return err
}

func consumeOpenWire(queue string) func(connection) error {
	return func(c connection) error {
		conn, err := c.speakOpenWire()
		if err == nil {
			err = conn.Subscribe(client.Subscription{ID: "s", From: queue, Prefetch: 50})
		}
		for err == nil && c.ctx.Err() == nil {
			var messages []*client.Message
			messages, err = conn.Receive(c.ctx, 10)
			for _, m := range messages {
				c.note(c.client, event{string(m.Body), c.id, queue, m.Failures > 0})
			}
			if len(messages) > 0 {
				err = conn.Ack(messages...)
			}
		}
		return err
	}
}
