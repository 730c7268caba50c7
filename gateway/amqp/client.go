package amqp

import (
	"errors"
	"math"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/session"
)

// This file lends the gateway's conversions to Sluice's own client, so that a message means the same to both.

// PlaceAnnotation is the delivery annotation that holds a delivery's session.Delivery.Place.
const PlaceAnnotation = "x-opt-sluice-place"

// nobody is a connection without a user, whose clock stands at zero. It is only read.
var nobody = &connection{Conn: new(session.Conn)}

// Import reads the sections of a message that a broker has delivered at the time now. The result points into them.
func Import(sections []byte, now int64) (message.Message, error) {
	in := intake{conn: nobody, longest: math.MaxInt}
	if f := in.take(sections, true); f != nil {
		return message.Message{}, errors.New(f.description)
	}
	m := in.message
	// Some brokers pass on the producer's time to live as it was, so only the absolute time can be trusted.
	if expires, _ := m.AMQPField(message.AMQPExpiry).Int(); expires > 0 {
		m.Expires = expires
	} else if m.Expires > 0 {
		m.Expires += now
	}
	return m, nil
}

// Export appends the sections of a message of any format. A message of another format gets the id, which may be empty.
// Annotations that delay a message are left out, since a broker has obeyed them already.
func Export(w amqptype.Writer, m *message.Message, id string, now int64) []byte {
	d := session.Delivery{Message: m, From: m.To, Body: m.Body, First: true, Last: true}
	w = appendHeader(w, &d, now)
	a := amendment{annotations: mapChange{drop: func(key string) bool { return strings.HasPrefix(key, "x-opt-delivery-") }}}
	if m.Format == message.AMQP {
		head := m.Head
		if hasHistory(&d) {
			head = appendAmended(nil, &d)
		}
		return append(a.append(w, head), m.Body...)
	}
	a.fields[message.AMQPMessageID] = amqptype.Writer(nil).Null()
	if id != "" {
		a.fields[message.AMQPMessageID] = message.AppendAMQPID(nil, validText(id))
	}
	var content message.Content
	content.Open(m, math.MaxInt32)
	sections := appendForeign(nil, &d, &content)
	front, _ := frontLen(sections, true) // The sections are our own, and so in order.
	w = append(a.append(w, sections[:front]), sections[front:]...)
	if content.IsStored() {
		w = append(w, m.Body...)
	}
	return w
}
