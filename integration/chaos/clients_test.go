//go:build linux

package chaos_test

import (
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
)

// deadLetters gets a message whose consumers have died too often.
const deadLetters = "ActiveMQ.DLQ"

var queues = []string{"chaos.a", "chaos.b", "chaos.c"}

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
	net.Conn
	*history
	ctx    context.Context
	client string
	id     int
}

func (c *crowd) add(ctx context.Context, name, address string, live func(connection) error) {
	c.names = append(c.names, name)
	c.running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(5 * pace) {
			if conn, err := net.Dial("tcp", address); err == nil {
				detach := context.AfterFunc(ctx, func() { conn.Close() })
				_ = live(connection{conn, c.history, ctx, name, int(c.connections.Add(1))}) // faults are the point
				detach()
				conn.Close()
			}
		}
	})
}

func awaitReceipt(client *stomptest.Client, id string) error {
	f, err := client.Read()
	if err == nil && (f.Command != frame.Receipt || f.Get("receipt-id") != id) {
		err = fmt.Errorf("got %s %q", f.Command, f.Headers)
	}
	return err
}

func produceSTOMP(c connection) error {
	client, err := stomptest.LogIn(c)
	for ; err == nil; time.Sleep(pace) {
		var frames []*frame.Frame
		numbers := c.attempt(c.id, false, queues...)
		for i, n := range numbers {
			frames = append(frames, stomptest.Message("/queue/"+queues[i], body(n), "receipt", strconv.Itoa(n)))
		}
		err = client.Write(frames...)
		for i := 0; i < len(numbers) && err == nil; i++ {
			err = awaitReceipt(client, strconv.Itoa(numbers[i]))
			if err == nil {
				c.conclude(c.client, confirmed, numbers[i])
			}
		}
	}
	return err
}

// transact sends to every shard in one transaction, and aborts one in five.
func transact(c connection) error {
	client, err := stomptest.LogIn(c)
	for ; err == nil; time.Sleep(pace) {
		numbers := c.attempt(c.id, true, queues...)
		id, end := strconv.Itoa(numbers[0]), frame.Commit
		frames := []*frame.Frame{frame.New(frame.Begin, "transaction", id)}
		for i, n := range numbers {
			frames = append(frames, stomptest.Message("/queue/"+queues[i], body(n), "transaction", id, "persistent", "true"))
		}
		if rand.N(5) == 0 {
			end = frame.Abort
			c.conclude("", aborted, numbers...)
		}
		err = client.Write(append(frames, frame.New(end, "transaction", id, "receipt", id))...)
		if err == nil {
			err = awaitReceipt(client, id)
		}
		if err == nil && end == frame.Commit {
			c.conclude(c.client, confirmed, numbers...)
		}
	}
	return err
}

func consumeSTOMP(queue string) func(connection) error {
	return func(c connection) error {
		client, err := stomptest.LogIn(c)
		if err == nil {
			err = client.Write(frame.New(frame.Subscribe, "id", "s", "destination", "/queue/"+queue, "ack", "client-individual", "activemq.prefetchSize", "50"))
		}
		for err == nil {
			var f *frame.Frame
			f, err = client.Read()
			switch {
			case err != nil:
			case f.Command == frame.Receipt:
				c.note(c.client, event{body: f.Get("receipt-id"), queue: queue})
			case f.Command == frame.Message:
				c.note(c.client, event{string(f.Body), c.id, queue, f.Get("redelivered") == "true"})
				err = client.Write(frame.New(frame.Ack, "id", f.Get("ack"), "receipt", string(f.Body)))
			default:
				err = fmt.Errorf("got %s %q", f.Command, f.Headers)
			}
		}
		return err
	}
}

func (c connection) speakAMQP(work func(*amqp.Session) error) error {
	conn, err := amqp.NewConn(c.ctx, c.Conn, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous(), HostName: "localhost"})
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
