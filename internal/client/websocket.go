package client

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/coder/websocket"
)

const webSocketBuffer = 64 << 10

var subprotocols = map[Protocol][]string{STOMP: {"v12.stomp", "v11.stomp", "stomp"}, AMQP: {"amqp"}}

// webSocket presents a WebSocket as a stream, with the addresses and deadlines of its socket. Each STOMP frame comes
// as a WebSocket message of its own, so a goroutine joins those that have arrived, and one Read returns them all.
type webSocket struct {
	net.Conn
	ws     *websocket.Conn
	joined *io.PipeReader
}

// filteredSocket is a socket whose reads go through another reader.
type filteredSocket struct {
	net.Conn
	input io.Reader
}

func (s filteredSocket) Read(p []byte) (int, error) { return s.input.Read(p) }

// flushFirst passes on the messages that have been joined before it waits for the socket.
type flushFirst struct {
	joining *bufio.Writer
	socket  net.Conn
}

func (f flushFirst) Read(p []byte) (int, error) {
	if err := f.joining.Flush(); err != nil {
		return 0, err
	}
	return f.socket.Read(p)
}

// upgrade starts a WebSocket on a socket whose TLS handshake, if it needs one, is done.
func upgrade(ctx context.Context, socket net.Conn, s Server) (net.Conn, error) {
	joined, feed := io.Pipe()
	joining := bufio.NewWriterSize(feed, webSocketBuffer)
	filtered := filteredSocket{socket, bufio.NewReaderSize(flushFirst{joining, socket}, webSocketBuffer)}
	at := url.URL{Scheme: "ws", Host: s.URL.Host, Path: s.URL.Path, RawQuery: s.URL.RawQuery}
	ws, _, err := websocket.Dial(ctx, at.String(), &websocket.DialOptions{ //nolint:bodyclose // The library closes it.
		Subprotocols: subprotocols[s.Protocol],
		HTTPClient: &http.Client{
			Transport:     &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return filtered, nil }},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	})
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	ws.SetReadLimit(-1) // Messages are streamed, so their size needs no limit.
	go func() {
		err := join(joining, ws)
		_ = joining.Flush() // It fails only if nobody reads any more.
		feed.CloseWithError(err)
	}()
	return &webSocket{socket, ws, joined}, nil
}

func join(joining *bufio.Writer, ws *websocket.Conn) error {
	piece := make([]byte, 4<<10)
	for {
		_, message, err := ws.Reader(context.Background())
		for err == nil {
			var n int
			n, err = message.Read(piece)
			_, _ = joining.Write(piece[:n]) // The next read of the socket reports a failure.
		}
		if websocket.CloseStatus(err) >= 0 {
			return io.EOF
		} else if err != io.EOF { //nolint:errorlint // A wrapped EOF means a broken socket.
			return err
		}
	}
}

func (w *webSocket) Read(p []byte) (int, error) { return w.joined.Read(p) }

func (w *webSocket) Write(p []byte) (int, error) {
	if err := w.ws.Write(context.Background(), websocket.MessageBinary, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *webSocket) Close() error { return errors.Join(w.joined.Close(), w.ws.CloseNow()) }
