package record_test

import (
	"bytes"
	"compress/zlib"
	"errors"
	"io"
	"math"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/Azure/go-amqp"
	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/engine/message/jmstype"
	"github.com/sluicemq/sluice/engine/message/record"
	"github.com/sluicemq/sluice/internal/access"
)

const now = 1_800_000_000_000

func lineOf(t testing.TB, m *message.Message) string {
	t.Helper()
	var line strings.Builder
	r := record.Of(m)
	if err := r.Write(&line); err != nil {
		t.Fatal(err)
	}
	return line.String()
}

func build(line string) (*message.Message, error) {
	r, err := record.NewReader(strings.NewReader(line)).Read()
	if err != nil {
		return nil, err
	}
	return r.Message(now)
}

// rebuild takes a record's line the whole way into a broker.
func rebuild(t testing.TB, line string) *message.Message {
	t.Helper()
	m, err := build(line)
	if err == nil {
		err = record.Admit(m, access.Anonymous)
	}
	if err != nil {
		t.Fatalf("%.2000s: %v", line, err)
	}
	return m
}

func expectSame(t *testing.T, m *message.Message) {
	t.Helper()
	line := lineOf(t, m)
	if again := rebuild(t, line); !bytes.Equal(again.Append(nil), m.Append(nil)) {
		t.Errorf("%s\nbecame %q,\nnot    %q", line, again.Append(nil), m.Append(nil))
	}
}

func TestSTOMPMessagesComeBackByteForByte(t *testing.T) {
	var head []byte
	for _, h := range [][2]string{{"a:b\n", "c\\d\r"}, {"latin", "caf\xe9"}, {"mood", "😀"}, {"n\xe4me", "x"}, {"correlation-id", "7"}, {"type", ""}} {
		head = message.AppendHeader(head, h[0], h[1])
	}
	for _, body := range []struct {
		kind message.Kind
		text string
	}{
		{message.Text, ""}, {message.Text, "😀\u2028\n"}, {message.Text, "caf\xe9"}, {message.Text, "a\x00b"}, {message.Bytes, "text"}, {message.Bytes, "\xff\x00"},
		{message.TextMap, `{"map":{"entry":[{"string":"a","int":1}]}}`},
	} {
		expectSame(t, &message.Message{
			ID: message.ID{Origin: 5, Number: 9}, Timestamp: 12, Expires: 99, Format: message.Lines, Kind: body.kind, To: "queue://dead", SentTo: "topic://t",
			ReplyTo: "temp-queue://r", Group: "g", Head: head, Body: []byte(body.text),
			Death: &message.Death{Origin: "queue://q", Reason: "because", Time: 3, Expires: 4},
		})
	}
}

func openWire(head message.OpenWireHead, body []byte) *message.Message {
	head.Connection, head.Session, head.Producer, head.Sequence = "ID:host-1:2", 3, 4, 5
	return &message.Message{Timestamp: 1, Format: message.OpenWire, Kind: head.Kind(), Priority: 7, Persistent: true, To: "queue://q", Head: head.Append(nil), Body: body}
}

func jmsText(encoded string) []byte {
	return append(jmstype.Writer(nil).Count(len(encoded)), encoded...)
}

func TestOpenWireMessagesComeBackByteForByte(t *testing.T) {
	const halfAPair = "\xed\xa0\xbd"
	w := jmstype.Writer(nil)
	values := []jmstype.Writer{
		w.Bool(true), w.Int(jmstype.Byte, -1), w.Int(jmstype.Char, 'é'), w.Int(jmstype.Char, 0xd83d), w.Int(jmstype.Short, 300), w.Int(jmstype.Int, 7),
		w.Int(jmstype.Long, math.MinInt64), w.Float(0.1), w.Double(3), w.Double(math.Inf(-1)), w.Double(1e300), w.String("😀\x00"), w.Encoded("😀"),
		w.Encoded(halfAPair), w.String(strings.Repeat("x", 70_000)), w.Bytes([]byte{0, 255}), w.Code(jmstype.Null),
		w.Code(jmstype.List).Count(1).Int(jmstype.Int, 1), w.Code(jmstype.Map).Count(1).Key("a/b~").Float(2),
	}
	entries, items := w.Count(len(values)+1), w
	for i, value := range values {
		entries, items = append(entries.Key(string(rune('A'+i))), value...), append(items, value...)
	}
	entries = entries.Key("type").String("a property")

	expectSame(t, openWire(message.OpenWireHead{Class: message.MapClass, Properties: entries}, entries))
	expectSame(t, openWire(message.OpenWireHead{
		Class: message.ListClass, Properties: entries, Type: "the field", CorrelationID: "c", User: "ann", GroupSequence: 2, TextView: "mine", Original: "queue://o",
	}, items))
	expectSame(t, openWire(message.OpenWireHead{Class: message.TextClass}, jmsText(jmstype.Encode("😀\x00"))))
	expectSame(t, openWire(message.OpenWireHead{Class: message.TextClass}, jmsText("a"+halfAPair)))
	expectSame(t, openWire(message.OpenWireHead{Class: message.TextClass}, jmsText("")))
	expectSame(t, openWire(message.OpenWireHead{Class: message.ObjectClass}, []byte("\xac\xed")))
	expectSame(t, openWire(message.OpenWireHead{Class: message.BytesClass}, []byte("text")))
	expectSame(t, openWire(message.OpenWireHead{Class: message.MapClass}, []byte("\x00\x00\x00\x09cut")))
	expectSame(t, openWire(message.OpenWireHead{Class: message.TextClass, Compressed: true}, []byte("not deflated")))
	for class := range message.TextClass + 1 {
		expectSame(t, openWire(message.OpenWireHead{Class: class, Null: true, BlobURL: "http://b"}, nil))
	}
}

