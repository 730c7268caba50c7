package stomp_test

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestAckCoversEarlierMessagesOnlyInClientMode(t *testing.T) {
	b := start(t)
	for _, version := range versions {
		for mode, left := range map[string][]string{"client": {"c"}, "client-individual": {"a", "c"}} {
			c := b.dial("accept-version", version)
			c.Send("/queue/other", "other")
			c.Subscribe("/queue/other", "ack", mode)
			c.ReceiveText("other")
			sendAll(c, queue, "a", "b", "c")
			c.Subscribe(queue, "ack", mode)
			c.Ack(receiveAll(c, "a", "b", "c")[1])
			c.Disconnect()
			b.expectOnly(queue, left...)
			b.expectOnly("/queue/other", "other")
		}
	}
}

func TestAckCountsOnceAndOnlyOnItsOwnConnection(t *testing.T) {
	b := start(t)
	first, second := b.dial(), b.dial()
	sendAll(first, queue, "a")
	sendAll(first, "/queue/other", "b")
	first.Subscribe(queue, "ack", "client")
	second.Subscribe("/queue/other", "ack", "client")
	a := first.ReceiveText("a")
	second.ReceiveText("b")
	first.Ack(a)
	for _, c := range []*stomptest.Client{first, second} {
		c.Ack(a)
		c.Disconnect()
	}
	b.expectOnly("/queue/other", "b")
}

func TestUnacknowledgedMessagesReturnInOrder(t *testing.T) {
	b := start(t)
	c := b.dial()
	sendAll(c, queue, "a", "b")
	c.Subscribe(queue, "ack", "client")
	id := receiveAll(c, "a", "b")[0].Get("message-id")

	c.Request(frame.New(frame.Unsubscribe, "id", queue))
	c.Subscribe(queue, "ack", "client")
	expectHeaders(t, receiveAll(c, "a", "b")[0], "message-id", id, "redelivered", "true", "delivery-count", "0")

	c.Conn.Close()
	c = b.dial()
	c.Subscribe(queue)
	expectHeaders(t, receiveAll(c, "a", "b")[0], "message-id", id, "redelivered", "true", "delivery-count", "1")
}

func TestAckThatComesAfterUnsubscribeIsForgivenAndConsumesNothing(t *testing.T) {
	b := start(t)
	c := b.dial()
	c.Send(queue, "late")
	c.Subscribe(queue, "ack", "client")
	late := c.ReceiveText("late")
	c.Request(frame.New(frame.Unsubscribe, "id", queue))
	c.Ack(late)
	b.expectOnly(queue, "late")
}

func TestNackDeadLettersOneMessageUnlessItAsksToRequeue(t *testing.T) {
	b := start(t)
	for _, version := range versions[1:] {
		c := b.dial("accept-version", version)
		sendAll(c, queue, "fine", "poison")
		c.Subscribe(queue, "ack", "client")
		c.Nack(receiveAll(c, "fine", "poison")[1], "requeue", "true")
		again := c.ReceiveText("poison")
		expectHeaders(t, again, "redelivered", "true", "delivery-count", "1")
		c.Nack(again)
		c.Subscribe(deadLetters)
		expectHeaders(t, c.ReceiveText("poison"), "original-destination", queue, "originalExpiration", "0")
		c.Disconnect()
		b.expectOnly(queue, "fine")
	}
}

func TestPrefetchBoundsWhatIsUnacknowledged(t *testing.T) {
	b := start(t)
	for _, destination := range []string{queue, topic} {
		c := b.dial()
		c.Subscribe(destination, "id", "none", "activemq.prefetchSize", "0")
		c.Subscribe(destination, "ack", "client-individual", "activemq.prefetchSize", "2")
		sendAll(c, destination, "a", "b", "c", "d")
		held := receiveAll(c, "a", "b")
		c.ExpectNothing(50 * time.Millisecond)
		c.Ack(held[1])
		c.ReceiveText("c")
		c.ExpectNothing(50 * time.Millisecond)
	}
}

func inTransaction(command frame.Command) *frame.Frame { return frame.New(command, "transaction", "t") }

func TestTransactionTakesEffectAtCommit(t *testing.T) {
	b := start(t)
	c, other := b.dial(), b.dial()
	c.Send(queue, "in")
	c.Subscribe(queue, "ack", "client")
	other.Subscribe("/queue/out")
	c.Request(inTransaction(frame.Begin))
	other.Request(inTransaction(frame.Begin))
	c.Ack(c.ReceiveText("in"), "transaction", "t")
	c.Send("/queue/out", "inside", "transaction", "t")
	c.Send("/queue/out", "outside")
	other.ReceiveText("outside")
	other.Request(inTransaction(frame.Abort))
	c.Request(inTransaction(frame.Commit))
	expectHeaders(t, other.ReceiveText("inside"), "transaction", absent)
	c.Disconnect()
	b.expectOnly(queue)
}

func TestAbortKeepsTheMessageWithItsConsumer(t *testing.T) {
	b := start(t)
	for _, version := range versions {
		c := b.dial("accept-version", version)
		c.Send(queue, "in")
		c.Subscribe(queue, "ack", "client")
		in := c.ReceiveText("in")
		c.Request(inTransaction(frame.Begin))
		c.Ack(in, "transaction", "t")
		c.Send(queue, "never", "transaction", "t")
		c.Request(inTransaction(frame.Abort))
		c.Ack(in)
		c.ExpectNothing(20 * time.Millisecond)
		c.Disconnect()
		b.expectOnly(queue)
	}
}

func TestDisconnectAborts(t *testing.T) {
	b := start(t)
	c := b.dial()
	c.Send(queue, "in")
	c.Subscribe(queue, "ack", "client")
	c.Request(inTransaction(frame.Begin))
	c.Ack(c.ReceiveText("in"), "transaction", "t")
	c.Send(queue, "never", "transaction", "t")
	c.Disconnect()
	b.expectOnly(queue, "in")
}
