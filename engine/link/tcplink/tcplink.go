// Package tcplink carries a link over a byte stream. It neither listens nor dials.
//
// The edge sends a hello and the leader accepts it or says why not. Then commands flow one way and events
// the other, each frame holding all that gathered during the last write. An idle side pings, and a side
// that hears nothing for two seconds ends the attachment.
package tcplink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"

	"github.com/sluicemq/sluice/engine/link"
)

// Serve attaches the edge at the far end of conn to a leader, and returns when that attachment has ended:
// with nil if the edge or ctx ended it. It closes conn.
func Serve(ctx context.Context, conn net.Conn, leader link.Leader) error {
	s := newStream(conn)
	defer s.close()
	defer context.AfterFunc(ctx, s.close)()
	err := serve(ctx, s, leader)
	if ctx.Err() != nil || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func serve(ctx context.Context, s *stream, leader link.Leader) error {
	payload, err := s.expect(helloFrame)
	if err != nil {
		return err
	}
	events := newOutbox(eventsFrame, appendEvent)
	attachment, err := admit(ctx, payload, leader, remoteSink{events})
	if err != nil {
		return errors.Join(err, s.send(closeFrame, []byte(err.Error())))
	}
	defer attachment.Close()
	if err := s.send(acceptFrame, nil); err != nil {
		return err
	}
	stop := events.start(s)
	err = receive(s, commandsFrame, readCommand, attachment.Submit)
	if reason := stop(); reason != nil {
		return reason
	}
	return err
}

func admit(ctx context.Context, payload []byte, leader link.Leader, sink link.Sink) (link.Attachment, error) {
	hello, err := readHello(payload)
	if err != nil {
		return nil, err
	}
	return leader.Attach(ctx, hello, sink)
}

type remoteSink struct{ *outbox[link.Event] }

func (s remoteSink) Events(events []link.Event) { s.add(events) }
func (s remoteSink) Closed(reason error)        { s.end(reason) }

// Attach attaches to the leader that is served at the far end of conn. ctx bounds only the handshake. conn is
// closed when the attachment ends or cannot be had. A refusal, like the reason given to the sink, has the leader's text.
func Attach(ctx context.Context, conn net.Conn, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	s := newStream(conn)
	stopWatching := context.AfterFunc(ctx, s.close)
	err := s.send(helloFrame, appendHello(nil, hello))
	if err == nil {
		_, err = s.expect(acceptFrame)
	}
	if !stopWatching() {
		err = fmt.Errorf("attaching to %v: %w", conn.RemoteAddr(), context.Cause(ctx))
	}
	if err != nil {
		s.close()
		return nil, err
	}
	a := &attachment{stream: s, commands: newOutbox(commandsFrame, appendCommand)}
	go a.run(sink)
	return a, nil
}

type attachment struct {
	stream   *stream
	commands *outbox[link.Command]
	closed   atomic.Bool
}

func (a *attachment) run(sink link.Sink) {
	stop := a.commands.start(a.stream)
	err := receive(a.stream, eventsFrame, readEvent, func(events []link.Event) {
		if !a.closed.Load() {
			sink.Events(events)
		}
	})
	if failure := stop(); failure != nil && errors.Is(err, net.ErrClosed) {
		err = failure
	}
	if !a.closed.Load() {
		sink.Closed(err)
	}
}

func (a *attachment) Submit(commands []link.Command) { a.commands.add(commands) }

func (a *attachment) Close() {
	a.closed.Store(true)
	go a.stream.close() // Closing a TLS connection can block.
}
