package advisory

import (
	"cmp"
	"strconv"
	"strings"
)

// Body is the content of an advisory: one of the types in this file, a Message, an AlertInfo, a LoginInfo or a ProfileInfo.
type Body interface {
	element() element
}

// JSON encodes a body in the form that a broker stores.
func JSON(body Body) []byte { return body.element().json() }

// DecodeBody undoes JSON. It returns nil for what it cannot read.
func DecodeBody(stored []byte) Body {
	root, err := parse(stored)
	if err != nil {
		return nil
	}
	return readBody(root)
}

const nullRoot = "null"

// readBody returns nil for a root that it does not know.
func readBody(e element) Body {
	switch e.name {
	case "ConnectionInfo":
		return readConnectionInfo(e)
	case "DestinationInfo":
		return readDestinationInfo(e)
	case "ConsumerInfo":
		return readConsumerInfo(e)
	case "ProducerInfo":
		return ProducerInfo{ID: readID(e.child("producerId")), Destination: readDestination(e.child("destination"))}
	case "RemoveInfo":
		return readRemoveInfo(e)
	case "RemoveSubscriptionInfo":
		return readRemoveSubscriptionInfo(e)
	case alertRoot:
		return readAlertInfo(e)
	case loginRoot:
		return readLoginInfo(e)
	case profileRoot:
		return readProfileInfo(e)
	case nullRoot:
		return Null{}
	}
	if strings.HasPrefix(e.name, "ActiveMQ") && strings.HasSuffix(e.name, "Message") {
		return readMessage(e)
	}
	return nil
}

// command starts a body with the two fields that all of ActiveMQ's commands have.
func command(root string, responseRequired bool, fields ...element) element {
	all := append(make([]element, 0, 2+len(fields)), signed("commandId", 0), flag("responseRequired", responseRequired))
	return group(root, append(all, fields...)...)
}

// ID identifies a consumer or a producer.
type ID struct {
	Connection string
	Session    int64
	Number     uint64
}

// NewID identifies a connection's consumer or producer, in the session that ActiveMQ gives to STOMP clients.
func NewID(connection string, number uint64) ID {
	return ID{Connection: connection, Session: -1, Number: number}
}

// String is the form that the consumerId and producerId headers have.
func (id ID) String() string {
	return id.Connection + ":" + strconv.FormatInt(id.Session, 10) + ":" + strconv.FormatUint(id.Number, 10)
}

func (id ID) named(name string) element {
	return group(name, text("connectionId", id.Connection), signed("sessionId", id.Session), unsigned("value", id.Number))
}

func readID(e element) ID {
	return ID{Connection: e.textOf("connectionId"), Session: e.signedOf("sessionId"), Number: e.unsignedOf("value")}
}

func connectionID(id string) element {
	if id == "" {
		return element{}
	}
	return group("connectionId", text("value", id))
}

func readConnectionID(parent element) string { return parent.child("connectionId").textOf("value") }

func destination(field, address string) element {
	if address == "" {
		return element{}
	}
	kind, name := splitDestination(address)
	return group(field, text("string", name), text(nullRoot, "")).as("ActiveMQ" + kind)
}

func readDestination(e element) string {
	return joinDestination(strings.TrimPrefix(e.class, "ActiveMQ"), e.textOf("string"))
}

// ConnectionInfo reports a new connection.
type ConnectionInfo struct {
	Connection string
	ClientID   string // defaults to Connection
	ClientIP   string // "tcp://host:port"
	User       string
}

func (c ConnectionInfo) element() element {
	return command("ConnectionInfo", true,
		connectionID(c.Connection), text("clientId", cmp.Or(c.ClientID, c.Connection)),
		optional("clientIp", c.ClientIP), optional("userName", c.User), text("password", ""),
		flag("brokerMasterConnector", false), flag("manageable", false), flag("clientMaster", true),
		flag("faultTolerant", false), flag("failoverReconnect", false))
}

func readConnectionInfo(e element) ConnectionInfo {
	return ConnectionInfo{
		Connection: readConnectionID(e), ClientID: e.textOf("clientId"),
		ClientIP: e.textOf("clientIp"), User: e.textOf("userName"),
	}
}

// DestinationInfo reports that a destination was made or removed.
type DestinationInfo struct {
	Destination string
	Connection  string // the creator, even on removal; empty if the broker made it
	Removed     bool
}

func (d DestinationInfo) element() element {
	var operation int64
	if d.Removed {
		operation = 1
	}
	return command("DestinationInfo", false, connectionID(d.Connection), destination("destination", d.Destination),
		signed("operationType", operation), signed("timeout", 0))
}

