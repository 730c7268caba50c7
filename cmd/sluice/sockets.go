package main

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"

	"github.com/sluicemq/sluice/gateway/proxied"
	"github.com/sluicemq/sluice/internal/config"
)

var (
	errNoUsers  = errors.New("no users are configured, so anyone who reached it could log in: listen on a loopback address such as 127.0.0.1")
	errNoSecret = errors.New("anyone who reached it could read and change all data: give every node and gateway the same --cluster-secret, or listen on a loopback address")
)

// sockets is a process's listeners. Those that it lacks are nil.
type sockets struct {
	stomp, amqp, http, cluster net.Listener
}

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

func listen(kind config.Command, c *config.Config) (s sockets, err error) {
	for _, port := range s.ports(kind, c) {
		if err := port.open(kind, c); err != nil {
			return sockets{}, err
		}
	}
	return s, nil
}

func (p port) open(kind config.Command, c *config.Config) (err error) {
	exposed := errNoUsers
	if p.key == "cluster" {
		exposed = errNoSecret
		if c.Secret != "" {
			exposed = nil
		}
	}
	if *p.socket, err = bind(p.address.String(), exposed); err != nil {
		return fmt.Errorf("--%s %s: %w", p.key, p.address, err)
	}
	if p.key != "cluster" && kind.Uses("proxy-protocol") {
		*p.socket = proxied.From(*p.socket, c.Proxies)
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
	return listener, err
}
