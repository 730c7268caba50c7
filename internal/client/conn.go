package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/sluicemq/sluice/internal/failover"
)

const (
	// dialLimit is how long a broker has to accept a connection and its login.
	dialLimit = 10 * time.Second
	// readAhead is how many messages may wait for Receive before the socket is no longer read.
	readAhead = 1024
)

// ErrClosed is the error of a connection that the broker has closed without giving a reason.
var ErrClosed = errors.New("the broker closed the connection")

// Options say how a connection behaves.
type Options struct {
	ClientID string
	// Grace is how long the connection has to end in good order, from Close or from the end of Dial's context.
	Grace time.Duration
	// HeartBeats asks for heart-beats both ways, and ends the connection when the broker has been silent for
	// SilenceLimit.
	HeartBeats bool

	listSubscriptions chan<- []DurableSubscription // See DurableSubscriptions.
}

// Conn is a connection to a broker. Several goroutines may use it, if each subscription is acknowledged by one of them,
// and if Receive and Close are left to one.
type Conn struct {
	server   Server
	options  Options
	socket   net.Conn
	protocol protocol
	product  Product
	inbox    chan *Message

	life context.Context // It ends with the connection, and its cause says why.
	end  context.CancelCauseFunc
}

// DialAny connects to the first server of a list that lets the client in.
func DialAny(ctx context.Context, servers []Server, options Options) (c *Conn, err error) {
	err = failover.Try(servers, func(s Server) (err error) {
		c, err = Dial(ctx, s, options)
		if err != nil {
			return failover.Next(fmt.Errorf("cannot connect to %s: %w", s, err))
		}
		return nil
	})
	return c, err
}

// Dial connects and logs in. The connection lasts no longer than Options.Grace beyond the end of ctx.
func Dial(ctx context.Context, server Server, options Options) (*Conn, error) {
	dialing, cancel := context.WithTimeoutCause(ctx, dialLimit, fmt.Errorf("the broker has not answered the login within %v", dialLimit))
	defer cancel()
	socket, err := server.Connect(dialing)
	if err != nil {
		return nil, err
	}
	c := &Conn{server: server, options: options, socket: socket, inbox: make(chan *Message, readAhead)}
	c.life, c.end = context.WithCancelCause(context.Background())
	defer context.AfterFunc(dialing, func() { c.fail(context.Cause(dialing)) })()
	c.protocol, err = map[Protocol]func(*Conn) (protocol, error){STOMP: openSTOMP, AMQP: openAMQP, OpenWire: openOpenWire}[server.Protocol](c)
	if err != nil {
		c.fail(err)
		err = context.Cause(c.life)
		if !errors.Is(err, errRefusal) {
			err = fmt.Errorf("no %s session, so check that the URL's scheme suits the port: %w", server.Protocol, err)
		}
		return nil, err
	}
	forget := context.AfterFunc(ctx, func() { time.AfterFunc(options.Grace, func() { c.fail(context.Cause(ctx)) }) })
	context.AfterFunc(c.life, func() { forget() })
	return c, nil
}

// IsSluice reports whether the broker has introduced itself as Sluice.
func (c *Conn) IsSluice() bool { return c.product == Sluice }

// Product is what the broker has introduced itself as.
func (c *Conn) Product() Product { return c.product }

// Server is the listener to which the client is connected.
func (c *Conn) Server() Server { return c.server }

// Life ends with the connection, and its cause says why.
func (c *Conn) Life() context.Context { return c.life }

// Send sends a message without waiting, so that several may be on their way to being confirmed.
func (c *Conn) Send(m *Message) (Confirm, error) { return c.protocol.send(c.spellSchedule(m), true) }

// Post sends messages for which the caller needs no confirm.
func (c *Conn) Post(messages ...*Message) error {
	for _, m := range messages {
		if _, err := c.protocol.send(c.spellSchedule(m), false); err != nil {
			return err
		}
	}
	return nil
}

// Subscribe starts subscriptions. The broker acts on them before it acts on whatever is sent next.
func (c *Conn) Subscribe(subscriptions ...Subscription) error {
	for _, s := range subscriptions {
		if _, err := c.protocol.subscribe(&s, false); err != nil {
			return err
		}
	}
	return nil
}

