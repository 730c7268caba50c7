package websocket

import (
	"bufio"
	"context"
	"errors"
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
	*corkedSocket
	ws      *websocket.Conn
	message io.Reader // being read
	frames  *frameWriter

	closing sync.Once
	closed  chan struct{}
}

func newStream(ws *websocket.Conn, socket *corkedSocket, protocol string) *stream {
	ws.SetReadLimit(-1) // no message is kept whole, and the protocols have limits of their own
	s := &stream{corkedSocket: socket, ws: ws, closed: make(chan struct{})}
	if protocol == STOMP {
		s.frames = &frameWriter{ws: ws}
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
	s.cork()
	if s.frames != nil {
		err = s.frames.write(p)
	} else {
		err = s.ws.Write(context.Background(), websocket.MessageBinary, p)
	}
	err = errors.Join(err, s.uncork())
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
			_ = s.corkedSocket.Close()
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

// corkedSocket gathers the messages of one Write, which the library would send with a system call each.
type corkedSocket struct {
	net.Conn
	mu       sync.Mutex    // the library answers pings from the reading goroutine
	gathered *bufio.Writer // nil unless corked
}

var corks = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

func (c *corkedSocket) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gathered != nil {
		return c.gathered.Write(p)
	}
	return c.Conn.Write(p)
}

func (c *corkedSocket) cork() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gathered = corks.Get().(*bufio.Writer)
	c.gathered.Reset(c.Conn)
}

func (c *corkedSocket) uncork() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.gathered.Flush()
	c.gathered.Reset(nil)
	corks.Put(c.gathered)
	c.gathered = nil
	return err
}

// upgrader puts a corkedSocket between the library and the connection that it hijacks.
type upgrader struct {
	http.ResponseWriter
	socket *corkedSocket
}

func (u *upgrader) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(u.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	u.socket = &corkedSocket{Conn: conn}
	buffers.Writer.Reset(u.socket)
	return u.socket, buffers, nil
}
