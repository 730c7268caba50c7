package message

import (
	"slices"

	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/engine/message/jmstype"
	"github.com/sluicemq/sluice/engine/packed"
)

// Setting is a property to be given to a message. Its value is a text or an integer.
type Setting struct {
	Name  string
	Value Scalar
}

// Amend gives the message a new Head, without the properties that drop picks, and with the settings in place of any
// of their names. All else keeps its bytes. drop may be nil.
func (m *Message) Amend(drop func(name string) bool, settings ...Setting) {
	gone := func(name string) bool {
		return drop != nil && drop(name) || slices.ContainsFunc(settings, func(s Setting) bool { return s.Name == name })
	}
	const roomForSettings = 96
	head := make([]byte, 0, len(m.Head)+roomForSettings)
	switch m.Format {
	case Lines:
		m.Head = m.amendLines(head, gone, settings)
	case AMQP:
		m.Head = m.amendAMQP(head, gone, settings)
	case OpenWire:
		m.Head = m.amendOpenWire(head, gone, settings)
	}
}

func (m *Message) amendLines(head []byte, gone func(string) bool, settings []Setting) []byte {
	var heap *Scratch
	for name, value := range m.Headers {
		if !gone(heap.unescape(name)) {
			head = append(append(append(append(head, name...), ':'), value...), '\n')
		}
	}
	for _, s := range settings {
		head = AppendHeader(head, s.Name, s.Value.String())
	}
	return head
}

func (m *Message) amendAMQP(w amqptype.Writer, gone func(string) bool, settings []Setting) []byte {
	for r := amqptype.NewReader(m.Head); r.More(); {
		encoded := r.Raw()
		if prefix, _ := amqptype.ReadPrefix(encoded); prefix.Descriptor != amqptype.ApplicationProperties {
			w = w.Raw(encoded)
		}
	}
	w = w.Describe(amqptype.ApplicationProperties)
	start := len(w)
	for r := m.AMQPSection(amqptype.ApplicationProperties).Items(); r.More(); {
		key, value := r.Next(), r.Next()
		if name, _ := key.Text(); !gone(name) {
			w = w.Value(key).Value(value)
		}
	}
	for _, s := range settings {
		w = w.String(s.Name)
		if s.Value.IsText() {
			w = w.String(s.Value.String())
		} else {
			w = w.Long(s.Value.Int())
		}
	}
	return w.Map(start)
}

func (m *Message) amendOpenWire(head packed.Writer, gone func(string) bool, settings []Setting) []byte {
	var room [128]byte
	added := jmstype.Writer(room[:0])
	for _, s := range settings {
		added = added.Key(s.Name)
		if s.Value.IsText() {
			added = added.Encoded(s.Value.String())
		} else {
			added = added.Int(jmstype.Long, s.Value.Int())
		}
	}
	old := packed.NewReader(m.Head)
	properties := jmstype.Edit(old.Bytes(), gone, added, len(settings))
	return append(head.Bytes(properties), old.Rest()...)
}
