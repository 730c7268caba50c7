package transport

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// The replica's tests use TCP. These use pipes, so that time can be simulated.

type inbox struct {
	messages chan *raftpb.Message
	gone     chan struct{}
}

func (b inbox) Deliver(ctx context.Context, m *raftpb.Message) {
	select {
	case b.messages <- m:
	case <-ctx.Done():
	}
}

func (b inbox) Gone(context.Context, uint64) { signal(b.gone) }

func (inbox) Receive(context.Context, uint64, io.ReadWriter) error { return errors.New("disk full") }

// newNetwork returns two transports, at the addresses "a" and "b".
func newNetwork() (a, b *Transport) {
	hosts := map[string]*Transport{}
	dial := func(_ context.Context, address string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() { _ = hosts[address].Serve(far) }()
		return near, nil
	}
	hosts["a"], hosts["b"] = New(dial), New(dial)
	return hosts["a"], hosts["b"]
}

func attach(t *testing.T, to *Transport, shard, id uint64, members map[uint64]string) (*Port, inbox) {
	b := inbox{make(chan *raftpb.Message), make(chan struct{}, 1)}
	p, err := to.Attach(shard, id, b, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	p.SetMembers(members)
	return p, b
}

func appendOf(from, to uint64, data []byte) *raftpb.Message {
	return &raftpb.Message{
		Type: raftpb.MsgApp.Enum(), From: &from, To: &to, Term: new(uint64(7)), LogTerm: new(uint64(6)), Index: new(uint64(40)),
		Commit: new(uint64(39)), Reject: new(true), RejectHint: new(uint64(3)), Context: []byte("c"),
		Entries: []*raftpb.Entry{{Type: raftpb.EntryConfChange.Enum(), Term: new(uint64(7)), Index: new(uint64(41)), Data: data}},
	}
}

var both = map[uint64]string{1: "a", 2: "b"}

func TestShardsShareATransportAndANewcomerCanAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNetwork()
		for shard := range uint64(2) {
			newcomer, newcomerInbox := attach(t, b, shard, 2, nil)
			leader, leaderInbox := attach(t, a, shard, 1, both)
			time.Sleep(time.Minute)
			m := appendOf(1, 2, bytes.Repeat([]byte{byte(shard)}, trustedLength+1))
			if !leader.Send(m) || !proto.Equal(<-newcomerInbox.messages, m) {
				t.Error("the message did not arrive as sent")
			}
			m = appendOf(2, 1, nil)
			if !newcomer.Send(m) || !proto.Equal(<-leaderInbox.messages, m) {
				t.Error("the answer did not arrive as sent")
			}
			if leader.Stream(t.Context(), 2, func(io.ReadWriter) error { return nil }) == nil {
				t.Error("a snapshot that the receiver failed was reported as delivered")
			}
		}
	})
}

func TestStuckPeerNeverBlocksTheSenderAndAStoppedOneIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNetwork()
		stuck, _ := attach(t, b, 0, 2, both)
		sender, events := attach(t, a, 0, 1, both)
		time.Sleep(time.Second)
		m, sent := appendOf(1, 2, make([]byte, 1<<20)), 0
		for sender.Send(m) {
			sent++
			if sent > 3*maxQueued>>20 {
				t.Fatal("the queue has no bound")
			}
		}
		stuck.Close()
		<-events.gone
	})
}

func TestSilentPeerIsDialledAgainButNotTakenForGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dials := make(chan struct{}, 2)
		_, events := attach(t, New(func(context.Context, string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() {
				_, _ = readHello(far)
				_, _ = far.Write([]byte{answerYes})
			}()
			signal(dials)
			return near, nil
		}), 0, 1, both)
		time.Sleep(silence + time.Second)
		if len(dials) != 2 || len(events.gone) != 0 {
			t.Errorf("%d dials, %d reports", len(dials), len(events.gone))
		}
	})
}

func TestStrangerIsRefused(t *testing.T) {
	near, far := net.Pipe()
	go func() { _, _ = near.Write([]byte("GET / HTTP/1.1\r\n")) }()
	if err := New(nil).Serve(far); !errors.Is(err, errMalformed) {
		t.Errorf("got %v", err)
	}
}

func encode(m *raftpb.Message) []byte {
	var b bytes.Buffer
	w := messageWriter{Writer: bufio.NewWriter(&b)}
	w.write(m)
	_ = w.Flush()
	return b.Bytes()
}

func FuzzMessages(f *testing.F) {
	f.Add(encode(appendOf(1, 2, []byte("data"))))
	f.Add(encode(&raftpb.Message{Type: raftpb.MsgSnap.Enum(), Term: new(uint64(1))}))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := readMessage(bytes.NewReader(data))
		if err != nil {
			return
		}
		if again, err := readMessage(bytes.NewReader(encode(m))); err != nil || !proto.Equal(m, again) || m.GetType() == raftpb.MsgSnap {
			t.Errorf("%v reads back as %v, %v", m, again, err)
		}
	})
}
