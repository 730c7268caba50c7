package amqp

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
)

const deadLetters = "ActiveMQ.DLQ"

func source(address string) encoded { return composite(amqptype.Source, address) }
func target(address string) encoded { return composite(amqptype.Target, address) }

// expectFlow waits for a link's state. No transfer may come first.
func (r *raw) expectFlow(count, credit int, drain bool) {
	r.t.Helper()
	p := r.expect(amqptype.Flow)
	equal(r.t, []any{p.number(5), p.number(6), p.flag(8), p.flag(9)}, []any{count, credit, drain, false})
}

func TestCreditIsHonouredAndCanBeLowered(t *testing.T) {
	b := startBroker(t)
	c, r := b.connect(nil), openRaw(t, b.amqp)
	r.attachReceiver(0, "in", source("q"))
	r.flow(0, 0, 10)
	r.flow(0, 0, 2, false, true)
	r.expectFlow(0, 2, false)
	c.put("q", "a", "b", "c", "d")
	r.receiveText("a")
	r.receiveText("b")
	r.flow(0, 0, 3) // as if a and b were still under way
	r.receiveText("c")
	r.flow(0, 3, 0, false, true)
	r.expectFlow(3, 0, false)
	c.receiver("q", nil).take("d")
}

func TestDrainSendsWhatIsThereAndUsesUpTheRest(t *testing.T) {
	b := startBroker(t)
	c, r := b.connect(nil), openRaw(t, b.amqp)
	c.put("q", "a")
	r.attachReceiver(0, "in", source("q"))
	r.flow(0, 0, 10, true)
	r.receiveText("a")
	r.expectFlow(10, 0, true)
	r.flow(0, 10, math.MaxUint32, true)
	r.expectFlow(9, 0, true)
	c.put("q", "b")
	r.flow(0, 9, 1, true)
	r.receiveText("b")
	r.expectFlow(10, 0, true)
}

func TestTheSessionWindowHoldsInsideAMessage(t *testing.T) {
	b, text := startBroker(t), strings.Repeat("0123456789", 200)
	b.connect(nil).put("q", text, text)
	r := openRaw(t, b.amqp, "narrow", nil, frame.MinSize)
	r.attachReceiver(0, "in", source("q"))
	r.send(amqptype.Flow, 0, 0, 0, 0, 0, 0, 2)
	for id := range 2 {
		var whole performative
		for more := true; more; {
			r.send(amqptype.Flow, r.received, 1, 0, 0)
			p := r.expect(amqptype.Transfer)
			equal(t, p.size <= frame.MinSize && p.number(1) == id, true)
			more, whole.payload = p.flag(5), append(whole.payload, p.payload...)
			r.send(amqptype.Flow, r.received, 0, 0, 0, nil, nil, nil, nil, false, true)
			equal(t, r.expect(amqptype.Flow).number(2), r.received)
		}
		equal(t, string(whole.section(amqptype.BodyValue).Data), text)
	}
}

func TestAbortedTransfersAreDropped(t *testing.T) {
	b := startBroker(t)
	r := openRaw(t, b.amqp)
	r.attachSender(0, target("q"))
	r.write(frameOf(frame.AMQP, 0, composite(amqptype.Transfer, 0, 0, []byte("t"), 0, false, true), textBody("never")[:7]),
		r.frame(amqptype.Transfer, 0, nil, nil, nil, nil, nil, nil, nil, nil, true))
	r.nextID++
	equal(t, r.deliver(0, nil, textBody("next")).what, amqptype.Accepted)
	b.connect(nil).receiver("q", nil).take("next")
}

func TestARunOfSendsSharesDispositionsAndCreditKeepsComing(t *testing.T) {
	const total = 3 * maxCredit
	r := openRaw(t, startBroker(t).amqp)
	r.attachSender(0, target("topic://nobody"))
	limit, accepted, dispositions := firstCredit, 0, 0
	for accepted < total {
		var batch []byte
		for r.nextID < min(limit, total) {
			batch = append(batch, r.transfer(0, nil, textBody("x"))...)
		}
		r.write(batch)
		if p := r.next(); p.what == amqptype.Flow {
			limit = p.number(5) + p.number(6)
		} else {
			equal(t, []any{p.number(1), p.flag(3), p.within(4).what}, []any{accepted, true, amqptype.Accepted})
			accepted, dispositions = p.number(2)+1, dispositions+1
		}
	}
	if dispositions > total/2 {
		t.Errorf("%d dispositions for %d sends", dispositions, total)
	}
}

func limitQueue(t *testing.T, overflow policy.Overflow) setup {
	t.Helper()
	p, err := policy.New("queue://full")
	must(t, errors.Join(err, p.Set("max-length", "1"), p.Set("overflow", string(overflow))))
	set, err := policy.Set{}.With(p)
	must(t, err)
	return setup{policies: &set}
}

