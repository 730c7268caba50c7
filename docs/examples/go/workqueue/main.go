// Workqueue sends three jobs, and works on the queue until it is stopped.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/Azure/go-amqp"
)

func work(job any, attempt uint32) error {
	if job == "broken" || (job == "flaky" && attempt == 1) {
		return errors.New("it did not work")
	}
	return nil
}

func produce(ctx context.Context, session *amqp.Session) error {
	sender, err := session.NewSender(ctx, "queue://jobs", nil)
	if err != nil {
		return err
	}
	for _, job := range []string{"easy", "flaky", "broken"} {
		// Send returns once the message is on the broker's disk.
		if err := sender.Send(ctx, &amqp.Message{Header: &amqp.MessageHeader{Durable: true}, Value: job}, nil); err != nil {
			return err
		}
	}
	return sender.Close(ctx)
}

func consume(ctx context.Context, session *amqp.Session) error {
	receiver, err := session.NewReceiver(ctx, "queue://jobs", &amqp.ReceiverOptions{Credit: 10})
	if err != nil {
		return err
	}
	for {
		message, err := receiver.Receive(ctx, nil)
		if err != nil {
			return err
		}
		attempt := uint32(1)
		if message.Header != nil {
			attempt += message.Header.DeliveryCount
		}
		if failure := work(message.Value, attempt); failure != nil {
			fmt.Printf("%v, attempt %d: %v\n", message.Value, attempt, failure)
			err = receiver.ModifyMessage(ctx, message, &amqp.ModifyMessageOptions{DeliveryFailed: true})
		} else {
			fmt.Printf("%v, attempt %d: done\n", message.Value, attempt)
			err = receiver.AcceptMessage(ctx, message)
		}
		if err != nil {
			return err
		}
	}
}

func main() {
	ctx := context.Background()
	conn, err := amqp.Dial(ctx, cmp.Or(os.Getenv("AMQP_URL"), "amqp://127.0.0.1:5672"), nil)
	if err != nil {
		log.Fatal(err)
	}
	session, err := conn.NewSession(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	if err := produce(ctx, session); err != nil {
		log.Fatal(err)
	}
	log.Fatal(consume(ctx, session))
}
