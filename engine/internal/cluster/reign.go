package cluster

import (
	"context"
	"net"
	"sync"

	"github.com/sluicemq/sluice/engine/link"
)

// reignConn is a stream to a leader that fails as soon as another leads, for a frozen one never says so itself.
type reignConn struct {
	net.Conn
	reign context.Context
	stop  func() bool
}

func during(reign context.Context, conn net.Conn) net.Conn {
	return reignConn{conn, reign, context.AfterFunc(reign, func() { _ = conn.Close() })}
}

func (c reignConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if err != nil && c.reign.Err() != nil {
		err = errSuperseded
	}
	return n, err
}

func (c reignConn) Close() error {
	c.stop()
	return c.Conn.Close()
}

// reignAttachment is the same for a leader in this process, which may be hung or be waiting for its disk. It stands
// between the two sides as both sink and attachment.
type reignAttachment struct {
	link.Attachment
	stop func() bool

	mu   sync.Mutex // keeps the calls to sink from overlapping
	sink link.Sink  // nil once it has been closed
}

func attachDuring(ctx, reign context.Context, leader link.Leader, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	a := &reignAttachment{sink: sink}
	inner, err := leader.Attach(ctx, hello, a)
	if err != nil {
		return nil, err
	}
	a.Attachment = inner
	a.stop = context.AfterFunc(reign, func() {
		inner.Close()
		a.Closed(errSuperseded)
	})
	return a, nil
}

func (a *reignAttachment) Close() {
	a.stop()
	a.Attachment.Close()
}

func (a *reignAttachment) Events(events []link.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sink != nil {
		a.sink.Events(events)
	}
}

func (a *reignAttachment) Closed(reason error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sink != nil {
		a.sink.Closed(reason)
		a.sink = nil
	}
}