// sourceOptions is the end of a subscription's destination, where the protocol has no headers to ask Sluice with.
func (c *Conn) sourceOptions(to *Subscription) string {
	options := url.Values{}
	if to.Durable != "" {
		options.Set("consumer.sharedDurable", to.Durable)
	}
	if to.MarkReplayEnd {
		options.Set("consumer.replayEnd", "true")
	}
	if to.Whole && c.product == Sluice {
		options.Set("consumer.places", "true")
	}
	if len(options) == 0 {
		return ""
	}
	return "?" + options.Encode()
}

// Attach starts a subscription, and waits for the broker's answer. Only over STOMP does a refusal end the connection.
func (c *Conn) Attach(ctx context.Context, s *Subscription) error {
	confirm, err := c.protocol.subscribe(s, true)
	if err != nil {
		return err
	}
	return confirm(ctx)
}

// Detach ends what Attach has started. If forget is set, it also deletes a durable subscription with its messages.
func (c *Conn) Detach(ctx context.Context, s *Subscription, forget bool) error {
	return c.protocol.unsubscribe(s, forget)(ctx)
}

// Declare makes a queue unless it is there, where the protocol has a way to do that.
func (c *Conn) Declare(ctx context.Context, queue string) error {
	return c.protocol.declare(ctx, queue)
}

// Sync returns once the broker has acted on all that was sent, acknowledgements included.
func (c *Conn) Sync(ctx context.Context) error { return c.protocol.barrier()(ctx) }

// Receive waits for a message, and returns it with those that have come behind it, up to most in all. The messages of
// all subscriptions are in the order of their arrival. It returns neither messages nor an error once ctx has ended,
// and the connection's error once the messages that came before the connection's end have been taken.
func (c *Conn) Receive(ctx context.Context, most int) (messages []*Message, err error) {
	if ctx.Err() != nil {
		return nil, nil //nolint:nilerr // The end of the wait is no failure.
	}
	select {
	case m := <-c.inbox:
		messages = append(messages, m)
	case <-c.life.Done():
		if len(c.inbox) == 0 {
			return nil, context.Cause(c.life)
		}
	case <-ctx.Done():
	}
	for len(c.inbox) > 0 && len(messages) < most {
		messages = append(messages, <-c.inbox)
	}
	for _, m := range messages {
		m.Subscription.lastTaken = m.tag
	}
	return messages, nil
}

// Ack acknowledges messages. Close returns only once the broker has acted on that.
func (c *Conn) Ack(messages ...*Message) error { return c.protocol.ack(messages) }

// Retry hands a message back as failed, to be delivered again. OpenWire cannot do that.
func (c *Conn) Retry(m *Message) error { return c.protocol.nack(m, "") }

// Reject hands a message back to be dead-lettered, for a reason that is not empty.
func (c *Conn) Reject(m *Message, reason string) error { return c.protocol.nack(m, reason) }

// Close ends the connection, and returns nil if the broker has acted on all that was sent.
func (c *Conn) Close() error {
	defer c.Drop()
	defer time.AfterFunc(c.options.Grace, func() {
		c.fail(fmt.Errorf("the broker has not agreed to disconnect within %v", c.options.Grace))
	}).Stop()
	go c.discardMessages()
	return c.protocol.disconnect()
}

// discardMessages keeps unread messages from blocking the broker's answer, which comes behind them.
func (c *Conn) discardMessages() {
	for c.life.Err() == nil {
		select {
		case <-c.inbox:
		case <-c.life.Done():
		}
	}
}

// Drop ends the connection at once, as a crash would.
func (c *Conn) Drop() { c.fail(net.ErrClosed) }

// fail ends the connection. The first reason is the one that is kept.
func (c *Conn) fail(reason error) {
	c.end(reason)
	_ = c.socket.Close()
}

// deliver waits while the inbox is full.
func (c *Conn) deliver(m *Message) {
	if m.Subscription.SizeOnly && !m.End {
		m.Headers = map[string]any{"destination": strings.Clone(m.Get("destination")), "content-length": len(m.Body)}
		m.Body = nil
	}
	if m.Subscription.Deliver != nil {
		m.Subscription.Deliver(m)
		return
	}
	select {
	case c.inbox <- m:
	case <-c.life.Done():
	}
}
