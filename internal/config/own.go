package config

import (
	"net"

	"github.com/sluicemq/sluice/gateway"
)

// OwnSTOMP is the URL at which a client finds a server that has the same settings.
func (c *Config) OwnSTOMP() string {
	at, scheme := *c.Clients[gateway.STOMP], "stomp://"
	if net.ParseIP(at.Host).IsUnspecified() {
		at.Host = "localhost"
	}
	if c.TLS.Cert != "" {
		scheme = "stomp+ssl://"
	}
	return scheme + at.String()
}
