// Requestreply asks a server two questions, and then serves until it is stopped.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/Azure/go-amqp"
)

const timeout = 30 * time.Second

// endpoint receives from one address, and sends each message to the address in its To.
type endpoint struct {
	sender   *amqp.Sender
	receiver *amqp.Receiver
}

func connect(ctx context.Context, source string, options *amqp.ReceiverOptions) (*endpoint, error) {
	conn, err := amqp.Dial(ctx, cmp.Or(os.Getenv("AMQP_URL"), "amqp://127.0.0.1:5672"), nil)
	if err != nil {
		return nil, err
	}
	session, err := conn.NewSession(ctx, nil)
	if err != nil {
		return nil, err
	}
	sender, err := session.NewSender(ctx, "", nil)
	if err != nil {
		return nil, err
	}
	receiver, err := session.NewReceiver(ctx, source, options)
	return &endpoint{sender, receiver}, err
}

func (e *endpoint) serve(ctx context.Context) error {
	for {
		request, err := e.receiver.Receive(ctx, nil)
		if err != nil {
			return err
		}
		if asked := request.Properties; asked != nil && asked.ReplyTo != nil {
			reply := &amqp.Message{
				Properties: &amqp.MessageProperties{To: asked.ReplyTo, CorrelationID: asked.CorrelationID},
				Value:      strings.ToUpper(fmt.Sprint(request.Value)),
			}
			if err := e.sender.Send(ctx, reply, nil); err != nil {
				return err
			}
		}
		if err := e.receiver.AcceptMessage(ctx, request); err != nil {
			return err
		}
	}
}

func (e *endpoint) ask(ctx context.Context, text string) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	id := rand.Text()
	request := &amqp.Message{
		Header:     &amqp.MessageHeader{TTL: timeout},
		Properties: &amqp.MessageProperties{To: new("queue://shout"), ReplyTo: new(e.receiver.Address()), CorrelationID: id},
		Value:      text,
	}
	if err := e.sender.Send(ctx, request, nil); err != nil {
		return nil, err
	}
	for {
		reply, err := e.receiver.Receive(ctx, nil)
		if err != nil {
			return nil, err
		}
		if err := e.receiver.AcceptMessage(ctx, reply); err != nil {
			return nil, err
		}
		if reply.Properties != nil && reply.Properties.CorrelationID == id {
			return reply.Value, nil
		}
	}
}

func main() {
	ctx := context.Background()
	server, err := connect(ctx, "queue://shout", &amqp.ReceiverOptions{Credit: 10})
	if err != nil {
		log.Fatal(err)
	}
	// The broker makes a temporary queue for a dynamic address.
	client, err := connect(ctx, "", &amqp.ReceiverOptions{Credit: 10, DynamicAddress: true})
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		for _, text := range []string{"hello", "goodbye"} {
			answer, err := client.ask(ctx, text)
			if err != nil {
				log.Fatal(err)
			}
			fmt.Println(text, "->", answer)
		}
	}()
	log.Fatal(server.serve(ctx))
}
