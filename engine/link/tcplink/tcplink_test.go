package tcplink

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/packed"
)

// mirror is a leader that answers each command with an event of the same content.
type mirror struct {
	refusal  error
	hello    link.Hello
	sink     link.Sink
	attached chan struct{}
	closed   chan struct{}
}

func newMirror() *mirror { return &mirror{attached: make(chan struct{}), closed: make(chan struct{})} }

func (m *mirror) Attach(_ context.Context, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	if m.refusal != nil {
		return nil, m.refusal
	}
	m.hello, m.sink = hello, sink
	close(m.attached)
	return m, nil
}

func (m *mirror) Submit(commands []link.Command) {
	for _, c := range commands {
		m.sink.Events([]link.Event{{Kind: link.Deliver, Count: c.Seq, Data: c.Data}})
	}
}

func (m *mirror) Close() { close(m.closed) }

type recorder struct {
	events chan link.Event
	closed chan error
}

func newRecorder() recorder { return recorder{make(chan link.Event, 1<<16), make(chan error, 1)} }

func (r recorder) Events(events []link.Event) {
	for _, e := range events {
		r.events <- e
	}
}

func (r recorder) Closed(reason error) { r.closed <- reason }

// dial returns a TCP connection to a served leader, and what Serve returns.
func dial(t *testing.T, leader link.Leader) (net.Conn, <-chan error) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		_ = listener.Close()
		if err == nil {
			err = Serve(t.Context(), conn, leader)
		}
		served <- err
	}()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn, served
}

func attach(t *testing.T, conn net.Conn, hello link.Hello) (link.Attachment, recorder) {
	t.Helper()
	sink := newRecorder()
	attachment, err := Attach(t.Context(), conn, hello, sink)
	if err != nil {
		t.Fatal(err)
	}
	return attachment, sink
}

func TestCommandsAndEventsCrossInOrder(t *testing.T) {
	leader, hello := newMirror(), link.Hello{Edge: 7, Resume: true, Seat: "a", Name: "gateway"}
	conn, served := dial(t, leader)
	attachment, sink := attach(t, conn, hello)
	<-leader.attached
	if leader.hello != hello {
		t.Errorf("the leader was greeted with %+v", leader.hello)
	}
	data := func(seq uint64) []byte {
		if seq%2500 == 0 {
			return bytes.Repeat([]byte{byte(seq)}, 3<<20)
		}
		return bytes.Repeat([]byte{byte(seq)}, int(seq%300))
	}
	for seq := uint64(1); seq <= 5000; seq++ {
		attachment.Submit([]link.Command{{Op: link.Send, Seq: seq, Data: data(seq)}})
	}
	for seq := uint64(1); seq <= 5000; seq++ {
		if e := <-sink.events; e.Count != seq || !bytes.Equal(e.Data, data(seq)) {
			t.Fatalf("event %d came as %d with %d bytes", seq, e.Count, len(e.Data))
		}
	}
	attachment.Close()
	<-leader.closed
	t.Log("Serve returned", <-served) // nil, unless a ping met the closed socket
	if len(sink.closed) > 0 {
		t.Error("the sink heard of its own edge's Close")
	}
}

func TestRefusalKeepsItsText(t *testing.T) {
	conn, _ := dial(t, &mirror{refusal: errors.New("node b leads")})
	if _, err := Attach(t.Context(), conn, link.Hello{}, newRecorder()); err == nil || err.Error() != "node b leads" {
		t.Errorf("got %v", err)
	}
}

func TestCloseReasonFollowsTheLastEvents(t *testing.T) {
	leader := newMirror()
	conn, served := dial(t, leader)
	_, sink := attach(t, conn, link.Hello{})
	<-leader.attached
	leader.sink.Events([]link.Event{{Kind: link.Expired}})
	leader.sink.Closed(errors.New("deposed"))
	if err := <-sink.closed; err.Error() != "deposed" || len(sink.events) != 1 {
		t.Errorf("closed with %q after %d events", err, len(sink.events))
	}
	if err := <-served; err == nil || err.Error() != "deposed" {
		t.Errorf("Serve returned %v", err)
	}
}

