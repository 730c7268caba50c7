package stomp_test

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/integration/amqptest"
)

func TestAMQPFieldsAndPropertiesBecomeHeaders(t *testing.T) {
	b := start(t)
	properties := map[string]any{
		"s": "a:b\nc\x00", "n": int32(-5), "f": 1.5, "b": true, "none": nil, "": "nameless", "type": "second",
		"destination": "end", "message-id": "end", "subscription": "end", "content-length": "end", "persistent": "end",
	}
	for _, name := range brokersOwn {
		properties[name] = "end"
	}
	amqptest.Dial(t, b.amqp).Sender("q").Send(&amqp.Message{
		Header: &amqp.MessageHeader{Durable: true, Priority: 7},
		Properties: &amqp.MessageProperties{
			MessageID: "m1", CorrelationID: uint64(9), Subject: new("order"), ContentType: new("text/csv"), ReplyTo: new("topic://answers"),
		},
		ApplicationProperties: properties,
		Value:                 "text",
	})
	c := b.dial()
	c.Subscribe(queue, "selector", "n < 0 AND b AND JMSType = 'order' AND type = 'order' AND JMSMessageID = 'm1'")
	f := c.ReceiveText("text")
	expectHeaders(t, f, "persistent", "true", "priority", "7", "correlation-id", "ID:AMQP_ULONG:9", "message-id", "m1", "type", "order", "content-type", "text/csv",
		"reply-to", "/topic/answers", "s", "a:b\nc\uFFFD", "n", "-5", "f", "1.5", "b", "true", "none", absent, "amqp-message-id", "m1")
	expectNothingForged(t, f)
}

func TestAMQPBodiesAreShownAsSTOMPCanCarryThem(t *testing.T) {
	b := start(t)
	sender, c := amqptest.Dial(t, b.amqp).Sender("q"), b.dial()
	c.Subscribe(queue, "transformation", "jms-map-json")
	long, medium := strings.Repeat("é", 600_000), strings.Repeat("x", 300)
	footer := amqp.Annotations{"sum": int32(0x1000)}
	for _, sent := range []struct {
		message amqp.Message
		body    string
		sized   bool
		headers []string
	}{
		{amqp.Message{Value: medium, Footer: footer}, medium, false, nil},
		{amqp.Message{Value: "", Footer: footer}, "", false, nil},
		{amqp.Message{Value: "a\x00b"}, "a\x00b", true, nil},
		{amqp.Message{Value: medium + "\x00"}, medium + "\x00", true, nil},
		{amqp.Message{Value: long}, long, true, nil},
		{amqp.Message{Value: []byte("raw")}, "raw", true, nil},
		{amqp.Message{Data: [][]byte{[]byte(long), {}, []byte("\x00end")}, Footer: footer}, long + "\x00end", true, nil},
		{amqp.Message{Value: amqp.Null{}}, "", false, nil},
		{amqp.Message{Value: int64(42)}, "42", false, []string{"content-type", "application/json"}},
		{amqp.Message{Value: []any{"a", math.NaN(), nil, map[any]any{int32(1): true}}}, `["a","NaN",null,{"1":true}]`, false, nil},
		{amqp.Message{Value: map[string]any{"qty": uint16(3)}}, `{"map":{"entry":{"string":"qty","int":3}}}`, false, []string{"transformation", "jms-map-json"}},
		{amqp.Message{Value: map[string]any{"in": []any{true}}}, `{"in":[true]}`, false, []string{"transformation", absent}},
	} {
		sender.Send(&sent.message)
		length := absent
		if sent.sized {
			length = strconv.Itoa(len(sent.body))
		}
		expectHeaders(t, c.ReceiveText(sent.body), append(sent.headers, "content-length", length)...)
	}
}

func TestALongAMQPListIsShownLikeAShortOne(t *testing.T) {
	b, long := start(t), strings.Repeat("x", 1<<20)
	amqptest.Dial(t, b.amqp).Sender("q").Send(&amqp.Message{Value: []any{long}})
	c := b.dial()
	c.Subscribe(queue)
	expectHeaders(t, c.ReceiveText(`["`+long+`"]`), "content-type", "application/json")
}

func TestAnAMQPValueOfTooManyItemsStaysInItsOwnEncoding(t *testing.T) {
	b, flags := start(t), make([]bool, 1<<20+1)
	sent := &amqp.Message{Value: flags}
	amqptest.Dial(t, b.amqp).Sender("q").Send(sent)
	c := b.dial()
	c.Subscribe(queue)
	f := c.Receive()
	expectHeaders(t, f, "content-type", "application/x-amqp-sections")
	encoded, err := sent.MarshalBinary()
	must(t, err)
	if !bytes.Equal(f.Body, encoded) {
		t.Errorf("got %d bytes, which are not the %d that were sent", len(f.Body), len(encoded))
	}
}
