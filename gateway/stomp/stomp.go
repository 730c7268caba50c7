// Package stomp is the server side of STOMP 1.0, 1.1 and 1.2, as ActiveMQ, RabbitMQ and Artemis speak it. It translates frames
// into calls on a session and deliveries into frames, and knows nothing of how queues behave.
//
// A RECEIPT comes only once the leader has acted on its frame and on all before it. Any fault gets one short
// ERROR, behind the receipts that were due, and ends the connection if the version demands it. SEND, MESSAGE, ACK and RECEIPT
// allocate nothing for a body of ordinary size.
package stomp

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// inlineBody is the longest body that waits in the input for its end. A longer one is streamed.
const inlineBody = 64 << 10

// connection is one client's state.
type connection struct {
	*session.Conn
	parser   frame.Parser
	version  frame.Version // Unagreed until CONNECT
	clientID string
	names    dialect.Names

	relay     *session.Relay
	composer  composer
	streaming *longSend

	ledger         session.Ledger
	content        *message.Content           // of the delivery under way, if that is from another protocol
	subscriptions  map[string][]*subscription // by id
	impliesReplies bool
	replyQueues    map[message.Address]*replyQueue
	transactions   map[string]*session.Tx
}

// Options are a listener's settings. The zero value is ready.
type Options struct {
	Dialect dialect.Dialect
}

// New starts the protocol on a connection.
func (o Options) New(conn *session.Conn) session.Protocol {
	conn.Serial = true
	return &connection{
		Conn:          conn,
		parser:        frame.Parser{Inline: inlineBody, MaxHeaders: conn.Limits().MaxHeaders, MaxHeadLen: conn.Limits().MaxHeaderSize},
		names:         dialect.Names{Dialect: o.Dialect, Temporary: conn.Temporary},
		subscriptions: map[string][]*subscription{},
		transactions:  map[string]*session.Tx{},
	}
}

// Name implements session.Protocol.
func (c *connection) Name() string { return "STOMP" }

// Input implements session.Protocol.
func (c *connection) Input(data []byte) int {
	if c.streaming != nil {
		f := c.streaming.frame
		n, err := c.continueSend(data)
		if err != nil {
			c.refuse(f, err)
		}
		return n
	}
	n, found, err := c.parser.Next(data)
	if found {
		err = c.handle(&c.parser.Frame)
	}
	switch f := &c.parser.Frame; {
	case err == nil:
	case found && c.survives(f):
		answer := refusalOf(f, err)
		c.Barrier(session.Then(func(*link.Error) { c.write(answer) }))
	default:
		c.refuse(f, err)
	}
	return n
}

func (c *connection) handle(f *frame.Frame) error {
	switch {
	case c.version == frame.Unagreed && f.Command != frame.Connect && f.Command != frame.Stomp:
		return fmt.Errorf("%s came before CONNECT", f.Command)
	case c.parser.Streaming():
		return c.beginSend(f)
	}
	switch f.Command {
	case frame.Send:
		return c.send(f, nil)
	case frame.Ack, frame.Nack:
		return c.settle(f)
	case frame.Subscribe:
		return c.subscribe(f)
	case frame.Unsubscribe:
		return c.unsubscribe(f)
	case frame.Begin:
		return c.begin(f)
	case frame.Commit, frame.Abort:
		return c.discharge(f)
	case frame.Connect, frame.Stomp:
		return c.connect(f)
	case frame.Disconnect:
		c.Close("disconnected", c.receipt(f))
		return nil
	default:
		return fmt.Errorf("%s is a frame that only a server sends", f.Command)
	}
}

// Heartbeat implements session.Protocol.
func (c *connection) Heartbeat() { c.Out = append(c.Out, '\n') }

// Shutdown implements session.Protocol.
func (c *connection) Shutdown(err *link.Error) { c.write(errorFrame(err)) }

// Refused implements session.Sender.
func (c *connection) Refused(err *link.Error) { c.end(errorFrame(err)) }

// Unblocked implements session.Sender. STOMP has no credit to grant.
func (c *connection) Unblocked() {}

