package client

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/jmstype"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
)

// openWireFields returns the text fields of a message, by the names of their headers in STOMP.
func openWireFields(m *frame.Message) map[string]*string {
	return map[string]*string{"correlation-id": &m.CorrelationID, "type": &m.JMSType, "JMSXGroupID": &m.GroupID, "JMSXUserID": &m.UserID}
}

// checkLength refuses a text that the encoder would cut short.
func checkLength(what, text string) error {
	if len(jmstype.Encode(text)) > frame.MaxString {
		return fmt.Errorf("%s is longer than the %d bytes that OpenWire allows", what, frame.MaxString)
	}
	return nil
}

// toOpenWire makes a message without its ids. Its properties are all strings.
func toOpenWire(m *Message, destination func(string) (frame.Destination, error), now time.Time) (out *frame.Message, err error) {
	out = &frame.Message{Type: frame.BytesMessage, Content: m.Body, Persistent: m.Persistent, Priority: m.priority(), Timestamp: now.UnixMilli()}
	if utf8.Valid(m.Body) {
		text := jmstype.Encode(string(m.Body))
		out.Type, out.Content = frame.TextMessage, append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...)
	}
	if m.TTL > 0 {
		out.Expiration = now.Add(m.TTL).UnixMilli()
	}
	out.Destination, err = destination(m.To)
	fields, count := openWireFields(out), 0
	var properties jmstype.Writer
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		var fault error
		switch value := m.Get(name); {
		case fields[name] != nil:
			*fields[name], fault = value, checkLength("the header "+name, value)
		case name == "reply-to":
			out.ReplyTo, fault = destination(value)
		default:
			// Java reads the value of a property as plain UTF-8, although it writes the modified kind.
			properties, fault = properties.Key(name).Encoded(value), checkLength("the name of a header", name)
			count++
		}
		err = cmp.Or(err, fault)
	}
	if count > 0 {
		out.Properties = append(jmstype.Writer{}.Count(count), properties...)
	}
	return out, err
}

// fromOpenWire returns a message that does not point into the input. It has the headers that it would have over STOMP.
func fromOpenWire(in *frame.Message, from *Subscription) *Message {
	m := &Message{Headers: map[string]any{}, Body: bodyOf(in, from.Transformation), Subscription: from}
	for _, property := range propertiesOf(in) {
		m.Headers[property.Key] = property.Value
	}
	for name, field := range openWireFields(in) {
		if *field != "" {
			m.Headers[name] = strings.Clone(*field)
		}
	}
	for name, destination := range map[string]frame.Destination{"destination": in.Destination, "reply-to": in.ReplyTo, "original-destination": in.OriginalDestination} {
		if address := destination.Address(); address != "" {
			prefix, rest := dialect.ActiveMQ.Spell(dialect.Kind{Scheme: address.Scheme()}, address.Name())
			m.Headers[name] = prefix + rest
		}
	}
	if in.GroupSequence != 0 {
		m.Headers["JMSXGroupSeq"] = in.GroupSequence
	}
	maps.Copy(m.Headers, map[string]any{
		"message-id": in.ID.String(), "persistent": in.Persistent, "priority": in.Priority, "timestamp": in.Timestamp, "expires": in.Expiration,
	})
	return m
}

func propertiesOf(in *frame.Message) (properties advisory.Map) {
	for r := jmstype.ReadMap(bytes.Clone(in.Properties)); r.More(); {
		properties = append(properties, advisory.Entry{Key: r.Key(), Value: message.JMSScalar(r.Next()).Value()})
	}
	return properties
}

// bodyOf writes an advisory's object as a STOMP broker would write it.
func bodyOf(in *frame.Message, transformation string) []byte {
	if in.Data != nil || in.Type == frame.PlainMessage && in.JMSType == advisory.Type {
		return advisoryJSON(in.Data)
	}
	head := message.OpenWireHead{Class: in.Type.Class(), Compressed: in.Compressed}
	return flatBody(&message.Message{Format: message.OpenWire, Kind: head.Kind(), Head: head.Append(nil), Body: in.Content}, transformation)
}

// advisoryJSON writes an object that package advisory does not know under the name of its type.
func advisoryJSON(object frame.Command) []byte {
	if body := advisoryBody(object); body != nil {
		return advisory.JSON(body)
	}
	data, _ := json.Marshal(map[string]any{frame.Name(object): object}) // A command holds nothing that JSON lacks.
	return data
}

var removedClasses = map[frame.Type]advisory.Class{
	frame.ConnectionID: advisory.ConnectionClass, frame.ConsumerID: advisory.ConsumerClass, frame.ProducerID: advisory.ProducerClass,
}

// advisoryBody returns nil for an object that is of no known event. It leaves out passwords and users' bodies.
func advisoryBody(object frame.Command) advisory.Body {
	id := func(id frame.ID) advisory.ID {
		return advisory.ID{Connection: id.Connection, Session: id.Session, Number: uint64(id.Value)}
	}
	switch o := object.(type) {
	case nil:
		return advisory.Null{}
	case *frame.ConnectionInfo:
		return advisory.ConnectionInfo{Connection: o.ID, ClientID: o.ClientID, ClientIP: o.ClientIP, User: o.User}
	case *frame.DestinationInfo:
		return advisory.DestinationInfo{Destination: string(o.Destination.Address()), Connection: o.Connection, Removed: o.Operation == frame.RemoveDestination}
	case *frame.ConsumerInfo:
		return advisory.ConsumerInfo{
			ID: id(o.ID), Destination: string(o.Destination.Address()), Prefetch: int64(o.Prefetch), Priority: int64(int8(o.Priority)),
			Selector: o.Selector, ClientID: o.ClientID, Subscription: o.Subscription,
			Browser: o.Browser, NoLocal: o.NoLocal, Exclusive: o.Exclusive, Retroactive: o.Retroactive,
		}
	case *frame.ProducerInfo:
		return advisory.ProducerInfo{ID: id(o.ID), Destination: string(o.Destination.Address())}
	case *frame.RemoveInfo:
		return advisory.RemoveInfo{Class: removedClasses[o.Kind], ID: id(o.Object)}
	case *frame.RemoveSubscriptionInfo:
		return advisory.RemoveSubscriptionInfo{Connection: o.Connection, ClientID: o.ClientID, Subscription: o.Subscription}
	case *frame.Message:
		return advisory.Message{
			ID: o.ID.String(), Producer: id(o.ID.Producer), Sequence: uint64(o.ID.Sequence), Bytes: o.Type != frame.TextMessage,
			Destination: string(o.Destination.Address()), ReplyTo: string(o.ReplyTo.Address()), Expiration: o.Expiration, Timestamp: o.Timestamp,
			CorrelationID: o.CorrelationID, Persistent: o.Persistent, Type: o.JMSType, Priority: int64(o.Priority), Group: o.GroupID,
			Redeliveries: int64(o.RedeliveryCounter), Properties: propertiesOf(o),
		}
	}
	return nil
}
