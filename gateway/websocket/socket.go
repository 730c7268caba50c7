package websocket

import (
	"bufio"
	"encoding/binary"
	"math"
	"net"
	"sync"
)

// These make up the first byte of a WebSocket frame (RFC 6455, section 5.2).
const (
	continuation  = 0x0
	textMessage   = 0x1
	binaryMessage = 0x2
	closeMessage  = 0x8
	final         = 0x80
)

// sharedSocket takes control frames from the library, and messages from the stream. The library's locks would cost
// more for each message than all the rest of its delivery.
type sharedSocket struct {
	net.Conn
	mu       sync.Mutex    // the library answers pings from the reading goroutine
	closing  bool          // A close frame has gone, and no message may follow it.
	gathered *bufio.Writer // during gather
}

var gatherers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// Write is for the library, which writes each control frame whole.
func (s *sharedSocket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closing = s.closing || len(p) > 0 && p[0] == final|closeMessage
	return s.Conn.Write(p)
}

// gather sends the frames that fill adds, in few system calls.
func (s *sharedSocket) gather(fill func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return net.ErrClosed
	}
	s.gathered = gatherers.Get().(*bufio.Writer)
	s.gathered.Reset(s.Conn)
	fill()
	err := s.gathered.Flush()
	s.gathered.Reset(nil)
	gatherers.Put(s.gathered)
	s.gathered = nil
	return err
}

// add adds a frame. A failure stays in the buffer, for gather to find.
func (s *sharedSocket) add(first byte, payload []byte) {
	header := append(s.gathered.AvailableBuffer(), first)
	switch n := len(payload); {
	case n < 126:
		header = append(header, byte(n))
	case n <= math.MaxUint16:
		header = binary.BigEndian.AppendUint16(append(header, 126), uint16(n))
	default:
		header = binary.BigEndian.AppendUint64(append(header, 127), uint64(n))
	}
	_, _ = s.gathered.Write(header)
	_, _ = s.gathered.Write(payload)
}
