package stomp

import (
	"bytes"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// rendering is a body that is not sent as it is stored, with the headers that explain it.
type rendering struct {
	body                        []byte // of a message in chunks, the first one
	length                      int64
	sized                       bool // content-length is needed
	transformation, contentType string
}

func (r *rendering) appendHeaders(dst []byte) []byte {
	if r.transformation != "" {
		dst = message.AppendHeader(dst, advisory.HeaderTransformation, r.transformation)
	}
	if r.contentType != "" {
		dst = message.AppendHeader(dst, "content-type", r.contentType)
	}
	if r.sized {
		dst = frame.AppendNumber(dst, "content-length:", r.length)
	}
	return dst
}

// text makes the rendering of a whole text, which needs content-length only if a NUL in it would end the frame early.
func text(body []byte, transformation string) rendering {
	return rendering{body: body, length: int64(len(body)), sized: bytes.IndexByte(body, 0) >= 0, transformation: transformation}
}

// needsWhole reports whether a long message has to be gathered before it can be rendered.
func needsWhole(m *message.Message) bool { return !m.Streams() }

// renderOwn shows an advisory, a statistics reply or a STOMP producer's map as the subscriber asked.
func renderOwn(d *session.Delivery, transformation string) rendering {
	switch d.Message.Kind {
	case message.Advisory:
		return text(advisory.RenderBody(d.Body, transformation))
	case message.Map:
		return text(advisory.RenderMap(d.Body, transformation))
	}
	return text(advisory.ConvertMap(d.Body, transformation))
}

// renderForeign shows the content of a message from another protocol.
func renderForeign(d *session.Delivery, content *message.Content, transformation string) (r rendering) {
	m := d.Message
	if flat, isFlat := asJMSMap(content.Value); isFlat {
		return text(advisory.RenderMap(flat.JSON(), transformation))
	}
	if content.Value != nil {
		r = text(message.AppendJSON(nil, content.Value), "")
		r.contentType = "application/json"
	} else {
		r = text(content.Next(d.Body), "")
		r.length, r.contentType = content.Len, content.Encoding
		// A text in chunks is sized too, since a later chunk may hold a NUL.
		r.sized = r.sized || !d.Last || m.Kind == message.Bytes || content.Class == message.BytesClass && !content.Null
	}
	if r.contentType != "" && !m.Field(message.ContentTypeField).IsNull() {
		r.contentType = "" // the producer's own is among the shared headers
	}
	return r
}

// asJMSMap converts a map that a JMS MapMessage could hold: string keys, and no lists or maps as values.
func asJMSMap(value any) (flat advisory.Map, ok bool) {
	entries, isMap := value.(message.Entries)
	for _, entry := range entries {
		key, isString := entry.Key.(string)
		value, isFlat := message.JMSValue(entry.Value)
		if !isString || !isFlat {
			return nil, false
		}
		flat = append(flat, advisory.Entry{Key: key, Value: value})
	}
	return flat, isMap
}
