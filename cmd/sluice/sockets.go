package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"

	"github.com/sluicemq/sluice/gateway/proxied"
	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/nonblock"
)

var errNoSecret = errors.New("anyone who reached it could read and change all data: give every node and gateway the same --cluster-secret, or listen on a loopback address")

// sockets is a process's listeners. Those that it lacks are nil.
type sockets struct {
	stomp, amqp, http, cluster net.Listener

	tls         *certs.Server // nil without TLS
	offLoopback error         // why clients must not be listened for off loopback, or nil
}

// scheme is that of a protocol, with the ending that it has over TLS.
func (s *sockets) scheme(plain, ending string) string {
	if s.tls == nil {
		return plain
	}
	return plain + ending
}

func (s *sockets) httpURL() string { return s.scheme("http", "s") + "://" + s.http.Addr().String() }

// port is one of a process's listeners, with its setting.
type port struct {
	key     string
	address *config.Listener
	socket  *net.Listener
}

// ports lists those that a command has.
func (s *sockets) ports(kind config.Command, c *config.Config) []port {
	all := []port{{"stomp", &c.STOMP, &s.stomp}, {"amqp", &c.AMQP, &s.amqp}, {"http", &c.HTTP, &s.http}, {"cluster", c.Cluster, &s.cluster}}
	return slices.DeleteFunc(all, func(p port) bool { return p.address == nil || !kind.Uses(p.key) })
}

func (s *sockets) listen(kind config.Command, c *config.Config) error {
	for _, port := range s.ports(kind, c) {
		if err := s.open(port, kind, c); err != nil {
			return err
		}
	}
	return nil
}

func (s *sockets) open(p port, kind config.Command, c *config.Config) (err error) {
	exposed := s.offLoopback
	if p.key == "cluster" {
		exposed = errNoSecret
		if c.Secret != "" {
			exposed = nil
		}
	}
	*p.socket, err = bind(p.address.String(), exposed)
	if err != nil {
		return fmt.Errorf("--%s %s: %w", p.key, p.address, err)
	}
	if p.key != "cluster" && kind.Uses("proxy-protocol") {
		*p.socket = proxied.From(*p.socket, c.Proxies)
	}
	if p.key != "cluster" && s.tls != nil {
		// Health checks have no certificate, so HTTP asks for one route by route.
		*p.socket = tls.NewListener(*p.socket, s.tls.Config(c.RequireClientCert && p.key != "http"))
	}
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
		return nil, errors.New("the port is in use: stop what holds it, or choose another (0 picks a free one)")
	}
	return nonblock.Listener(listener), err
}