func TestACompressedBodyCanBeRead(t *testing.T) {
	var body bytes.Buffer
	deflater := zlib.NewWriter(&body)
	_, _ = deflater.Write(jmsText("plain"))
	_ = deflater.Close()
	line := lineOf(t, openWire(message.OpenWireHead{Class: message.TextClass, Compressed: true}, body.Bytes()))
	if again := rebuild(t, line); !strings.Contains(line, `"body":"plain"`) || again.OpenWireHead().Compressed || !bytes.Equal(again.Body, jmsText("plain")) {
		t.Errorf("%s became %+v", line, again)
	}
}

// amqpValue draws any value, in the encoding that a record gives it.
func amqpValue(t *rapid.T, w amqptype.Writer, depth int) amqptype.Writer {
	n, text, start := rapid.Int64().Draw(t, "number"), rapid.String().Draw(t, "text"), len(w)
	var e amqptype.Writer
	simple := []amqptype.Writer{
		e.Null(), e.Bool(n > 0), e.Byte(int8(n)), e.Short(int16(n)), e.Int(int32(n)), e.Long(n), e.Ubyte(uint8(n)), e.Ushort(uint16(n)),
		e.Uint(uint32(n)), e.Ulong(uint64(n)), e.Float(float32(n) / 7), e.Double(float64(n) / 8), e.Double(math.Inf(1)), e.Char(rune(n)), e.Timestamp(n),
		e.String(text), e.Symbol(text), e.Binary([]byte(text + "\xff")), e.Symbols(text, "b"),
		e.Value(amqptype.Value{Code: amqptype.UUID, Data: []byte("0123456789abcdef")}), e.Value(amqptype.Value{Code: amqptype.Decimal32, Data: []byte("2\x80\x00\x07")}),
	}
	choice := rapid.IntRange(-4*depth, len(simple)-1).Draw(t, "type")
	if choice >= 0 {
		return append(w, simple[choice]...)
	} else if choice%4 == 0 {
		return amqpValue(t, w.Describe(0x1234), depth-1)
	}
	for range rapid.IntRange(0, 3).Draw(t, "items") {
		switch choice % 4 {
		case -1:
			w = w.String(rapid.SampledFrom([]string{"", "a", "b/c", "~0"}).Draw(t, "key"))
		case -2:
			w = amqpValue(t, w, depth-1)
		}
		w = amqpValue(t, w, depth-1)
	}
	if choice%4 == -3 {
		return w.List(start)
	}
	return w.Map(start)
}

func TestAnyAMQPValueComesBackByteForByte(t *testing.T) {
	rapid.Check(t, func(draw *rapid.T) {
		value, w := amqpValue(draw, nil, 3), amqptype.Writer(nil)
		head := w.Describe(amqptype.ApplicationProperties)
		head = append(head.String("p"), value...).Map(len(head))
		m := &message.Message{ID: message.ID{Origin: 1, Number: 2}, Timestamp: 1, Format: message.AMQP, To: "queue://q", Head: head, Body: append(w.Describe(amqptype.BodyValue), value...)}
		var check message.AMQPBodyCheck
		if err := errors.Join(check.Feed(m.Body), check.Finish(m)); err != nil {
			draw.Fatal(err)
		}
		line := lineOf(t, m)
		if again, err := build(line); err != nil || !bytes.Equal(again.Append(nil), m.Append(nil)) {
			draw.Fatalf("%s became %+v, %v", line, again, err)
		}
	})
}

