package gateway

import (
	"github.com/sluicemq/sluice/gateway/amqp"
	"github.com/sluicemq/sluice/gateway/openwire"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp"
	"github.com/sluicemq/sluice/gateway/websocket"
)

// These are the names of the services by which clients come.
const (
	STOMP     = websocket.STOMP
	AMQP      = websocket.AMQP
	OpenWire  = "openwire"
	WebSocket = "ws"
	HTTP      = "http"
)

// Protocol is one that clients speak on a port of its own.
type Protocol struct {
	Name              string // It names the setting, the tunnel from a passthrough gateway, and the listener in logs.
	Title             string // It is the name that people know.
	Scheme, TLSScheme string // They begin the clients' URLs.
	Port              uint16 // It is the standard port.
	// Optional marks a protocol that a process does without, unless the user names its address or its port is to be had.
	Optional bool

	// starter returns the function that begins the protocol on each connection.
	starter func(Config) starter
}

type starter = func(*session.Conn) session.Protocol

// Protocols is the one list of them. The settings, the listeners, the tunnels and the start-up banner all follow from it.
var Protocols = []Protocol{
	{Name: STOMP, Title: "STOMP", Scheme: "stomp", TLSScheme: "stomp+ssl", Port: 61613,
		starter: func(c Config) starter { return stomp.Options{Dialect: c.Dialect}.New }},
	{Name: AMQP, Title: "AMQP", Scheme: "amqp", TLSScheme: "amqps", Port: 5672,
		starter: func(c Config) starter { return amqp.Options{Dialect: c.Dialect, Failover: c.failover(AMQP)}.New }},
	{Name: OpenWire, Title: "OpenWire", Scheme: "tcp", TLSScheme: "ssl", Port: 61616, Optional: true,
		starter: func(c Config) starter { return openwire.Options{Dialect: c.Dialect}.New }},
}

// failover is c.Failover for one protocol.
func (c Config) failover(protocol string) func() (own string, others []string) {
	if c.Failover == nil {
		return nil
	}
	return func() (string, []string) { return c.Failover(protocol) }
}
