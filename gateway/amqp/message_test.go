package amqp

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// deliverInPieces sends a message with so many bytes in each transfer, and returns its state.
func (r *raw) deliverInPieces(size int, sections ...encoded) performative {
	r.t.Helper()
	var frames []byte
	for piece := range slices.Chunk(slices.Concat(sections...), size) {
		frames = append(frames, frameOf(frame.AMQP, 0, composite(amqptype.Transfer, 0, r.nextID, []byte("t"), 0, false, true), piece)...)
	}
	r.nextID++
	r.write(frames, r.frame(amqptype.Transfer, 0))
	return r.expect(amqptype.Disposition).within(4)
}

func TestTheBareMessagePassesByteForByteHoweverItIsCut(t *testing.T) {
	r := openRaw(t, startBroker(t).amqp)
	r.attachSender(0, target("q"))
	r.attachReceiver(1, "in", source("q"))
	dropped := slices.Concat(composite(amqptype.Header, true, uint8(200)), described(amqptype.DeliveryAnnotations, mapping(symbol("x-hop"), 1)))
	head := slices.Concat(described(amqptype.MessageAnnotations, mapping(symbol("x-opt-a"), "b")),
		encoded("\x00\xa3\x14amqp:properties:list\xd0\x00\x00\x00\x09\x00\x00\x00\x03\xa1\x01i\x40\x40"),
		described(amqptype.ApplicationProperties, mapping("né", int64(-1))))
	body := slices.Concat(described(amqptype.Data, []byte("one")), described(amqptype.Data, []byte("two")))
	footer := described(amqptype.Footer, mapping(symbol("x-sum"), 7))
	count := 0
	for _, sent := range []encoded{slices.Concat(dropped, head, body, footer), slices.Concat(dropped, head, footer, body)} {
		for _, size := range []int{1, 2, 7, 50, len(sent)} {
			equal(t, r.deliverInPieces(size, sent).what, amqptype.Accepted)
			r.flow(1, count, 1)
			count++
			want := slices.Concat(composite(amqptype.Header, true, uint8(9), nil, true, 0), head, body, footer)
			equal(t, encoded(r.expect(amqptype.Transfer).payload), want)
		}
	}
}

func TestMalformedMessagesAreRejectedAtTheDoor(t *testing.T) {
	b := startBroker(t)
	r := openRaw(t, b.amqp)
	r.attachSender(0, target("q"))
	nested := encode(nil)
	for range amqptype.MaxDepth {
		nested = nested.List(0)
	}
	for words, sections := range map[string][]encoded{
		"cut short":                            {textBody("hello")[:7]},
		"where a described type":               {encoded(encode("bare"))},
		"not a message section":                {composite(amqptype.Open)},
		"header:list cannot follow":            {composite(amqptype.Properties), composite(amqptype.Header)},
		"amqp-value:* cannot follow":           {textBody("one"), textBody("two")},
		"cannot follow amqp:data":              {described(amqptype.Data, []byte("x")), composite(amqptype.Properties)},
		"data:binary holds a string":           {described(amqptype.Data, "x")},
		"it holds a list":                      {composite(amqptype.ApplicationProperties)},
		"name is a uint":                       {described(amqptype.ApplicationProperties, mapping(1, 2))},
		"where a boolean":                      {composite(amqptype.Header, "yes")},
		"not UTF-8":                            {textBody("caf\xe9")},
		"nested more than":                     {described(amqptype.BodyValue, encoded(nested))},
		"delay \"soon\" is not a whole number": {described(amqptype.MessageAnnotations, mapping(symbol(deliveryDelay), "soon"))},
	} {
		hasError(t, r.deliver(0, nil, sections...).within(0), decodeError, words)
		hasError(t, r.deliverInPieces(3, sections...).within(0), decodeError, words)
	}
	long := described(amqptype.ApplicationProperties, mapping("k", strings.Repeat("v", maxFront)))
	hasError(t, r.deliverInPieces(4096, long).within(0), resourceLimit, "move data into the body")
	b.connect(nil).expectEmpty("q")
}

