package cluster

import (
	"context"
	"net"
	"sync"

	"github.com/sluicemq/sluice/engine/link"
)

// leaderConn is a stream to a leader that fails as soon as another leads, for a frozen one never says so itself.
type leaderConn struct {
	net.Conn
	leadership context.Context
	stop       func() bool
}

func during(leadership context.Context, conn net.Conn) net.Conn {
	return leaderConn{conn, leadership, context.AfterFunc(leadership, func() { _ = conn.Close() })}
}

func (c leaderConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if err != nil && c.leadership.Err() != nil {
		err = errSuperseded
	}
	return n, err
}

func (c leaderConn) Close() error {
	c.stop()
	return c.Conn.Close()
}

// leaderAttachment is the same for a leader in this process, which may be hung or be waiting for its disk. It stands
// between the two sides as both sink and attachment.
type leaderAttachment struct {
	link.Attachment
	stop func() bool

	mu   sync.Mutex // It keeps the calls to sink from overlapping.
	sink link.Sink  // It is nil once it has been closed.
}

func attachDuring(ctx, leadership context.Context, leader link.Leader, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	a := &leaderAttachment{sink: sink}
	inner, err := leader.Attach(ctx, hello, a)
	if err != nil {
		return nil, err
	}
	a.Attachment = inner
	a.stop = context.AfterFunc(leadership, func() {
		inner.Close()
		a.Closed(errSuperseded)
	})
	return a, nil
}

func (a *leaderAttachment) Close() {
	a.stop()
	a.Attachment.Close()
}

func (a *leaderAttachment) Events(events []link.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sink != nil {
		a.sink.Events(events)
	}
}

func (a *leaderAttachment) Closed(reason error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sink != nil {
		a.sink.Closed(reason)
		a.sink = nil
	}
}
