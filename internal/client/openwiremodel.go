package client

import (
	"cmp"
	"context"
	"math"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
	gateway "github.com/sluicemq/sluice/gateway/amqp"
	"github.com/sluicemq/sluice/gateway/openwire"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
)

func openWireProduct(theirs *frame.WireFormatInfo) Product {
	return productOf(cmp.Or(theirs.ProviderName, string(ActiveMQ)))
}

// IsArtemis tells it from the ActiveMQ that it says it is: its id is a UUID, and its URL holds a Java socket address,
// or in later versions has no scheme.
func IsArtemis(b *frame.BrokerInfo) bool {
	_, address, hasScheme := strings.Cut(b.URL, "://")
	return strings.Count(b.ID, "-") == 4 && !strings.Contains(b.ID, ":") && (!hasScheme || strings.Contains(address, "/"))
}

func (o *openWire) modelOf(in *frame.Message, from *Subscription) *Message {
	m := &Message{Subscription: from, Place: o.placeOf(in)}
	model, err := openwire.Import(in)
	if err != nil {
		m.ID, m.Fault = in.ID.String(), err
		return m
	}
	if len(in.Properties) > 0 && model.Property(nativeAMQP).Bool() {
		unwrap(&model)
	}
	model.To, model.SentTo = in.Destination.Address(), in.OriginalDestination.Address()
	if model.SentTo != "" {
		noteDeath(&model, in)
	}
	m.Model, m.ID = &model, model.ChosenID().String()
	return m
}

// nativeAMQP marks a message whose body is all that an AMQP producer sent. ActiveMQ stores those so by default.
const nativeAMQP = "JMS_AMQP_NATIVE"

// unwrap replaces such a message by the one in its body, with what the broker has since added or changed.
func unwrap(m *message.Message) {
	var content message.Content
	content.Open(m, math.MaxInt32)
	inner, err := gateway.Import(content.Next(m.Body), time.Now().UnixMilli())
	if err != nil {
		return // It goes on as the bytes that it is.
	}
	var added []message.Setting
	for name, value := range m.Properties {
		if message.Reserved(name) {
			added = append(added, message.Setting{Name: name, Value: value})
		}
	}
	if added != nil {
		inner.Amend(nil, added...)
	}
	inner.Expires, inner.Schedule = m.Expires, m.Schedule
	inner.Timestamp = cmp.Or(inner.Timestamp, m.Timestamp)
	*m = inner
}

// noteDeath reads what marks a dead letter, so that each protocol can say it in its own way.
func noteDeath(m *message.Message, in *frame.Message) {
	if m.ClaimsDeath() {
		m.Death = &message.Death{
			Origin: m.SentTo, Reason: m.Property(message.DeathCause).String(), Time: cmp.Or(m.Property(message.DeathTime).Int(), in.BrokerInTime),
			Expires: m.Property(message.OriginalExpiration).Int(),
		}
		m.SentTo = ""
	}
}

// placeOf relies on ActiveMQ's store, which has each producer's number once in a queue. The time of arrival tells a
// message that has been put back from its earlier self. Artemis has no such rule.
func (o *openWire) placeOf(in *frame.Message) uint64 {
	var room [128]byte
	w := packed.Writer(in.ID.Producer.Append(room[:0])).Int(in.ID.Sequence)
	switch o.product {
	case Sluice:
		return uint64(in.Arrival)
	case ActiveMQ:
		return xxhash.Sum64(w.Int(in.BrokerInTime)) | 1
	}
	return 0
}

// fromModel keeps a message's id, if need be as the text that applications see in place of a producer and a number.
func (o *openWire) fromModel(m *Message) (out *frame.Message, err error) {
	out = openwire.Export(m.Model)
	out.Destination, err = o.destination(m.To)
	if o.product == ActiveMQ {
		o.nameForActiveMQ(m, out)
	} else if m.Model.Format != message.OpenWire {
		out.ID = frame.MessageID{Text: m.ID}
	}
	return out, cmp.Or(err, checkLength("the message's id", m.ID), checkLength("the correlation id", out.CorrelationID),
		checkLength("the type", out.JMSType), checkLength("the group", out.GroupID))
}

// SyncsEachSend reports whether the broker takes a connection's sends one at a time, each with a sync of its own, so
// that only SendTogether is fast.
func (c *Conn) SyncsEachSend() bool { return c.product == ActiveMQ && c.server.Protocol == OpenWire }

// SendTogether sends messages in one transaction, on a connection that SyncsEachSend.
func (c *Conn) SendTogether(ctx context.Context, messages []*Message) (err error) {
	if len(messages) == 0 {
		return nil
	}
	o := c.protocol.(*openWire)
	id := frame.TransactionID{Type: frame.LocalTransaction, Connection: o.producer.Connection, Value: o.sent.Add(1)}
	step := func(step byte) Confirm {
		return o.ask(&frame.TransactionInfo{Connection: id.Connection, ID: id, Step: step})
	}
	confirms := []Confirm{step(frame.Begin)}
	for i := 0; i < len(messages) && err == nil; i++ {
		var confirm Confirm
		confirm, err = o.sendIn(id, c.spellSchedule(messages[i]), true)
		confirms = append(confirms, confirm)
	}
	for i := 0; i < len(confirms) && err == nil; i++ { // A commit would keep the rest of what has a refusal in it.
		err = confirms[i](ctx)
	}
	if err != nil {
		return cmp.Or(err, step(frame.Rollback)(ctx))
	}
	return step(frame.CommitOnePhase)(ctx)
}
