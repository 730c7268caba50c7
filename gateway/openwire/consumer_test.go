package openwire_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/openwire/frame"
)

func TestAnyAcknowledgementMakesRoomInThePrefetch(t *testing.T) {
	b := start(t)
	c := b.dial()
	c.send(orders, "a", "b", "c", "d", "e", "f", "g")
	consumer := c.consume(orders, prefetch(2))
	first := c.receive("a", "b")
	c.expectNothing()
	c.post(ack(frame.AckDelivered, first...))
	second := c.receive("c", "d")
	c.post(ack(frame.AckConsumed, first...)) // These have made room already.
	c.expectNothing()
	c.post(ack(frame.AckIndividual, second[1]))
	c.receive("e")
	c.expectNothing()
	c.post(&frame.ConsumerControl{Consumer: consumer, Prefetch: 3})
	c.receive("f")
	c.closeConsumer(consumer, frame.NoneDelivered)
	b.holds(orders, "c", "e", "f", "g")
}

func TestRangeCoversOneConsumerFromItsFirstMessage(t *testing.T) {
	b := start(t)
	c := b.dial()
	one, other := c.consume(orders), c.consume(queue("other"))
	var run []*frame.MessageDispatch
	for _, text := range []string{"a", "b", "c", "d", "e"} {
		c.send(orders, text)
		run = append(run, c.receive(text)...)
		c.send(queue("other"), text)
		c.receive(text)
	}
	tooWide := ack(frame.AckConsumed, run...)
	tooWide.Count = 2
	c.refused(tooWide, "JMSException", "spans 5")
	c.request(ack(frame.AckConsumed, run[2:4]...))
	c.request(&frame.MessageAck{Kind: frame.AckConsumed, Consumer: one, Last: run[0].Message.ID})
	c.closeConsumer(one, frame.NoneDelivered)
	c.closeConsumer(other, frame.NoneDelivered)
	b.holds(orders, "b", "e")
	b.holds(queue("other"), "a", "b", "c", "d", "e")
}

func TestDeliveryCountRisesOnlyForWhatTheApplicationSaw(t *testing.T) {
	b := start(t)
	c := b.dial()
	c.send(orders, "a", "b", "c")
	c.send(queue("untouched"), "u")
	for _, kind := range []frame.Type{frame.ConsumerID, frame.SessionID, frame.ConnectionID} {
		c.consume(queue("untouched"))
		c.receive("u")
		consumer := c.consume(orders)
		seen := c.receive("a", "b", "c")[1].Message.ID.BrokerSequence
		c.request(&frame.RemoveInfo{Kind: kind, Object: consumer, LastDelivered: seen})
		c.request(&frame.RemoveInfo{Kind: frame.SessionID, Object: consumer, LastDelivered: frame.NoneDelivered})
	}
	b.holds(orders, "a:3", "b:3", "c")
	b.holds(queue("untouched"), "u")
}

func TestLostConnectionFlagsItsPrefetchWithoutCountingIt(t *testing.T) {
	b := start(t)
	b.dial().send(orders, "a", "b", "c")
	var run []*frame.MessageDispatch
	for range 4 {
		c := b.dial()
		c.consume(orders, func(info *frame.ConsumerInfo) { info.Exclusive = true })
		run = c.receive("a", "b", "c")
		c.request(ack(frame.AckDelivered, run[:2]...))
		c.socket.Close()
	}
	if a, b, c := run[0].RedeliveryCounter, run[1].RedeliveryCounter, run[2].RedeliveryCounter; a != 3 || b != 3 || c != 1 {
		t.Fatalf("the counters are %d, %d and %d", a, b, c)
	}
}

func TestPoisonBecomesADeadLetterAndExpiredGoes(t *testing.T) {
	b := start(t)
	c := b.dial()
	c.send(orders, "a", "b", "c")
	consumer := c.consume(orders)
	run := c.receive("a", "b", "c")
	c.request(ack(frame.AckRedelivered, run[:2]...))
	poison := ack(frame.AckPoison, run[1])
	poison.PoisonCause = &frame.Exception{Class: "java.lang.Throwable", Message: "exceeds redelivery policy limit"}
	c.request(poison)
	c.consume(deadLetters)
	dead := c.receive("b")[0].Message
	cause := string(propertiesOf(dead)["dlqDeliveryFailureCause"].Data)
	if dead.OriginalDestination != orders || dead.ID.String() != run[1].Message.ID.String() || !strings.Contains(cause, poison.PoisonCause.Error()) {
		t.Fatalf("the dead letter is %+v, because of %q", dead, cause)
	}
	c.request(ack(frame.AckExpired, run[2]))
	c.closeConsumer(consumer, frame.NoneDelivered)
	b.holds(orders, "a:1")
}