// survives reports whether the connection goes on if a frame is refused, as it does on ActiveMQ. The specification
// forbids that in 1.2, and in 1.1 after SEND and SUBSCRIBE. The connection also ends if a refused message would
// otherwise go unnoticed.
func (c *connection) survives(f *frame.Frame) bool {
	switch {
	case c.version == frame.V12 || c.version == frame.Unagreed || c.parser.Streaming():
		return false
	case f.Command == frame.Send:
		return c.version == frame.V10 && f.Get("receipt") != "" && f.Get("transaction") == ""
	}
	return c.version == frame.V10 || f.Command != frame.Subscribe
}

// The bits of a reply's Number.
const (
	// wantsReceipt says that the reply's Text is a receipt id.
	wantsReceipt = 1 << iota
	// survivesRefusal says that the connection goes on after a refusal.
	survivesRefusal
)

// receipt is the reply that writes a frame's RECEIPT. It is the zero Reply if the frame asks for none.
func (c *connection) receipt(f *frame.Frame) session.Reply {
	if reply := c.receiptOrRefusal(f); reply.Number&wantsReceipt != 0 {
		return reply
	}
	return session.Reply{}
}

// receiptOrRefusal is like receipt, but also reports a refusal when the frame asks for no receipt.
func (c *connection) receiptOrRefusal(f *frame.Frame) session.Reply {
	reply := session.Reply{To: c}
	if id, found := f.Lookup("receipt"); found {
		reply.Number, reply.Text = wantsReceipt, id
	}
	if c.survives(f) {
		reply.Number |= survivesRefusal
	}
	return reply
}

// confirm answers a frame for which the session's own call takes no reply.
func (c *connection) confirm(f *frame.Frame) {
	if reply := c.receipt(f); reply.To != nil {
		c.Barrier(reply)
	}
}

// Replied implements session.Replier.
func (c *connection) Replied(number uint64, id string, err *link.Error) {
	if err == nil {
		if number&wantsReceipt != 0 {
			c.Out = append(c.version.AppendHeader(append(c.Out, "RECEIPT\n"...), "receipt-id", id), "\n"+frame.End...)
		}
		return
	}
	answer := errorFrame(err)
	if number&wantsReceipt != 0 {
		answer = errorFrame(err, "receipt-id", id)
	}
	if number&survivesRefusal != 0 {
		c.write(answer)
	} else {
		c.end(answer)
	}
}

func refusalOf(f *frame.Frame, err error) *frame.Frame {
	if id, found := f.Lookup("receipt"); found {
		return errorFrame(err, "receipt-id", strings.Clone(id))
	}
	return errorFrame(err)
}

// refuse ends the connection over a frame, once the frames before it have been answered.
func (c *connection) refuse(f *frame.Frame, err error) {
	answer := refusalOf(f, err)
	if c.version == frame.Unagreed {
		c.end(answer)
		return
	}
	c.Fail(err.Error(), session.Then(func(*link.Error) { c.write(answer) }))
}

// end writes an ERROR and closes the connection at once.
func (c *connection) end(answer *frame.Frame) {
	c.write(answer)
	c.Fail(answer.Get("message"), session.Reply{})
}

func errorFrame(err error, pairs ...string) *frame.Frame {
	if errors.Is(err, errNoVersion) {
		pairs = append(pairs, "version", allVersions)
	}
	answer := frame.New(frame.Error, append(pairs, "message", err.Error(), "content-type", "text/plain")...)
	answer.Body = []byte(err.Error())
	return answer
}

func (c *connection) write(f *frame.Frame) {
	version := c.version
	// The client has not been told the version yet, so it cannot undo that version's escapes.
	if c.relay == nil {
		version = frame.Unagreed
	}
	c.Out = f.Append(c.Out, version)
}

// required is the value of a header that the frame must have.
func required(f *frame.Frame, name string) (string, error) {
	value, found := f.Lookup(name)
	if !found {
		return "", fmt.Errorf("%s needs the header %q", f.Command, name)
	}
	return value, nil
}

func isTrue(value string) bool { return strings.EqualFold(strings.TrimSpace(value), "true") }
