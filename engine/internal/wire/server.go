package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/internal/budget"
	"github.com/sluicemq/sluice/internal/audit"
)

const (
	acceptPause = 250 * time.Millisecond // An accept mostly fails because the process is out of file descriptors.
	// Callers try again several times a second, so a refusal is logged once in quietFor, and the number logged in that time is bounded.
	quietFor      = time.Minute
	mostRefusals  = 100
	refusalLength = 300
)

// Handler serves a stream, which is closed when it returns or ctx ends.
type Handler func(ctx context.Context, conn net.Conn, from Greeting)

// Server answers on a node's cluster port.
type Server struct {
	Secret *Secret
	// Cluster returns the node's cluster, which is empty until it has one.
	Cluster func() string
	// Former, unless nil, returns the clusters that it was restored from.
	Former   func() []string
	Handlers map[Purpose]Handler
	Log      *slog.Logger

	mu     sync.Mutex
	logged map[string]bool
	since  time.Time
}

// Serve works until ctx ends, and then closes the listener and every stream.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	var streams sync.WaitGroup
	defer streams.Wait()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		switch socket, err := budget.WithDescriptor(listener.Accept); {
		case err == nil:
			streams.Go(func() { s.serve(ctx, socket) })
		case errors.Is(err, net.ErrClosed):
			return
		default:
			s.Log.Warn("cannot accept on the cluster port", "reason", err)
			time.Sleep(acceptPause)
		}
	}
}

func (s *Server) serve(ctx context.Context, socket net.Conn) {
	var greeting Greeting
	opening, cancel := context.WithTimeout(ctx, patience)
	conn, err := handshake(opening, socket, func() (net.Conn, error) { return s.admit(socket, &greeting) })
	cancel()
	if err != nil {
		s.report(socket.RemoteAddr(), err)
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	s.Handlers[greeting.Purpose](audit.With(ctx, greeting.Audit), conn, greeting)
}

func (s *Server) admit(socket net.Conn, greeting *Greeting) (net.Conn, error) {
	if err := exchangePreambles(socket, s.Secret); err != nil {
		return nil, err
	}
	conn, err := s.Secret.protect(socket, false)
	if err != nil {
		return nil, err
	}
	if err := Receive(conn, greeting); err != nil {
		return nil, err
	}
	a := answer{Cluster: s.Cluster()}
	refusal := SameCluster(a.Cluster, greeting.Cluster)
	a.Restored = s.Former != nil && slices.Contains(s.Former(), greeting.Cluster)
	if a.Restored {
		refusal = errors.New("it belongs to the cluster that this one was restored from: restart it if it is a gateway, and empty its --data if it is a node")
	}
	if refusal == nil && s.Handlers[greeting.Purpose] == nil {
		refusal = fmt.Errorf("this node serves no %.20q streams", greeting.Purpose)
	}
	if refusal != nil {
		a.Refusal = refusal.Error()
	}
	return conn, errors.Join(refusal, Send(conn, a))
}

// report logs a refusal. A caller that merely went away, as a health check does, is not logged.
func (s *Server) report(caller net.Addr, err error) {
	if _, broke := errors.AsType[*net.OpError](err); broke || errors.Is(err, io.EOF) ||
		errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return
	}
	host, _, _ := net.SplitHostPort(caller.String())
	reason := fmt.Sprintf("%.*s", refusalLength, err)
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.since) > quietFor {
		s.logged = map[string]bool{}
		s.since = time.Now()
	}
	if !s.logged[host+reason] && len(s.logged) < mostRefusals {
		s.logged[host+reason] = true
		s.Log.Warn("refused a caller on the cluster port", "from", host, "reason", reason)
	}
}