func TestPullGivesOneMessageOrSaysThatThereIsNone(t *testing.T) {
	b := start(t)
	for _, from := range []frame.Destination{orders, news} {
		c := b.dial()
		consumer := c.consume(from, prefetch(0))
		pull := func(timeout int64) { c.post(&frame.MessagePull{Consumer: consumer, Timeout: timeout}) }
		pull(-1)
		c.receive("<none>")
		began := time.Now()
		pull(50)
		c.receive("<none>")
		if waited := time.Since(began); waited < 50*time.Millisecond {
			t.Fatalf("the pull ended after %v", waited)
		}
		c.send(from, "a", "b", "c")
		c.expectNothing()
		for i, timeout := range []int64{-1, 1, 0} {
			pull(timeout)
			c.post(ack(frame.AckConsumed, c.receive(string(rune('a'+i)))...))
			c.expectNothing()
		}
		pull(time.Hour.Milliseconds())
		c.expectNothing()
		c.send(from, "d")
		c.receive("d")
	}
}

func TestBrowserTakesNothingAndKeepsToItsPrefetch(t *testing.T) {
	b := start(t)
	c := b.dial()
	c.send(orders, "a", "b", "c")
	c.consume(orders, prefetch(2), func(info *frame.ConsumerInfo) { info.Browser = true })
	run := c.receive("a", "b")
	c.expectNothing()
	c.post(ack(frame.AckConsumed, run...))
	c.receive("c", "<none>")
	b.holds(orders, "a", "b", "c")
}

func TestDurableSubscriptionKeepsWhatItsSelectorAndNoLocalAllow(t *testing.T) {
	b := start(t)
	c, other := b.dial(), b.dial()
	durable := func(info *frame.ConsumerInfo) {
		info.Subscription, info.Selector, info.NoLocal = "name", "JMSType IS NULL", true
	}
	consumer := c.consume(news, durable)
	c.refused(c.consumerInfo(news, durable), "JMSException", "name")
	c.refused(&frame.RemoveSubscriptionInfo{Subscription: "name"}, "JMSException", "name")
	c.send(news, "own")
	c.closeConsumer(consumer, frame.NoneDelivered)
	typed := other.text(news, "typed")
	typed.JMSType = "type"
	other.request(typed)
	other.send(news, "a")
	consumer = c.consume(news, durable)
	c.receive("a")
	c.closeConsumer(consumer, frame.NoneDelivered)
	c.request(&frame.RemoveSubscriptionInfo{Subscription: "name"})
	c.consume(news, durable)
	c.expectNothing()
}

// watchTemporaries is the consumer that Java's client opens by itself on each connection.
func watchTemporaries(c *client) *frame.ConsumerInfo {
	return c.consumerInfo(topic("ActiveMQ.Advisory.TempQueue,ActiveMQ.Advisory.TempTopic"), prefetch(1), func(info *frame.ConsumerInfo) {
		info.ID.Session, info.NoLocal = -1, true
	})
}

func TestClientKnowsEveryTemporaryDestinationOnceItHasConnected(t *testing.T) {
	b := start(t)
	owner, replier := b.dial(), b.dial()
	replies := frame.Destination{Type: frame.TempQueue, Name: owner.info.ID + ":1"}
	owner.request(&frame.DestinationInfo{Destination: replies})
	owner.request(&frame.DestinationInfo{Destination: frame.Destination{Type: frame.TempTopic, Name: owner.info.ID + ":2"}})
	replier.request(watchTemporaries(replier))
	if len(replier.waiting) != 2 {
		t.Fatalf("%d advisories came before the response", len(replier.waiting))
	}
	expectAdvisory := func(operation byte, kind frame.Type) {
		t.Helper()
		if info, ok := expect[*frame.MessageDispatch](replier).Message.Data.(*frame.DestinationInfo); !ok || info.Operation != operation ||
			info.Destination.Type != kind || !strings.HasPrefix(info.Destination.Name, owner.info.ID) {
			t.Fatalf("got the advisory %+v", info)
		}
	}
	expectAdvisory(frame.AddDestination, frame.TempQueue)
	expectAdvisory(frame.AddDestination, frame.TempTopic)

	replier.refused(replier.consumerInfo(replies), "InvalidDestinationException", replies.Name)
	replier.ask(&frame.DestinationInfo{Destination: replies, Operation: frame.RemoveDestination}) // It is not the replier's to remove.
	consumer := owner.consume(replies)
	replier.send(replies, "reply")
	owner.receive("reply")
	owner.closeConsumer(consumer, frame.NoneDelivered)
	owner.request(&frame.DestinationInfo{Destination: replies, Operation: frame.RemoveDestination})
	expectAdvisory(frame.RemoveDestination, frame.TempQueue)
	replier.send(replies, "too late") // It is dropped, and costs the replier nothing.
	owner.refused(owner.consumerInfo(replies), "DestinationDoesNotExistException", replies.Name)
	owner.request(&frame.RemoveInfo{Kind: frame.ConnectionID, Object: frame.ID{Connection: owner.info.ID}})
	expectAdvisory(frame.RemoveDestination, frame.TempTopic)
}
