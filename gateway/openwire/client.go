package openwire

import (
	"bytes"
	"math"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

// This file lends the gateway's conversions to Sluice's own client, so that a message means the same to both.

// Import reads a message that a broker has delivered. The result does not point into the input.
func Import(in *frame.Message) (message.Message, error) {
	const usualHead = 128
	w := composer{head: make([]byte, 0, len(in.Properties)+usualHead)}
	if refusal := w.compose(in, ""); refusal != nil {
		return message.Message{}, refusal
	}
	m := w.message
	m.Body, m.Group = bytes.Clone(m.Body), strings.Clone(m.Group)
	return m, nil
}

// Export makes a message of any format into one that lacks only its producer and its destination.
func Export(m *message.Message) *frame.Message {
	d := session.Delivery{Message: m, From: m.To, Body: m.Body, First: true, Last: true}
	out := &frame.Message{
		ReplyTo: destinationOf(m.ReplyTo), OriginalDestination: destinationOf(originOf(&d)), GroupID: m.Group,
		Timestamp: m.Timestamp, Expiration: m.Expires, Priority: m.Priority, Persistent: m.Persistent,
	}
	r := renderer{converter: converter{limit: math.MaxInt32, java: true}}
	var length int64
	if m.Format == message.OpenWire {
		length = r.restore(m, out)
		out.Content = m.Body
	} else {
		length = r.converter.begin(&d, out)
		out.Content = r.converter.content(nil, &d)
	}
	if length < 0 {
		out.Content = nil
	} else if length == 0 {
		out.Content = []byte{}
	}
	return out
}
