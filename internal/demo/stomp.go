package demo

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

const (
	maxBody = 100 << 20
	// backlog is more than any prefetch, so the end of a connection is noticed even while work hangs.
	backlog = 100
)

// stompClient has one goroutine that reads, until the connection ends.
type stompClient struct {
	conn     net.Conn
	messages chan *frame.Frame
	ended    chan struct{}
	cause    error // set before ended is closed
}

func (b Broker) stomp(ctx context.Context, name string) (client, error) {
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	dial := new(net.Dialer).DialContext
	if b.STOMP.Scheme == "stomp+ssl" {
		dial = new(tls.Dialer).DialContext
	}
	conn, err := dial(ctx, "tcp", b.STOMP.Host)
	if err != nil {
		return nil, err
	}
	c := &stompClient{conn: conn, messages: make(chan *frame.Frame, backlog), ended: make(chan struct{})}
	defer context.AfterFunc(ctx, c.drop)()
	headers := []string{"accept-version", "1.2", "host", b.STOMP.Hostname(), "client-id", name}
	if user := b.STOMP.User; user != nil {
		password, _ := user.Password()
		headers = append(headers, "login", user.Username(), "passcode", password)
	}
	frames := frame.NewReader(conn, maxBody)
	frames.SetVersion(frame.V12) // in which a refusal is escaped
	err = c.write(frame.New(frame.Connect, headers...))
	if err == nil {
		_, err = next(frames)
	}
	if err != nil {
		c.drop()
		return nil, err
	}
	go c.read(frames)
	return c, nil
}

func next(frames *frame.Reader) (*frame.Frame, error) {
	f, err := frames.Read()
	if err == nil && f.Command == frame.Error {
		return nil, fmt.Errorf("the broker says %.300q", f.Get("message"))
	}
	return f, err
}

func (c *stompClient) read(frames *frame.Reader) {
	defer close(c.ended)
	for c.cause == nil {
		var f *frame.Frame
		f, c.cause = next(frames)
		if c.cause == nil && f.Command == frame.Message {
			select {
			case c.messages <- f:
			default:
				c.cause = errors.New("the broker sends more than the prefetch")
			}
		}
	}
}

func (c *stompClient) write(f *frame.Frame) error {
	select {
	case <-c.ended:
		return c.cause
	default:
	}
	if err := c.conn.SetWriteDeadline(time.Now().Add(dialLimit)); err != nil {
		return err
	}
	_, err := c.conn.Write(f.Append(nil, frame.V12))
	return err
}

func (c *stompClient) send(_ context.Context, destination string, l letter) error {
	name, value := "persistent", "true"
	if l.lifetime > 0 {
		name, value = "expires", strconv.FormatInt(time.Now().Add(l.lifetime).UnixMilli(), 10)
	}
	f := frame.New(frame.Send, "destination", destination, "content-type", "application/json", name, value)
	f.Body = []byte(l.body)
	return c.write(f)
}

func (c *stompClient) consume(ctx context.Context, destination string, prefetch int, work worker) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { <-c.ended; cancel(c.cause) }()
	err := c.write(frame.New(frame.Subscribe,
		"id", "1", "destination", destination, "ack", "client-individual", "activemq.prefetchSize", strconv.Itoa(prefetch)))
	for err == nil {
		select {
		case <-ctx.Done():
			err = context.Cause(ctx)
		case m := <-c.messages:
			if work(ctx, m.Body) {
				err = c.write(frame.New(frame.Ack, "id", m.Get("ack")))
			} else if ctx.Err() == nil {
				err = c.write(frame.New(frame.Nack, "id", m.Get("ack"), "requeue", "true"))
			}
		}
	}
	return err
}

func (c *stompClient) leave() {
	defer c.drop()
	if c.write(frame.New(frame.Disconnect, "receipt", "goodbye")) == nil {
		select {
		case <-c.ended:
		case <-time.After(goodbyeLimit):
		}
	}
}

func (c *stompClient) drop() { _ = c.conn.Close() }
