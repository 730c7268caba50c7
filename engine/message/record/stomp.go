package record

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/message"
)

type stompProtocol struct{}

const usualHead = 128

// frameHeaders are the broker's to write in a STOMP frame.
var frameHeaders = []string{
	"", "destination", "message-id", "subscription", "ack", "receipt", "transaction", "content-length", "redelivered", "delivery-count",
	"persistent", "priority", "expires", "timestamp", replyToHeader, message.UserID,
}

var stompKinds = map[Kind]message.Kind{Text: message.Text, Bytes: message.Bytes, TextMap: message.TextMap}

var errTextMap = errors.New("the body is no flat map in jms-map-json or jms-map-xml: mend it, or make its kind text")

func (stompProtocol) readHead(r *Record, m *message.Message) {
	for name, value := range m.Properties {
		if !wasObeyed(m, name) {
			r.addText(name, value.String())
		}
	}
}

func (stompProtocol) readBody(_ *Record, m *message.Message, _ int64) body {
	switch m.Kind {
	case message.Bytes:
		return body{kind: Bytes, data: m.Body}
	case message.Map, message.TextMap:
		if advisory.IsFlatMap(m.Body) {
			return body{kind: TextMap, data: m.Body}
		}
	}
	return body{kind: Text, data: m.Body}
}

func (stompProtocol) writeBody(m *message.Message, _ *Record, b body) error {
	m.Kind, m.Body = stompKinds[b.kind], b.data
	if m.Kind == message.TextMap && !advisory.IsFlatMap(m.Body) {
		return errTextMap
	}
	return nil
}

func (stompProtocol) writeHead(m *message.Message, _ *Record, h *headers) error {
	all := h.properties
	for _, field := range message.Fields {
		if text := h.fields[field]; text != nil {
			all = append(all, property{field.Header(), value{text: *text}})
		}
	}
	m.Head = make([]byte, 0, max(len(m.Head), usualHead))
	for _, p := range all {
		text := p.value.headerText()
		// Many clients trim what they read.
		if name := strings.TrimSpace(p.name); slices.Contains(frameHeaders, name) || name == "browser" && strings.TrimSpace(text) == "end" {
			return fmt.Errorf("header %.40q cannot be set: use the message's own fields", p.name)
		} else if strings.Contains(p.name, "\x00") || strings.Contains(text, "\x00") {
			return fmt.Errorf("header %.40q cannot be set: STOMP has no way to write a NUL", p.name)
		}
		m.Head = message.AppendHeader(m.Head, p.name, text)
	}
	return nil
}
