package cluster

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/sluicemq/sluice/engine/internal/wire"
)

// A tunnel is a stream on the cluster port that the node hands to its edge as if a client had connected.
// So what a passthrough gateway forwards is authenticated and encrypted like the rest.
func forTunnel(service string) wire.Purpose { return wire.Purpose("tunnel/" + service) }

// Tunnel opens a connection to a service of a node, given by its id.
func (c *Client) Tunnel(ctx context.Context, node, service string) (net.Conn, error) {
	return c.watcher.dialNode(ctx, node, forTunnel(service))
}

func (w *watcher) dialNode(ctx context.Context, node string, purpose wire.Purpose) (net.Conn, error) {
	address := w.view().locate(node)
	if address == "" {
		return nil, fmt.Errorf("the address of node %s is not known yet", node)
	}
	return w.dial(ctx, address, purpose)
}

// Tunnels returns the listener at which the tunnels to a service arrive. It must be called before Run.
func (n *Node) Tunnels(service string) net.Listener {
	l := newTunnels()
	n.server.Handlers[forTunnel(service)] = l.serve
	return l
}

type tunnels struct {
	arrivals chan net.Conn
	open     context.Context
	close    context.CancelFunc
}

func newTunnels() *tunnels {
	l := &tunnels{arrivals: make(chan net.Conn)}
	l.open, l.close = context.WithCancel(context.Background())
	return l
}

func (l *tunnels) serve(ctx context.Context, conn net.Conn, _ wire.Greeting) {
	closed := make(chan struct{})
	select {
	case l.arrivals <- tunnel{conn, sync.OnceFunc(func() { close(closed) })}:
	case <-l.open.Done():
		return
	case <-ctx.Done():
		return
	}
	select {
	case <-closed:
	case <-ctx.Done():
	}
}

func (l *tunnels) Accept() (net.Conn, error) {
	select {
	case conn := <-l.arrivals:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *tunnels) Close() error {
	l.close()
	return nil
}

func (*tunnels) Addr() net.Addr { return &net.TCPAddr{} }

type tunnel struct {
	net.Conn
	release func()
}

func (t tunnel) Close() error {
	defer t.release()
	return t.Conn.Close()
}

// CloseWrite works on both TCP and TLS.
func (t tunnel) CloseWrite() error { return t.Conn.(interface{ CloseWrite() error }).CloseWrite() }
