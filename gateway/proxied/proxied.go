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
	return proxiedListener{listener, false, func(source net.Addr) bool {
		address, isTCP := source.(*net.TCPAddr)
		return isTCP && slices.ContainsFunc(proxies, func(p netip.Prefix) bool { return p.Contains(address.AddrPort().Addr().Unmap()) })
	}}
}

// Trusted is From for a listener that only our own gateways can reach. It also believes whom they have certified.
func Trusted(listener net.Listener) net.Listener {
	return proxiedListener{listener, true, func(net.Addr) bool { return true }}
}

type proxiedListener struct {
	net.Listener
	trusted bool
	isProxy func(net.Addr) bool
}

func (l proxiedListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil || !l.isProxy(socket.RemoteAddr()) {
		return socket, err
	}
	// The header is optional, so that tools on the proxy's own machine still work.
	return conn{proxyproto.NewConn(socket, proxyproto.WithPolicy(proxyproto.USE)), l.trusted}, nil
}

type conn struct {
	*proxyproto.Conn
	trusted bool
}

// certifiedField is where a header has the name in the client's certificate.
const certifiedField = proxyproto.PP2_TYPE_MIN_CUSTOM

// Certified returns the name in the certificate that the client showed to the gateway, or "".
func (c conn) Certified() string {
	if header := c.ProxyHeader(); header != nil && c.trusted {
		if fields, _ := header.TLVs(); len(fields) == 1 && fields[0].Type == certifiedField {
			return string(fields[0].Value)
		}
	}
	return ""
}

// Proxied reports whether the connection began with a header.
func (c conn) Proxied() bool { return c.ProxyHeader() != nil }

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
func Introduce(to net.Conn, client, server net.Addr, certified string) error {
	header := proxyproto.HeaderProxyFromAddrs(2, client, server)
	if err := header.SetTLVs([]proxyproto.TLV{{Type: certifiedField, Value: []byte(certified)}}); err != nil {
		return err
	}
	_, err := header.WriteTo(to)
	return err
}