func readDestinationInfo(e element) DestinationInfo {
	return DestinationInfo{
		Destination: readDestination(e.child("destination")), Connection: readConnectionID(e),
		Removed: e.signedOf("operationType") == 1,
	}
}

// ConsumerInfo reports a new consumer, or a slow one.
type ConsumerInfo struct {
	ID           ID
	Destination  string
	Prefetch     int64
	Priority     int64
	Selector     string
	ClientID     string
	Subscription string // the name of a durable subscription
	Browser      bool
	NoLocal      bool
	Exclusive    bool
	Retroactive  bool
}

func (c ConsumerInfo) element() element {
	return command("ConsumerInfo", true,
		c.ID.named("consumerId"), destination("destination", c.Destination), signed("prefetchSize", c.Prefetch),
		signed("maximumPendingMessageLimit", 0), flag("browser", c.Browser), flag("dispatchAsync", true),
		optional("selector", c.Selector), optional("clientId", c.ClientID), optional("subscriptionName", c.Subscription),
		flag("noLocal", c.NoLocal), flag("exclusive", c.Exclusive), flag("retroactive", c.Retroactive),
		signed("priority", c.Priority), flag("optimizedAcknowledge", false), flag("noRangeAcks", false))
}

func readConsumerInfo(e element) ConsumerInfo {
	return ConsumerInfo{
		ID: readID(e.child("consumerId")), Destination: readDestination(e.child("destination")),
		Prefetch: e.signedOf("prefetchSize"), Priority: e.signedOf("priority"),
		Selector: strings.TrimPrefix(e.textOf("selector"), "convert_string_expressions:"),
		ClientID: e.textOf("clientId"), Subscription: e.textOf("subscriptionName"),
		Browser: e.flagOf("browser"), NoLocal: e.flagOf("noLocal"),
		Exclusive: e.flagOf("exclusive"), Retroactive: e.flagOf("retroactive"),
	}
}

// ProducerInfo reports a new producer, or a throttled one.
type ProducerInfo struct {
	ID          ID
	Destination string
}

func (p ProducerInfo) element() element {
	return command("ProducerInfo", true, p.ID.named("producerId"), destination("destination", p.Destination),
		flag("dispatchAsync", false), signed("windowSize", 0), signed("sentCount", 0))
}

// RemoveInfo reports the end of a connection, a consumer or a producer.
type RemoveInfo struct {
	Class Class
	ID    ID // of a connection, only ID.Connection
}

// Class says what a RemoveInfo removes.
type Class string

// The things that can be removed.
const (
	ConnectionClass Class = "ConnectionId"
	ConsumerClass   Class = "ConsumerId"
	ProducerClass   Class = "ProducerId"
)

// RemoveConnection reports the end of a connection.
func RemoveConnection(connection string) RemoveInfo {
	return RemoveInfo{Class: ConnectionClass, ID: ID{Connection: connection}}
}

// RemoveConsumer reports the end of a consumer.
func RemoveConsumer(id ID) RemoveInfo { return RemoveInfo{Class: ConsumerClass, ID: id} }

// RemoveProducer reports the end of a producer.
func RemoveProducer(id ID) RemoveInfo { return RemoveInfo{Class: ProducerClass, ID: id} }

func (r RemoveInfo) element() element {
	const unknownSequence = -2
	id := r.ID.named("objectId")
	if r.Class == ConnectionClass {
		id = group("objectId", text("value", r.ID.Connection))
	}
	return command("RemoveInfo", true, id.as(string(r.Class)), signed("lastDeliveredSequenceId", unknownSequence))
}

func readRemoveInfo(e element) RemoveInfo {
	id := e.child("objectId")
	if Class(id.class) == ConnectionClass {
		return RemoveConnection(id.textOf("value"))
	}
	return RemoveInfo{Class: Class(id.class), ID: readID(id)}
}

// RemoveSubscriptionInfo reports that a durable subscription was deleted.
type RemoveSubscriptionInfo struct {
	Connection   string
	ClientID     string
	Subscription string
}

func (r RemoveSubscriptionInfo) element() element {
	return command("RemoveSubscriptionInfo", true,
		connectionID(r.Connection), text("clientId", r.ClientID), text("subscriptionName", r.Subscription))
}

func readRemoveSubscriptionInfo(e element) RemoveSubscriptionInfo {
	return RemoveSubscriptionInfo{
		Connection: readConnectionID(e), ClientID: e.textOf("clientId"), Subscription: e.textOf("subscriptionName"),
	}
}

// Null is the body of an advisory whose topic and headers say it all.
type Null struct{}

func (Null) element() element { return text(nullRoot, "") }
