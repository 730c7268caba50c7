// Package gateway is the broker's edge as a whole: it accepts STOMP, AMQP and WebSocket clients and
// serves them through a link to the leader. It keeps nothing on disk.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/amqp"
	"github.com/sluicemq/sluice/gateway/dialect"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp"
	"github.com/sluicemq/sluice/gateway/websocket"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/descriptors"
)

// acceptPause is the wait after a failed accept, which mostly means that the whole machine is short of something.
const acceptPause = 250 * time.Millisecond

// The services by which clients come.
const (
	STOMP     = "stomp"
	AMQP      = "amqp"
	WebSocket = "ws"
)

// Limits are the edge's settings. A zero field means its default.
type Limits = session.Limits

// Config describes a gateway.
type Config struct {
	Leader      link.Leader
	Name, Seat  string       // see link.Hello
	STOMP, AMQP net.Listener // either may be nil; the gateway closes them
	Limits      Limits
	// Origins are the web pages, besides the gateway's own, that may open a WebSocket: "https://*.example.com".
	Origins []string
	// Failover, if set, is that of amqp.Options.
	Failover func() (own string, others []string)
	Dialect  dialect.Dialect
	// Gate checks logins, and is given the cluster's users. Nil stands for a new one.
	Gate *access.Gate
	Log  *slog.Logger
}

// Gateway serves clients until it is stopped.
type Gateway struct {
	config      Config
	edge        *session.Edge
	stomp, amqp func(*session.Conn) session.Protocol
	listeners   []net.Listener
	accepting   sync.WaitGroup
}

// Start serves the listeners, and attaches to the leader in the background.
func Start(config Config) *Gateway {
	config.Log = cmp.Or(config.Log, slog.Default())
	g := &Gateway{config: config,
		stomp: stomp.Options{Dialect: config.Dialect}.New, amqp: amqp.Options{Dialect: config.Dialect, Failover: config.Failover}.New}
	g.edge = session.Start(session.Config{
		Leader: config.Leader, Name: config.Name, Seat: config.Seat, Limits: config.Limits, Gate: config.Gate, Log: config.Log,
	})
	g.Listen(config.STOMP, config.AMQP)
	return g
}

// Listen serves more listeners, like those of the Config. It must come before Stop.
func (g *Gateway) Listen(stompListener, amqpListener net.Listener) {
	g.listen(stompListener, session.Transport{Scheme: STOMP}, g.stomp)
	g.listen(amqpListener, session.Transport{Scheme: AMQP}, g.amqp)
}

// ListenForCollector serves STOMP to this process's own collector, and to nobody else.
func (g *Gateway) ListenForCollector(listener net.Listener) {
	g.listen(listener, session.Transport{Scheme: "vm", OnlyCollector: true}, stomp.Options{}.New)
}

// AdviseFailedLogin has the broker publish an advisory, if it can be reached.
func (g *Gateway) AdviseFailedLogin(failure access.Failure) { g.edge.AdviseFailedLogin(failure) }

func (g *Gateway) listen(listener net.Listener, via session.Transport, start func(*session.Conn) session.Protocol) {
	if listener == nil {
		return
	}
	g.listeners = append(g.listeners, listener)
	g.accepting.Go(func() {
		Accept(listener, g.config.Log, func(socket net.Conn) { g.edge.Serve(socket, via, start) })
	})
}

// Accept serves each client of a listener on a goroutine of its own, until the listener is closed.
func Accept(listener net.Listener, log *slog.Logger, serve func(net.Conn)) {
	listener = descriptors.Guard(listener, descriptors.Messaging, log)
	for {
		switch socket, err := listener.Accept(); {
		case err == nil:
			go serve(socket)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			log.Warn("cannot accept a client", "listener", listener.Addr(), "reason", err)
			time.Sleep(acceptPause)
		}
	}
}

// WebSocket returns the handler that serves both protocols over WebSocket.
func (g *Gateway) WebSocket() http.Handler {
	return websocket.Handler(func(socket net.Conn, protocol string) {
		start := g.stomp
		if protocol == websocket.AMQP {
			start = g.amqp
		}
		g.edge.Serve(socket, session.Transport{Scheme: WebSocket, WebSocket: true}, start)
	}, g.config.Origins...)
}

// Ready returns nil, or why clients cannot be served now.
func (g *Gateway) Ready() error { return g.edge.Ready() }

// Stop closes the listeners, tells the clients, and hands the leader all that they have sent.
func (g *Gateway) Stop(ctx context.Context) error {
	for _, listener := range g.listeners {
		_ = listener.Close() // it can only be closed already
	}
	g.accepting.Wait()
	return g.edge.Stop(ctx)
}
