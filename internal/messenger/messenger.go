// Package messenger is the client behind `sluice send` and `sluice receive`. It speaks STOMP or AMQP 1.0 to any
// broker. A send returns once the broker has confirmed it all, and a message is acknowledged only after it is shown.
package messenger

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"iter"
	"net"
	"net/url"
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

// Client is a connection, good for one Send or Receive. A destination is a queue's name, or has a prefix such as
// /topic/ or topic://.
type Client interface {
	// Send returns how many were confirmed.
	Send(ctx context.Context, how Sending, messages iter.Seq[Message]) (int, error)
	// Receive ends without an error when ctx does, or its wait.
	Receive(ctx context.Context, how Receiving, show func(Message) error) (int, error)
	Close()
}

// Login is used unless a URL has its own.
type Login struct {
	User, Password string
	TLS            *tls.Config
}

var schemes = map[string]struct {
	port   string
	secure bool
	open   func(context.Context, net.Conn, string, Login) (Client, error)
}{
	"stomp": {"61613", false, openSTOMP}, "stomp+ssl": {"61612", true, openSTOMP},
	"amqp": {"5672", false, openAMQP}, "amqps": {"5671", true, openAMQP},
}

// Dial connects to the first broker of a list that answers.
func Dial(ctx context.Context, list string, login Login) (c Client, err error) {
	servers, err := failover.Parse([]string{list}, func(text string) (*url.URL, error) {
		u, err := url.Parse(text)
		if err != nil || schemes[u.Scheme].open == nil || u.Hostname() == "" {
			return nil, errors.New("a server is a URL such as stomp://host:61613, with one of stomp, stomp+ssl, amqp and amqps")
		}
		return u, nil
	})
	if err != nil {
		return nil, err
	}
	err = failover.Try(servers, func(u *url.URL) (err error) {
		if c, err = dial(ctx, u, login); err != nil {
			err = fmt.Errorf("cannot connect to %s: %w", u.Redacted(), err)
		}
		return failover.Next(err)
	})
	return c, err
}

func dial(ctx context.Context, u *url.URL, login Login) (Client, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if password, given := u.User.Password(); u.User != nil {
		if login.User = u.User.Username(); given {
			login.Password = password
		}
	}
	scheme := schemes[u.Scheme]
	connect := (&net.Dialer{}).DialContext
	if scheme.secure {
		connect = (&tls.Dialer{Config: login.TLS}).DialContext
	}
	conn, err := connect(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), scheme.port)))
	if err != nil {
		return nil, fmt.Errorf("%w: start the broker, or name another with --server", err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c, err := scheme.open(ctx, conn, cmp.Or(strings.TrimPrefix(u.Path, "/"), u.Hostname()), login)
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
