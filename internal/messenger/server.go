package messenger

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/internal/failover"
)

// Protocol is what a server speaks.
type Protocol string

// The protocols.
const (
	STOMP Protocol = "STOMP"
	AMQP  Protocol = "AMQP"
)

type scheme struct {
	protocol          Protocol
	port              string
	secure, webSocket bool
}

var schemes = map[string]scheme{
	"stomp": {STOMP, "61613", false, false}, "stomp+ssl": {STOMP, "61612", true, false},
	"amqp": {AMQP, "5672", false, false}, "amqps": {AMQP, "5671", true, false},
	"ws": {STOMP, "80", false, true}, "wss": {STOMP, "443", true, true},
	"amqp+ws": {AMQP, "80", false, true}, "amqp+wss": {AMQP, "443", true, true},
}

// Login is used unless a URL has its own.
type Login struct {
	User, Password string
	TLS            *tls.Config
}

// Server is a broker's listener, and how to log in there.
type Server struct {
	Login
	Protocol    Protocol
	VirtualHost string // the URL's path, except for a WebSocket

	url    *url.URL
	scheme scheme
}

// ParseServers reads a list of URLs.
func ParseServers(list string, login Login) ([]Server, error) {
	return failover.Parse([]string{list}, func(text string) (Server, error) {
		u, err := url.Parse(text)
		if err != nil || schemes[u.Scheme].protocol == "" || u.Hostname() == "" {
			return Server{}, errors.New("a server is a URL such as stomp://host:61613, with one of stomp, stomp+ssl, amqp and amqps, or for a WebSocket ws, wss, amqp+ws and amqp+wss")
		}
		s := Server{Login: login, Protocol: schemes[u.Scheme].protocol, url: u, scheme: schemes[u.Scheme]}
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
func (s Server) String() string { return s.url.Redacted() }

// Host is the name by which a client asks for the broker when it logs in.
func (s Server) Host() string { return cmp.Or(s.VirtualHost, s.url.Hostname()) }

// Mechanism is the SASL mechanism that suits the login.
func (s Server) Mechanism() string {
	switch {
	case s.User != "":
		return "PLAIN"
	case s.TLS != nil && (len(s.TLS.Certificates) > 0 || s.TLS.GetClientCertificate != nil):
		return "EXTERNAL"
	}
	return "ANONYMOUS"
}

// ConnectFrame logs in over STOMP, with any further headers as names and values in turn.
func (s Server) ConnectFrame(headers ...string) *frame.Frame {
	headers = append(headers, "accept-version", "1.1,1.2", "host", s.Host())
	if s.User != "" {
		headers = append(headers, "login", s.User, "passcode", s.Password)
	}
	return frame.New(frame.Connect, headers...)
}

// Connect returns the stream on which to speak the protocol. Only the connecting is bound by ctx.
func (s Server) Connect(ctx context.Context) (net.Conn, error) {
	connect := (&net.Dialer{}).DialContext
	if s.scheme.secure {
		connect = (&tls.Dialer{Config: s.TLS}).DialContext
	}
	conn, err := connect(ctx, "tcp", net.JoinHostPort(s.url.Hostname(), cmp.Or(s.url.Port(), s.scheme.port)))
	if err != nil {
		return nil, fmt.Errorf("%w: start the broker, or name another with --server", err)
	} else if s.scheme.webSocket {
		return upgrade(ctx, conn, s)
	}
	return conn, nil
}
