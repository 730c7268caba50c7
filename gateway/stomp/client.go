package stomp

import (
	"bytes"
	"math"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// This file lends the gateway's conversions to Sluice's own client, so that a message means the same to both.

// PlaceHeader holds a delivery's session.Delivery.Place.
const PlaceHeader = "sluice.place"

// nobody is a connection without a user, in the default dialect. It is only read.
var nobody = &connection{Conn: new(session.Conn)}

// Import reads a MESSAGE that a broker has delivered at the time now. The result points into it.
func Import(f *frame.Frame, now int64) (message.Message, error) {
	var w composer
	err := w.compose(f, now)
	m := w.message
	if job, found := f.Lookup(message.ScheduledJobID); found {
		m.Head = message.AppendHeader(m.Head, message.ScheduledJobID, job)
	}
	m.ReplyTo = message.Address(w.value(forReplyTo))
	if kind, name, _ := nobody.names.Split(string(m.ReplyTo), dialect.Kind{}); kind.Scheme != "" && !kind.Private {
		m.ReplyTo = kind.Scheme.Address(name)
	}
	return m, err
}

// Export appends the end of a SEND for a message of any format: the headers that follow the destination, in the
// escaping of STOMP 1.2, and then returns the body.
func Export(dst []byte, m *message.Message) (headers, body []byte) {
	d := session.Delivery{Message: m, From: m.To, Body: m.Body, First: true, Last: true}
	r := rendering{body: m.Body, length: int64(len(m.Body)), sized: m.Kind == message.Bytes || bytes.IndexByte(m.Body, 0) >= 0}
	isText := m.Kind != message.Bytes
	if m.Format != message.Lines {
		var content message.Content
		content.Open(m, math.MaxInt32)
		r = renderForeign(&d, &content, advisory.MapJSON)
		isText = content.Class == message.TextClass
	} else if m.Kind != message.Text && m.Kind != message.Bytes {
		r = renderOwn(&d, advisory.MapJSON)
	}
	dst = r.appendHeaders(dst)
	if r.sized && isText {
		dst = append(dst, "amq-msg-type:text\n"...)
	}
	dst = append(append(dst, "priority:"...), '0'+m.Priority, '\n')
	if m.Persistent {
		dst = append(dst, "persistent:true\n"...)
	}
	if m.Expires != 0 {
		dst = frame.AppendNumber(dst, "expires:", m.Expires)
	}
	if m.ReplyTo != "" {
		dst = nobody.appendAddress(dst, "reply-to:", m.ReplyTo)
	}
	if m.Group != "" {
		dst = message.AppendHeader(dst, "JMSXGroupID", m.Group)
	}
	from := len(dst)
	dst = nobody.appendHistory(dst, &d)
	if m.Format == message.Lines {
		return append(dst, m.Head...), r.body
	}
	dst = nobody.appendForeignHeaders(dst, m, dst[from:])
	for name, value := range m.Properties { // A consumer is not shown these, but a broker is to obey them.
		if directive := message.DirectiveOf(name); directive.IsHidden() || directive.Schedules() {
			dst = appendProperty(dst, name, value)
		}
	}
	return dst, r.body
}
