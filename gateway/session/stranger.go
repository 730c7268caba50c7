package session

import (
	"fmt"
	"net"
	"regexp"
	"sync"

	"github.com/sluicemq/sluice/engine/link"
)

// foreignProtocol is one that a client may speak by mistake, known by its first bytes.
type foreignProtocol struct {
	name    string
	opening *regexp.Regexp
	// service names the port that takes the protocol. The advice is for a protocol that has none.
	service, advice string
}

const httpService = "http"

var foreignProtocols = []foreignProtocol{
	{"AMQP 0-9-1", regexp.MustCompile(`^AMQP(\x00\x00\x09|\x01\x01)`), "", "use an AMQP 1.0 or a STOMP library"},
	{"AMQP 1.0", regexp.MustCompile(`^AMQP[\x00\x02\x03]\x01\x00\x00`), "amqp", ""},
	{"STOMP", regexp.MustCompile(`^\s*(CONNECT|STOMP)\r?\n`), "stomp", ""},
	{"MQTT", regexp.MustCompile(`(?s)^\x10.{1,4}\x00(\x04MQTT|\x06MQIsdp)`), "", "use a STOMP or an AMQP 1.0 library"},
	{"OpenWire", regexp.MustCompile(`(?s)^.{4}\x01ActiveMQ`), "openwire", ""},
	{"TLS", regexp.MustCompile(`^\x16\x03`), "", "connect without TLS, or give the broker tls-cert and tls-key"},
	{"HTTP", regexp.MustCompile(`^(GET|HEAD|POST|PUT|DELETE|OPTIONS|PRI) [/*]`), httpService, ""},
}

// longestOpening is enough bytes to tell the protocols apart.
const longestOpening = 16

// identify returns the protocol that a connection's first input belongs to, or the zero value.
func identify(input []byte) foreignProtocol {
	for _, p := range foreignProtocols {
		if p.opening.Match(input[:min(len(input), longestOpening)]) {
			return p
		}
	}
	return foreignProtocol{}
}

// IsNotHTTP reports whether a connection's first input is plainly that of some other protocol.
func IsNotHTTP(input []byte) bool {
	p := identify(input)
	return p.name != "" && p.service != httpService
}

// Service is one of the process's ports, to which clients that come to the wrong one are referred.
type Service struct {
	Port int // It is zero if the process does not listen for the service.
	// Start, unless it is nil, begins the service's protocol, so that a client can be refused in words that it can read.
	Start func(*Conn) Protocol
}

// Refer tells the edge of the process's services, by their names. It must come before Serve.
func (e *Edge) Refer(services map[string]Service) { e.strangers.services = services }

// TurnAway ends a connection to the HTTP port whose input IsNotHTTP.
func (e *Edge) TurnAway(socket net.Conn) {
	e.Serve(socket, Transport{Scheme: httpService}, func(c *Conn) Protocol { return httpRefusal{c} })
}

// turnAwayStranger refuses a connection whose first input is that of another protocol, and says where to go instead.
func (c *Conn) turnAwayStranger(input []byte) {
	p := identify(input)
	if p.name == "" || p.name == c.protocol.Name() {
		return
	}
	service, advice := c.edge.strangers.services[p.service], p.advice
	switch {
	case advice != "":
	case c.via.WebSocket && (p.service == "stomp" || p.service == "amqp"):
		advice = "ask for the WebSocket subprotocol " + p.service
	case service.Port != 0 && c.IsDirect(): // Behind a proxy, the client has to use other numbers.
		advice = fmt.Sprintf("connect to the %s port, %d", p.service, service.Port)
	default:
		advice = fmt.Sprintf("connect to the %s port, which the broker opens with --%[1]s", p.service)
	}
	c.logStranger(p.name, advice)
	reason := link.Errorf(link.Invalid, "the client speaks %s, which this port does not: %s", p.name, advice)
	switch {
	case c.via.WebSocket: // Its messages are framed for the subprotocol that the client asked for.
	case service.Start != nil:
		c.protocol = misdirected{service.Start(c), reason}
		return
	case p.service == httpService:
		c.protocol = httpRefusal{c}
	}
	c.dismiss(reason, link.Release)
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

// httpRefusal is a protocol that can do nothing but refuse, with an HTTP response.
type httpRefusal struct{ conn *Conn }

func (httpRefusal) Name() string          { return "HTTP" }
func (httpRefusal) Input(data []byte) int { return len(data) }
func (httpRefusal) Heartbeat()            {}

func (h httpRefusal) Shutdown(err *link.Error) {
	h.conn.Out = fmt.Appendf(h.conn.Out, "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n%s\n", err.Text)
}

// maxStrangers bounds the mistakes that an edge remembers. Past it, it forgets them all.
const maxStrangers = 1000

// strangers is what an edge needs for clients that speak the wrong protocol.
type strangers struct {
	services map[string]Service

	mu sync.Mutex
	// seen has the mistakes that have been logged. Clients retry, and each would otherwise fill the log.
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
