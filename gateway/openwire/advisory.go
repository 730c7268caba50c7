package openwire

import (
	"math"
	"strconv"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
)

// describeEvent gives an advisory the typed object that Java's listeners expect. It reports false for an event that
// only Sluice has, which is then delivered as its JSON.
func describeEvent(stored []byte, out *frame.Message) bool {
	switch body := advisory.DecodeBody(stored).(type) {
	case advisory.Null:
	case advisory.ConnectionInfo:
		out.Data = &frame.ConnectionInfo{ID: body.Connection, ClientID: body.ClientID, ClientIP: body.ClientIP, User: body.User}
	case advisory.DestinationInfo:
		info := &frame.DestinationInfo{Connection: body.Connection, Destination: advisedDestination(body.Destination)}
		if body.Removed {
			info.Operation = frame.RemoveDestination
		}
		out.Data = info
	case advisory.ConsumerInfo:
		out.Data = &frame.ConsumerInfo{
			ID: advisedID(body.ID), Destination: advisedDestination(body.Destination), Prefetch: int32(min(body.Prefetch, math.MaxInt32)),
			Priority: byte(body.Priority), Selector: body.Selector, ClientID: body.ClientID, Subscription: body.Subscription,
			Browser: body.Browser, NoLocal: body.NoLocal, Exclusive: body.Exclusive, Retroactive: body.Retroactive, DispatchAsync: true,
		}
	case advisory.ProducerInfo:
		out.Data = &frame.ProducerInfo{ID: advisedID(body.ID), Destination: advisedDestination(body.Destination)}
	case advisory.RemoveInfo:
		out.Data = &frame.RemoveInfo{Kind: removedKinds[body.Class], Object: advisedID(body.ID), LastDelivered: frame.UnknownDelivered}
	case advisory.RemoveSubscriptionInfo:
		out.Data = &frame.RemoveSubscriptionInfo{Connection: body.Connection, ClientID: body.ClientID, Subscription: body.Subscription}
	case advisory.Message:
		out.Data = advisedMessage(body)
	default:
		return false
	}
	out.Type = frame.PlainMessage
	return true
}

var removedKinds = map[advisory.Class]frame.Type{
	advisory.ConnectionClass: frame.ConnectionID, advisory.ConsumerClass: frame.ConsumerID, advisory.ProducerClass: frame.ProducerID,
}

func advisedID(id advisory.ID) frame.ID {
	return frame.ID{Connection: id.Connection, Session: id.Session, Value: int64(id.Number)}
}

func advisedDestination(address string) frame.Destination {
	return destinationOf(message.Address(address))
}

// advisedMessage is the message that an advisory is about. It has no content, as in ActiveMQ.
func advisedMessage(m advisory.Message) *frame.Message {
	out := &frame.Message{
		Type: frame.TextMessage, Producer: advisedID(m.Producer), Destination: advisedDestination(m.Destination),
		ID:      frame.MessageID{Text: m.ID, Producer: advisedID(m.Producer), Sequence: int64(m.Sequence)},
		GroupID: m.Group, CorrelationID: m.CorrelationID, Persistent: m.Persistent, Expiration: m.Expiration, Priority: byte(m.Priority),
		ReplyTo: advisedDestination(m.ReplyTo), Timestamp: m.Timestamp, JMSType: m.Type, RedeliveryCounter: int32(m.Redeliveries),
	}
	if m.Bytes {
		out.Type = frame.BytesMessage
	}
	if len(m.Properties) > 0 {
		out.Properties = appendEntries(nil, message.EntriesOf(m.Properties), false)
	}
	return out
}

// advisoryProperty gives an advisory's header, which is stored as text, the type that it has in ActiveMQ.
func advisoryProperty(name string, value message.Scalar) any {
	n, _ := strconv.ParseInt(value.String(), 10, 64)
	switch name {
	case advisory.HeaderConsumerCount, advisory.HeaderProducerCount, advisory.HeaderDiscardedCount:
		return int32(n)
	case advisory.HeaderUsageCount, advisory.HeaderTime, advisory.HeaderSequence:
		return n
	case advisory.HeaderReplay, advisory.HeaderReplayEnd:
		return value.String() == "true"
	}
	return value.Value()
}
