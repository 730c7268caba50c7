// Package openwire is the server side of OpenWire, the protocol of ActiveMQ's own clients for Java, .NET and C++. It
// translates commands into calls on a session and deliveries into commands, and knows nothing of how queues behave.
//
// A Response comes only once the leader has acted on its command and on all before it. A command that is refused gets
// an exception, and the connection goes on. Only a frame that cannot be read, or a refused login, ends it. Sending,
// delivering and acknowledging allocate nothing for a body of ordinary size.
package openwire

import (
	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

// inlineContent is the longest content that waits in the input for the end of its frame. A longer one is streamed.
const inlineContent = 64 << 10

// connection is one client's state.
type connection struct {
	*session.Conn
	decoder    frame.Decoder
	encoder    frame.Encoder
	kept       int // the decoder's memory, as the session last heard of it
	stage      stage
	library    library
	introduced bool                 // The client has the broker's true id.
	client     frame.ConnectionInfo // what it logged in with, less the password
	names      dialect.Names

	producers map[link.OwnID]*producer
	stray     *producer // sends for producers that the client has not opened
	composer  composer
	streaming *longSend

	consumers  map[link.OwnID]*consumer
	deliveries deliveries

	transactions map[frame.TransactionID]*transaction
	replay       replay
	temporaries  map[frame.Destination]struct{}
	response     frame.Response // is used again, so that answering allocates nothing
}

// stage is how far a connection has come.
type stage uint8

const (
	negotiating stage = iota // the client's WireFormatInfo is yet to come
	negotiated               // it has yet to log in, or has logged out
	loggedIn
)

// local is the part of an id that tells a connection's producers, or its consumers, apart.
func local(id frame.ID) link.OwnID { return link.OwnID{Session: id.Session, Value: id.Value} }

// full undoes local.
func (c *connection) full(id link.OwnID) frame.ID {
	return frame.ID{Connection: c.client.ID, Session: id.Session, Value: id.Value}
}

// Options are a listener's settings. The zero value is ready.
type Options struct {
	Dialect dialect.Dialect
}

// New starts the protocol on a connection.
func (o Options) New(conn *session.Conn) session.Protocol {
	conn.Serial = true
	return &connection{
		Conn:         conn,
		decoder:      frame.Decoder{Limit: maxHandshake},
		names:        dialect.Names{Dialect: o.Dialect, Temporary: conn.Temporary},
		producers:    map[link.OwnID]*producer{},
		consumers:    map[link.OwnID]*consumer{},
		transactions: map[frame.TransactionID]*transaction{},
		temporaries:  map[frame.Destination]struct{}{},
	}
}

// Name implements session.Protocol.
func (c *connection) Name() string { return "OpenWire" }

// Input implements session.Protocol.
func (c *connection) Input(data []byte) int {
	used := c.read(data)
	if used == 0 || used == len(data) {
		held := c.decoder.Held()
		c.Keep(held - c.kept)
		c.kept = held
	}
	return used
}

func (c *connection) read(data []byte) (used int) {
	if c.decoder.Streaming() {
		piece := c.decoder.Piece(data)
		c.streaming.append(piece)
		return len(piece)
	}
	command, used, err := c.decoder.Next(data)
	switch {
	case err != nil:
		c.abort(link.Errorf(link.Invalid, "%v", err))
	case command == nil:
	case c.stage == loggedIn:
		c.handle(command)
	default:
		c.handleOutsideLogin(command)
	}
	return used
}

func (c *connection) handle(command frame.Command) {
	if c.client.Reconnect {
		c.replay.note(command)
	}
	var refusal *frame.Exception
	switch command := command.(type) {
	case *frame.Message:
		refusal = c.send(command)
	case *frame.MessageAck:
		refusal = c.acknowledge(command)
	case *frame.MessagePull:
		c.pull(command)
	case *frame.TransactionInfo:
		refusal = c.transact(command)
	case *frame.ProducerInfo:
		refusal = c.openProducer(command)
	case *frame.ConsumerInfo:
		refusal = c.openConsumer(command)
	case *frame.ConsumerControl:
		c.controlConsumer(command)
	case *frame.RemoveInfo:
		c.remove(command)
	case *frame.DestinationInfo:
		refusal = c.changeDestination(command)
	case *frame.RemoveSubscriptionInfo:
		c.Forget(command.Subscription, false, c.outcome(command))
	case *frame.SessionInfo: // A session is only a part of its producers' and consumers' ids.
		c.answerAtOnce(command)
	default:
		c.handleOutsideLogin(command)
	}
	if refusal != nil {
		c.refuse(command, refusal)
	}
}

// handleOutsideLogin acts on the commands that need no login.
func (c *connection) handleOutsideLogin(command frame.Command) {
	if c.stage == negotiating {
		c.negotiate(command)
		return
	}
	switch command := command.(type) {
	case *frame.ConnectionInfo:
		c.logIn(command)
	case *frame.KeepAliveInfo:
		if command.ResponseRequired {
			c.Heartbeat()
		}
	case *frame.ShutdownInfo:
		c.Close("disconnected", c.confirmation(command))
	case *frame.ConnectionControl, *frame.ControlCommand, *frame.FlushCommand:
		c.Barrier(c.confirmation(command))
	case *frame.Response: // A client that has reconnected sends its own notes of the requests that were not answered.
	case *frame.BrokerInfo:
		c.abort(link.Errorf(link.Invalid, "Sluice cannot be part of a network of brokers: move the messages with a client, such as a Camel route"))
	case *frame.MessageAck, *frame.RemoveInfo:
		// A client's threads may still be closing what it had. There is nothing left for these to act on.
		c.answerAtOnce(command)
	default:
		c.abort(link.Errorf(link.Invalid, "a %s was not expected now: a client logs in with one ConnectionInfo, "+
			"and sends no command that is a broker's", frame.Name(command)))
	}
}

// remove closes a producer, a consumer, or all that belongs to a session or to the connection.
func (c *connection) remove(info *frame.RemoveInfo) {
	id := local(info.Object)
	switch info.Kind {
	case frame.ProducerID:
		c.closeProducer(id)
	case frame.ConsumerID:
		c.closeConsumer(id, info)
	case frame.SessionID:
		c.closeAll(info, func(other link.OwnID) bool { return other.Session == id.Session })
	default:
		c.logOut(info)
	}
	c.Barrier(c.confirmation(info))
}

func (c *connection) closeAll(info *frame.RemoveInfo, which func(link.OwnID) bool) {
	for id := range c.consumers {
		if which(id) {
			c.closeConsumer(id, info)
		}
	}
	for id := range c.producers {
		if which(id) {
			c.closeProducer(id)
		}
	}
}

// Heartbeat implements session.Protocol.
func (c *connection) Heartbeat() { c.write(&frame.KeepAliveInfo{}) }

// Shutdown implements session.Protocol.
func (c *connection) Shutdown(err *link.Error) {
	if c.stage != negotiating && !c.retriesElsewhere(err) {
		c.report(exceptionFor(err))
	}
}

// abort ends the connection over a fault of the client's, once the commands before it have been answered.
func (c *connection) abort(err *link.Error) {
	c.Fail(err.Text, session.Then(func(*link.Error) { c.Shutdown(err) }))
}

func (c *connection) write(command frame.Command) { c.Out = c.encoder.Append(c.Out, command) }
