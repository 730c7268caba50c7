package message

import (
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/engine/message/amqptype"
)

func marshalAMQP(t *testing.T, m *amqp.Message) []byte {
	t.Helper()
	encoded, err := m.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestAMQPPropertiesReadAsScalars(t *testing.T) {
	m := Message{Format: AMQP, Head: marshalAMQP(t, &amqp.Message{
		Annotations: amqp.Annotations{"colour": "not a property"},
		Properties:  &amqp.MessageProperties{MessageID: "own", Subject: new("order"), CorrelationID: uint64(7), GroupSequence: new(uint32(3))},
		ApplicationProperties: map[string]any{"colour": "red", "n": int16(-5), "on": true, "f": float32(0.1), "raw": []byte{1, 255},
			"huge": uint64(math.MaxUint64), "at": time.UnixMilli(1700000000123), "id": amqp.UUID{15: 42}},
	})}
	want := map[string]Scalar{"colour": StringScalar("red"), "n": sizedInt(-5, 2), "on": BoolScalar(true), "f": sizedFloat(0.1, 4),
		"raw": StringScalar("01ff"), "huge": HeaderScalar("18446744073709551615"), "at": IntScalar(1700000000123),
		"id": StringScalar("00000000-0000-0000-0000-00000000002a")}
	if got := maps.Collect(m.Properties); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	maps.Copy(want, map[string]Scalar{"JMSMessageID": StringScalar("own"), "JMSType": StringScalar("order"),
		"JMSCorrelationID": StringScalar("ID:AMQP_ULONG:7"), "JMSXGroupSeq": sizedInt(3, 4), "absent": {}})
	for name, value := range want {
		if got := m.Property(name); got != value {
			t.Errorf("%s is %v, want %v", name, got, value)
		}
	}
	if n := testing.AllocsPerRun(50, func() { m.Property("colour"); m.Property("f"); m.Property("JMSType") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestAMQPDecimalsAreSpelledOut(t *testing.T) {
	for encoded, want := range map[string]string{
		"\x74\x32\x00\x00\x7b": "123e-1", "\x74\x6c\xb8\x96\x7f": "9999999e0", "\x74\x7c\x00\x00\x00": "NaN",
		"\x84\xb1\xc0\x00\x00\x00\x00\x00\x07": "-7e0", "\x94\x30\x40" + strings.Repeat("\x00", 13) + "\x01": "1e0",
	} {
		r := amqptype.NewReader([]byte(encoded))
		if got := ScalarOf(r.Next()).String(); got != want {
			t.Errorf("% x is %s, want %s", encoded, got, want)
		}
	}
}

func TestUnwrapperFindsTheContentWhereverTheBodyIsCut(t *testing.T) {
	long, footer := strings.Repeat("x", 300), amqp.Annotations{"sum": "abc"}
	for want, body := range map[string][]byte{
		"ab" + long: marshalAMQP(t, &amqp.Message{Data: [][]byte{[]byte("ab"), {}, []byte(long)}, Footer: footer}),
		"text":      marshalAMQP(t, &amqp.Message{Value: "text", Footer: footer}),
		"named":     []byte("\x00\xa3\x10amqp:data:binary\xa0\x05named"),
	} {
		for size := 1; size <= len(body); size++ {
			var u unwrapper
			var got []byte
			for piece := range slices.Chunk(body, size) {
				got = append(got, u.next(piece)...)
			}
			if string(got) != want {
				t.Fatalf("in pieces of %d: got %q, want %q", size, got, want)
			}
		}
	}
}

func TestAMQPValueGivesPlainGoValues(t *testing.T) {
	for _, c := range []struct {
		body *amqp.Message
		want any
	}{
		{&amqp.Message{Value: map[string]any{"k": []any{int8(1), uint16(2), nil, 2.5}}}, Entries{{"k", []any{int8(1), uint16(2), nil, 2.5}}}},
		{&amqp.Message{Sequence: [][]any{{"a"}, {true}}}, []any{"a", true}},
		{&amqp.Message{Value: []int32{1, 2}}, []any{int32(1), int32(2)}},
		{&amqp.Message{}, nil},
	} {
		if got, err := amqpValue(marshalAMQP(t, c.body)); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("got %#v, %v; want %#v", got, err, c.want)
		}
	}
	nulls := amqptype.Writer(strings.Repeat("\xf0\x00\x00\x00\x05\x00\x01\x00\x00\x40", 1000)).Composite(0, amqptype.BodyValue)
	if _, err := amqpValue(nulls); !errors.Is(err, errTooManyValues) {
		t.Errorf("65 million nulls in 10 kB gave %v", err)
	}
}
