package messenger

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

// webSocket is a WebSocket as a stream, with the addresses and deadlines of its socket. STOMP has a message for each
// frame, so a goroutine joins all that have arrived, and a reader gets them at once as it would from a socket.
type webSocket struct {
	net.Conn
	ws     *websocket.Conn
	joined *io.PipeReader
}

// tappedSocket is a socket that is read through something else.
type tappedSocket struct {
	net.Conn
	input io.Reader
}

func (s tappedSocket) Read(p []byte) (int, error) { return s.input.Read(p) }

// flushFirst passes on what has been joined before it waits for more.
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

// upgrade takes over a socket, which has its TLS already.
func upgrade(ctx context.Context, socket net.Conn, s Server) (net.Conn, error) {
	joined, feed := io.Pipe()
	joining := bufio.NewWriterSize(feed, webSocketBuffer)
	tapped := tappedSocket{socket, bufio.NewReaderSize(flushFirst{joining, socket}, webSocketBuffer)}
	at := url.URL{Scheme: "ws", Host: s.url.Host, Path: s.url.Path, RawQuery: s.url.RawQuery}
	ws, _, err := websocket.Dial(ctx, at.String(), &websocket.DialOptions{ //nolint:bodyclose // the library does
		Subprotocols: subprotocols[s.Protocol],
		HTTPClient: &http.Client{
			Transport:     &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return tapped, nil }},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	})
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	ws.SetReadLimit(-1) // no message is kept whole
	go func() {
		err := join(joining, ws)
		_ = joining.Flush() // fails only if nobody reads any more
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
			_, _ = joining.Write(piece[:n]) // the next read of the socket reports it
		}
		if websocket.CloseStatus(err) >= 0 {
			return io.EOF
		} else if err != io.EOF { //nolint:errorlint // a wrapped EOF is a broken socket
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
