package message_test

import (
	"bytes"
	"reflect"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/sluicemq/sluice/engine/message"
)

func FuzzEnvelope(f *testing.F) {
	lines := message.Message{Format: message.Lines, Kind: message.Text, To: "queue://q", Head: []byte("a:b\\c\ntype:t\n"), Body: []byte("text")}
	full := message.Message{
		Format: message.AMQP, Kind: message.Bytes, Priority: 9, Persistent: true, Expires: 5, To: "topic://t", ReplyTo: "queue://r", Group: "g",
		Head: []byte("\x00\x53\x73\xc0\x04\x01\xa1\x01i\x00\x53\x74\xc1\x06\x02\xa1\x01a\x52\x07"), Body: []byte("\x00\x53\x75\xa0\x02hi"),
		Chunks: []message.Chunk{{Pos: 1 << 33, Len: 9}}, Schedule: &message.Schedule{Cron: "* * * * *"}, Death: &message.Death{Reason: "why"},
	}
	f.Add(lines.Append(nil))
	f.Add(full.Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		var m, again message.Message
		if m.Decode(data) != nil {
			return
		}
		if len(m.Chunks) == 0 {
			m.Chunks = nil
		}
		if err := again.Decode(m.Append(nil)); err != nil || !reflect.DeepEqual(m, again) {
			t.Fatalf("%+v came back as %+v (%v)", m, again, err)
		}
		for name := range m.Properties {
			m.Property(name)
		}
		for range m.Implied {
		}
		m.ChosenID()
		m.Property("JMSCorrelationID")
	})
}

func FuzzAMQPBody(f *testing.F) {
	f.Add([]byte("\x00\x53\x75\xa0\x02hi\x00\x53\x75\xb0\x00\x00\x00\x01!"), uint(4))
	f.Add([]byte("\x00\x53\x77\xc1\x06\x02\xa1\x01a\x52\x07"), uint(1))
	f.Fuzz(func(t *testing.T, body []byte, cut uint) {
		cut %= uint(len(body) + 1)
		var whole, pieces message.Content
		whole.Open(&message.Message{Format: message.AMQP, Kind: message.Value, Body: body}, 0)
		whole.Open(&message.Message{Format: message.AMQP, Kind: message.Bytes, Body: body}, 0)
		pieces.Open(&message.Message{Format: message.AMQP, Kind: message.Bytes, Chunks: make([]message.Chunk, 2)}, 0)
		if want, got := whole.Next(body), slices.Concat(pieces.Next(body[:cut]), pieces.Next(body[cut:])); !bytes.Equal(got, want) {
			t.Fatalf("cut at %d it gives %q, and whole %q", cut, got, want)
		}
	})
}

func FuzzOpenWireBody(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x01\x00\x01k\x0c\x00\x00\x00\x02\x03\x00a\x09\x00\x02\xc0\x80"), uint8(message.MapClass), false)
	f.Add([]byte("\x00\x00\x00\x06\xed\xa0\xbd\xed\xb8\x80"), uint8(message.TextClass), false)
	f.Add([]byte("\x00\x00\x00\x00\x78\x9c\x03\x00\x00\x00\x00\x01"), uint8(message.BytesClass), true)
	f.Fuzz(func(t *testing.T, body []byte, class uint8, compressed bool) {
		head := message.OpenWireHead{Class: message.Class(class % 6), Compressed: compressed, Properties: body}
		m := message.Message{Format: message.OpenWire, Kind: head.Kind(), Head: head.Append(nil), Body: body}
		for name, value := range m.Properties {
			if !utf8.ValidString(name + value.String()) {
				t.Errorf("property %q is %q", name, value.String())
			}
		}
		var content message.Content
		content.Open(&m, 1<<20)
		if data := content.Next(body); int64(len(data)) != content.Len || content.Class == message.TextClass && !utf8.Valid(data) {
			t.Errorf("%+v gives %q", content, data)
		}
	})
}
