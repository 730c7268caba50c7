package gateway

import (
	"io"
	"net"
	"slices"
	"sync/atomic"

	"github.com/sluicemq/sluice/gateway/proxied"
	"github.com/sluicemq/sluice/gateway/session"
)

// HTTPListener is a listener for an HTTP server, which has a gateway tell messaging clients that they have come to
// the wrong port. The server itself would answer them with a status line, or wait for one that never comes.
type HTTPListener struct {
	net.Listener
	gateway atomic.Pointer[Gateway]
}

// ReferTo names the gateway. Until it is called, every connection is left to the HTTP server.
func (l *HTTPListener) ReferTo(g *Gateway) { l.gateway.Store(g) }

// Accept implements net.Listener.
func (l *HTTPListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if g := l.gateway.Load(); err == nil && g != nil {
		return &httpConn{wrappedConn: wrappedConn{socket}, edge: g.edge}, nil
	}
	return socket, err
}

// wrappedConn keeps within reach what a socket has besides the methods of net.Conn.
type wrappedConn struct{ net.Conn }

func (c wrappedConn) NetConn() net.Conn { return c.Conn }
func (c wrappedConn) CloseWrite() error { return proxied.CloseWrite(c.Conn) }

// httpConn looks at the first input of a connection.
type httpConn struct {
	wrappedConn
	edge *session.Edge
	seen bool
}

func (c *httpConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if c.seen || n == 0 {
		return n, err
	}
	c.seen = true
	if !session.IsNotHTTP(b[:n]) {
		return n, err
	}
	c.edge.TurnAway(&rereadConn{c.wrappedConn, slices.Clone(b[:n])})
	return 0, io.EOF
}

// rereadConn gives input that has been read from its socket once more.
type rereadConn struct {
	wrappedConn
	unread []byte
}

func (c *rereadConn) Read(b []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(b)
	}
	n := copy(b, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}
