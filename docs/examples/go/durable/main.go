// Durable subscribes to a topic, goes away, and comes back for what was published meanwhile.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/Azure/go-amqp"
)

func connect(ctx context.Context, options *amqp.ConnOptions) (*amqp.Conn, *amqp.Session, error) {
	conn, err := amqp.Dial(ctx, cmp.Or(os.Getenv("AMQP_URL"), "amqp://127.0.0.1:5672"), options)
	if err != nil {
		return nil, nil, err
	}
	session, err := conn.NewSession(ctx, nil)
	return conn, session, err
}

// subscribe makes the subscription or resumes it, and calls use. It leaves by closing the connection,
// because closing the receiver would delete the subscription.
func subscribe(ctx context.Context, use func(*amqp.Receiver) error) error {
	conn, session, err := connect(ctx, &amqp.ConnOptions{ContainerID: "billing"})
	if err != nil {
		return err
	}
	defer conn.Close()
	receiver, err := session.NewReceiver(ctx, "topic://orders", &amqp.ReceiverOptions{
		Name:               "invoices",
		SourceDurability:   amqp.DurabilityUnsettledState,
		SourceExpiryPolicy: amqp.ExpiryPolicyNever,
		Credit:             10,
	})
	if err != nil {
		return err
	}
	return use(receiver)
}

func publish(ctx context.Context) error {
	conn, session, err := connect(ctx, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	sender, err := session.NewSender(ctx, "topic://orders", nil)
	if err != nil {
		return err
	}
	for _, order := range []string{"order 1", "order 2"} {
		if err := sender.Send(ctx, &amqp.Message{Header: &amqp.MessageHeader{Durable: true}, Value: order}, nil); err != nil {
			return err
		}
		fmt.Println("published", order)
	}
	return nil
}

func main() {
	ctx := context.Background()
	// Subscribe once, and go away.
	if err := subscribe(ctx, func(*amqp.Receiver) error { return nil }); err != nil {
		log.Fatal(err)
	}
	if err := publish(ctx); err != nil {
		log.Fatal(err)
	}
	// Come back under the same two names.
	log.Fatal(subscribe(ctx, func(receiver *amqp.Receiver) error {
		for {
			message, err := receiver.Receive(ctx, nil)
			if err != nil {
				return err
			}
			fmt.Println("received", message.Value)
			if err := receiver.AcceptMessage(ctx, message); err != nil {
				return err
			}
		}
	}))
}
