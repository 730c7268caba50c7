package openwire_test

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"reflect"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/jmstype"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// texts has a short text, and one that is stored in chunks, whose borders fall inside characters.
var texts = []string{"é😀", strings.Repeat("a😀é", 200_000)}

func deflate(t *testing.T, plain []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	w := zlib.NewWriter(&out)
	_, err := w.Write(plain)
	must(t, err)
	must(t, w.Close())
	return out.Bytes()
}

// take returns the next message, and acknowledges it.
func (c *client) take() *frame.Message {
	c.t.Helper()
	d := expect[*frame.MessageDispatch](c)
	c.request(ack(frame.AckConsumed, d))
	return d.Message
}

func TestBodiesCrossToAndFromAMQP(t *testing.T) {
	b := start(t)
	c, other := b.dial(), amqptest.Dial(t, b.amqp)
	c.consume(orders)
	sender, receiver := other.Sender("orders"), other.Receiver("results", 10)
	object := &amqp.MessageProperties{ContentType: new(message.JavaObjectType)}
	for _, text := range texts {
		for _, pair := range []struct {
			kind          frame.Type
			sent, arrives []byte // Java writes a map's strings in modified UTF-8, but reads them as plain.
			amqp          amqp.Message
		}{
			{kind: frame.TextMessage, sent: c.text(orders, text).Content, amqp: amqp.Message{Value: text}},
			{kind: frame.BytesMessage, sent: []byte(text), amqp: amqp.Message{Data: [][]byte{[]byte(text)}}},
			{kind: frame.ObjectMessage, sent: []byte(text), amqp: amqp.Message{Data: [][]byte{[]byte(text)}, Properties: object}},
			{kind: frame.MapMessage, sent: jmstype.Writer(nil).Count(1).Key("k").String(text),
				arrives: jmstype.Writer(nil).Count(1).Key("k").Encoded(text), amqp: amqp.Message{Value: map[string]any{"k": text}}},
			{kind: frame.StreamMessage, sent: jmstype.Writer(nil).Int(jmstype.Short, 5).Bytes([]byte(text)),
				amqp: amqp.Message{Value: []any{int16(5), []byte(text)}}},
		} {
			sender.Send(&pair.amqp)
			want := pair.sent
			if pair.arrives != nil {
				want = pair.arrives
			}
			if got := c.take(); got.Type != pair.kind || !bytes.Equal(got.Content, want) {
				t.Errorf("from AMQP came type %d with %.40q, want type %d with %.40q", got.Type, got.Content, pair.kind, want)
			}
			for _, compressed := range []bool{false, true} {
				m := c.text(results, "")
				m.Type, m.Content, m.Compressed = pair.kind, pair.sent, compressed
				if compressed {
					m.Content = deflate(t, pair.sent)
				}
				if compressed && pair.kind == frame.BytesMessage { // Java deflates the spare end of its buffer too.
					m.Content = append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), deflate(t, []byte(text+"spare"))...)
				}
				c.request(m)
				got := receiver.Take()
				if len(got.Sequence) == 1 {
					got.Value = got.Sequence[0]
				}
				if !reflect.DeepEqual(got.Value, pair.amqp.Value) || !bytes.Equal(bytes.Join(got.Data, nil), pair.amqp.GetData()) {
					t.Errorf("type %d of %d bytes, compressed %v, reached AMQP as %.40q and %.40q", pair.kind, len(pair.sent), compressed, got.Value, got.Data)
				}
			}
		}
	}
}

func TestTextAndBytesCrossToAndFromSTOMP(t *testing.T) {
	b := start(t)
	c, other := b.dial(), stomptest.Dial(t, b.stomp)
	c.consume(orders)
	other.Subscribe("/queue/results")
	for _, text := range texts {
		other.Send("/queue/orders", text, "amq-msg-type", "text")
		if got := c.take(); got.Type != frame.TextMessage || !bytes.Equal(got.Content, c.text(orders, text).Content) {
			t.Errorf("a text of %d bytes came as type %d with %.40q", len(text), got.Type, got.Content)
		}
		other.Send("/queue/orders", text, "amq-msg-type", "bytes")
		if got := c.take(); got.Type != frame.BytesMessage || string(got.Content) != text {
			t.Errorf("%d bytes came as type %d with %.40q", len(text), got.Type, got.Content)
		}
		c.send(results, text)
		other.ReceiveText(text)
	}
}

func TestFieldsAndPropertiesKeepTheirTypesThroughAMQP(t *testing.T) {
	b := start(t)
	c, other := b.dial(), amqptest.Dial(t, b.amqp)
	sent := c.text(results, "a")
	sent.CorrelationID, sent.JMSType, sent.GroupID, sent.GroupSequence, sent.Priority, sent.ReplyTo = "😀", "order", "g", 3, 7, news
	sent.Properties = jmstype.Writer(nil).Count(6).Key("bool").Bool(true).Key("byte").Int(jmstype.Byte, -1).Key("int").Int(jmstype.Int, 2).
		Key("long").Int(jmstype.Long, 3).Key("float").Float(1.5).Key("string").String("é")
	c.request(sent)

	between := other.Receiver("results", 1).Take()
	want := map[string]any{"bool": true, "byte": int8(-1), "int": int32(2), "long": int64(3), "float": float32(1.5), "string": "é"}
	if !reflect.DeepEqual(between.ApplicationProperties, want) || between.Properties.MessageID != sent.ID.String() {
		t.Errorf("AMQP got %#v, with the id %v", between.ApplicationProperties, between.Properties.MessageID)
	}

	other.Sender("orders").Send(between)
	c.consume(orders)
	got := c.take()
	fields := func(m *frame.Message) []any {
		return []any{m.ID.String(), m.CorrelationID, m.JMSType, m.GroupID, m.GroupSequence, m.Priority, m.ReplyTo, m.Persistent, propertiesOf(m)}
	}
	if !reflect.DeepEqual(fields(got), fields(sent)) {
		t.Errorf("it came back with %v, want %v", fields(got), fields(sent))
	}
}

func TestBodyThatJMSCannotHoldArrivesAsBytesThatSaySo(t *testing.T) {
	b := start(t)
	c, sender := b.dial(), amqptest.Dial(t, b.amqp).Sender("orders")
	c.consume(orders)
	for _, value := range []any{int64(42), []any{[]any{"nested"}}, map[any]any{int32(1): "a key that is no string"}} {
		sender.Send(&amqp.Message{Value: value})
		got := c.take()
		var sections amqp.Message
		must(t, sections.UnmarshalBinary(got.Content))
		if kind := string(propertiesOf(got)["JMS_AMQP_ContentType"].Data); got.Type != frame.BytesMessage || kind != "application/x-amqp-sections" ||
			!reflect.DeepEqual(sections.Value, value) {
			t.Errorf("%v came as type %d and %q, with %v", value, got.Type, kind, sections.Value)
		}
	}
}
