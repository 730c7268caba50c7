package openwire_test

import (
	"testing"

	"github.com/sluicemq/sluice/gateway/openwire/frame"
)

func faultTolerant(info *frame.ConnectionInfo) { info.FaultTolerant = true }

// resuming logs in as a client with a failover: URL does when it has connected again.
func resuming(old *client) func(*frame.ConnectionInfo) {
	return func(info *frame.ConnectionInfo) {
		*info = old.info
		info.FaultTolerant, info.Reconnect = true, true
	}
}

func TestClientTakesOverItsHalfOpenConnectionAndRepeatsItsSends(t *testing.T) {
	b := start(t)
	old := b.dial(faultTolerant)
	sends := []*frame.Message{old.text(orders, "a"), old.text(orders, "b"), old.text(orders, "c")}
	old.request(sends[0])
	old.request(sends[1])
	c := b.dial(resuming(old))
	old.expectEnd()
	for _, m := range sends {
		c.request(m)
	}
	b.holds(orders, "a", "b", "c")
}

func TestAcknowledgementFromBeforeAReconnectConsumesOnlyItsOwnMessage(t *testing.T) {
	b := start(t)
	old := b.dial(faultTolerant)
	old.send(orders, "a", "b")
	info := old.consumerInfo(orders)
	old.request(info)
	before := old.receive("a", "b")
	c := b.dial(resuming(old))
	c.request(info)
	c.receive("a", "b")
	c.request(ack(frame.AckConsumed, before[1]))
	c.closeConsumer(info.ID, frame.NoneDelivered)
	b.holds(orders, "a:1")
}

func TestDuplicateThatTheClientSuppressesIsNoDeadLetter(t *testing.T) {
	b := start(t)
	old := b.dial(faultTolerant)
	old.send(orders, "a", "b")
	info := old.consumerInfo(orders)
	old.request(info)
	old.receive("a", "b")
	c := b.dial(resuming(old))
	c.request(info)
	again := c.receive("a", "b")
	poison := ack(frame.AckPoison, again[0])
	poison.PoisonCause = &frame.Exception{Class: "java.lang.Throwable", Message: "Suppressing duplicate delivery on connection"}
	c.request(poison)
	c.request(ack(frame.AckConsumed, again[1]))
	c.closeConsumer(info.ID, frame.NoneDelivered)
	b.holds(orders)
	b.holds(deadLetters)
}

func TestReplayedTransactionCannotCommitWithoutItsDeliveries(t *testing.T) {
	b := start(t)
	old := b.dial(faultTolerant)
	old.send(orders, "a")
	info := old.consumerInfo(orders)
	old.request(info)
	before := old.receive("a")
	c := b.dial(resuming(old))
	info.Prefetch = 0
	c.request(info)
	id := c.begin()
	c.work(id, results, "dropped", before...)
	c.refused(step(id, frame.CommitOnePhase), "TransactionRolledBackException", "before the connection was lost")
	b.holds(results)
	b.holds(orders, "a:1")
}

func TestReplayedTransactionGoesOnAfterItsProducerIsRemoved(t *testing.T) {
	b := start(t)
	old := b.dial(faultTolerant)
	first, second := old.text(orders, "a"), old.text(orders, "b")
	producer := &frame.ProducerInfo{ID: first.Producer, Destination: orders}
	old.request(producer)
	id := old.begin()
	first.Transaction, second.Transaction = id, id
	old.request(first)
	c := b.dial(resuming(old))
	for _, command := range []frame.Command{producer, producer, step(id, frame.Begin), first, &frame.RemoveInfo{Kind: frame.ProducerID, Object: producer.ID}, second} {
		command.Head().ResponseRequired = false
		c.post(command)
	}
	c.request(step(id, frame.CommitOnePhase))
	b.holds(orders, "a", "b")
}

func TestResponseFromAClientThatHasReconnectedIsPassedOver(t *testing.T) {
	b := start(t)
	c := b.dial(resuming(b.dial(faultTolerant)))
	c.post(&frame.Response{})
	c.send(orders, "a")
	b.holds(orders, "a")
}

func TestReplayedTransactionThatHasLostItsAcknowledgementIsRolledBack(t *testing.T) {
	b := start(t)
	replay := func(id frame.TransactionID) *client {
		c := b.dial(resuming(b.dial(faultTolerant)))
		c.consume(orders)
		c.post(step(id, frame.Begin))
		c.work(id, results, "reply")
		c.lastCommand++ // That was the acknowledgement.
		return c
	}
	local := frame.TransactionID{Type: frame.LocalTransaction, Value: 1}
	replay(local).refused(step(local, frame.CommitOnePhase), "TransactionRolledBackException", "acknowledgement may have been lost")
	receiver := b.dial(resuming(b.dial(faultTolerant)))
	receiver.post(step(local, frame.Begin))
	receiver.lastCommand++
	receiver.refused(step(local, frame.CommitOnePhase), "TransactionRolledBackException", "acknowledgement may have been lost")
	c := replay(xid("replayed"))
	c.steps(xid("replayed"), frame.End)
	c.refused(step(xid("replayed"), frame.Prepare), "XAException", "xaErrorCode:100")
	c.expectInDoubt()
	b.holds(results)
}
