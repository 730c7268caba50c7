package amqp

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
)

// patience only runs out in a test that fails.
const patience = 30 * time.Second

type (
	symbol  string
	encoded []byte
)

// encode writes Go values as AMQP values. An int is a uint, which is what most fields are.
func encode(values ...any) (w amqptype.Writer) {
	for _, value := range values {
		switch v := value.(type) {
		case nil:
			w = w.Null()
		case bool:
			w = w.Bool(v)
		case uint8:
			w = w.Ubyte(v)
		case int:
			w = w.Uint(uint32(v))
		case int64:
			w = w.Long(v)
		case string:
			w = w.String(v)
		case symbol:
			w = w.Symbol(string(v))
		case []byte:
			w = w.Binary(v)
		default:
			w = w.Raw(value.(encoded))
		}
	}
	return w
}

func composite(what amqptype.Descriptor, fields ...any) encoded {
	return encoded(encode(fields...).Composite(0, what))
}

func described(what amqptype.Descriptor, value any) encoded {
	return encoded(amqptype.Writer(nil).Describe(what).Raw(encode(value)))
}

func mapping(entries ...any) encoded { return encoded(encode(entries...).Map(0)) }

func textBody(text string) encoded { return described(amqptype.BodyValue, text) }

func frameOf(kind byte, channel uint16, parts ...encoded) []byte {
	body := slices.Concat(parts...)
	return append(append(binary.BigEndian.AppendUint32(nil, uint32(8+len(body))), 2, kind, byte(channel>>8), byte(channel)), body...)
}

// performative is a frame from the broker, or a composite within one.
type performative struct {
	what    amqptype.Descriptor
	fields  []amqptype.Value
	payload []byte
	size    int
}

func unpack(v amqptype.Value) performative {
	what, list := v.Describe()
	p := performative{what: what}
	for r := list.Items(); r.More(); {
		p.fields = append(p.fields, r.Next())
	}
	return p
}

func (p performative) field(i int) amqptype.Value {
	if i >= len(p.fields) {
		return amqptype.Value{Code: amqptype.Null}
	}
	return p.fields[i]
}

func (p performative) number(i int) int          { n, _ := p.field(i).Int(); return int(n) }
func (p performative) flag(i int) bool           { b, _ := p.field(i).Bool(); return b }
func (p performative) text(i int) string         { s, _ := p.field(i).Text(); return s }
func (p performative) within(i int) performative { return unpack(p.field(i)) }

// section returns one section of the message in a transfer, or null.
func (p performative) section(want amqptype.Descriptor) amqptype.Value {
	for r := amqptype.NewReader(p.payload); r.More(); {
		if what, content := r.Described(); what == want {
			return content
		}
	}
	return amqptype.Value{Code: amqptype.Null}
}

func (p performative) deliveryCount() int { return unpack(p.section(amqptype.Header)).number(4) }

// raw is a client that writes and reads single frames, for what go-amqp cannot express.
type raw struct {
	t        testing.TB
	socket   net.Conn
	input    *bufio.Reader
	channel  uint16
	nextID   int
	received int // transfer frames
}

func dialRaw(t testing.TB, address string) *raw {
	t.Helper()
	socket, err := net.Dial("tcp", address)
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	must(t, socket.SetDeadline(time.Now().Add(patience)))
	return &raw{t: t, socket: socket, input: bufio.NewReaderSize(socket, 64<<10)}
}

// openRaw opens a connection and a session without SASL. The open has the given fields, if there are any.
func openRaw(t testing.TB, address string, open ...any) *raw {
	t.Helper()
	r := dialRaw(t, address)
	r.write([]byte(frame.PlainHeader))
	if len(open) == 0 {
		open = []any{"raw"}
	}
	r.send(amqptype.Open, open...)
	r.expectHeader(frame.PlainHeader)
	r.expect(amqptype.Open)
	r.begin(0)
	return r
}

func (r *raw) begin(channel uint16) {
	r.t.Helper()
	r.channel = channel
	r.send(amqptype.Begin, nil, 0, math.MaxInt32, math.MaxInt32)
	r.expect(amqptype.Begin)
}

func (r *raw) write(parts ...[]byte) {
	r.t.Helper()
	_, err := r.socket.Write(slices.Concat(parts...))
	must(r.t, err)
}

