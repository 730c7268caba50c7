package messenger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

type stompClient struct {
	conn    net.Conn
	version frame.Version
	frames  chan *frame.Frame // closed when the reader ends
	failure error             // why it did
}

func openSTOMP(ctx context.Context, conn net.Conn, s Server) (Client, error) {
	c := &stompClient{conn: conn, frames: make(chan *frame.Frame, window)}
	if err := c.write(s.ConnectFrame()); err != nil {
		return nil, err
	}
	go c.read()
	connected, err := c.await(ctx, frame.Connected)
	if err != nil {
		return nil, err
	}
	c.version = frame.Highest(connected.Get("version"))
	return c, nil
}

func (c *stompClient) read() {
	defer close(c.frames)
	for reader := frame.NewReader(c.conn, math.MaxInt32); c.failure == nil; {
		switch f, err := reader.Read(); {
		case errors.Is(err, io.EOF):
			c.failure = errors.New("the broker closed the connection")
		case err != nil:
			c.failure = err
		case f.Command == frame.Error:
			c.failure = fmt.Errorf("the broker says: %.1000s", cmp.Or(f.Get("message"), string(f.Body)))
		default:
			c.frames <- f
		}
	}
}

// await passes over frames of other kinds.
func (c *stompClient) await(ctx context.Context, command frame.Command) (*frame.Frame, error) {
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case f, open := <-c.frames:
			if !open {
				return nil, c.failure
			} else if f.Command == command {
				return f, nil
			}
		}
	}
}

func (c *stompClient) write(frames ...*frame.Frame) error {
	var data []byte
	for _, f := range frames {
		data = f.Append(data, c.version)
	}
	_, err := c.conn.Write(data)
	return err
}

func stompName(destination string) string {
	return respell(destination, "/", "/", "topic://", "/topic/", "queue://", "/queue/", "", "/queue/")
}

func (c *stompClient) Send(ctx context.Context, how Sending, feed func(*Outbox) error) (int, error) {
	defer context.AfterFunc(ctx, func() { _ = c.conn.Close() })()
	var out Outbox
	out.write = func(m Message) error {
		_ = c.write(sendFrame(how, m, out.written+1)) // the reader has the reason
		return nil
	}
	out.confirm = func() error {
		_, err := c.await(ctx, frame.Receipt)
		return err
	}
	confirmed, err := out.drain(feed)
	if err == nil {
		err = c.leave(ctx)
	}
	return confirmed, err
}

func sendFrame(how Sending, m Message, number int) *frame.Frame {
	headers := []string{"destination", stompName(how.To), "receipt", strconv.Itoa(number)}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		headers = append(headers, name, m.Headers[name])
	}
	headers = append(headers, "persistent", strconv.FormatBool(!how.Transient), "priority", strconv.Itoa(int(how.Priority)))
	if how.TTL > 0 {
		headers = append(headers, "expires", strconv.FormatInt(time.Now().Add(how.TTL).UnixMilli(), 10))
	}
	if !utf8.Valid(m.Body) { // which makes it bytes, not text
		headers = append(headers, "content-length", strconv.Itoa(len(m.Body)))
	}
	f := frame.New(frame.Send, headers...)
	f.Body = m.Body
	return f
}

func (c *stompClient) Receive(ctx context.Context, how Receiving, show func([]Message) error) (count int, err error) {
	// Messages past the count would go back marked as redelivered. So the acknowledgements that would make room for
	// them are kept for the goodbye, and a small prefetch keeps those few.
	prefetch := window
	if how.Count > 0 {
		prefetch = min(max(how.Count/16, 1), window)
	}
	subscribe := frame.New(frame.Subscribe, "destination", stompName(how.From), "id", "1", "ack", "client-individual",
		"activemq.prefetchSize", strconv.Itoa(prefetch), "prefetch-count", strconv.Itoa(prefetch))
	if how.Selector != "" {
		subscribe.Headers = append(subscribe.Headers, frame.Header{Name: "selector", Value: how.Selector})
	}
	_ = c.write(subscribe) // the reader has the reason
	var acks []*frame.Frame
	for how.most(count) > 0 {
		frames, err := c.take(ctx, how, count)
		if err != nil {
			return count, err
		} else if len(frames) == 0 {
			break
		}
		var messages []Message
		for _, f := range frames {
			messages = append(messages, received(f))
		}
		if err := show(messages); err != nil {
			return count, errors.Join(err, c.leave(ctx, acks...))
		}
		for _, f := range frames {
			acks = append(acks, frame.New(frame.Ack, "id", cmp.Or(f.Get("ack"), f.Get("message-id")), "message-id", f.Get("message-id"), "subscription", "1"))
		}
		count += len(frames)
		now := len(acks)
		if how.Count > 0 {
			now -= max(count+prefetch-how.Count, 0)
		}
		if now > 0 {
			_, acks = c.write(acks[:now]...), acks[now:] // the reader has the reason
		}
	}
	return count, c.leave(ctx, acks...)
}

// take waits for a message, and adds those that have come with it. There are none if the wait is over.
func (c *stompClient) take(ctx context.Context, how Receiving, taken int) ([]*frame.Frame, error) {
	waiting, cancel := waitFor(ctx, how.Wait)
	defer cancel()
	first, err := c.await(waiting, frame.Message)
	if err != nil && waiting.Err() != nil {
		return nil, nil
	}
	frames := []*frame.Frame{first}
	for len(c.frames) > 0 && len(frames) < how.most(taken) {
		if f := <-c.frames; f.Command == frame.Message {
			frames = append(frames, f)
		}
	}
	return frames, err
}

func waitFor(ctx context.Context, wait time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, cmp.Or(wait, math.MaxInt64))
}

func received(f *frame.Frame) Message {
	m := Message{Headers: map[string]string{}, Body: f.Body}
	for _, h := range slices.Backward(f.Headers) {
		m.Headers[h.Name] = h.Value
	}
	delete(m.Headers, "ack")
	delete(m.Headers, "subscription")
	return m
}

// leave returns once the broker has acted on all that came before.
func (c *stompClient) leave(ctx context.Context, last ...*frame.Frame) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	_ = c.write(append(last, frame.New(frame.Disconnect, "receipt", "bye"))...) // the reader has the reason
	_, err := c.await(ctx, frame.Receipt)
	return err
}

func (c *stompClient) Close() {
	_ = c.conn.Close()
	for range c.frames { // until the reader has ended
	}
}
