package amqp

import (
	"cmp"
	"math"
	"net"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

const product = "Sluice"

// The capabilities of a connection. Clients may ask for the middle two on a link as well.
const (
	anonymousRelay  = "ANONYMOUS-RELAY"
	delayedDelivery = "DELAYED_DELIVERY"
	sharedSubs      = "SHARED-SUBS"
	soleConnection  = "sole-connection-for-container"
)

// The outcomes of SASL.
const (
	saslOK   = 0
	saslAuth = 1
)

// minHeartbeat is the shortest idle-time-out that a client may ask us to meet.
const minHeartbeat = 50 * time.Millisecond

var version = sync.OnceValue(func() string {
	info, _ := debug.ReadBuildInfo()
	return cmp.Or(cmp.Or(info, new(debug.BuildInfo)).Main.Version, "(devel)")
})

func (c *connection) offerMechanisms() {
	c.phase = awaitSASLInit
	c.send(0, amqptype.SASLMechanisms, func(w amqptype.Writer) amqptype.Writer { return w.Symbols(c.mechanisms()...) })
}

func (c *connection) mechanisms() []string {
	switch {
	case !c.NeedsLogin():
		return []string{"PLAIN", "ANONYMOUS"}
	case c.Certified() != "":
		return []string{"PLAIN", "EXTERNAL"}
	}
	return []string{"PLAIN"}
}

func (c *connection) onSASL(what amqptype.Descriptor, fields *amqptype.Reader) *fault {
	mechanism := "PLAIN"
	switch {
	case what == amqptype.SASLInit && c.phase == awaitSASLInit:
		mechanism = fields.Text()
	case what != amqptype.SASLResponse || c.phase != awaitSASLResponse:
		return c.concludeSASL(faultf(illegalState, "%v is out of place in SASL", what))
	}
	response := fields.Binary()
	switch {
	case fields.Err() != nil:
		return c.concludeSASL(malformed(what, fields.Err()))
	case mechanism == "ANONYMOUS", mechanism == "EXTERNAL" && c.Certified() != "":
		return c.logIn("")
	case mechanism != "PLAIN":
		return c.concludeSASL(faultf(unauthorizedAccess, "SASL mechanism %.40q is not offered: use one of %v", mechanism, c.mechanisms()))
	case len(response) == 0 && c.phase == awaitSASLInit:
		c.phase = awaitSASLResponse
		c.send(0, amqptype.SASLChallenge, func(w amqptype.Writer) amqptype.Writer { return w.Binary(nil) })
		return nil
	}
	parts := strings.Split(string(response), "\x00")
	if len(parts) != 3 {
		return c.concludeSASL(faultf(unauthorizedAccess, "the PLAIN response is not identity, user and password"))
	}
	return c.logIn(parts[1], parts[2])
}

// logIn answers the SASL exchange. If the login cannot be checked, it is refused later, at the open, since a SASL
// outcome has no room for a reason.
func (c *connection) logIn(user string, password ...string) *fault {
	c.Login(user, password, session.Then(func(err *link.Error) {
		if err != nil && err.Code == link.Forbidden {
			c.abort(c.concludeSASL(refusal(err)))
		} else {
			c.concludeSASL(nil)
		}
	}))
	return nil
}

func (c *connection) concludeSASL(f *fault) *fault {
	code := uint8(saslAuth)
	if f == nil {
		code, c.phase = saslOK, awaitPlainHeader
	}
	c.send(0, amqptype.SASLOutcome, func(w amqptype.Writer) amqptype.Writer { return w.Ubyte(code) })
	return f
}

func (c *connection) onOpen(fields *amqptype.Reader) *fault {
	var o open
	o.read(fields)
	heartbeat := time.Duration(o.idleFor) * time.Millisecond
	switch {
	case fields.Err() != nil:
		return malformed(amqptype.Open, fields.Err())
	case o.maxFrameSize < frame.MinSize:
		return faultf(invalidField, "max-frame-size %d is below the minimum of %d", o.maxFrameSize, frame.MinSize)
	case heartbeat > 0 && heartbeat < minHeartbeat:
		return faultf(invalidField, "idle-time-out %v is too short: ask for %v or more", heartbeat, minHeartbeat)
	}
	c.frameSize = int(min(o.maxFrameSize, maxFrameSize))
	info := link.Connection{ClientID: strings.Clone(o.container), Sole: slices.Contains(o.desired, soleConnection), Protocol: "amqp/1.0"}
	hostname := strings.Clone(o.hostname)
	c.Open(info, session.Then(func(err *link.Error) {
		if err != nil {
			c.abort(refusal(err))
			return
		}
		c.acceptOpen(heartbeat, hostname)
	}))
	return nil
}

func (c *connection) acceptOpen(heartbeat time.Duration, hostname string) {
	idle := c.Limits().IdleTimeout
	c.send(0, amqptype.Open, func(w amqptype.Writer) amqptype.Writer {
		w = w.String(cmp.Or(c.Broker().Name, product)).Null().Uint(maxFrameSize).Ushort(math.MaxUint16)
		w = w.Uint(uint32(min(idle.Milliseconds(), math.MaxUint32))).Null().Null()
		w = w.Symbols(anonymousRelay, delayedDelivery, sharedSubs, soleConnection).Null()
		properties := len(w)
		w = w.Symbol("product").String(product).Symbol("version").String(version())
		if c.options.Dialect != dialect.RabbitMQ { // there JMS programs write whole addresses, such as /queues/orders
			w = w.Symbol("queue-prefix").String(string(message.Queue)).Symbol("topic-prefix").String(string(message.Topic))
		}
		return appendFailover(w, c.otherNodes(hostname)).Map(properties)
	})
	if c.phase != closed {
		c.phase, c.channels = opened, map[uint16]*channel{}
		c.SetHeartbeats(heartbeat, idle)
	}
}

// otherNodes is the failover list for a client that asked for a hostname. Clients replace their own list with ours, so
// they get one only if they have come straight to this node, by the very address that the list would give for it.
func (c *connection) otherNodes(hostname string) []string {
	if c.options.Failover == nil || !c.IsDirect() {
		return nil
	}
	own, others := c.options.Failover()
	if host, _, _ := net.SplitHostPort(own); host == "" || hostname != host && hostname != own {
		return nil
	}
	return others
}

// appendFailover gives no scheme, so that clients keep their own, with or without TLS.
func appendFailover(w amqptype.Writer, addresses []string) amqptype.Writer {
	if len(addresses) == 0 {
		return w
	}
	w = w.Symbol("failover-server-list")
	list := len(w)
	for _, address := range addresses {
		host, service, _ := net.SplitHostPort(address)
		// The address is a listener's own, so its port is valid.
		port, _ := strconv.ParseUint(service, 10, 16)
		w = w.Symbol("network-host").String(host).Symbol("port").Int(int32(port)).Symbol("hostname").String(host).Map(len(w))
	}
	return w.List(list)
}

// refuseOpen writes the open that must precede a close, marked so that clients wait for the error.
func (c *connection) refuseOpen() {
	c.send(0, amqptype.Open, func(w amqptype.Writer) amqptype.Writer {
		w = w.String(product)
		for range 8 {
			w = w.Null()
		}
		return w.Symbol("amqp:connection-establishment-failed").Bool(true).Map(len(w))
	})
}
