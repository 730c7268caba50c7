package activemqxml

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/internal/units"
)

// connector is a transportConnector whose protocol Sluice speaks.
type connector struct {
	*element
	listener *string
	uri      *url.URL
	secure   bool
}

// importListeners gives each protocol the address of its first connector. Sluice has TLS on all listeners or on none,
// so the TLS connectors are taken only if there are no others.
func (im *importer) importListeners(broker *element) {
	var connectors []connector
	for _, e := range broker.find("transportConnector") {
		if c, spoken := im.readConnector(e); spoken {
			connectors = append(connectors, c)
		}
	}
	allSecure := !slices.ContainsFunc(connectors, func(c connector) bool { return !c.secure })
	exposed := false
	for _, c := range connectors {
		switch {
		case c.secure && !allSecure:
			im.note(c.element, "Sluice has TLS on all listeners or on none: set tls-cert, or run a gateway for this port")
		case *c.listener != "":
			im.note(c.element, "Sluice has one listener for each protocol: run a gateway for this port")
		default:
			*c.listener = net.JoinHostPort(cmp.Or(c.uri.Hostname(), "0.0.0.0"), c.uri.Port())
			exposed = exposed || c.uri.Hostname() != "localhost" && !net.ParseIP(c.uri.Hostname()).IsLoopback()
			im.importOptions(c)
		}
	}
	// Listeners without a host would follow STOMP's, and open ports that ActiveMQ kept closed.
	im.out.STOMP = cmp.Or(im.out.STOMP, "127.0.0.1:61613")
	im.out.AMQP = cmp.Or(im.out.AMQP, "127.0.0.1:5672")
	im.out.OpenWire = cmp.Or(im.out.OpenWire, "127.0.0.1:61616")
	im.out.HTTP = "127.0.0.1:8161"
	if exposed && !hasLogins(broker) && !im.out.RequireClientCert {
		im.out.AllowAnonymous = true
		im.note(broker, "it lets anybody in, and so does allow-anonymous: add users, and remove that")
	}
}

func (im *importer) readConnector(e *element) (c connector, spoken bool) {
	im.text(e, "name", "")
	text := im.text(e, "uri", "")
	uri, err := url.Parse(text)
	if err != nil || uri.Port() == "" {
		im.note(e, "its uri names no host and port")
		return c, false
	}
	words := strings.Split(strings.ToLower(uri.Scheme), "+")
	c = connector{element: e, uri: uri, secure: slices.Contains(words, "ssl")}
	switch words[0] {
	case "auto":
		im.note(e, "this port now speaks OpenWire alone, and each other protocol has a port of its own")
		c.listener = &im.out.OpenWire
	case "tcp", "nio", "ssl":
		c.listener = &im.out.OpenWire
	case "stomp":
		c.listener = &im.out.STOMP
	case "amqp":
		c.listener = &im.out.AMQP
	case "ws", "wss":
		im.note(e, "WebSocket is served at /ws of the http listener")
	default:
		im.note(e, "Sluice does not speak %.40s", words[0])
	}
	return c, c.listener != nil
}

func (im *importer) importOptions(c connector) {
	if c.secure && im.out.TLSCert == "" {
		im.out.TLSCert, im.out.TLSKey = "cert.pem", "key.pem"
		im.note(c.element, "export its key store to the PEM files that tls-cert and tls-key name")
	}
	var left []string
	options := c.uri.Query()
	for _, name := range slices.Sorted(maps.Keys(options)) {
		limit, err := strconv.ParseInt(options.Get(name), 10, 64)
		switch {
		case name == "wireFormat.maxFrameSize" && err == nil && limit > 0 && limit <= maxFrameSize:
			earlier, _ := units.Size(im.out.MaxMessageSize)
			im.out.MaxMessageSize = units.FormatSize(max(limit, earlier))
		case c.secure && strings.HasSuffix(name, "needClientAuth") && strings.EqualFold(options.Get(name), "true"):
			im.out.TLSClientCA, im.out.RequireClientCert = "client-ca.pem", true
			im.note(c.element, "export its trust store to the PEM file that tls-client-ca names")
		default:
			left = append(left, strconv.Quote(name))
		}
	}
	if len(left) > 0 {
		im.note(c.element, "it is carried over without the options %s", strings.Join(left, ", "))
	}
}

// maxFrameSize is the largest limit that is carried over. A larger one is ActiveMQ's way to have none.
const maxFrameSize = 1 << 30
