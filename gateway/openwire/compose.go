package openwire

import (
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/jmstype"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
)

// composer turns a Message into the stored form, in buffers that it uses again.
type composer struct {
	message                     message.Message
	head, to, replyTo, original []byte
	ack                         frame.ProducerAck
}

// compose fills in w.message. The user is the one who has logged in, if the broker has users.
func (w *composer) compose(in *frame.Message, user string) *frame.Exception {
	head := message.OpenWireHead{
		Class: in.Type.Class(), Compressed: in.Compressed, Null: in.Content == nil && in.Omitted == 0, Undated: in.Timestamp == 0,
		Connection: in.ID.Producer.Connection, Session: in.ID.Producer.Session, Producer: in.ID.Producer.Value,
		Sequence: in.ID.Sequence, TextView: in.ID.Text,
		CorrelationID: in.CorrelationID, Type: in.JMSType, User: in.UserID, GroupSequence: in.GroupSequence, Properties: in.Properties,
		Original: addressIn(&w.original, in.OriginalDestination), BlobURL: in.BlobURL, BlobType: in.BlobMIMEType,
	}
	m := &w.message
	m.Format, m.Kind, m.Body = message.OpenWire, head.Kind(), in.Content
	m.Timestamp, m.Expires, m.Persistent = in.Timestamp, max(in.Expiration, 0), in.Persistent
	m.SetPriority(int64(int8(in.Priority)))
	m.ReplyTo, m.Group = addressIn(&w.replyTo, in.ReplyTo), in.GroupID
	if len(in.Properties) > 0 {
		if refusal := w.obeyProperties(&head); refusal != nil {
			return refusal
		}
	}
	if head.User != "" && user != "" { // Only the broker can vouch for who sent a message.
		head.User = user
	}
	m.EndsGroup = m.Group != "" && in.GroupSequence < 0
	w.head = head.Append(w.head[:0])
	m.Head = w.head
	return nil
}

// obeyProperties checks the properties, and acts on those that mean something to the broker. It takes a schedule out,
// so that a consumer which passes the message on does not schedule it again.
func (w *composer) obeyProperties(head *message.OpenWireHead) *frame.Exception {
	obeyed := false
	r := jmstype.ReadMap(head.Properties)
	for r.More() {
		name, value := r.Key(), r.Next()
		switch directive := message.DirectiveOf(name); {
		case value.Code == jmstype.Null:
		case name == message.UserID:
			head.User = message.JMSScalar(value).String()
			obeyed = true
		case directive.Schedules() || directive.IsHidden() || name == message.DuplicateKey:
			if err := w.message.Obey(directive, message.JMSScalar(value)); err != nil {
				return exceptionf(messageFormat, "%s %v", name, err)
			}
			obeyed = obeyed || name != message.DuplicateKey
		}
	}
	if err := r.Err(); err != nil {
		return exceptionf(messageFormat, "the message's properties cannot be read: %v", err)
	}
	if obeyed {
		head.Properties = jmstype.Edit(head.Properties, isTakenOut, nil, 0)
	}
	return nil
}

func isTakenOut(name string) bool {
	directive := message.DirectiveOf(name)
	return name == message.UserID || directive.Schedules() || directive.IsHidden()
}

// release lets go of the input, and of a head that was unusually long.
func (w *composer) release() {
	w.message = message.Message{}
	if cap(w.head) > inlineContent {
		w.head = nil
	}
}
