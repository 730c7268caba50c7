// Package gateway is the broker's edge as a whole: it accepts STOMP, AMQP, OpenWire and WebSocket clients and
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

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp"
	"github.com/sluicemq/sluice/gateway/websocket"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/descriptors"
)

// acceptPause is the wait after a failed accept, which mostly means that the whole machine is short of something.
const acceptPause = 250 * time.Millisecond

// Limits are the edge's settings. A zero field means its default.
type Limits = session.Limits

// Config describes a gateway.
type Config struct {
	Leader     link.Leader
	Name, Seat string // See link.Hello.
	// STOMP and AMQP, unless they are nil, are passed to Listen.
	STOMP, AMQP net.Listener
	// Ports has the number of each port of the process, by the name of its protocol or by HTTP. Clients that come to
	// the wrong one are told the right one.
	Ports  map[string]int
	Limits Limits
	// Origins are the web pages, besides the gateway's own, that may open a WebSocket: "https://*.example.com".
	Origins []string
	// Failover, if set, gives the "host:port" at which this node takes a protocol, and those of all the other nodes.
	Failover func(protocol string) (own string, others []string)
	Dialect  dialect.Dialect
	// Delete removes a queue or a topic for an OpenWire client, on whichever shard it is.
	Delete func(context.Context, message.Address) (messages int64, err error)
	// Gate checks logins, and is given the cluster's users. Nil stands for a new one.
	Gate *access.Gate
	Log  *slog.Logger
}

// Gateway serves clients until it is stopped.
type Gateway struct {
	config    Config
	edge      *session.Edge
	starters  map[string]starter // They are keyed by the names of Protocols.
	listeners []net.Listener
	accepting sync.WaitGroup
}

// Start serves the listeners, and attaches to the leader in the background.
func Start(config Config) *Gateway {
	config.Log = cmp.Or(config.Log, slog.Default())
	g := &Gateway{config: config, starters: map[string]starter{}}
	g.edge = session.Start(session.Config{
		Leader: config.Leader, Name: config.Name, Seat: config.Seat, Limits: config.Limits, Delete: config.Delete, Gate: config.Gate, Log: config.Log,
	})
	services := map[string]session.Service{HTTP: {Port: config.Ports[HTTP]}}
	for _, p := range Protocols {
		g.starters[p.Name] = p.starter(config)
		services[p.Name] = session.Service{Port: config.Ports[p.Name], Start: g.starters[p.Name]}
	}
	g.edge.Refer(services)
	g.Listen(STOMP, config.STOMP)
	g.Listen(AMQP, config.AMQP)
	return g
}

// Listen takes the clients of one of Protocols from a listener, which the gateway closes. It must come before Stop.
func (g *Gateway) Listen(protocol string, listener net.Listener) {
	g.listen(listener, session.Transport{Scheme: protocol}, g.starters[protocol])
}

// ListenForCollector serves STOMP to this process's own collector, and to nobody else.
func (g *Gateway) ListenForCollector(listener net.Listener) {
	g.listen(listener, session.Transport{Scheme: "vm", OnlyCollector: true}, stomp.Options{}.New)
}

// AdviseFailedLogin has the broker publish an advisory, if it can be reached.
func (g *Gateway) AdviseFailedLogin(failure access.Failure) { g.edge.AdviseFailedLogin(failure) }

func (g *Gateway) listen(listener net.Listener, via session.Transport, start starter) {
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

// WebSocket returns the handler that serves STOMP and AMQP over WebSocket.
func (g *Gateway) WebSocket() http.Handler {
	return websocket.Handler(func(socket net.Conn, protocol string) {
		g.edge.Serve(socket, session.Transport{Scheme: WebSocket, WebSocket: true}, g.starters[protocol])
	}, g.config.Origins...)
}

// Ready returns nil, or why clients cannot be served now.
func (g *Gateway) Ready() error { return g.edge.Ready() }

// Stop closes the listeners, tells the clients, and hands the leader all that they have sent.
func (g *Gateway) Stop(ctx context.Context) error {
	for _, listener := range g.listeners {
		_ = listener.Close() // It fails only if it is closed already.
	}
	g.accepting.Wait()
	return g.edge.Stop(ctx)
}
