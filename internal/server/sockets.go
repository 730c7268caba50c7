package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"syscall"

	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/proxied"
	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/nonblock"
)

// These are the settings of the two listeners that are not among gateway.Protocols.
const (
	httpKey    = gateway.HTTP
	clusterKey = "cluster"
)

var (
	errNoSecret = errors.New("anyone who reached it could read and change all data: give every node and gateway the same --cluster-secret, or listen on a loopback address")
	errInUse    = errors.New("the port is in use: stop what holds it, or choose another (0 picks a free one)")
)

// shapesListeners reports whether a setting is used up in opening the listeners.
func shapesListeners(key string) bool {
	return key == httpKey || key == clusterKey || key == "proxy-protocol" ||
		slices.ContainsFunc(gateway.Protocols, func(p gateway.Protocol) bool { return p.Name == key })
}

// sockets owns a process's listeners until the parts that serve them take over.
type sockets struct {
	kind   config.Command
	config *config.Config
	log    *slog.Logger
	ports  []*port
	// plainHTTP is the listener for HTTP, or nil if that has TLS.
	plainHTTP *gateway.HTTPListener

	tls         *certs.Server // It is nil without TLS.
	offLoopback error         // Unless it is nil, it says why clients must not be listened for off loopback.
}

// port is one listener with its setting.
type port struct {
	key      string
	address  config.Listener
	listener net.Listener // It is nil for an optional port that could not be had.
	reserved io.Closer    // It holds the address while the port is suspended.
}

func newSockets(kind config.Command, c *config.Config, log *slog.Logger) *sockets {
	s := &sockets{kind: kind, config: c, log: log}
	add := func(key string, address *config.Listener) {
		if address != nil && kind.Uses(key) {
			s.ports = append(s.ports, &port{key: key, address: *address})
		}
	}
	for _, protocol := range gateway.Protocols {
		add(protocol.Name, c.Clients[protocol.Name])
	}
	add(httpKey, &c.HTTP)
	add(clusterKey, c.Cluster)
	return s
}

