package main

import (
	"errors"
	"fmt"
	"net"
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

func listen(kind config.Command, c *config.Config) (s sockets, err error) {
	for _, want := range []struct {
		key     string
		address *config.Listener
		socket  *net.Listener
	}{
		{"stomp", &c.STOMP, &s.stomp}, {"amqp", &c.AMQP, &s.amqp}, {"http", &c.HTTP, &s.http}, {"cluster", c.Cluster, &s.cluster},
	} {
		if want.address == nil || !kind.Uses(want.key) {
			continue
		}
		exposed := errNoUsers
		if want.key == "cluster" {
			exposed = errNoSecret
			if c.Secret != "" {
				exposed = nil
			}
		}
		if *want.socket, err = bind(want.address.String(), exposed); err != nil {
			return sockets{}, fmt.Errorf("--%s %s: %w", want.key, want.address, err)
		}
		if want.key != "cluster" && kind.Uses("proxy-protocol") {
			*want.socket = proxied.From(*want.socket, c.Proxies)
		}
	}
	return s, nil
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
