package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/client"
)

const (
	// A connection's input starts small, for there may be tens of thousands, and grows while reads fill it.
	firstRead, fullRead = 1 << 10, 256 << 10
	// fullWrite is the length of output at which a batch should end.
	fullWrite = 64 << 10
	// overhead is the most that a frame may take besides its body.
	overhead = 2 << 20
	// grace is how long a connection has to close in good order once its context has ended.
	grace = 2 * time.Second
)

// errLeft ends the reading when the broker has agreed to our leaving.
var errLeft = errors.New("the connection is closed")

var protocols = map[client.Protocol]func(*Conn) protocol{client.STOMP: newSTOMP, client.AMQP: newAMQP, client.OpenWire: newOpenWire, NATS: newNATS}

// Conn is a connection to a broker.
type Conn struct {
	Options
	server client.Server
	socket net.Conn
	forget func() bool   // It detaches the connection from Open's context.
	ended  chan struct{} // It is closed when the reader has returned.

	mu         sync.Mutex
	protocol   protocol
	out, spare []byte
	writing    bool
	leaving    bool
	asked      int
	batch      []Delivery
	err        error
}

// Open connects and logs in. Soon after ctx ends, so does every wait.
func Open(ctx context.Context, server client.Server, options Options) (*Conn, error) {
	dialing, cancel := context.WithTimeout(ctx, options.Patience)
	defer cancel()
	socket, err := server.Connect(dialing)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s: %w", server, err)
	}
	c := &Conn{Options: options, server: server, socket: socket, ended: make(chan struct{})}
	if c.Wake == nil {
		c.Wake = NewSignal()
	}
	c.protocol = protocols[server.Protocol](c)
	c.forget = context.AfterFunc(ctx, func() { time.AfterFunc(grace, func() { _ = socket.Close() }) })
	c.protocol.greet() // It comes before the reader, which would otherwise answer an OpenWire broker's greeting first.
	go c.read()
	if err := c.ask("the login", func() {}); err != nil {
		c.Drop()
		return nil, err
	}
	return c, nil
}

// Senders makes a sender for each address.
func (c *Conn) Senders(addresses ...string) (senders []Sender, err error) {
	err = c.ask("a new producer", func() {
		for _, address := range addresses {
			senders = append(senders, c.protocol.sender(address))
		}
	})
	return senders, err
}

// Subscribe returns once the broker has made the subscriptions.
func (c *Conn) Subscribe(subscriptions ...Subscription) error {
	return c.ask("a subscription", func() {
		for _, s := range subscriptions {
			c.protocol.subscribe(s)
		}
	})
}

// Batch calls send, in which senders may be used, and then writes what they have made.
func (c *Conn) Batch(send func()) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		send()
		c.flush()
	}
	return c.err
}

// Full reports, within Batch, that the batch is long enough.
func (c *Conn) Full() bool { return len(c.out) >= fullWrite }

// Close returns once the broker has acted on all that was sent, or has failed to.
func (c *Conn) Close() error {
	defer c.Drop()
	err := c.ask("our leaving", func() {
		c.leaving = true
		c.asked++ // No answer takes this one off: the wait ends with errLeft.
		c.protocol.leave()
	})
	if errors.Is(err, errLeft) {
		return nil
	}
	return err
}

// Drop ends the connection at once, unless it has ended.
func (c *Conn) Drop() {
	c.forget()
	_ = c.socket.Close()
	<-c.ended
}

// ask makes requests and waits for their answers.
func (c *Conn) ask(what string, request func()) error {
	return c.await(what, request, func() int { return c.asked })
}

// await makes requests and waits until lacking returns zero. It fails if that number stays the same for too long.
func (c *Conn) await(what string, request func(), lacking func() int) error {
	overdue := time.AfterFunc(c.Patience, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.fail(fmt.Errorf("no answer to %s within %s", what, c.Patience))
	})
	defer overdue.Stop()
	_ = c.Batch(request) // The loop below finds the error.
	for before := 0; ; <-c.Wake {
		c.mu.Lock()
		now, err := lacking(), c.err
		c.mu.Unlock()
		if now <= 0 || err != nil {
			return err
		} else if now != before {
			before = now
			overdue.Reset(c.Patience)
		}
	}
}

func (c *Conn) onAnswer([]byte) { c.asked-- }

// flush writes the output without holding the lock. If another goroutine is writing, that one takes it along.
func (c *Conn) flush() {
	if c.writing {
		return
	}
	c.writing = true
	for len(c.out) > 0 && c.err == nil {
		data := c.out
		c.out = c.spare[:0]
		c.mu.Unlock()
		_, _ = c.socket.Write(data) // The reader finds a failure too, and may yet read the broker's reason.
		c.mu.Lock()
		c.spare = data
	}
	c.writing = false
}

// fail keeps the first reason for the connection's end.
func (c *Conn) fail(err error) {
	if c.err != nil {
		return
	} else if errors.Is(err, io.EOF) {
		err = client.ErrClosed
	}
	c.err = fmt.Errorf("%s: %w", c.server, err)
	if c.Fail != nil && !errors.Is(err, errLeft) {
		c.Fail(c.err)
	}
	_ = c.socket.Close()
	c.Wake.Raise()
}

func (c *Conn) read() {
	defer close(c.ended)
	input, from, to := make([]byte, firstRead), 0, 0
	for {
		n, err := c.socket.Read(input[to:])
		to += n
		used, alive := c.consume(input[from:to], err)
		if !alive {
			return
		}
		from += used
		switch rest := input[from:to]; {
		case to == len(input) && len(input) < max(fullRead, 4*len(rest)):
			input = make([]byte, 2*len(input))
			from, to = 0, copy(input, rest)
		case to == len(input) || len(rest) < firstRead:
			from, to = 0, copy(input, rest)
		}
	}
}

// consume acts on what has been read, and then on the error that came with it.
func (c *Conn) consume(input []byte, readErr error) (used int, alive bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	used, err := c.protocol.consume(input)
	c.deliver()
	switch {
	case err != nil:
		c.fail(err)
	case readErr != nil:
		c.fail(readErr)
	case len(input)-used > c.Size+overhead:
		c.fail(errOversize)
	}
	c.flush()
	c.Wake.Raise()
	return used, c.err == nil
}

var errOversize = errors.New("the broker sent a message far longer than any that it was given")

func (c *Conn) deliver() {
	if len(c.batch) > 0 {
		c.Deliver(c.batch)
		c.batch = c.batch[:0]
	}
}
