package session_test

import (
	"strconv"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
)

func TestPrefetchBoundsWhatIsHeld(t *testing.T) {
	b := startBroker(t, session.Limits{})
	b.fill("/queue/q", 5)
	c := b.consumer("/queue/q", "ack", "client", "activemq.prefetchSize", "2")
	held := receive(t, c, 0, 2)
	c.ExpectNothing(quiet)
	c.Post(frame.New(frame.Begin, "transaction", "t"), ack(held[1], "transaction", "t"))
	receive(t, c, 2, 4)
	receive(t, b.consumer("/queue/q"), 4, 5)
}

func TestAutoAcknowledgedMessageDoesNotComeBack(t *testing.T) {
	b := startBroker(t, session.Limits{})
	producer := b.dial()
	for i := range 150 {
		c := b.consumer("/queue/q")
		producer.Post(numbered("/queue/q", i, i+1, 0)...)
		receive(t, c, i, i+1)
		if i%2 == 0 {
			c.Request(frame.New(frame.Unsubscribe, "id", "/queue/q"))
		} else {
			c.Disconnect()
		}
	}
}

func TestClientThatStopsReadingKeepsOnlyWhatWasWritten(t *testing.T) {
	const n = 600
	b := startBroker(t, session.Limits{})
	stuck, producer := b.consumer("/queue/q"), b.dial()
	producer.Post(numbered("/queue/q", 0, n, 50_000)...)
	producer.Disconnect()
	stuck.Post(frame.New(frame.Unsubscribe, "id", "/queue/q", "receipt", "r"))
	written := 0
	for f := must(stuck.Read()); f.Command == frame.Message; f = must(stuck.Read()) {
		written++
	}
	if written == n {
		t.Fatal("the edge took the whole queue for a client that was not reading")
	}
	if m := receive(t, b.consumer("/queue/q"), written, n)[0]; m.Get("redelivered") != "" {
		t.Error("a message that was never written is marked as redelivered")
	}
}

func TestLostConnectionIsChargedToItsOldestMessageOnly(t *testing.T) {
	b := startBroker(t, session.Limits{}, "queue://q", "max-failures", "1")
	b.fill("/queue/q", 3)
	c := b.consumer("/queue/q", "ack", "client-individual")
	receive(t, c, 0, 3)
	check(t, c.Conn.Close())
	dead := b.consumer("/queue/ActiveMQ.DLQ")
	receive(t, dead, 0, 1)

	c = b.consumer("/queue/q", "ack", "client-individual")
	receive(t, c, 1, 3)
	c.Disconnect()
	receive(t, b.consumer("/queue/q"), 1, 3)
	dead.ExpectNothing(quiet)
}

func TestTopicsFanOutByPatternSelectorAndOrigin(t *testing.T) {
	b := startBroker(t, session.Limits{})
	overlapping, picky := b.consumer("/topic/a.*,/topic/a.>"), b.consumer("/topic/a.b", "selector", "colour = 'red'")
	publisher := b.consumer("/topic/a.b", "activemq.noLocal", "true")
	publisher.Send("/topic/a.b", "0", "colour", "blue")
	publisher.Send("/topic/a.b", "1", "colour", "red")
	b.dial().Send("/topic/a.b", "2")
	receive(t, overlapping, 0, 3)
	receive(t, picky, 1, 2)
	receive(t, publisher, 2, 3)
	picky.ExpectNothing(quiet)
}

func TestSlowSubscriberIsClosedAndOthersGetEverything(t *testing.T) {
	const n = 3000
	for name, start := range map[string]func(*testing.T) *broker{
		"own bound": func(t *testing.T) *broker {
			return startBroker(t, session.Limits{}, "topic://t", "max-pending", "8MiB")
		},
		"edge's bound": func(t *testing.T) *broker { return startBroker(t, session.Limits{MaxTopicBytes: 32 << 20}) },
	} {
		t.Run(name, func(t *testing.T) {
			b := start(t)
			advisories := b.consumer("/topic/ActiveMQ.Advisory.SlowConsumer.Topic.t")
			slow, healthy, publisher := b.consumer("/topic/t"), b.consumer("/topic/t"), b.dial()
			for from := 0; from < n; from += 100 {
				publisher.Post(numbered("/topic/t", from, from+100, 10_000)...)
				receive(t, healthy, from, from+100)
			}
			advisories.Receive()
			expectError(t, slow, "too slow")
		})
	}
}

