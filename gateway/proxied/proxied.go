// Package proxied lets a listener learn its clients' addresses from a proxy, by version 1 or 2 of the PROXY
// protocol. A header is believed only from a source that is named as a proxy: from any other it is left in
// the stream, where it is a protocol error.
package proxied

import (
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/pires/go-proxyproto"
)

// From returns a listener on which connections from the proxies may begin with a header.
func From(listener net.Listener, proxies []netip.Prefix) net.Listener {
	return proxiedListener{listener, func(source net.Addr) bool {
		address, isTCP := source.(*net.TCPAddr)
		return isTCP && slices.ContainsFunc(proxies, func(p netip.Prefix) bool { return p.Contains(address.AddrPort().Addr().Unmap()) })
	}}
}

// Trusted is From for a listener that only proxies can reach.
func Trusted(listener net.Listener) net.Listener {
	return proxiedListener{listener, func(net.Addr) bool { return true }}
}

type proxiedListener struct {
	net.Listener
	isProxy func(net.Addr) bool
}

func (l proxiedListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil || !l.isProxy(socket.RemoteAddr()) {
		return socket, err
	}
	// The header is optional, so that tools on the proxy's own machine still work.
	return conn{proxyproto.NewConn(socket, proxyproto.WithPolicy(proxyproto.USE))}, nil
}

type conn struct{ *proxyproto.Conn }

// CloseWrite lets the edge end a connection without losing its last words.
func (c conn) CloseWrite() error { return CloseWrite(c.Raw()) }

// CloseWrite shuts the writing half of a connection, if it has halves.
func CloseWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Introduce writes the header that tells a listener of this package who the client is.
func Introduce(to net.Conn, client, server net.Addr) error {
	_, err := proxyproto.HeaderProxyFromAddrs(2, client, server).WriteTo(to)
	return err
}
