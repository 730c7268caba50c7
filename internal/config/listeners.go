package config

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/sluicemq/sluice/gateway"
)

// off is the address of an optional listener that the user does not want.
const off = "off"

// protocolSettings returns a setting for the address of each client protocol.
func protocolSettings() (settings []setting) {
	for _, p := range gateway.Protocols {
		s := setting{key: p.Name, commands: edges, fallback: fmt.Sprint(":", p.Port)}
		s.usage = "listen for " + p.Title + " on `ADDR`; without a host, on that of --stomp"
		switch {
		case p.Name == gateway.STOMP:
			s.fallback = DefaultSTOMP
			s.usage = "listen for STOMP on `ADDR`; port 0 picks a free one"
		case p.Optional:
			s.fallback = "" // It depends on the other ports: see optionalListener.
			s.usage += fmt.Sprintf("; or %s (default: %d, if that is free and no other port is moved)", off, p.Port)
		}
		s.set = func(c *Config, values []string) error {
			if p.Optional && values[0] == off {
				c.Clients[p.Name] = nil
				return nil
			}
			listener, err := parseListener(values[0])
			c.Clients[p.Name] = &listener
			return err
		}
		settings = append(settings, s)
	}
	return settings
}

// deriveListeners adds the optional listeners that the user has not mentioned, and gives each listener a host.
func (c *Config) deriveListeners() {
	for _, p := range gateway.Protocols {
		if _, mentioned := c.Clients[p.Name]; !mentioned {
			c.Clients[p.Name] = c.optionalListener(p.Port)
		}
	}
	host := cmp.Or(c.Clients[gateway.STOMP].Host, defaultHost)
	all := []*Listener{&c.HTTP, c.Cluster}
	for _, l := range c.Clients {
		all = append(all, l)
	}
	for _, l := range all {
		if l != nil {
			l.Host = cmp.Or(l.Host, host)
		}
	}
}

// optionalListener returns the default for an optional protocol, which is nil if it is to stay off. A user who has
// moved a port is making room for another broker, which may be down just now and will want this standard port too.
func (c *Config) optionalListener(standard uint16) *Listener {
	if c.Clients[gateway.STOMP].Port == 0 {
		return &Listener{Optional: true}
	}
	for _, p := range gateway.Protocols {
		if !p.Optional && c.Clients[p.Name].Port != p.Port {
			return nil
		}
	}
	if ":"+strconv.Itoa(int(c.HTTP.Port)) != defaultHTTP {
		return nil
	}
	return &Listener{Port: standard, Optional: true}
}