func TestSlowSubscriberLosesItsOldestByPolicy(t *testing.T) {
	b := startBroker(t, session.Limits{}, "topic://t", "max-pending", "10KiB", "topic://t", "slow-subscriber", "drop-oldest")
	advisories := b.consumer("/topic/ActiveMQ.Advisory.MessageDiscarded.Topic.t")
	c, publisher := b.consumer("/topic/t", "ack", "client", "activemq.prefetchSize", "1"), b.dial()
	publisher.Send("/topic/t", "first")
	first := c.Receive()
	publisher.Post(numbered("/topic/t", 0, 100, 6000)...)
	advisories.Receive()
	witness := b.consumer("/topic/t", "selector", "last = 'yes'")
	publisher.Post(numbered("/topic/t", 100, 101, 6000, "last", "yes")...)
	witness.Receive()
	c.Post(ack(first))
	receive(t, c, 100, 101)
}

func TestTopicMessageThatExpiresWhileWaitingIsAdvised(t *testing.T) {
	b := startBroker(t, session.Limits{})
	advisories := b.consumer("/topic/ActiveMQ.Advisory.Expired.Topic.t")
	c, publisher := b.consumer("/topic/t", "ack", "client", "activemq.prefetchSize", "1"), b.dial()
	publisher.Send("/topic/t", "0")
	publisher.Send("/topic/t", "stale", "expires", strconv.FormatInt(time.Now().UnixMilli()+300, 10))
	publisher.Send("/topic/t", "1")
	advisories.Receive()
	c.Ack(receive(t, c, 0, 1)[0])
	receive(t, c, 1, 2)
}

func TestTopicMessageThatKeepsFailingIsDeadLettered(t *testing.T) {
	b := startBroker(t, session.Limits{}, "topic://t", "backoff", "0")
	receiver := amqptest.Dial(t, b.amqp).Receiver("topic://t", 5)
	b.fill("/topic/t", 1)
	for want := range uint32(20) {
		m := receiver.Receive()
		if m.Header != nil && m.Header.DeliveryCount != want || m.Header == nil && want > 0 {
			t.Fatalf("delivery %d has the header %+v", want, m.Header)
		}
		check(t, receiver.Link.ModifyMessage(amqptest.Context(t), m, &goamqp.ModifyMessageOptions{DeliveryFailed: true}))
	}
	receive(t, b.consumer("/queue/ActiveMQ.DLQ"), 0, 1)
}

func TestSubscriberIsAdvisedAsSlowOnceItsBacklogPassesItsPrefetch(t *testing.T) {
	b := startBroker(t, session.Limits{})
	advisories := b.consumer("/topic/ActiveMQ.Advisory.SlowConsumer.Topic.t")
	c := b.consumer("/topic/t", "ack", "client", "activemq.prefetchSize", "2")
	b.fill("/topic/t", 2)
	held := receive(t, c, 0, 2)
	advisories.ExpectNothing(quiet)
	b.dial().Post(numbered("/topic/t", 2, 50, 0)...)
	advisories.Receive()
	advisories.ExpectNothing(quiet)
	c.Ack(held[1])
	receive(t, c, 2, 4)
}

func TestPlainSubscriberRetriesAndBacksOffByItsTopicsPolicy(t *testing.T) {
	b := startBroker(t, session.Limits{}, "topic://t", "nack-retries", "2", "topic://t", "backoff", "50ms")
	c := b.consumer("/topic/t", "ack", "client-individual")
	b.fill("/topic/t", 1)
	began := time.Now()
	for range 3 {
		c.Nack(receive(t, c, 0, 1)[0])
	}
	if took := time.Since(began); took < 150*time.Millisecond {
		t.Errorf("two retries took %v, want 50 ms and then 100", took)
	}
	receive(t, b.consumer("/queue/ActiveMQ.DLQ"), 0, 1)
}

func TestAConsumerAtRestKeepsNoRoomForAMessage(t *testing.T) {
	if session.ConsumerSize > 576 {
		t.Errorf("a consumer takes %d bytes, want at most 576: an edge may have hundreds of thousands", session.ConsumerSize)
	}
}
