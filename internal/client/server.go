package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/sluicemq/sluice/internal/failover"
)

// Protocol is what a server speaks.
type Protocol string

// The protocols.
const (
	STOMP    Protocol = "STOMP"
	AMQP     Protocol = "AMQP"
	OpenWire Protocol = "OpenWire"
)

type scheme struct {
	protocol          Protocol
	port              string
	secure, webSocket bool
}

var schemes = map[string]scheme{
	"stomp": {STOMP, "61613", false, false}, "stomp+ssl": {STOMP, "61614", true, false},
	"amqp": {AMQP, "5672", false, false}, "amqps": {AMQP, "5671", true, false},
	"tcp": {OpenWire, "61616", false, false}, "ssl": {OpenWire, "61617", true, false},
	"ws": {STOMP, "80", false, true}, "wss": {STOMP, "443", true, true},
	"amqp+ws": {AMQP, "80", false, true}, "amqp+wss": {AMQP, "443", true, true},
}

// Login says who the client is. A user or a password in a URL takes the place of the one here.
type Login struct {
	User, Password string
	TLS            *tls.Config
}

// Server is a broker's listener, and how to log in there.
type Server struct {
	Login
	Protocol    Protocol
	URL         *url.URL
	VirtualHost string // It is the URL's path, except for a WebSocket.

	scheme scheme
}

// ErrURL is why ParseServers refuses a URL. It does not repeat the URL, which may hold a password.
var ErrURL = errors.New("a server is a URL such as stomp://[user:password@]host:port, with punctuation in the password percent-encoded. " +
	"The schemes are stomp, stomp+ssl, amqp and amqps, for OpenWire tcp and ssl, and for a WebSocket ws, wss, amqp+ws and amqp+wss")

// ParseServers reads a URL, or a failover list of them.
func ParseServers(list string, login Login) ([]Server, error) {
	return failover.Parse([]string{list}, func(text string) (Server, error) {
		u, err := url.Parse(text)
		if err != nil || schemes[u.Scheme].protocol == "" || u.Hostname() == "" {
			return Server{}, ErrURL
		}
		s := Server{Login: login, Protocol: schemes[u.Scheme].protocol, URL: u, scheme: schemes[u.Scheme]}
		if password, given := u.User.Password(); u.User != nil {
			s.User = u.User.Username()
			if given {
				s.Password = password
			}
		}
		if !s.scheme.webSocket {
			s.VirtualHost = strings.TrimPrefix(u.Path, "/")
		}
		return s, nil
	})
}

// String is the URL without its password.
func (s Server) String() string { return s.URL.Redacted() }

// Address is the host and port to connect to.
func (s Server) Address() string {
	return net.JoinHostPort(s.URL.Hostname(), cmp.Or(s.URL.Port(), s.scheme.port))
}

// Secure reports whether the connection uses TLS.
func (s Server) Secure() bool { return s.scheme.secure }

// HasCertificate reports whether the client will offer a certificate.
func (s Server) HasCertificate() bool {
	return s.Secure() && s.TLS != nil && (len(s.TLS.Certificates) > 0 || s.TLS.GetClientCertificate != nil)
}

// Host is the name by which a client asks for the broker when it logs in.
func (s Server) Host() string { return cmp.Or(s.VirtualHost, s.URL.Hostname()) }

// Connect returns the stream on which to speak the protocol. The stream outlasts ctx.
func (s Server) Connect(ctx context.Context) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Address())
	if err != nil {
		return nil, err
	}
	if s.scheme.secure {
		config := cmp.Or(s.TLS, new(tls.Config)).Clone()
		config.ServerName = s.URL.Hostname()
		secured := tls.Client(conn, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = conn.Close()
			return nil, fmt.Errorf("the TLS handshake failed: %w", err)
		}
		conn = secured
	}
	if s.scheme.webSocket {
		return upgrade(ctx, conn, s)
	}
	return conn, nil
}
