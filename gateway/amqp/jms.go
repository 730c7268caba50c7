package amqp

import (
	"fmt"
	"math"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// readApplicationProperties checks their names, and obeys those that mean something as STOMP headers too.
func (in *intake) readApplicationProperties(r *amqptype.Reader) {
	for r.More() {
		key, value := r.Next(), r.Next()
		name, isText := key.Text()
		switch {
		case !isText:
			r.Fail(fmt.Errorf("a property's name is a %v, not a string", key.Code))
		case len(name) < len("JMSType") || name[0] != 'J' && name[0] != 'A' && name[0] != '_' || value.Code == amqptype.Null:
		default:
			if err := in.obey(name, message.ScalarOf(value)); err != nil {
				r.Fail(fmt.Errorf("%s %w", name, err))
			}
		}
	}
}

// obey acts on a property with a JMS name. If it stands for a field, the field is written too, since that is where
// receivers look.
func (in *intake) obey(name string, value message.Scalar) error {
	m := &in.message
	var w amqptype.Writer
	switch field, isField := message.JMSFieldOf(name); {
	case name == message.UserID:
		in.amend().properties.drop = isForBrokerOnly
	case name == "JMSReplyTo":
		m.ReplyTo = message.Address(in.conn.qualify(&in.replyTo, value.String(), message.Queue))
		in.amend().fields[message.AMQPReplyTo] = w.String(value.String())
	case isField && field == message.GroupSequenceField:
		sequence, err := value.Whole(math.MinInt32)
		m.EndsGroup, in.amend().fields[field.AMQPPlace()] = sequence < 0, w.Uint(uint32(sequence))
		return err
	case isField:
		in.amend().fields[field.AMQPPlace()] = w.String(value.String())
	case message.DirectiveOf(name) != 0:
		if isForBrokerOnly(name) {
			in.amend().properties.drop = isForBrokerOnly
		}
		group := m.Group
		err := m.Obey(message.DirectiveOf(name), value)
		if m.Group != group {
			in.amend().fields[message.AMQPGroupID] = w.String(m.Group)
		}
		return err
	}
	return nil
}

// isForBrokerOnly reports whether a producer's property is taken off its message.
func isForBrokerOnly(name string) bool {
	return name == message.UserID || message.DirectiveOf(name).IsHidden()
}

// vouchFor makes sure that a user-id, which JMS shows as JMSXUserID, is the sender's own. One that a program has
// forwarded along with a message is replaced rather than refused.
func (in *intake) vouchFor(claimed []byte) {
	if user := in.conn.User(); len(claimed) > 0 && user != "" && string(claimed) != user {
		in.amend().fields[message.AMQPUserID] = amqptype.Writer(nil).Binary([]byte(user))
	}
}

// explainReplyTo says what kind of destination a reply-to is. JMS clients otherwise take it for the kind that they
// received the message from.
func (in *intake) explainReplyTo() {
	if replyTo := in.message.ReplyTo; replyTo != "" && !in.hasReplyKind {
		in.amend().annotations.add = appendScheme(nil, jmsReplyTo, replyTo)
	}
}

func (in *intake) amend() *amendment {
	if in.amendment == nil {
		in.amendment = &amendment{}
	}
	return in.amendment
}
