package session

import (
	"net"
	"regexp"
	"sync"

	"github.com/sluicemq/sluice/engine/link"
)

// foreignProtocol is one that a client may speak by mistake, known by its first bytes.
type foreignProtocol struct {
	name    string
	opening *regexp.Regexp
	advice  string
}

var foreignProtocols = []foreignProtocol{
	{"AMQP 0-9-1", regexp.MustCompile(`^AMQP(\x00\x00\x09|\x01\x01)`), "use an AMQP 1.0 or a STOMP library"},
	{"AMQP 1.0", regexp.MustCompile(`^AMQP[\x00\x02\x03]\x01\x00\x00`), "connect to the amqp port, or ask for the WebSocket subprotocol amqp"},
	{"STOMP", regexp.MustCompile(`^\s*(CONNECT|STOMP)\r?\n`), "connect to the stomp port, or ask for a STOMP subprotocol of WebSocket"},
	{"MQTT", regexp.MustCompile(`(?s)^\x10.{1,4}\x00(\x04MQTT|\x06MQIsdp)`), "use a STOMP or an AMQP 1.0 library"},
	{"OpenWire", regexp.MustCompile(`(?s)^.{4}\x01ActiveMQ`), "use Qpid JMS with an amqp:// URL"},
	{"TLS", regexp.MustCompile(`^\x16\x03`), "connect without TLS, or give the broker tls-cert and tls-key"},
	{"HTTP", regexp.MustCompile(`^(GET|HEAD|POST|PUT|DELETE|OPTIONS|PRI) [/*]`), "use the http port, which serves the console, the API and WebSocket at /ws"},
}

// longestOpening is enough bytes to tell the protocols apart.
const longestOpening = 16

// turnAwayStranger ends a connection whose first input is that of another protocol.
func (c *Conn) turnAwayStranger(input []byte) {
	for _, p := range foreignProtocols {
		if p.name != c.protocol.Name() && p.opening.Match(input[:min(len(input), longestOpening)]) {
			c.logStranger(p.name, p.advice)
			c.dismiss(link.Errorf(link.Invalid, "the client speaks %s, which this port does not: %s", p.name, p.advice), link.Release)
			return
		}
	}
}

// maxStrangers bounds the mistakes that an edge remembers. Past it, it forgets them all.
const maxStrangers = 1000

// strangers is the mistakes that have been logged. Clients retry, and each would otherwise fill the log.
type strangers struct {
	mu   sync.Mutex
	seen map[[3]string]bool
}

func (s *strangers) isNew(mistake [3]string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen[mistake] {
		return false
	}
	if len(s.seen) >= maxStrangers {
		clear(s.seen)
	}
	put(&s.seen, mistake, true)
	return true
}

func (c *Conn) logStranger(protocol, advice string) {
	host, _, _ := net.SplitHostPort(c.socket.RemoteAddr().String())
	if c.edge.strangers.isNew([3]string{protocol, c.via.Scheme, host}) {
		c.edge.config.Log.Warn("turned away a client that speaks "+protocol+": "+advice, "listener", c.via.Scheme, "client", host)
	}
}

// misdirected is the protocol of a client that has come to another protocol's port. It lasts until the client's
// connection is to be opened, which is where each protocol can give a reason for refusing.
type misdirected struct {
	Protocol
	reason *link.Error
}

// misdirection returns the reason for refusing a client that is on the wrong port, or nil.
func (c *Conn) misdirection() *link.Error {
	wrong, _ := c.protocol.(misdirected)
	return wrong.reason
}