func TestAFullQueueThatRejectsSaysSo(t *testing.T) {
	sender := startBrokerWith(t, limitQueue(t, policy.Reject)).connect(nil).sender("full", nil)
	must(t, sender.Send(amqptest.Context(t), &amqp.Message{Value: "fits"}, nil))
	refusedWith(t, sender.Send(amqptest.Context(t), &amqp.Message{Value: "does not"}, nil), resourceLimit)
}

func TestAFullQueueWithholdsCreditWhileTheSameConnectionConsumes(t *testing.T) {
	r, padding := openRaw(t, startBrokerWith(t, limitQueue(t, policy.Block)).amqp), strings.Repeat(".", creditBytes/firstCredit)
	r.attachSender(0, target("full"))
	// Uses up all credit. Some is granted before the queue is known to be full, and then no more.
	for credit := firstCredit; credit > 0; {
		var batch []byte
		for range credit {
			batch = append(batch, r.transfer(0, nil, textBody(strconv.Itoa(r.nextID)+padding))...)
		}
		r.write(batch, r.frame(amqptype.Flow, 0, math.MaxInt32, r.nextID, math.MaxInt32, nil, nil, nil, nil, false, true))
		credit = 0
		for p := r.next(); p.what != amqptype.Flow || len(p.fields) > 4; p = r.next() {
			if p.what == amqptype.Flow {
				credit = p.number(5) + p.number(6) - r.nextID
			}
		}
	}
	r.send(amqptype.Attach, "in", 1, roleReceiver, nil, nil, source("full"))
	r.flow(1, 0, r.nextID)
	for accepted, renewed := 0, false; r.received < r.nextID || accepted < r.nextID || !renewed; {
		switch p := r.next(); p.what {
		case amqptype.Transfer:
			equal(t, string(p.section(amqptype.BodyValue).Data), strconv.Itoa(r.received-1)+padding)
			r.send(amqptype.Disposition, roleReceiver, p.number(1), nil, true, composite(amqptype.Accepted))
		case amqptype.Disposition:
			accepted = p.number(2) + 1
		case amqptype.Flow:
			renewed = p.number(6) > 0
		}
	}
}

func TestOutcomesDecideWhatComesBack(t *testing.T) {
	c, ctx := startBroker(t).connect(nil), amqptest.Context(t)
	c.put("q", "x")
	r := c.receiver("q", nil)
	expect := func(count uint32, first bool) *amqp.Message {
		t.Helper()
		m := r.next()
		equal(t, []any{m.Header.DeliveryCount, m.Header.FirstAcquirer}, []any{count, first})
		return m
	}
	must(t, r.ReleaseMessage(ctx, expect(0, true)))
	must(t, r.ModifyMessage(ctx, expect(0, false), nil))
	must(t, r.ModifyMessage(ctx, expect(0, false), &amqp.ModifyMessageOptions{DeliveryFailed: true}))
	must(t, r.ModifyMessage(ctx, expect(1, false), &amqp.ModifyMessageOptions{UndeliverableHere: true}))
	c.put("q", "y")
	must(t, r.RejectMessage(ctx, expect(0, true), nil))
	r.close()
	c.receiver(deadLetters, nil).take("x", "y")
	c.expectEmpty("q")
}

func TestTheDefaultOutcomeFillsInForAMissingOne(t *testing.T) {
	b := startBroker(t)
	c, r := b.connect(nil), openRaw(t, b.amqp)
	withDefault := func(outcome encoded) encoded {
		return composite(amqptype.Source, "q", nil, nil, nil, nil, nil, nil, nil, outcome)
	}
	c.put("q", "x")
	r.attachReceiver(0, "in", withDefault(composite(amqptype.Modified, true)))
	r.flow(0, 0, 2)
	r.send(amqptype.Disposition, roleReceiver, r.receiveText("x").number(1), nil, true)
	equal(t, r.receiveText("x").deliveryCount(), 1)
	r.send(amqptype.Detach, 0, true)
	r.expect(amqptype.Detach)

	r.attachReceiver(0, "in", withDefault(composite(amqptype.Accepted)))
	r.flow(0, 0, 1)
	last := r.receiveText("x")
	equal(t, last.deliveryCount(), 1) // the detach did not count
	r.send(amqptype.Disposition, roleReceiver, last.number(1), nil, true)
	r.send(amqptype.Detach, 0, true)
	r.expect(amqptype.Detach)
	c.expectEmpty("q")
}

