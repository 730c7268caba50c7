package stomp_test

import (
	"io"
	"math"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func asRabbitMQ(c *gateway.Config) { c.Dialect = dialect.RabbitMQ }

func TestEveryFrameEndsWithALineFeed(t *testing.T) {
	conn, _ := start(t).open("CONNECT\n\n\x00SEND\ndestination:q\ncontent-length:3\nreceipt:1\n\njob\x00SUBSCRIBE\ndestination:q\n\n\x00")
	var wire []byte
	for buffer := make([]byte, 4096); !strings.Contains(string(wire), "job\x00"); {
		n, err := conn.Read(buffer)
		must(t, err)
		wire = append(wire, buffer[:n]...)
	}
	write(t, conn, "SENDER\n\n\x00")
	rest, err := io.ReadAll(conn)
	must(t, err)
	if all := string(wire) + string(rest); strings.Count(all, "\x00") != 4 || strings.Count(all, "\x00\n") != 4 {
		t.Errorf("got %q", all)
	}
}

func TestFramesAreTakenAsLibrariesWriteThem(t *testing.T) {
	_, r := start(t).open("CONNECT \naccept-version: 1.2\nheart-beat:0,9223372036854775807\nreceipt:hello\n\n\x00 \r\n" +
		"SUBSCRIBE\nid:1\ndestination: /queue/a \ncontent-length:7\n\n\x00SUBSCRIBE\nid:1\ndestination:/queue/b\nack: auto\n\n\x00" +
		"SEND\ndestination:/queue/a,/queue/b,\nflag\nexpires:9223372036854775807\n\nx\x00")
	expectHeaders(t, next(t, r, frame.Connected), "receipt-id", "hello", "server", "ActiveMQ/6.0.0 (Sluice)")
	for range 2 {
		expectHeaders(t, next(t, r, frame.Message), "subscription", "1", "flag", "", "original-destination", "/queue/a,queue://b",
			"expires", strconv.FormatInt(math.MaxInt64, 10))
	}
}

func TestAStaleAcknowledgementCostsNothing(t *testing.T) {
	b := start(t)
	for _, version := range versions {
		old := b.dial("accept-version", version)
		old.Send(queue, version)
		old.Subscribe(queue, "ack", "client")
		stale := old.ReceiveText(version)
		old.Disconnect()

		c := b.dial("accept-version", version)
		c.Request(frame.New(frame.Begin, "transaction", "t"))
		c.Ack(stale, "transaction", "t")
		c.Request(frame.New(frame.Unsubscribe, "id", queue))
		c.Send(queue, "new", "transaction", "t")
		c.Request(frame.New(frame.Commit, "transaction", "t"))
		b.expectOnly(queue, version, "new")
	}
}

func TestJMSNamesSetTheFields(t *testing.T) {
	c := start(t).dial()
	c.Send(queue, "expired", "JMSExpiration", "1")
	c.Send(queue, "x", "type", "old", "JMSType", "new", "JMSType", "third", "JMSCorrelationID", "c", "JMSPriority", "8",
		"JMSDeliveryMode", "PERSISTENT", "JMSTimestamp", "5", "JMSReplyTo", "topic://back")
	c.Subscribe(queue)
	expectHeaders(t, c.ReceiveText("x"), "type", "new", "correlation-id", "c", "priority", "8", "persistent", "true", "timestamp", "5",
		"reply-to", "/topic/back", "JMSType", absent, "JMSPriority", absent)
}

func TestAProducersOwnHistoryHeadersPassUntilTheBrokerHasSome(t *testing.T) {
	c := start(t).dial()
	c.Send(queue, "x", "original-destination", "mine", "dlqDeliveryFailureCause", "mine")
	c.Subscribe(queue, "ack", "client")
	m := c.Receive()
	expectHeaders(t, m, "original-destination", "mine", "dlqDeliveryFailureCause", "mine")
	c.Nack(m)
	c.Subscribe(deadLetters)
	expectHeaders(t, c.Receive(), "original-destination", queue, "dlqDeliveryFailureCause", "NACK from a consumer")
}

func TestAResponderGivesAnAMQPRequesterItsOwnIDBack(t *testing.T) {
	b := start(t)
	requester := amqptest.Dial(t, b.amqp)
	requests, replies := requester.Sender("q"), requester.Receiver("replies", 10)
	for _, version := range versions {
		responder := b.dial("accept-version", version)
		responder.Subscribe(queue, "ack", "client-individual")
		for _, id := range []any{"ID:a:1", "42", uint64(42), amqp.UUID{1, 2}, []byte{0xab}} {
			requests.Send(&amqp.Message{Value: "ping", Properties: &amqp.MessageProperties{MessageID: id, ReplyTo: new("replies")}})
			request := responder.Receive()
			responder.Send(request.Get("reply-to"), "pong", "correlation-id", request.Get("message-id"))
			responder.Ack(request)
			if got := replies.Take().Properties.CorrelationID; !reflect.DeepEqual(got, id) {
				t.Errorf("got %#v, want %#v", got, id)
			}
		}
		responder.Disconnect()
		b.expectOnly(queue)
	}
}

func TestASubscribersSelectorConvertsWhateverTheProducersProtocol(t *testing.T) {
	b := start(t)
	c := b.dial()
	for _, destination := range []string{queue, topic} {
		c.Subscribe(destination, "selector", "text = 2 AND number = '3'")
		amqptest.Dial(t, b.amqp).Sender(destination).Send(&amqp.Message{Value: "x", ApplicationProperties: map[string]any{"text": "2", "number": 3}})
		c.ReceiveText("x")
	}
}

func TestOptionsMeanTheSameInAHeaderAndInTheDestination(t *testing.T) {
	c := start(t).dial()
	c.Subscribe(queue, "id", "plain")
	c.Subscribe(queue+"?consumer.priority=9&consumer.prefetchSize=1", "id", "first", "ack", "client")
	c.Subscribe(queue, "id", "second", "ack", "client", "x-priority", "5", "prefetch-count", "1")
	c.Subscribe(queue, "id", "third", "ack", "client", "activemq.priority", "1", "activemq.prefetchSize", "1")
	for _, want := range []string{"first", "second", "third", "plain"} {
		c.Send(queue, "x")
		expectHeaders(t, c.Receive(), "subscription", want)
	}
}

func TestRabbitMQsDurableSubscriptionKeepsABacklogUntilItIsDeleted(t *testing.T) {
	b := start(t)
	durable := []string{"id", "kept", "durable", "true", "auto-delete", "false"}
	c := b.dial()
	c.Subscribe("/exchange/amq.topic/t", durable...)
	c.Disconnect()
	c = b.dial()
	c.Send(topic, "while away")
	c.Subscribe("/exchange/amq.topic/t", durable...)
	c.ReceiveText("while away")
	c.Request(frame.New(frame.Unsubscribe, durable...))
	c.Send(topic, "not kept")
	c.Subscribe("/exchange/amq.topic/t", durable...)
	c.Send(topic, "afresh")
	c.ReceiveText("afresh")
}

func TestExpirationIsATimeToLive(t *testing.T) {
	c := start(t).dial()
	before := time.Now().UnixMilli()
	c.Send(queue, "x", "expiration", "60000")
	c.Send(queue, "x", "expiration", "2027-01-01")
	c.Subscribe(queue)
	if expires, _ := strconv.ParseInt(c.Receive().Get("expires"), 10, 64); expires < before+60000 || expires > time.Now().UnixMilli()+60000 {
		t.Errorf("it expires at %d, %d ms after it was sent", expires, expires-before)
	}
	expectHeaders(t, c.Receive(), "expires", "0", "expiration", "2027-01-01")
}

func TestAReplyToSubscribesItsSenderWhoMayStillSubscribeItself(t *testing.T) {
	const private = "/temp-queue/back"
	b := start(t)
	caller, service, patient := b.dial("host", "/"), b.dial(), b.dial()
	patient.Send(topic, "question", "reply-to", private)
	patient.Send(private, "answer")
	service.Subscribe(queue)
	caller.Send(queue, "question", "reply-to", private)
	replyTo := service.Receive().Get("reply-to")
	service.Send(replyTo, "answer")
	expectHeaders(t, caller.ReceiveText("answer"), "subscription", private, "ack", absent)
	caller.Subscribe(private, "id", "own")
	expectHeaders(t, caller.ReceiveText("answer"), "subscription", "own")

	caller.Send(queue, "question", "reply-to", private+"2")
	replyTo = service.Receive().Get("reply-to")
	for range 3000 { // more than are kept
		service.Post(stomptest.Message(replyTo, "answer"))
	}
	for range 3000 {
		caller.ReceiveText("answer")
	}

	patient.Subscribe(private, "id", "own") // as a client of ActiveMQ may, seconds later
	expectHeaders(t, patient.ReceiveText("answer"), "subscription", "own", "redelivered", absent)
}

func TestTheDialectChoosesWhereBrokersClash(t *testing.T) {
	b := start(t, asRabbitMQ)
	c := b.dial()
	expectHeaders(t, c.Connected, "server", "RabbitMQ/4.0.0 (Sluice)")
	c.Send(queue, "x")
	c.Subscribe(queue, "ack", "client")
	m := c.Receive()
	expectHeaders(t, m, "redelivered", "false", "content-length", "1")
	c.Request(frame.New(frame.Nack, "id", m.Get("message-id")))
	m = c.Receive()
	expectHeaders(t, m, "redelivered", "true")
	c.Nack(m, "requeue", "false")
	c.Subscribe(deadLetters)
	c.ReceiveText("x")
	c.Post(stomptest.Message(queue, "", "x-max-length", "1"))
	expectError(t, c, "max-length")
	c = b.dial()
	c.Post(stomptest.Message(queue, "", "expires", "1000"))
	expectError(t, c, "long past")
}

func TestALostConnectionChargesOneMessageOfAQueueAndOneOfATopic(t *testing.T) {
	b := start(t)
	for _, destination := range []string{"/queue/strict", "/topic/strict"} {
		c, dead := b.dial(), b.dial()
		dead.Subscribe(deadLetters)
		c.Subscribe(destination, "ack", "client")
		sendAll(c, destination, "a", "b", "c")
		receiveAll(c, "a", "b", "c")
		c.Conn.Close()
		expectHeaders(t, dead.ReceiveText("a"), "original-destination", destination, "dlqDeliveryFailureCause", "delivery failed 1 times")
		dead.Send(deadLetters, "the end")
		dead.ReceiveText("the end")
		dead.Disconnect()
	}
}

func TestHeartBeatGraceIsASettingAndTheTimeOutGivesTheIntervals(t *testing.T) {
	b := start(t, func(c *gateway.Config) { c.Limits.HeartbeatGrace = 700 * time.Millisecond })
	expectError(t, b.dial("heart-beat", "100,5000"), "for 800ms, and the agreed intervals are 100ms from it and 5s to it")
}

func TestTheRefusalOfALoginHasNoEscapes(t *testing.T) {
	b := start(t)
	b.dial("client-id", "taken")
	_, r := b.open("CONNECT\naccept-version:1.2\nclient-id:taken\n\n\x00")
	expectError(t, r, "tcp://127.0.0.1:")
}

func TestASubscriptionOfRabbitMQsKindIsNeverEmptiedByAnotherTopic(t *testing.T) {
	b := start(t)
	named := []string{"x-queue-name", "n", "auto-delete", "false"}
	c := b.dial()
	c.Subscribe(topic, named...)
	c.Disconnect()
	b.dial().Send(topic, "kept")
	c = b.dial()
	c.Post(frame.New(frame.Subscribe, append(named, "id", "1", "destination", "/topic/other")...))
	expectError(t, c, "another topic")
	c = b.dial()
	c.Subscribe(topic, named...)
	c.ReceiveText("kept")
}

func TestMessagesWithOneChosenIDAreAcknowledgedApart(t *testing.T) {
	b := start(t)
	sender := amqptest.Dial(t, b.amqp).Sender("q")
	for _, text := range []string{"first", "second"} {
		sender.Send(&amqp.Message{Value: text, Properties: &amqp.MessageProperties{MessageID: "same"}})
	}
	c := b.dial("accept-version", "1.1")
	c.Subscribe(queue, "ack", "client-individual")
	expectHeaders(t, c.ReceiveText("first"), "message-id", "same")
	c.Ack(c.ReceiveText("second"))
	c.Disconnect()
	b.expectOnly(queue, "first")
}