func (r *raw) frame(what amqptype.Descriptor, fields ...any) []byte {
	return frameOf(frame.AMQP, r.channel, composite(what, fields...))
}

func (r *raw) send(what amqptype.Descriptor, fields ...any) {
	r.t.Helper()
	r.write(r.frame(what, fields...))
}

func (r *raw) expectHeader(want string) {
	r.t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(r.input, got)
	must(r.t, err)
	equal(r.t, string(got), want)
}

// next returns the next frame. A heart-beat has no descriptor.
func (r *raw) next() performative {
	r.t.Helper()
	header, err := r.input.Peek(frame.HeaderLen)
	must(r.t, err)
	whole := make([]byte, binary.BigEndian.Uint32(header))
	_, err = io.ReadFull(r.input, whole)
	must(r.t, err)
	body := amqptype.NewReader(whole[frame.HeaderLen:])
	first := body.Raw()
	must(r.t, errors.Join(body.Err(), new(amqptype.Checker).Check(first)))
	again := amqptype.NewReader(first)
	p := unpack(again.Next())
	p.payload, p.size = body.Rest(), len(whole)
	if p.what == amqptype.Transfer {
		r.received++
	}
	return p
}

// expect returns the next frame but for heart-beats and flows that are not asked for.
func (r *raw) expect(what amqptype.Descriptor) performative {
	r.t.Helper()
	for {
		switch p := r.next(); p.what {
		case what:
			return p
		case amqptype.None, amqptype.Flow:
		default:
			r.t.Fatalf("got %v %q, want %v", p.what, p.fields, what)
		}
	}
}

// expectError waits for a detach, end or close with an error whose description has the given words.
func (r *raw) expectError(what amqptype.Descriptor, condition, words string) {
	r.t.Helper()
	p := r.expect(what)
	hasError(r.t, p.within(max(len(p.fields)-1, 0)), condition, words)
}

func hasError(t testing.TB, problem performative, condition, words string) {
	t.Helper()
	if problem.text(0) != condition || !strings.Contains(problem.text(1), words) {
		t.Fatalf("got %s %q, want %s with %q", problem.text(0), problem.text(1), condition, words)
	}
}

func (r *raw) expectHangUp() {
	r.t.Helper()
	if b, err := r.input.ReadByte(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatalf("got %#x, %v; want the socket to be closed", b, err)
	}
}

func (r *raw) attachSender(handle int, target encoded) performative {
	r.t.Helper()
	r.send(amqptype.Attach, "out", handle, roleSender, nil, nil, composite(amqptype.Source), target, nil, nil, 0)
	answer := r.expect(amqptype.Attach)
	if answer.field(6).Code != amqptype.Null {
		r.expect(amqptype.Flow)
	}
	return answer
}

func (r *raw) attachReceiver(handle int, name string, source any) performative {
	r.t.Helper()
	r.send(amqptype.Attach, name, handle, roleReceiver, nil, nil, source, composite(amqptype.Target))
	return r.expect(amqptype.Attach)
}

// flow grants credit, counted from the given delivery count. More fields are drain and echo.
func (r *raw) flow(handle, count, credit int, more ...any) {
	r.t.Helper()
	r.send(amqptype.Flow, append([]any{r.received, math.MaxInt32, r.nextID, math.MaxInt32, handle, count, credit, nil}, more...)...)
}

// transfer makes a delivery of one frame.
func (r *raw) transfer(handle int, state any, sections ...encoded) []byte {
	r.nextID++
	head := composite(amqptype.Transfer, handle, r.nextID-1, []byte("tag"), 0, false, false, nil, state)
	return frameOf(frame.AMQP, r.channel, append([]encoded{head}, sections...)...)
}

// deliver sends a message and returns its state.
func (r *raw) deliver(handle int, state any, sections ...encoded) performative {
	r.t.Helper()
	r.write(r.transfer(handle, state, sections...))
	return r.expect(amqptype.Disposition).within(4)
}

// receiveText returns the next transfer, which must hold the given text.
func (r *raw) receiveText(want string) performative {
	r.t.Helper()
	p := r.expect(amqptype.Transfer)
	equal(r.t, string(p.section(amqptype.BodyValue).Data), want)
	return p
}
