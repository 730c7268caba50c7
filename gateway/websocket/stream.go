package websocket

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
)

// closeTimeout is how long a client has to answer our close message.
const closeTimeout = time.Second

// stream is a WebSocket as a net.Conn, with the addresses and deadlines of its socket. A deadline that
// passes ends the connection.
type stream struct {
	*sharedSocket
	ws      *websocket.Conn
	message io.Reader // being read
	frames  *frameWriter

	closing sync.Once
	closed  chan struct{}
}

func newStream(ws *websocket.Conn, socket *sharedSocket, protocol string) *stream {
	ws.SetReadLimit(-1) // no message is kept whole, and the protocols have limits of their own
	s := &stream{sharedSocket: socket, ws: ws, closed: make(chan struct{})}
	if protocol == STOMP {
		s.frames = &frameWriter{socket: socket}
	}
	return s
}

func (s *stream) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if s.message == nil {
			_, s.message, err = s.ws.Reader(context.Background())
			continue
		}
		n, err = s.message.Read(p)
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken socket
			s.message, err = nil, nil
		}
	}
	if websocket.CloseStatus(err) >= 0 {
		err = io.EOF
	}
	return n, err
}

func (s *stream) Write(p []byte) (n int, err error) {
	err = s.gather(func() {
		if s.frames != nil {
			s.frames.write(p)
		} else {
			s.add(final|binaryMessage, p)
		}
	})
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// Close starts the closing handshake and does not wait for it. Read and Write return within closeTimeout.
func (s *stream) Close() error {
	s.closing.Do(func() {
		_ = s.SetDeadline(time.Now().Add(closeTimeout))
		go func() {
			defer close(s.closed)
			_ = s.ws.Close(websocket.StatusNormalClosure, "")
			_ = s.sharedSocket.Close()
		}()
	})
	return nil
}

// NetConn returns the socket, which may know the client's certificate.
func (s *stream) NetConn() net.Conn { return s.Conn }

func (s *stream) finish() {
	_ = s.Close()
	<-s.closed
}

// upgrader puts a sharedSocket between the library and the connection that it hijacks.
type upgrader struct {
	http.ResponseWriter
	socket *sharedSocket
}

func (u *upgrader) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(u.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	u.socket = &sharedSocket{Conn: conn}
	buffers.Writer.Reset(u.socket)
	return u.socket, buffers, nil
}
