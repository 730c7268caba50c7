// Package amqp is the server side of AMQP 1.0. It translates between frames and package session, and
// holds no queue semantics of its own.
//
// A connection has channels (AMQP's sessions), and a channel has links: an inbound one takes a client's
// messages or transaction requests, and an outbound one delivers. We answer on the channel and the handle
// that the client chose. Every answer waits its turn as a session.Reply, so answers keep the order of the
// requests, each is a barrier, and a number that the client reuses at once is never ambiguous.
//
// A fault ends the smallest thing that it concerns: a message is rejected, a link detached, a channel
// ended, and only input that cannot be followed closes the connection.
package amqp

import (
	"fmt"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

// Options are a listener's settings. The zero value is ready.
type Options struct {
	Dialect dialect.Dialect
	// Failover returns the "host:port" of this node and those of all the others, if it knows them.
	Failover func() (own string, others []string)
}

// New starts a connection.
func (o Options) New(conn *session.Conn) session.Protocol {
	return &connection{Conn: conn, options: o, frameSize: frame.MinSize}
}

// phase is how far a connection has come.
type phase uint8

const (
	awaitHeader phase = iota
	awaitSASLInit
	awaitSASLResponse
	awaitPlainHeader // after SASL
	awaitOpen
	opened
	closed // our last frame is out
)

type connection struct {
	*session.Conn
	options   Options
	phase     phase
	frameSize int // the most that we send

	channels        map[uint16]*channel
	links           int // of all channels
	keptFronts      int // bytes
	transactions    map[transactionID]*transaction
	lastTransaction transactionID

	run     acceptRun
	scratch []byte // for a delivery's front
}

// Name implements session.Protocol.
func (c *connection) Name() string { return "AMQP 1.0" }

// Input acts on a protocol header or one frame.
func (c *connection) Input(data []byte) int {
	if c.phase == awaitHeader || c.phase == awaitPlainHeader {
		return c.onHeader(data)
	}
	limit := uint32(maxFrameSize)
	if c.phase != opened {
		limit = maxLoginFrameSize
	}
	var problem *fault
	f, err := frame.Cut(data, limit)
	if err != nil {
		problem = faultf(framingError, "%v", err)
	} else if len(f.Body) > 0 {
		problem = c.onFrame(&f)
	}
	if problem != nil {
		c.fail(problem)
		return len(data)
	}
	return f.Size
}

func (c *connection) onHeader(data []byte) int {
	got := string(data[:min(len(data), len(frame.PlainHeader))])
	plain, sasl := got == frame.PlainHeader[:len(got)], got == frame.SASLHeader[:len(got)] && c.phase == awaitHeader
	if (plain || sasl) && len(got) < len(frame.PlainHeader) {
		return 0
	}
	skipsLogin := plain && c.phase == awaitHeader && c.NeedsLogin()
	if plain && !skipsLogin || c.phase == awaitPlainHeader {
		c.Out = append(c.Out, frame.PlainHeader...)
	} else {
		c.Out = append(c.Out, frame.SASLHeader...)
	}
	switch {
	case skipsLogin:
		c.abort(faultf(unauthorizedAccess, "the client did not begin with SASL"))
	case plain:
		c.phase = awaitOpen
	case sasl:
		c.offerMechanisms()
	default:
		c.abort(faultf(framingError, "the client began with %q, which is not AMQP 1.0", got))
	}
	return len(got)
}

func (c *connection) onFrame(f *frame.Frame) *fault {
	if inSASL := c.phase < awaitOpen; f.Kind > frame.SASL || inSASL != (f.Kind == frame.SASL) {
		return faultf(framingError, "a frame of type %d is out of place", f.Kind)
	}
	body := amqptype.NewReader(f.Body)
	what, fields := body.Composite()
	if body.Err() != nil {
		return malformed("frame", body.Err())
	}
	switch {
	case c.phase < awaitOpen:
		return c.onSASL(what, &fields)
	case (what == amqptype.Open) != (c.phase == awaitOpen):
		return faultf(illegalState, "got %v, but a connection begins with one open", what)
	case what < amqptype.Open || what > amqptype.Close:
		return faultf(decodeError, "%v is not a performative", what)
	case what == amqptype.Open:
		return c.onOpen(&fields)
	case what == amqptype.Close:
		c.onClose(&fields)
		return nil
	case what == amqptype.Begin:
		return c.onBegin(f.Channel, &fields)
	}
	ch := c.channels[f.Channel]
	switch {
	case ch == nil:
		return faultf(illegalState, "got %v on channel %d, where no session has begun", what, f.Channel)
	case what == amqptype.End:
		delete(c.channels, f.Channel)
		c.links -= len(ch.links)
		ch.end(nil)
		return nil
	case ch.ending:
		return nil // the client has yet to see our end
	case what == amqptype.Attach:
		return ch.onAttach(f.Body)
	}
	return ch.onFrame(what, &fields, body.Rest())
}

func (c *connection) onClose(fields *amqptype.Reader) {
	reason := "closed by the client"
	if kind, problem := fields.Composite(); kind == amqptype.Error {
		reason = fmt.Sprintf("%s: %.100q %.200q", reason, problem.Text(), problem.Text())
	}
	for _, ch := range c.channels {
		ch.stopLinks()
	}
	c.Close(reason, session.Then(func(*link.Error) { c.sayClose(nil) }))
}

// fail closes the connection once the answers that are due have been given.
func (c *connection) fail(f *fault) {
	if c.phase != opened {
		c.abort(f)
		return
	}
	c.Fail(f.description, session.Then(func(*link.Error) { c.sayClose(f) }))
}

// abort closes the connection now.
func (c *connection) abort(f *fault) {
	c.sayClose(f)
	c.Fail(f.description, session.Reply{})
}

// Shutdown tells the client why the session ends the connection.
func (c *connection) Shutdown(err *link.Error) {
	f := &fault{condition: connectionForced, description: err.Text}
	if err.Code == link.Invalid || err.Code == link.OverLimit {
		f.condition = resourceLimit
	}
	// The specification has a server answer a wrong header with the header of the protocol that it does speak.
	if c.phase == awaitHeader {
		c.Out = append(c.Out, frame.SASLHeader...)
	}
	c.sayClose(f)
}

// sayClose writes our last frame. Before the plain header there is no frame that could carry an error.
func (c *connection) sayClose(f *fault) {
	if c.phase == awaitOpen {
		c.refuseOpen()
	}
	if c.phase >= awaitOpen {
		c.send(0, amqptype.Close, f.append)
	}
	c.phase = closed
}

// inTurn runs answer after the answers that are due already.
func (c *connection) inTurn(answer func()) {
	c.Barrier(session.Then(func(*link.Error) { answer() }))
}