func TestAMQPSectionsComeBack(t *testing.T) {
	for _, sent := range []*amqp.Message{
		{Data: [][]byte{[]byte("one"), {}, []byte("two")}, Footer: amqp.Annotations{"sum": int32(3)}},
		{Sequence: [][]any{{int32(1)}, {"a", true}}},
		{Sequence: [][]any{{}}},
		{Value: []byte("bytes as a value")},
		{ApplicationProperties: map[string]any{"type": "property", "JMSPriority": int32(1), "property:x": "y", "reply-to": "z"}},
	} {
		sent.Annotations = amqp.Annotations{"x-own": int8(1)}
		sent.Properties = &amqp.MessageProperties{
			MessageID: "ID:AMQP_ULONG:7", CorrelationID: amqp.UUID{1}, UserID: []byte("ann"), To: new("q"), Subject: new("field"), ReplyTo: new("answers"),
			ContentType: new("a/b"), GroupID: new("g"), GroupSequence: new(uint32(math.MaxUint32)), ReplyToGroupID: new("h"),
		}
		encoded, err := sent.MarshalBinary()
		if err != nil {
			t.Fatal(err)
		}
		m := &message.Message{Timestamp: 1, Expires: 2, Format: message.AMQP, ReplyTo: "queue://answers", Group: "g", Head: encoded}
		for r := amqptype.NewReader(encoded); r.More() && m.Body == nil; {
			rest := r.Rest()
			if section, _ := r.Described(); section >= amqptype.Data {
				m.Head, m.Body = encoded[:len(encoded)-len(rest)], rest
			}
		}
		var check message.AMQPBodyCheck
		var want, got amqp.Message
		err = errors.Join(check.Feed(m.Body), check.Finish(m), want.UnmarshalBinary(encoded))
		again := rebuild(t, lineOf(t, m))
		if err := errors.Join(err, got.UnmarshalBinary(append(again.Head, again.Body...))); err != nil || !reflect.DeepEqual(got, want) || !again.EndsGroup {
			t.Errorf("%s became %+v, %+v: %v", lineOf(t, m), got, got.Properties, err)
		}
	}
}

func TestEditsKeepTheirTypes(t *testing.T) {
	m := rebuild(t, `{"headers": {"n": "5", "f": "0.5"}, "types": {"n": "short", "f": "float", "removed": "int"},
		"kind": "map", "body": "{\"qty\": 3, \"new\": 1.5, \"at\": \"2027-01-02T00:00:00Z\"}", "body_types": {"/qty": "int", "/at": "timestamp"}}`)
	var content message.Content
	content.Open(m, 1<<20)
	entries, _ := content.Value.(message.Entries)
	if m.Format != message.AMQP || m.Property("n").Value() != int16(5) || m.Property("f").Value() != float32(0.5) || !m.Persistent || m.Priority != 4 ||
		m.Timestamp != now || len(entries) != 3 || entries[0].Value != int32(3) || entries[1].Value != 1.5 {
		t.Errorf("got %+v with %v", m, entries)
	}
}

