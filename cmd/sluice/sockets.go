package main

import (
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/sluicemq/sluice/internal/config"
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
		if *want.socket, err = listenOnLoopback(want.address.String()); err != nil {
			return sockets{}, fmt.Errorf("--%s %s: %w", want.key, want.address, err)
		}
	}
	return s, nil
}

// listenOnLoopback binds the very address that it checked, so a name cannot resolve to another in between.
func listenOnLoopback(address string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if !resolved.IP.IsLoopback() {
		return nil, errors.New("no users are configured, so anyone who reached it could log in: listen on a loopback address such as 127.0.0.1")
	}
	listener, err := net.Listen("tcp", resolved.String())
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, errors.New("the port is in use: stop what holds it, or choose another (0 picks a free one)")
	}
	return listener, err
}
