package session_test

import (
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func dialRaw(t *testing.T, address, input string) *net.TCPConn {
	t.Helper()
	conn := must(net.Dial("tcp", address))
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(stomptest.Patience)))
	must(io.WriteString(conn, input))
	return conn.(*net.TCPConn)
}

// exchange writes, and returns all that comes until the broker closes the socket.
func exchange(t *testing.T, address, input string) string {
	t.Helper()
	return string(must(io.ReadAll(dialRaw(t, address, input))))
}

func TestFramesBehindTheLoginCountThoughTheClientHangsUp(t *testing.T) {
	b := startBroker(t, session.Limits{})
	input := []byte("CONNECT\n\n\x00")
	for _, f := range numbered("/queue/q", 0, 50, 0, "receipt", "r") {
		input = f.Append(input, frame.Unagreed)
	}
	conn := dialRaw(t, b.stomp, string(input))
	check(t, conn.CloseWrite())
	if got := strings.Count(string(must(io.ReadAll(conn))), "RECEIPT"); got != 50 {
		t.Errorf("a client that stopped sending got %d receipts of 50", got)
	}
	check(t, dialRaw(t, b.stomp, strings.ReplaceAll(string(input), "/q\n", "/gone\n")).Close())
	receive(t, b.consumer("/queue/q"), 0, 50)
	receive(t, b.consumer("/queue/gone"), 0, 50)
}

func TestErrorReachesAClientThatGoesOnSending(t *testing.T) {
	b := startBroker(t, session.Limits{})
	answer := exchange(t, b.stomp, "CONNECT\n\n\x00NONSENSE\n\n\x00"+strings.Repeat("x", 1<<20))
	if !strings.Contains(answer, "ERROR") {
		t.Errorf("got %q", answer)
	}
}

func TestClientMustLogInInTime(t *testing.T) {
	b := startBroker(t, session.Limits{LoginTimeout: 50 * time.Millisecond})
	if answer := exchange(t, b.stomp, "CONN"); !strings.Contains(answer, "did not log in within 50ms") {
		t.Errorf("got %q", answer)
	}
}

func TestSilentClientLosesWhatItHeld(t *testing.T) {
	b := startBroker(t, session.Limits{})
	b.fill("/queue/q", 2)
	silent := b.dial("heart-beat", "1000,0")
	silent.Subscribe("/queue/q", "ack", "client")
	receive(t, silent, 0, 2)
	expectError(t, silent, "heart-beat")
	if m := receive(t, b.consumer("/queue/q"), 0, 2)[1]; m.Get("redelivered") != "true" {
		t.Errorf("got %v", m)
	}
}

func TestIdleClientGetsHeartbeats(t *testing.T) {
	b := startBroker(t, session.Limits{})
	conn := dialRaw(t, b.stomp, "CONNECT\naccept-version:1.2\nheart-beat:0,20\n\n\x00")
	var got []byte
	for piece := make([]byte, 512); !strings.Contains(string(got), "\n\n\n\n\n\n"); {
		got = append(got, piece[:must(conn.Read(piece))]...)
	}
}

func TestTimeSpentWaitingForTheLeaderIsNotTheClientsSilence(t *testing.T) {
	b := startBroker(t, session.Limits{})
	c := b.dial("heart-beat", "400,0")
	node := b.reach(nil)
	defer time.AfterFunc(900*time.Millisecond, func() { b.reach(node) }).Stop()
	big := numbered("/queue/q", 0, 1, 60_000)
	for range 400 { // more than the window holds, so the reader stops
		c.Post(big...)
	}
	c.Disconnect()
}

func TestClientIDIsFreeOnceItsHolderHasGone(t *testing.T) {
	b := startBroker(t, session.Limits{})
	for range 20 {
		check(t, b.dial("client-id", "me").Conn.Close())
	}
	b.dial("client-id", "me")
	if answer := exchange(t, b.stomp, "CONNECT\nclient-id:me\n\n\x00"); !strings.HasPrefix(answer, "ERROR") {
		t.Errorf("a second claimant got %q", answer)
	}
}

type faulty struct{ session.Protocol }

func (f faulty) Input(data []byte) int {
	if strings.HasPrefix(strings.TrimSpace(string(data)), "BEGIN") {
		panic("a fault that the test put there")
	}
	return f.Protocol.Input(data)
}

func TestPanicEndsOneConnectionOnly(t *testing.T) {
	b := startBroker(t, session.Limits{})
	b.fill("/queue/q", 1)
	bystander := b.dial()
	victim := stomptest.Dial(t, b.listen(func(c *session.Conn) session.Protocol { return faulty{stomp.Options{}.New(c)} }))
	victim.Subscribe("/queue/q", "ack", "client")
	receive(t, victim, 0, 1)
	victim.Post(frame.New(frame.Begin, "transaction", "t"))
	expectError(t, victim, "internal fault")
	bystander.Subscribe("/queue/q")
	receive(t, bystander, 0, 1)
}

func TestStopTellsClientsAndKeepsWhatWasBlocked(t *testing.T) {
	b := startBroker(t, session.Limits{}, "queue://q", "max-length", "2")
	producer, idle := b.dial(), b.dial()
	producer.Post(numbered("/queue/q", 0, 10, 0)...)
	producer.Send("/queue/other", "passes the blocked ones")
	check(t, b.edge.Stop(b.patience()))
	expectError(t, producer, "shutting down")
	expectError(t, idle, "shutting down")
	if b.edge.Ready() == nil {
		t.Error("a stopped edge is ready")
	}
	b.startEdge()
	receive(t, b.consumer("/queue/q"), 0, 10)
}

func TestIdleConnectionIsCheapEvenAfterABurst(t *testing.T) {
	const n = 200
	b := startBroker(t, session.Limits{})
	inUse := func() int64 {
		runtime.GC()
		runtime.GC() // empties the pools
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	burst := []byte("CONNECT\n\n\x00SUBSCRIBE\ndestination:/queue/idle\n\n\x00")
	for _, f := range append(numbered("/topic/nobody", 0, 20, 1000), stomptest.Message("/topic/nobody", "", "receipt", "end")) {
		burst = f.Append(burst, frame.Unagreed)
	}
	connect := func() {
		for range n {
			conn := dialRaw(t, b.stomp, string(burst))
			for got, piece := "", make([]byte, 512); !strings.Contains(got, "RECEIPT"); {
				got += string(piece[:must(conn.Read(piece))])
			}
		}
	}
	connect()
	before := inUse()
	connect()
	// This counts the leader's part and the client's socket too, but not the reader's stack.
	each := (inUse() - before) / n
	t.Logf("an idle connection takes %d bytes of heap", each)
	if each > 20_000 {
		t.Error("that is too much")
	}
}
