package amqp

import (
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// amendment is a change to the head of an AMQP message. The sections that it does not touch keep their bytes.
type amendment struct {
	annotations, properties mapChange
	fields                  [message.AMQPFields][]byte // encoded; nil leaves a field as it is
}

// mapChange is a change to the message annotations or the application properties.
type mapChange struct {
	drop func(key string) bool // or nil
	add  amqptype.Writer       // keys and values
}

// append appends the amended head.
func (a *amendment) append(w amqptype.Writer, head []byte) amqptype.Writer {
	var annotations, fields, properties []byte
	for r := amqptype.NewReader(head); r.More(); {
		encoded := r.Raw()
		section := amqptype.NewReader(encoded)
		switch kind, _ := section.Described(); kind {
		case amqptype.MessageAnnotations:
			annotations = encoded
		case amqptype.Properties:
			fields = encoded
		default:
			properties = encoded
		}
	}
	w = a.annotations.append(w, amqptype.MessageAnnotations, annotations)
	w = a.appendFields(w, fields)
	return a.properties.append(w, amqptype.ApplicationProperties, properties)
}

// itemsOf reads a section, which may be missing.
func itemsOf(encoded []byte) amqptype.Reader {
	if encoded == nil {
		return amqptype.Reader{}
	}
	section := amqptype.NewReader(encoded)
	_, content := section.Described()
	return content.Items()
}

func (c *mapChange) append(w amqptype.Writer, kind amqptype.Descriptor, encoded []byte) amqptype.Writer {
	before, changed := len(w), len(c.add) > 0
	w = w.Describe(kind)
	start := len(w)
	for r := itemsOf(encoded); r.More(); {
		key, value := r.Next(), r.Next()
		if name, _ := key.Text(); c.drop != nil && c.drop(name) {
			changed = true
		} else {
			w = w.Value(key).Value(value)
		}
	}
	if !changed {
		return append(w[:before], encoded...)
	}
	return append(w, c.add...).Map(start)
}

func (a *amendment) appendFields(w amqptype.Writer, encoded []byte) amqptype.Writer {
	start, changed, r := len(w), false, itemsOf(encoded)
	for _, replacement := range &a.fields {
		if field := r.Next(); replacement == nil {
			w = w.Value(field)
		} else {
			w, changed = w.Raw(replacement), true
		}
	}
	if !changed {
		return append(w[:start], encoded...)
	}
	return w.Composite(start, amqptype.Properties)
}
