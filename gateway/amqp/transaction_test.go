package amqp

import (
	"testing"

	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
)

const controlHandle = 9

func (r *raw) declare() []byte {
	r.t.Helper()
	state := r.deliver(controlHandle, nil, described(amqptype.BodyValue, composite(amqptype.Declare)))
	equal(r.t, state.what, amqptype.Declared)
	return state.field(0).Data
}

func discharge(id []byte, fail bool) encoded {
	return described(amqptype.BodyValue, composite(amqptype.Discharge, id, fail))
}

func (r *raw) discharge(id []byte, fail bool) {
	r.t.Helper()
	equal(r.t, r.deliver(controlHandle, nil, discharge(id, fail)).what, amqptype.Accepted)
}

func (r *raw) sendIn(id []byte, text string) {
	r.t.Helper()
	state := r.deliver(0, composite(amqptype.TransactionalState, id), textBody(text))
	equal(r.t, []any{state.what, state.field(0).Data, state.within(1).what}, []any{amqptype.TransactionalState, id, amqptype.Accepted})
}

func (r *raw) acceptIn(id []byte, delivery performative, settled bool) {
	r.t.Helper()
	r.send(amqptype.Disposition, roleReceiver, delivery.number(1), nil, settled,
		composite(amqptype.TransactionalState, id, composite(amqptype.Accepted)))
}

// transactor has a sender to "out", a receiver from "in" and a coordinator.
func transactor(t *testing.T, b *broker) *raw {
	t.Helper()
	r := openRaw(t, b.amqp)
	r.attachSender(0, target("out"))
	r.attachReceiver(1, "in", source("in"))
	equal(t, r.attachSender(controlHandle, composite(amqptype.Coordinator, symbol("amqp:local-transactions"))).within(6).what, amqptype.Coordinator)
	return r
}

func TestATransactionMovesAMessageOrLeavesNoTrace(t *testing.T) {
	b := startBroker(t)
	c, r := b.connect(nil), transactor(t, b)
	c.put("in", "x")
	for attempt, fail := range []bool{true, false} {
		id := r.declare()
		r.flow(1, attempt, 1)
		delivery := r.receiveText("x")
		equal(t, delivery.deliveryCount(), attempt)
		r.acceptIn(id, delivery, true)
		r.sendIn(id, "moved")
		c.expectEmpty("out")
		r.discharge(id, fail)
	}
	r.detach(1, true)
	out := c.receiver("out", nil)
	out.take("moved")
	out.close()
	c.expectEmpty("out")
	c.expectEmpty("in")
}

func TestWorkSpansSessionsAndADeclareMayFollowADischargeAtOnce(t *testing.T) {
	b := startBroker(t)
	r := transactor(t, b)
	id := r.declare()
	r.begin(1)
	r.attachSender(0, target("out"))
	r.sendIn(id, "x")
	r.channel = 0
	r.write(r.transfer(controlHandle, nil, discharge(id, false)),
		r.transfer(controlHandle, nil, described(amqptype.BodyValue, composite(amqptype.Declare))))
	equal(t, r.expect(amqptype.Disposition).within(4).what, amqptype.Accepted)
	equal(t, r.expect(amqptype.Disposition).within(4).what, amqptype.Declared)
	b.connect(nil).receiver("out", nil).take("x")
}

func TestAnUnsettledOutcomeIsSettledAtCommit(t *testing.T) {
	b := startBroker(t)
	r := transactor(t, b)
	b.connect(nil).put("in", "x")
	id := r.declare()
	r.flow(1, 0, 1)
	r.acceptIn(id, r.receiveText("x"), false)
	r.write(r.transfer(controlHandle, nil, discharge(id, false)))
	settled := r.expect(amqptype.Disposition)
	equal(t, []any{settled.flag(0), settled.flag(3), settled.within(4).what}, []any{roleSender, true, amqptype.Accepted})
}

func TestLosingTheCoordinatorRollsBack(t *testing.T) {
	for _, lose := range []func(*raw){func(r *raw) { r.detach(controlHandle, true) }, func(r *raw) { _ = r.socket.Close() }} {
		b := startBroker(t)
		c, r := b.connect(nil), transactor(t, b)
		c.put("in", "x")
		id := r.declare()
		r.flow(1, 0, 1)
		r.acceptIn(id, r.receiveText("x"), true)
		r.sendIn(id, "dropped")
		lose(r)
		equal(t, c.receiver("in", nil).take("x").Header.DeliveryCount, 1)
		c.expectEmpty("out")
	}
}

func TestAnUnknownTransactionIsAnError(t *testing.T) {
	b := startBroker(t)
	c, r := b.connect(nil), transactor(t, b)
	over := r.declare()
	r.discharge(over, false)
	for _, id := range [][]byte{over, []byte("made up")} {
		hasError(t, r.deliver(controlHandle, nil, discharge(id, false)).within(0), unknownTransaction, "")
		hasError(t, r.deliver(0, composite(amqptype.TransactionalState, id), textBody("x")).within(0), unknownTransaction, "")
	}
	c.put("in", "x")
	r.flow(1, 0, 1)
	r.acceptIn(over, r.receiveText("x"), true)
	r.expectError(amqptype.Detach, unknownTransaction, "")
	c.receiver("in", nil).take("x")
	c.expectEmpty("out")
}

func TestATransactionThatLacksAMessageDoesNotCommit(t *testing.T) {
	b := startBroker(t)
	to := func(address string) encoded { return composite(amqptype.Properties, nil, nil, address) }
	for _, c := range []struct {
		more    bool
		payload encoded
	}{{true, to("out")}, {false, textBody("no to")}, {false, to("temp-queue://gone")}} {
		r := transactor(t, b)
		r.attachSender(2, composite(amqptype.Target))
		id := r.declare()
		r.sendIn(id, "dropped")
		r.nextID++
		r.write(frameOf(frame.AMQP, 0, composite(amqptype.Transfer, 2, r.nextID-1, []byte("t"), 0, true, c.more, nil,
			composite(amqptype.TransactionalState, id)), c.payload), r.transfer(controlHandle, nil, discharge(id, false)))
		answer := r.next()
		for answer.what != amqptype.Disposition {
			answer = r.next()
		}
		hasError(t, answer.within(4).within(0), transactionRollback, "")
	}
	b.connect(nil).expectEmpty("out")
}