func TestUnfinishedMessagesAreBoundedTogether(t *testing.T) {
	r := openRaw(t, startBroker(t).amqp)
	front := described(amqptype.ApplicationProperties, mapping("k", strings.Repeat("v", maxFrameSize*3/4)))
	last := maxKeptFronts / len(front)
	for handle := range last + 1 {
		r.attachSender(handle, target("q"))
		r.write(frameOf(frame.AMQP, 0, composite(amqptype.Transfer, handle, handle, []byte("t"), 0, false, true), front))
	}
	r.send(amqptype.Transfer, last)
	hasError(t, r.expect(amqptype.Disposition).within(4).within(0), resourceLimit, "finish some")
	r.send(amqptype.Transfer, 0)
	equal(t, r.expect(amqptype.Disposition).within(4).what, amqptype.Accepted)
	r.write(frameOf(frame.AMQP, 0, composite(amqptype.Transfer, last, last+1, []byte("t"), 0, false, true), front), r.frame(amqptype.Transfer, last))
	equal(t, r.expect(amqptype.Disposition).within(4).what, amqptype.Accepted)
}

func TestARefusedSettledMessageDetachesItsLink(t *testing.T) {
	r := openRaw(t, startBroker(t).amqp)
	r.attachSender(0, target("q"))
	r.write(frameOf(frame.AMQP, 0, composite(amqptype.Transfer, 0, 0, []byte("t"), 0, true), textBody("\xff")))
	r.expectError(amqptype.Detach, decodeError, "not UTF-8")
}

func TestAMessageOverTheLimitIsRefusedBeforeItEnds(t *testing.T) {
	r := openRaw(t, startBrokerWith(t, setup{limits: session.Limits{MaxMessageSize: 1000}}).amqp)
	equal(t, r.attachSender(0, target("q")).number(10), 1000)
	r.write(frameOf(frame.AMQP, 0, composite(amqptype.Transfer, 0, 0, []byte("t"), 0, false, true), textBody(strings.Repeat("x", 5000))[:1001]))
	r.expectError(amqptype.Detach, messageSizeExceeded, "1000 bytes")
}

func TestPriorityOrdersABacklogAndAbsentIsFour(t *testing.T) {
	c := startBroker(t).connect(nil)
	c.send("q", &amqp.Message{Value: "3", Header: &amqp.MessageHeader{Priority: 3}}, &amqp.Message{Value: "absent"},
		&amqp.Message{Value: "5", Header: &amqp.MessageHeader{Priority: 5, TTL: time.Hour}})
	r := c.receiver("q", nil)
	if ttl := r.take("5").Header.TTL; ttl <= 0 || ttl > time.Hour {
		t.Errorf("ttl %v", ttl)
	}
	r.take("absent", "3")
}

func TestADeadLetterShowsItsOriginReasonAndTime(t *testing.T) {
	c, before := startBroker(t).connect(nil), time.Now()
	expiry := before.Add(-time.Second)
	c.send("q", &amqp.Message{Value: "late", Header: &amqp.MessageHeader{Durable: true},
		ApplicationProperties: map[string]any{"own": int8(1), message.DeathCause: "forged"},
		Properties:            &amqp.MessageProperties{AbsoluteExpiryTime: &expiry, GroupID: new("g")}})
	m := c.receiver(deadLetters, nil).take("late")
	p := m.ApplicationProperties
	equal(t, []any{p["own"], p[jmsOrigin], p[message.OriginalDestination], p[message.OriginalExpiration]},
		[]any{int8(1), "queue://q", "queue://q", expiry.UnixMilli()})
	if cause := p[message.DeathCause]; cause == "forged" || cause == "" || p[message.DeathTime].(int64) < before.UnixMilli() {
		t.Errorf("got %v", p)
	}
	equal(t, m.Properties, &amqp.MessageProperties{GroupID: new("g")})
}

func TestAVirtualTopicCopyShowsItsOrigin(t *testing.T) {
	c := startBroker(t).connect(nil)
	queue, topic := c.receiver("Consumer.A.VirtualTopic.T", nil), c.receiver("topic://VirtualTopic.T", nil)
	c.put("topic://VirtualTopic.T", "x")
	equal(t, queue.take("x").ApplicationProperties[jmsOrigin], any("topic://VirtualTopic.T"))
	equal(t, len(topic.take("x").ApplicationProperties), 0)
}

func TestAnnotationsDelayAndRepeatAMessage(t *testing.T) {
	c, start := startBroker(t).connect(nil), time.Now().Truncate(time.Millisecond)
	c.send("at", &amqp.Message{Value: "x", Annotations: amqp.Annotations{deliveryTime: start.UnixMilli() + 300}})
	c.send("delay", &amqp.Message{Value: "x", Annotations: amqp.Annotations{deliveryDelay: 600.0}})
	c.send("repeat", &amqp.Message{Value: "x", Annotations: amqp.Annotations{deliveryPeriod: 10, deliveryRepeat: 2, "x-own": true}})
	for i, queue := range []string{"at", "delay"} {
		m := c.receiver(queue, nil).take("x")
		equal(t, time.Since(start) >= time.Duration(i+1)*300*time.Millisecond, true)
		equal(t, slices.Collect(maps.Keys(m.ApplicationProperties)), []string{"scheduledJobId"})
	}
	equal(t, c.receiver("repeat", nil).take("x", "x", "x").Annotations, amqp.Annotations{"x-own": true})
}

