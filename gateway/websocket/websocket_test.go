package websocket

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

// dial starts a server that runs serve, and connects to it.
func dial(t *testing.T, serve func(net.Conn, string), subprotocols ...string) *websocket.Conn {
	t.Helper()
	server := httptest.NewServer(Handler(serve))
	t.Cleanup(server.Close)
	ws, _, err := websocket.Dial(t.Context(), server.URL, &websocket.DialOptions{Subprotocols: subprotocols}) //nolint:bodyclose // Dial does
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = ws.CloseNow() })
	return ws
}

func expect(t *testing.T, ws *websocket.Conn, wantKind websocket.MessageType, want string) {
	t.Helper()
	if kind, got, err := ws.Read(t.Context()); err != nil || kind != wantKind || string(got) != want {
		t.Fatalf("got %v %q (%v), want %v %q", kind, got, err, wantKind, want)
	}
}

func TestSubprotocolChoosesTheProtocol(t *testing.T) {
	tell := func(conn net.Conn, protocol string) { _, _ = io.WriteString(conn, protocol+"\n\n\x00") }
	expect(t, dial(t, tell), websocket.MessageText, "stomp\n\n\x00")
	expect(t, dial(t, tell, "binary", "AMQPWSB10"), websocket.MessageBinary, "amqp\n\n\x00")
	if got := dial(t, tell, "v10.stomp", "v12.stomp").Subprotocol(); got != "v12.stomp" {
		t.Errorf("agreed on %q", got)
	}
	r, w := httptest.NewRequest(http.MethodGet, "/ws", nil), httptest.NewRecorder()
	r.Header.Set("Sec-WebSocket-Protocol", "mqtt")
	Handler(tell).ServeHTTP(w, r)
	if w.Code != http.StatusBadRequest {
		t.Errorf("mqtt got status %d", w.Code)
	}
}

func TestInputIsOneStreamAcrossMessagesOfBothKinds(t *testing.T) {
	received := make(chan string)
	ws := dial(t, func(conn net.Conn, _ string) {
		all, err := io.ReadAll(conn)
		if err != nil {
			t.Error(err)
		}
		received <- string(all)
	})
	long := string(make([]byte, 1<<20))
	for i, piece := range []string{"SE", "", "ND", long} {
		if err := ws.Write(t.Context(), websocket.MessageText+websocket.MessageType(i%2), []byte(piece)); err != nil {
			t.Fatal(err)
		}
	}
	_ = ws.Close(websocket.StatusGoingAway, "")
	if got := <-received; got != "SEND"+long {
		t.Errorf("got %d bytes: %.20q", len(got), got)
	}
}

func TestEachFrameIsOneMessageHoweverItIsWritten(t *testing.T) {
	frames := []string{"RECEIPT\nreceipt-id:1\n\n\x00", "\n", "MESSAGE\ncontent-length:4\n\n\x00\n\n\x00\x00", "MESSAGE\n\n\xff\x00", "MESSAGE\n\né\n\n\x00"}
	var wire string
	for _, f := range frames {
		wire += f
		if f != "\n" {
			wire += "\n" // which ends the frame, and is no heart-beat
		}
	}
	for cut := range len(wire) {
		ws := dial(t, func(conn net.Conn, _ string) {
			_, _ = io.WriteString(conn, wire[:cut])
			_, _ = io.WriteString(conn, wire[cut:])
		})
		for i, want := range frames {
			kind, got, err := ws.Read(t.Context())
			if isText := kind == websocket.MessageText; err != nil || string(got) != want || isText && i == 3 || cut == 0 && !isText && i != 3 {
				t.Fatalf("cut at %d: got %v %q (%v), want %q", cut, kind, got, err, want)
			}
		}
		if _, _, err := ws.Read(t.Context()); websocket.CloseStatus(err) != websocket.StatusNormalClosure {
			t.Fatalf("the end came as %v", err)
		}
	}
}

func TestMessagesOfEveryLengthComeWholeBetweenPongs(t *testing.T) {
	var frames []string
	for _, length := range []int{125, 126, 65535, 65536, 200_000} {
		frames = append(frames, "MESSAGE\n\n"+strings.Repeat("x", length-len("MESSAGE\n\n\x00"))+"\x00")
	}
	ws := dial(t, func(conn net.Conn, _ string) {
		go func() { _, _ = io.Copy(io.Discard, conn) }() // which answers the pings
		for err := error(nil); err == nil; {
			_, err = io.WriteString(conn, strings.Join(frames, "\n")+"\n")
		}
	})
	ws.SetReadLimit(-1)
	ponged := make(chan error, 1)
	go func() { ponged <- errors.Join(ws.Ping(t.Context()), ws.Ping(t.Context()), ws.Ping(t.Context())) }()
	for more := true; more; more = len(ponged) == 0 {
		for _, want := range frames {
			expect(t, ws, websocket.MessageText, want)
		}
	}
	if err := <-ponged; err != nil {
		t.Fatal(err)
	}
}

func TestNoMessageFollowsTheCloseFrame(t *testing.T) {
	late := make(chan error)
	ws := dial(t, func(conn net.Conn, _ string) {
		_, _ = io.ReadAll(conn)
		_, err := io.WriteString(conn, "\n")
		late <- err
	})
	_ = ws.Close(websocket.StatusNormalClosure, "")
	if err := <-late; !errors.Is(err, net.ErrClosed) {
		t.Errorf("the write gave %v", err)
	}
}

func TestCloseUnblocksAWriteToAClientThatDoesNotRead(t *testing.T) {
	ended := make(chan struct{})
	dial(t, func(conn net.Conn, _ string) {
		go func() {
			defer close(ended)
			for err := error(nil); err == nil; {
				_, err = conn.Write(make([]byte, 1<<20))
			}
		}()
		_ = conn.Close()
		_, _ = conn.Read(make([]byte, 1))
	}, "amqp")
	<-ended
}

func TestOnlyTrustedPagesMayConnect(t *testing.T) {
	const loopback, public = "127.0.0.1", "192.0.2.1"
	handler := Handler(nil, "https://*.example.com/")
	for _, c := range []struct {
		origin, host, local string
		allowed             bool
	}{
		{"", "broker.test", public, true},
		{"http://localhost:8161", "localhost:8161", loopback, true},
		{"http://localhost:3000", "localhost:8161", loopback, false},
		{"http://[::1]:3000", "broker.test", public, false},
		{"https://broker.test:8161", "Broker.test:8161", public, true},
		{"https://broker.test", "broker.test:8161", public, false},
		{"https://app.example.com", "127.0.0.1:8161", loopback, true},
		{"http://app.example.com", "127.0.0.1:8161", loopback, false},
		{"https://other.test", "broker.test", public, false},
		{"http://localhost.other.test", "127.0.0.1:8161", loopback, false},
		{"http://rebound.test:8161", "rebound.test:8161", loopback, false},
		{"null", "127.0.0.1:8161", loopback, false},
	} {
		ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(c.local)})
		r, w := httptest.NewRequestWithContext(ctx, http.MethodGet, "/ws", nil), httptest.NewRecorder()
		r.Host = c.host
		r.Header.Set("Origin", c.origin)
		handler.ServeHTTP(w, r)
		if (w.Code != http.StatusForbidden) != c.allowed {
			t.Errorf("%+v: got status %d", c, w.Code)
		}
	}
}