func TestUnsettledMessagesReturnInOrder(t *testing.T) {
	b := startBroker(t)
	c := b.connect(nil)
	for name, way := range map[string]struct {
		leave func(*raw)
		count uint32
	}{
		"detach": {func(r *raw) { r.send(amqptype.Detach, 0, true) }, 0},
		"end":    {func(r *raw) { r.send(amqptype.End) }, 0},
		"close":  {func(r *raw) { r.send(amqptype.Close) }, 0},
		"lost":   {func(r *raw) { _ = r.socket.Close() }, 1},
	} {
		c.put(name, "a", "b", "c")
		r := openRaw(t, b.amqp)
		r.attachReceiver(0, "in", source(name))
		r.flow(0, 0, 3)
		r.receiveText("a")
		r.send(amqptype.Disposition, roleReceiver, r.receiveText("b").number(1), nil, true, composite(amqptype.Accepted))
		r.receiveText("c")
		way.leave(r)
		standby := c.receiver(name, nil)
		equal(t, []uint32{standby.take("a").Header.DeliveryCount, standby.take("c").Header.DeliveryCount}, []uint32{way.count, way.count})
	}
}

func TestOneDispositionSettlesARangeAcrossLinks(t *testing.T) {
	b := startBroker(t)
	c, r := b.connect(nil), openRaw(t, b.amqp)
	for handle, queue := range []string{"one", "two"} {
		c.put(queue, queue)
		r.attachReceiver(handle, queue, source(queue))
		r.flow(handle, 0, 1)
		r.receiveText(queue)
	}
	r.send(amqptype.Disposition, roleReceiver, 0, math.MaxUint32, false, composite(amqptype.Accepted))
	settled := r.expect(amqptype.Disposition)
	equal(t, []any{settled.flag(0), settled.flag(3), settled.within(4).what}, []any{roleSender, true, amqptype.Accepted})
	r.send(amqptype.Close)
	r.expect(amqptype.Close)
	c.expectEmpty("one")
	c.expectEmpty("two")
}

func TestEverySettleModeCarriesEachMessageOnce(t *testing.T) {
	c, ctx := startBroker(t).connect(nil), amqptest.Context(t)
	for i, mode := range []struct {
		send    amqp.SenderSettleMode
		receive amqp.ReceiverSettleMode
	}{
		{amqp.SenderSettleModeSettled, amqp.ReceiverSettleModeFirst},
		{amqp.SenderSettleModeMixed, amqp.ReceiverSettleModeFirst},
		{amqp.SenderSettleModeUnsettled, amqp.ReceiverSettleModeFirst},
	} {
		queue := strconv.Itoa(i)
		sender := c.sender(queue, &amqp.SenderOptions{SettlementMode: &mode.send, RequestedReceiverSettleMode: &mode.receive})
		must(t, sender.Send(ctx, &amqp.Message{Value: "x"}, nil))
		r := c.receiver(queue, &amqp.ReceiverOptions{RequestedSenderSettleMode: &mode.send, SettlementMode: amqp.ReceiverSettleModeSecond.Ptr()})
		r.take("x")
		r.close()
		c.expectEmpty(queue)
	}
}

func TestASenderThatSettlesFirstGetsAnUnsettledOutcome(t *testing.T) {
	r := openRaw(t, startBroker(t).amqp)
	r.send(amqptype.Attach, "out", 0, roleSender, nil, uint8(settleSecond), nil, target("q"), nil, nil, 0)
	equal(t, r.expect(amqptype.Attach).number(4), settleSecond)
	r.write(r.transfer(0, nil, textBody("x")))
	answer := r.expect(amqptype.Disposition)
	equal(t, []any{answer.flag(3), answer.within(4).what}, []any{false, amqptype.Accepted})
}

func TestAMessageOverTheReceiversLimitStaysInTheQueue(t *testing.T) {
	c, long := startBroker(t).connect(nil), strings.Repeat("x", 2000)
	c.put("q", long)
	for _, mode := range []amqp.SenderSettleMode{amqp.SenderSettleModeUnsettled, amqp.SenderSettleModeSettled} {
		_, err := c.receiver("q", &amqp.ReceiverOptions{MaxMessageSize: 1000, RequestedSenderSettleMode: &mode}).Receive(amqptest.Context(t), nil)
		refusedWith(t, err, messageSizeExceeded)
	}
	c.receiver("q", nil).take(long)
}

func TestLongMessagesInterleaveOnOneSession(t *testing.T) {
	c := startBroker(t).connect(&amqp.ConnOptions{MaxFrameSize: 16 << 10})
	bodies := [][]byte{bytes.Repeat([]byte("abc"), 1<<20), bytes.Repeat([]byte("wxyz"), 1<<20)}
	receivers := []receiver{c.receiver("topic://t", nil), c.receiver("q", nil)}
	c.send("topic://t,queue://q", amqp.NewMessage(bodies[0]), amqp.NewMessage(bodies[1]))
	for _, body := range bodies {
		for _, r := range receivers {
			m := r.next()
			equal(t, slices.Equal(m.GetData(), body), true)
			must(t, r.AcceptMessage(amqptest.Context(t), m))
		}
	}
}
