package amqp

import (
	"math"
	"slices"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/session"
)

// jmsOrigin repeats message.OriginalDestination under a name that is legal in JMS, whose clients hide any other.
const jmsOrigin = "originalDestination"

// maxScratch is the most room that a connection keeps between deliveries.
const maxScratch = 4 << 10

// render returns what goes before a delivery's stored body, or in place of it too if whole is set. The result
// is valid until the next call.
func (c *connection) render(d *session.Delivery) (front []byte, whole bool) {
	m := d.Message
	front = appendHeader(c.scratch[:0], d, c.Now())
	switch {
	case m.Format != message.AMQP:
		var content message.Content
		content.Open(m, c.Limits().MaxMessageSize)
		whole = !content.IsStored()
		front = d.AppendOnce(front, session.AMQP, func(dst []byte) []byte { return appendForeign(dst, d, &content) })
	case hasHistory(d):
		front = d.AppendOnce(front, session.AMQP, func(dst []byte) []byte { return appendAmended(dst, d) })
	default:
		front = append(front, m.Head...)
	}
	if cap(front) <= maxScratch {
		c.scratch = front
	}
	return front, whole
}

func appendHeader(w amqptype.Writer, d *session.Delivery, now int64) amqptype.Writer {
	const fields = 5
	m := d.Message
	w = append(w.Describe(amqptype.Header), byte(amqptype.List8), 0, fields)
	sizeAt := len(w) - 2
	w = w.Bool(m.Persistent).Ubyte(m.Priority)
	if ttl := max(m.Expires-now, 1); m.Expires != 0 && ttl <= math.MaxUint32 {
		w = w.Uint(uint32(ttl))
	} else {
		w = w.Null()
	}
	w = w.Bool(!d.Redelivered && d.Count == 0).Uint(uint32(min(d.Count, math.MaxUint32)))
	w[sizeAt] = byte(len(w) - sizeAt - 1)
	if d.Place != 0 {
		w = w.Describe(amqptype.DeliveryAnnotations)
		w = w.Symbol(PlaceAnnotation).Ulong(d.Place).Map(len(w))
	}
	return w
}

// hasHistory reports whether the broker has dead-lettered, copied or scheduled the message, and so adds properties
// that say so.
func hasHistory(d *session.Delivery) bool {
	m := d.Message
	return m.Death != nil || d.From != m.To || m.Schedule != nil
}

// replaced reports whether a producer's property is left out: either the broker writes its own of that name, or it
// scheduled the message, and would do so again if the consumer forwarded it.
func replaced(d *session.Delivery, name string) bool {
	m := d.Message
	switch {
	case name == jmsOrigin, name == message.OriginalDestination:
		return m.Death != nil || d.From != m.To || m.IsListed()
	case name == message.ScheduledJobID, message.DirectiveOf(name).Schedules():
		return m.Schedule != nil
	}
	return m.Death != nil && message.Reserved(name)
}

// appendAmended appends the head of an AMQP message that the broker has scheduled, copied or dead-lettered.
func appendAmended(w amqptype.Writer, d *session.Delivery) amqptype.Writer {
	m := d.Message
	a := amendment{properties: mapChange{drop: func(key string) bool { return replaced(d, key) }, add: appendImplied(nil, d)}}
	if m.Schedule != nil {
		a.annotations.drop = func(key string) bool { return slices.Contains(message.RepeatAnnotations[:], key) }
	}
	if m.Schedule != nil && m.Schedule.Fired > 0 { // each repeat has its own id
		a.fields[message.AMQPMessageID] = amqptype.Writer(nil).String(m.ID.String())
	}
	if m.Death != nil { // JMS clients would throw away a dead letter whose time has passed
		a.fields[message.AMQPExpiry] = amqptype.Writer(nil).Null()
	}
	return a.append(w, m.Head)
}

// appendImplied appends the application properties that say how a message came to be where it is.
func appendImplied(w amqptype.Writer, d *session.Delivery) amqptype.Writer {
	m := d.Message
	add := func(name string, value message.Scalar) bool {
		w = w.String(name)
		if value.Type() == message.IntType {
			w = w.Long(value.Int())
		} else {
			w = appendText(w, value.String())
		}
		return true
	}
	m.Implied(add)
	origin := m.To
	switch {
	case m.Death != nil:
		return w.String(jmsOrigin).String(string(m.Death.Origin))
	case m.IsListed():
		origin = m.SentTo
		m.Schedule.Properties(add)
	case d.From == m.To:
		return w
	}
	return w.String(message.OriginalDestination).String(string(origin)).String(jmsOrigin).String(string(origin))
}
