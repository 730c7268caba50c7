// Package passthrough spreads whole client connections over the nodes that are fit to take them. It reads
// nothing of what they carry, so a connection lasts only as long as its node.
package passthrough

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/proxied"
	"github.com/sluicemq/sluice/internal/access"
)

// lastWords is how long a client may go on sending after its node has closed.
const lastWords = 2 * time.Second

const handshakePatience = 30 * time.Second

// Cluster is where connections go.
type Cluster interface {
	// Members lists the nodes, and says what is wrong with the cluster, if anything is.
	Members() (members []Member, problem string)
	// Tunnel connects to one of package gateway's services at a member.
	Tunnel(ctx context.Context, member, service string) (net.Conn, error)
}

// Member is a node of the cluster.
type Member struct {
	ID                  string
	Up, Ready, Draining bool
}

// Config describes a passthrough gateway.
type Config struct {
	Cluster Cluster
	// Listeners are keyed by the names of gateway.Protocols. Run closes them.
	Listeners map[string]net.Listener
	// LeastConnections sends a client to the node that has the fewest from here, instead of to each in turn.
	LeastConnections bool
	// Admits returns nil, or why no client may pass now. A node cannot know that this gateway is off loopback.
	Admits func() error
	Log    *slog.Logger
}

// Gateway forwards connections.
type Gateway struct {
	config   Config
	balancer balancer
}

// New returns a gateway. Run must follow.
func New(config Config) *Gateway {
	config.Log = cmp.Or(config.Log, slog.Default())
	return &Gateway{config: config, balancer: balancer{
		cluster: config.Cluster, leastConnections: config.LeastConnections, nodes: map[string]*node{},
	}}
}

// Run serves until ctx ends, and then closes every connection.
func (g *Gateway) Run(ctx context.Context) error {
	var accepting sync.WaitGroup
	for service, listener := range g.config.Listeners {
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		accepting.Go(func() {
			gateway.Accept(listener, g.config.Log, func(client net.Conn) { g.forward(ctx, client, service) })
		})
	}
	g.balancer.watch(ctx)
	accepting.Wait()
	return nil
}

// Ready returns nil, or why no node can take a client.
func (g *Gateway) Ready() error {
	_, err := g.balancer.candidates()
	return err
}

func (g *Gateway) forward(ctx context.Context, client net.Conn, service string) {
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	certified, err := shakeHands(ctx, client)
	var tunnel *tunnel
	if err == nil {
		tunnel, err = g.open(ctx, service, client.RemoteAddr(), client.LocalAddr(), certified)
	}
	if err != nil {
		g.config.Log.Debug("turned a client away", "client", client.RemoteAddr(), "reason", err) // The readiness check gives the same reason.
		return
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if _, err := io.Copy(tunnel, client); err != nil || proxied.CloseWrite(tunnel.Conn) != nil {
			// Not at once: if it is the node that has closed, its last words are still to be read.
			_ = tunnel.SetReadDeadline(time.Now().Add(lastWords))
			_, _ = io.Copy(io.Discard, client) // Closing with input unread would reset the connection.
		}
	}()
	_, _ = io.Copy(client, tunnel) // However it ends, the client sees the end.
	_ = tunnel.Close()
	_ = proxied.CloseWrite(client)
	select {
	case <-sent:
	case <-time.After(lastWords):
	}
}

// shakeHands returns the name in the certificate of a client that speaks TLS.
func shakeHands(ctx context.Context, client net.Conn) (certified string, err error) {
	secure, ok := client.(*tls.Conn)
	if !ok {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, handshakePatience)
	defer cancel()
	err = secure.HandshakeContext(ctx)
	return access.CertifiedName(new(secure.ConnectionState())), err
}

// open connects to the next node that will have the client.
func (g *Gateway) open(ctx context.Context, service string, client, server net.Addr, certified string) (*tunnel, error) {
	if err := g.config.Admits(); err != nil {
		return nil, err
	}
	candidates, err := g.balancer.candidates()
	for len(candidates) > 0 {
		var t *tunnel
		t, candidates = g.balancer.choose(candidates)
		conn, failure := g.config.Cluster.Tunnel(ctx, t.member, service)
		if failure == nil {
			t.connect(conn)
			failure = proxied.Introduce(t, client, server, certified)
			if failure == nil {
				return t, nil
			}
		}
		err = errors.Join(err, failure, t.Close())
	}
	return nil, err
}

// WebSocket returns the handler that forwards a WebSocket, from its opening request on.
func (g *Gateway) WebSocket() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		client, _ := net.ResolveTCPAddr("tcp", request.RemoteAddr) // The server made the text from a TCP address.
		server, _ := request.Context().Value(http.LocalAddrContextKey).(net.Addr)
		dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
			t, err := g.open(ctx, gateway.WebSocket, client, server, access.CertifiedName(request.TLS))
			if err != nil {
				return nil, err
			}
			return t, nil
		}
		proxy := httputil.ReverseProxy{
			// The Host header stays, since the node compares the page's origin with it.
			Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "node" },
			Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true},
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
				http.Error(w, fmt.Sprint("no node took the connection: ", err), http.StatusServiceUnavailable)
			},
		}
		proxy.ServeHTTP(w, request)
	})
}
