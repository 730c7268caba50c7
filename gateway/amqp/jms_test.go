package amqp

import (
	"math"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/integration/amqptest"
)

func TestPropertiesScheduleAMessageAndAreNotForwarded(t *testing.T) {
	c, start := startBroker(t).connect(nil), time.Now().Truncate(time.Millisecond)
	c.send("q", &amqp.Message{Value: "x", Properties: &amqp.MessageProperties{MessageID: "own"}, ApplicationProperties: map[string]any{
		message.ScheduledDelay: "300", message.ScheduledPeriod: 10.0, message.ScheduledRepeat: int32(2), "own": true,
	}})
	r, ids := c.receiver("q", nil), map[any]bool{}
	for range 3 {
		m := r.take("x")
		ids[m.Properties.MessageID] = true
		delete(m.ApplicationProperties, message.ScheduledJobID)
		equal(t, m.ApplicationProperties, map[string]any{"own": true})
	}
	equal(t, time.Since(start) >= 300*time.Millisecond, true)
	equal(t, len(ids) == 3 && ids["own"], true)
}

func TestPropertiesWithJMSNamesSetTheFields(t *testing.T) {
	c := startBroker(t).connect(nil)
	c.send("q", &amqp.Message{Value: "x", ApplicationProperties: map[string]any{
		"JMSCorrelationID": "c", "JMSType": "t", "JMSXGroupID": "g", "JMSXGroupSeq": 3, "JMSPriority": 8, message.UserID: "admin",
	}})
	m := c.receiver("q", nil).take("x")
	equal(t, m.Properties, &amqp.MessageProperties{CorrelationID: "c", Subject: new("t"), GroupID: new("g"), GroupSequence: new(uint32(3))})
	equal(t, m.Header.Priority, 8)
	equal(t, m.ApplicationProperties[message.UserID], nil)
}

func TestAReplyToGainsItsKindForJMSClients(t *testing.T) {
	c := startBroker(t).connect(nil)
	r := c.receiver("q", nil)
	for replyTo, kind := range map[string]int8{"back": 0, "topic://back": 1, "temp-queue://ID:1": 2} {
		c.send("q", &amqp.Message{Value: "x", Properties: &amqp.MessageProperties{ReplyTo: &replyTo}})
		m := r.take("x")
		equal(t, m.Annotations, amqp.Annotations{jmsReplyTo: kind})
		equal(t, *m.Properties.ReplyTo, replyTo)
	}
}

func TestPriorityZeroWaitsBehindOthersOnlyIfAJMSClientSaysIt(t *testing.T) {
	c := startBroker(t).connect(nil)
	c.send("q", &amqp.Message{Value: "lowest", Header: &amqp.MessageHeader{}, Annotations: amqp.Annotations{jmsType: int8(message.TextClass)}},
		&amqp.Message{Value: "durable", Header: &amqp.MessageHeader{Durable: true}}, &amqp.Message{Value: "plain"})
	c.receiver("q", nil).take("durable", "plain", "lowest")
}

func TestTimesAtTheEdgeOfTheirTypeExpireNothing(t *testing.T) {
	c := startBroker(t).connect(nil)
	r := c.receiver("q", nil)
	for _, expiry := range []time.Time{{}, time.UnixMilli(-1), time.UnixMilli(math.MaxInt64)} {
		c.send("q", &amqp.Message{Value: "x", Properties: &amqp.MessageProperties{AbsoluteExpiryTime: &expiry}})
		r.take("x")
	}
}

func TestARejectionsErrorIsTheDeadLettersReason(t *testing.T) {
	c := startBroker(t).connect(nil)
	dead := c.receiver(deadLetters, nil)
	for _, address := range []string{"q", "topic://t"} {
		r := c.receiver(address, nil)
		c.put(address, "x")
		must(t, r.RejectMessage(amqptest.Context(t), r.next(), &amqp.Error{Condition: "app:invalid", Description: "no such customer"}))
		equal(t, dead.take("x").ApplicationProperties[message.DeathCause], any("rejected by a consumer: app:invalid: no such customer"))
	}
}

func TestARollbackRedeliversOnlyWhatTheReceiverHasSettled(t *testing.T) {
	b := startBroker(t)
	c, r := b.connect(nil), openRaw(t, b.amqp)
	c.put("q", "unsettled", "settled", "settled later")
	r.attachSender(1, composite(amqptype.Coordinator))
	r.attachReceiver(0, "in", composite(amqptype.Source, "q"))
	r.flow(0, 0, 10)
	for _, text := range []string{"unsettled", "settled", "settled later"} {
		r.receiveText(text)
	}
	declare := func() (id []byte, accept encoded) {
		id = r.deliver(1, nil, described(amqptype.BodyValue, composite(amqptype.Declare))).field(0).Data
		return id, composite(amqptype.TransactionalState, id, composite(amqptype.Accepted))
	}
	id, accept := declare()
	r.send(amqptype.Disposition, roleReceiver, 0, nil, false, accept)
	r.send(amqptype.Disposition, roleReceiver, 1, nil, true, accept)
	r.send(amqptype.Disposition, roleReceiver, 2, nil, false, accept)
	r.send(amqptype.Disposition, roleReceiver, 2, nil, true)
	r.deliver(1, nil, described(amqptype.BodyValue, composite(amqptype.Discharge, id, true)))
	equal(t, r.receiveText("settled").deliveryCount(), 1)
	equal(t, r.receiveText("settled later").deliveryCount(), 1)

	id, accept = declare()
	r.send(amqptype.Disposition, roleReceiver, 0, 4, true, accept)
	r.deliver(1, nil, described(amqptype.BodyValue, composite(amqptype.Discharge, id, false)))
	r.send(amqptype.Detach, 0, true)
	r.expect(amqptype.Detach)
	c.expectEmpty("q")
}

func TestASelectorDoesNotTakeTheSubjectForThePropertyType(t *testing.T) {
	c := startBroker(t).connect(nil)
	c.send("q", &amqp.Message{Value: "subject", Properties: &amqp.MessageProperties{Subject: new("order")}},
		&amqp.Message{Value: "property", Properties: &amqp.MessageProperties{Subject: new("other")}, ApplicationProperties: map[string]any{"type": "order"}})
	c.receiver("q", &amqp.ReceiverOptions{Filters: []amqp.LinkFilter{amqp.NewSelectorFilter("type = 'order'")}}).take("property")
}