func TestStrangerIsTurnedAway(t *testing.T) {
	conn, served := dial(t, newMirror())
	if _, err := io.WriteString(conn, "GET / HTTP/1.1\r\n\r\n"); err != nil {
		t.Fatal(err)
	}
	if err := <-served; !errors.Is(err, errMalformed) {
		t.Errorf("Serve returned %v", err)
	}
}

func TestPingsKeepAnIdleLinkAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		go func() { _ = Serve(t.Context(), far, newMirror()) }()
		attachment, sink := attach(t, near, link.Hello{})
		defer attachment.Close()
		time.Sleep(time.Minute)
		if len(sink.closed) > 0 {
			t.Errorf("closed: %v", <-sink.closed)
		}
	})
}

func TestSilentLeaderIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		go func() { _ = newStream(far).send(acceptFrame, nil) }()
		_, sink := attach(t, near, link.Hello{})
		began := time.Now()
		if err := <-sink.closed; !strings.Contains(err.Error(), "silent") || time.Since(began) != deadAfter {
			t.Errorf("closed after %v with %v", time.Since(began), err)
		}
	})
}

var (
	everyCommandField = link.Command{Seq: 1, From: 1<<63 | 9, ID: 2, Tx: 3, Upload: 4, Tag: link.Tag{Queue: 5, Key: 1 << 60}, Count: 7, Bytes: 8,
		Data: []byte("data"), Op: link.Settle, Flags: link.Retry, Outcome: link.Nack}
	everyEventField = link.Event{ID: 1, Count: 2, Tag: link.Tag{Queue: 3, Key: 4}, From: "queue://a", Data: []byte("data"),
		Kind: link.Deliver, Code: link.InUse, Redelivered: true}
)

func TestEveryFieldTravels(t *testing.T) {
	checkTravels(t, everyCommandField, appendCommand, readCommand)
	checkTravels(t, everyEventField, appendEvent, readEvent)
}

func checkTravels[T any](t *testing.T, item T, write func(packed.Writer, *T) packed.Writer, read func(*packed.Reader, *T) bool) {
	t.Helper()
	for field, value := range reflect.ValueOf(item).Fields() {
		if value.IsZero() {
			t.Errorf("%T has a field %s that the codec may not know", item, field.Name)
		}
	}
	if got, err := readAll(nil, write(nil, &item), read); err != nil || !reflect.DeepEqual(got, []T{item}) {
		t.Errorf("%+v came as %+v, %v", item, got, err)
	}
}

func FuzzPayloads(f *testing.F) {
	f.Add([]byte(appendCommand(nil, &everyCommandField)))
	f.Add([]byte(appendEvent(nil, &everyEventField)))
	f.Add([]byte(appendHello(nil, link.Hello{Edge: 1, Name: "a"})))
	f.Fuzz(func(t *testing.T, payload []byte) {
		checkStable(t, payload, appendCommand, readCommand)
		checkStable(t, payload, appendEvent, readEvent)
		if hello, err := readHello(payload); err == nil {
			if again, _ := readHello(appendHello(nil, hello)); again != hello {
				t.Errorf("%+v came back as %+v", hello, again)
			}
		}
	})
}

// checkStable checks that whatever can be read is written as something that reads the same.
func checkStable[T any](t *testing.T, payload []byte, write func(packed.Writer, *T) packed.Writer, read func(*packed.Reader, *T) bool) {
	t.Helper()
	items, _ := readAll(nil, payload, read)
	var w packed.Writer
	for i := range items {
		w = write(w, &items[i])
	}
	if again, err := readAll(nil, w, read); err != nil || !reflect.DeepEqual(again, items) {
		t.Errorf("%+v came back as %+v, %v", items, again, err)
	}
}
