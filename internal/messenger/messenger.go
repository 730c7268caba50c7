// Package messenger is the client behind `sluice send` and `sluice receive`. It speaks STOMP or AMQP 1.0 to any
// broker. A send returns once the broker has confirmed it all, and a message is acknowledged only after it is shown.
// Its Server is how `sluice bench` reaches a broker too.
package messenger

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sluicemq/sluice/internal/failover"
)

const (
	patience = 10 * time.Second // for a broker to let us in, or go
	// window is how many messages may be on their way.
	window = 256
)

// Message is what is sent or received.
type Message struct {
	Headers map[string]string
	Body    []byte
}

// Sending is what all the messages of one send have in common.
type Sending struct {
	To        string
	Transient bool
	Priority  uint8
	TTL       time.Duration
}

// Receiving says what to take.
type Receiving struct {
	From, Selector string
	Count          int           // zero has no end
	Wait           time.Duration // for each message; zero has no end
}

// most is how many more may be taken at once.
func (r Receiving) most(taken int) int {
	if r.Count == 0 {
		return window
	}
	return min(window, r.Count-taken)
}

// Client is a connection, good for one Send or Receive. A destination is a queue's name, or has a prefix such as
// /topic/ or topic://.
type Client interface {
	// Send returns how many of the messages that feed posts were confirmed.
	Send(ctx context.Context, how Sending, feed func(*Outbox) error) (int, error)
	// Receive shows all that have arrived at once. It ends without an error when ctx does, or its wait.
	Receive(ctx context.Context, how Receiving, show func([]Message) error) (int, error)
	Close()
}

// Dial connects to the first broker of a list that answers.
func Dial(ctx context.Context, list string, login Login) (c Client, err error) {
	servers, err := ParseServers(list, login)
	if err != nil {
		return nil, err
	}
	err = failover.Try(servers, func(s Server) (err error) {
		c, err = dial(ctx, s)
		if err != nil {
			err = fmt.Errorf("cannot connect to %s: %w", s, err)
		}
		return failover.Next(err)
	})
	return c, err
}

func dial(ctx context.Context, s Server) (Client, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := s.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	open := openSTOMP
	if s.Protocol == AMQP {
		open = openAMQP
	}
	c, err := open(ctx, conn, s)
	if err != nil {
		_ = conn.Close()
	}
	return c, err
}

// respell replaces the first prefix that a destination has, of pairs of an old one and a new.
func respell(destination string, pairs ...string) string {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if name, found := strings.CutPrefix(destination, pairs[0]); found {
			return pairs[1] + name
		}
	}
	return destination
}