func TestBadRecordsAreRefusedWithTheirCause(t *testing.T) {
	const array = `"amqp:4AQBowFh"` // It has the one symbol a.
	for line, cause := range map[string]string{
		`[{"body": ""}]`:                                               "jq '.[]'",
		`{"body": "x"`:                                                 "ends in the middle",
		`{"body": "caf` + "\xe9" + `"}`:                                "not UTF-8",
		`{"body": x}`:                                                  "not JSON",
		`{"bodie": ""}`:                                                `no field "bodie"`,
		`{"body": {"a": 1}}`:                                           `"body" must be a string`,
		`{"headers": {"n": 1}}`:                                        `"headers/n" must be a string`,
		`{"priority": 4.5}`:                                            "whole number",
		`{"priority": 10}`:                                             "from 0 to 9",
		`{"truncated": true}`:                                          "truncated",
		`{"body": "!", "base64": true}`:                                "malformed",
		`{"kind": "movie"}`:                                            "none of text",
		`{"kind": "none", "body": "x"}`:                                "has a body",
		`{"kind": "map", "body": "[]"}`:                                "is a list",
		`{"kind": "map", "body": "{"}`:                                 "not JSON",
		`{"kind": "list", "body": "[]]"}`:                              "more after",
		`{"kind": "stomp-map"}`:                                        "no flat map",
		`{"protocol": "mqtt"}`:                                         "none of stomp",
		`{"origin": "a,b"}`:                                            "origin: ",
		`{"headers": {"receipt": "1"}}`:                                "cannot be set",
		`{"headers": {"ack ": "1"}}`:                                   "cannot be set",
		`{"headers": {"JMSXUserID": "x"}}`:                             "only the broker",
		`{"headers": {"AMQ_SCHEDULED_DELAY": "1"}}`:                    "schedule",
		`{"headers": {"n": "300"}, "types": {"n": "byte"}}`:            `header "n": "300" is no byte`,
		`{"headers": {"n": "3"}, "types": {"n": "integer"}}`:           "none of string",
		`{"headers": {"n": "3"}, "types": {"n": "amqp:4AQB"}}`:         "none of string",
		`{"headers": {"n": "[\"b\"]"}, "types": {"n": ` + array + `}}`: "cannot be edited",
		`{"kind": "list", "body": "[\"b\"]", "body_types": {"": ` + array + `}}`:  "cannot be edited",
		`{"kind": "list", "body": "[1.5]", "body_types": {"/0": "int"}}`:          `at "/0"`,
		`{"kind": "list", "body": "` + strings.Repeat("[", 200) + `"}`:            "nested",
		`{"protocol": "openwire", "kind": "value", "body": "1"}`:                  "OpenWire has no body",
		`{"protocol": "openwire", "headers": {"n": "1"}, "types": {"n": "uint"}}`: "OpenWire has no uint",
		`{"protocol": "amqp", "kind": "stored", "body": "x"}`:                     "malformed for AMQP",
		`{"protocol": "amqp", "amqp": {"annotations": "QA=="}}`:                   "no encoded map",
	} {
		if _, err := build(line); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.100s: got %v, want %q", line, err, cause)
		}
	}
}

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	const file = "\n{\"body\": \"😀\"}\r\n\r\n{\n  \"body\": \"b\"\n}\n  {\"body\": 3}"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(file)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, saved := range []string{file, "\ufeff" + file, string(wide)} {
		r := record.NewReader(strings.NewReader(saved))
		for _, want := range []struct {
			line int
			body string
		}{{2, "😀"}, {4, "b"}, {7, ""}} {
			if got, err := r.Read(); got.Body != want.body || r.Line() != want.line || (err != nil) != (want.body == "") {
				t.Errorf("got %q on line %d (%v), want %+v", got.Body, r.Line(), err, want)
			}
		}
		if _, err := r.Read(); !errors.Is(err, io.EOF) {
			t.Errorf("the end is %v", err)
		}
	}
}

func TestOnlyAnAdminSpeaksForOthers(t *testing.T) {
	bob := &access.User{Name: "bob", Send: []message.Address{"queue://mine"}}
	for _, protocol := range []string{"amqp", "openwire"} {
		m := rebuild(t, `{"user": "ann", "origin": "mine", "protocol": "`+protocol+`"}`)
		if before := m.User().String(); record.Admit(m, bob) != nil || before != "ann" || m.User().String() != "bob" {
			t.Errorf("over %s, the user was %q and is %q", protocol, before, m.User())
		}
	}
	if err := record.Admit(rebuild(t, `{"origin": "theirs"}`), bob); err == nil {
		t.Error("a dead letter was taken from a queue that its sender may not send to")
	}
}

func TestWhateverIsAdmittedCanBeExportedAndImported(t *testing.T) {
	var samples [][]byte
	for _, protocol := range []string{"stomp", "amqp", "openwire"} {
		m := rebuild(t, `{"protocol": "`+protocol+`", "headers": {"a": "b", "type": "t", "correlation-id": "c", "reply-to": "r"}}`)
		samples = append(samples, m.Head)
	}
	rapid.Check(t, func(t *rapid.T) {
		format := rapid.IntRange(0, 2).Draw(t, "format")
		m := &message.Message{Format: message.Format(format + 1), Kind: message.Text, Head: bytes.Clone(samples[format])}
		for range rapid.IntRange(1, 3).Draw(t, "changes") {
			m.Head[rapid.IntRange(0, len(m.Head)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		}
		if record.Admit(m, access.Anonymous) == nil {
			b := record.Browsed{Record: record.Of(m)}
			if _, err := b.Message(now); err != nil {
				t.Fatalf("%+v: %v", b, err)
			}
		}
	})
}