// listen opens every port. The optional ones come last, so that they never take an address from another.
func (s *sockets) listen() error {
	for _, optional := range []bool{false, true} {
		for _, p := range s.ports {
			if p.address.Optional != optional {
				continue
			}
			if err := s.open(p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sockets) open(p *port) error {
	exposed := s.offLoopback
	if p.key == clusterKey {
		exposed = errNoSecret
		if s.config.Secret != "" {
			exposed = nil
		}
	}
	listener, err := bind(p.address.String(), exposed)
	if err != nil {
		return s.failed(p, err)
	}
	if p.key != clusterKey && s.kind.Uses("proxy-protocol") {
		listener = proxied.From(listener, s.config.Proxies)
	}
	if p.key != clusterKey && s.tls != nil {
		// Health checks have no certificate, so HTTP asks for one route by route.
		listener = tls.NewListener(listener, s.tls.Config(s.config.RequireClientCert && p.key != httpKey))
	} else if p.key == httpKey {
		s.plainHTTP = &gateway.HTTPListener{Listener: listener}
		listener = s.plainHTTP
	}
	p.listener = listener
	return nil
}

// failed returns the error for a port that cannot be had. The process goes on without an optional one.
func (s *sockets) failed(p *port, reason error) error {
	err := fmt.Errorf("--%s %s: %w", p.key, p.address, reason)
	if !p.address.Optional {
		return err
	}
	s.log.Warn("going on without a listener", "reason", err)
	return nil
}

// bind listens, but off loopback fails with exposed, unless that is nil. It binds the very address that it
// checked, so a name cannot resolve to another in between.
func bind(address string, exposed error) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if exposed != nil && !resolved.IP.IsLoopback() {
		return nil, exposed
	}
	listener, err := net.Listen("tcp", resolved.String())
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, errInUse
	} else if err != nil {
		return nil, err
	}
	return nonblock.Listener(listener), nil
}

// listener returns the one that a setting names, or nil.
func (s *sockets) listener(key string) net.Listener {
	for _, p := range s.ports {
		if p.key == key {
			return p.listener
		}
	}
	return nil
}

// clients returns the listeners for messaging, by the name of their protocol.
func (s *sockets) clients() map[string]net.Listener {
	listeners := map[string]net.Listener{}
	for _, protocol := range gateway.Protocols {
		if listener := s.listener(protocol.Name); listener != nil {
			listeners[protocol.Name] = listener
		}
	}
	return listeners
}

// numbers returns the port of each listener, by its setting.
func (s *sockets) numbers() map[string]int {
	numbers := map[string]int{}
	for _, p := range s.ports {
		if p.listener != nil {
			numbers[p.key] = p.listener.Addr().(*net.TCPAddr).Port
		}
	}
	return numbers
}

// exposed names a listener for clients that is off loopback, if there is one.
func (s *sockets) exposed() string {
	for _, p := range s.ports {
		if p.key != clusterKey && p.listener != nil && !isLoopback(p.listener) {
			return fmt.Sprintf("--%s %s", p.key, p.address)
		}
	}
	return ""
}

func isLoopback(listener net.Listener) bool { return listener.Addr().(*net.TCPAddr).IP.IsLoopback() }

// summary gives the addresses of the listeners.
func (s *sockets) summary() Summary {
	url := func(key, scheme, tlsScheme string) string {
		if s.tls != nil {
			scheme = tlsScheme
		}
		return scheme + "://" + s.listener(key).Addr().String()
	}
	summary := Summary{HTTPURL: url(httpKey, "http", "https")}
	if cluster := s.listener(clusterKey); cluster != nil {
		summary.Cluster = cluster.Addr().String()
	}
	if len(s.clients()) == 0 {
		return summary
	}
	summary.WebSocketURL = url(httpKey, "ws", "wss") + "/ws"
	for _, protocol := range gateway.Protocols {
		e := Endpoint{Protocol: protocol}
		if s.listener(protocol.Name) != nil {
			e.URL = url(protocol.Name, protocol.Scheme, protocol.TLSScheme)
		} else if address := s.config.Clients[protocol.Name]; address != nil {
			e.Off = fmt.Sprintf("port %d is in use", address.Port)
		}
		summary.Clients = append(summary.Clients, e)
	}
	return summary
}

// suspend stops listening for all but HTTP, since many clients try the next address of a failover list only if
// the connection itself is refused. The ports stay bound, so that none is handed out as a free one.
func (s *sockets) suspend() error {
	for _, p := range s.ports {
		if p.key == httpKey || p.listener == nil {
			continue
		}
		address := p.listener.Addr().(*net.TCPAddr)
		p.address.Host, p.address.Port = address.IP.String(), uint16(address.Port)
		_ = p.listener.Close() // Nothing has used it.
		var err error
		p.reserved, err = reserve(address)
		if err != nil {
			return fmt.Errorf("--%s %s: %w", p.key, address, err)
		}
	}
	return nil
}

// resume listens again at the suspended addresses.
func (s *sockets) resume() (err error) {
	for _, p := range s.ports {
		if p.reserved != nil {
			_ = p.reserved.Close() // This comes first, since only Linux lets a listener share the address.
			p.reserved = nil
			p.listener = nil
			err = errors.Join(err, s.open(p))
		}
	}
	return err
}

// reserve binds a socket that does not listen.
func reserve(address *net.TCPAddr) (io.Closer, error) {
	family, at := syscall.AF_INET6, syscall.Sockaddr(&syscall.SockaddrInet6{Port: address.Port, Addr: [16]byte(address.IP.To16())})
	if ip := address.IP.To4(); ip != nil {
		family, at = syscall.AF_INET, &syscall.SockaddrInet4{Port: address.Port, Addr: [4]byte(ip)}
	}
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), address.String()), errors.Join(syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1), syscall.Bind(fd, at))
}
