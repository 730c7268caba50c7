package stomp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// amqpContentType marks a body that is still in AMQP's encoding.
const amqpContentType = "application/x-amqp-sections"

// rendering is a body that STOMP has no form of its own for, with the headers that explain it.
type rendering struct {
	body                        []byte // of a message in chunks, the first one
	length                      int64  // if content-length is needed
	transformation, contentType string
}

func (r *rendering) appendHeaders(dst []byte) []byte {
	if r.transformation != "" {
		dst = message.AppendHeader(dst, advisory.HeaderTransformation, r.transformation)
	}
	if r.contentType != "" {
		dst = message.AppendHeader(dst, "content-type", r.contentType)
	}
	if r.length > 0 {
		dst = frame.AppendNumber(dst, "content-length:", r.length)
	}
	return dst
}

// render shows an advisory, a map or another AMQP value as the subscriber asked. One that is in chunks is
// never in memory whole, so it goes out as it is stored.
func render(d *session.Delivery, transformation string) (r rendering) {
	switch m := d.Message; {
	case m.Kind == message.Advisory && d.Last:
		r.body, r.transformation = advisory.RenderBody(d.Body, transformation)
	case m.Kind == message.Advisory:
		r.body, r.transformation = d.Body, advisory.AdvisoryJSON
	case m.Kind == message.Map && d.Last:
		r.body, r.transformation = advisory.RenderMap(d.Body, transformation)
	case m.Kind == message.Map:
		r.body, r.transformation = d.Body, advisory.MapJSON
	case m.Kind == message.TextMap:
		r.body, r.transformation = advisory.ConvertMap(d.Body, transformation)
	default:
		r = renderValue(d, transformation)
	}
	if r.length == 0 && bytes.IndexByte(r.body, 0) >= 0 {
		r.length = int64(len(r.body))
	}
	if r.contentType != "" && !d.Message.Field(message.ContentTypeField).IsNull() {
		r.contentType = "" // the producer's own is among the shared headers
	}
	return r
}

func renderValue(d *session.Delivery, transformation string) (r rendering) {
	encoded := rendering{body: d.Body, length: d.Message.BodyLen(), contentType: amqpContentType}
	if !d.Last {
		return encoded
	}
	value, err := message.AMQPValue(d.Body)
	if err != nil {
		return encoded
	}
	switch value := value.(type) {
	case nil:
		return r
	case string:
		return rendering{body: []byte(value)}
	case []byte:
		return rendering{body: value, length: int64(len(value))}
	case message.AMQPMap:
		if flat, ok := asJMSMap(value); ok {
			r.body, r.transformation = advisory.RenderMap(flat.JSON(), transformation)
			return r
		}
	}
	return rendering{body: appendJSON(nil, value), contentType: "application/json"}
}

// asJMSMap converts a map that a JMS MapMessage could hold: string keys, and no lists or maps as values.
func asJMSMap(entries message.AMQPMap) (flat advisory.Map, ok bool) {
	for _, entry := range entries {
		key, isString := entry.Key.(string)
		value, isFlat := asJMSValue(entry.Value)
		if !isString || !isFlat {
			return nil, false
		}
		flat = append(flat, advisory.Entry{Key: key, Value: value})
	}
	return flat, true
}

// asJMSValue widens the types that Java lacks.
func asJMSValue(value any) (any, bool) {
	switch v := value.(type) {
	case []any, message.AMQPMap:
		return nil, false
	case uint8:
		return int16(v), true
	case uint16:
		return int32(v), true
	case uint32:
		return int64(v), true
	case uint64:
		return int64(v), v <= math.MaxInt64
	case time.Time:
		return v.UnixMilli(), true
	}
	return value, true
}

// appendJSON keeps a map's order. A key that is no string, and a value that JSON lacks, becomes its text.
func appendJSON(dst []byte, value any) []byte {
	switch value := value.(type) {
	case []any:
		dst = append(dst, '[')
		for i, item := range value {
			dst = appendJSON(appendComma(dst, i), item)
		}
		return append(dst, ']')
	case message.AMQPMap:
		dst = append(dst, '{')
		for i, entry := range value {
			dst = appendJSON(appendComma(dst, i), fmt.Sprint(entry.Key))
			dst = appendJSON(append(dst, ':'), entry.Value)
		}
		return append(dst, '}')
	}
	text, err := json.Marshal(value)
	if err != nil {
		return appendJSON(dst, fmt.Sprint(value))
	}
	return append(dst, text...)
}

func appendComma(dst []byte, index int) []byte {
	if index > 0 {
		return append(dst, ',')
	}
	return dst
}