func TestAGroupStaysWithOneConsumer(t *testing.T) {
	c := startBroker(t).connect(nil)
	member := func(text string) *amqp.Message {
		return &amqp.Message{Value: text, Properties: &amqp.MessageProperties{GroupID: new("g")}}
	}
	owner := c.receiver("q", nil)
	c.send("q", member("a"))
	owner.take("a")
	c.receiver("q", &amqp.ReceiverOptions{Credit: 10})
	c.send("q", member("b"), member("c"))
	owner.take("b", "c")
}

func TestSTOMPMessagesAreConverted(t *testing.T) {
	b := startBroker(t)
	s, r := stomptest.Dial(t, b.stomp), b.connect(nil).receiver("q", nil)
	s.Send("/queue/q", "grüße", "type", "order", "correlation-id", "c:1", "content-type", "text/plain", "reply-to", "/topic/answers",
		"expires", "4102444800000", "persistent", "true", "priority", "7", "JMSXGroupID", "g", "region", "eu\xff")
	m := r.take("grüße")
	p := m.Properties
	equal(t, []any{*p.To, *p.Subject, p.CorrelationID, *p.ContentType, *p.ReplyTo, p.AbsoluteExpiryTime.UnixMilli(), *p.GroupID},
		[]any{"queue://q", "order", "c:1", "text/plain", "topic://answers", int64(4102444800000), "g"})
	equal(t, []any{m.Header.Durable, m.Header.Priority, strings.HasPrefix(p.MessageID.(string), "ID:")}, []any{true, uint8(7), true})
	equal(t, m.ApplicationProperties, map[string]any{"region": "eu\uFFFD"})
	equal(t, m.Annotations, amqp.Annotations{jmsType: int8(message.TextClass), jmsDestination: int8(0), jmsReplyTo: int8(1)})
	for _, latin1 := range []string{"caf\xe9", strings.Repeat("a", 2*message.ChunkSize) + "\xe9"} {
		s.Send("/queue/q", latin1)
		m = r.next()
		equal(t, string(m.GetData()) == latin1, true)
		must(t, r.AcceptMessage(amqptest.Context(t), m))
	}
}

func TestSTOMPConsumersGetTheContentAlone(t *testing.T) {
	b := startBroker(t)
	s, long := stomptest.Dial(t, b.stomp), bytes.Repeat([]byte("é"), message.ChunkSize)
	s.Subscribe("/queue/q")
	b.connect(nil).send("q", &amqp.Message{Data: [][]byte{long, []byte("!")}, Footer: amqp.Annotations{"x-sum": 1}},
		&amqp.Message{Value: string(long)},
		&amqp.Message{Value: "x", Properties: &amqp.MessageProperties{ReplyTo: new("answers")}, Annotations: amqp.Annotations{jmsReplyTo: int8(1)}})
	s.ReceiveText(string(long) + "!")
	s.ReceiveText(string(long))
	equal(t, s.ReceiveText("x").Get("reply-to"), "/topic/answers")
}

func TestAdvisoriesAreJSONAndStatisticsAMap(t *testing.T) {
	c := startBroker(t).connect(nil)
	advisories := c.receiver("topic://ActiveMQ.Advisory.Consumer.Queue.q", nil)
	c.put("q", "a", "b")
	c.receiver("q", &amqp.ReceiverOptions{Credit: -1})
	m := advisories.next()
	equal(t, []any{strings.Contains(m.Value.(string), `"ConsumerInfo"`), m.ApplicationProperties["consumerCount"]}, []any{true, "1"})

	replies := c.receiver("", &amqp.ReceiverOptions{DynamicAddress: true})
	c.send("ActiveMQ.Statistics.Destination.q", &amqp.Message{Properties: &amqp.MessageProperties{ReplyTo: new(replies.Address()), CorrelationID: "c"}})
	m = replies.next()
	statistics := m.Value.(map[string]any)
	equal(t, []any{statistics["destinationName"], statistics["size"], m.Properties.CorrelationID}, []any{"queue://q", int64(2), "c"})
}
