package tcplink

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/packed"
)

// A frame is its kind, the length of its payload in four bytes, and the payload.
const (
	helloFrame byte = iota + 1
	acceptFrame
	closeFrame // the reason, as text
	commandsFrame
	eventsFrame // Either kind of batch is a ping when it is empty.
)

const (
	headerLen    = 5
	frameTarget  = 256 << 10 // A frame ends with the item that takes it past this.
	maxFrame     = 16 << 20
	pingInterval = 400 * time.Millisecond
	deadAfter    = 2 * time.Second
	stuckAfter   = 10 * time.Second // for a peer that pings and does not read
)

// stream is a connection that is read by one goroutine and written by one.
type stream struct {
	conn net.Conn
	in   *bufio.Reader
}

func newStream(conn net.Conn) *stream {
	return &stream{conn: conn, in: bufio.NewReaderSize(impatient{conn}, 16<<10)}
}

func (s *stream) close() { _ = s.conn.Close() }

// impatient gives up on a silent peer.
type impatient struct{ net.Conn }

func (c impatient) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(deadAfter)) // If the connection is closed, Read says so.
	n, err := c.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("%v has been silent for %v", c.RemoteAddr(), deadAfter)
	}
	return n, err
}

func (s *stream) send(kind byte, payload []byte) error {
	return s.write(kind, append(make([]byte, headerLen), payload...))
}

// write sends a frame that has room for its header at the start.
func (s *stream) write(kind byte, frame []byte) error {
	frame[0] = kind
	binary.LittleEndian.PutUint32(frame[1:], uint32(len(frame)-headerLen))
	_ = s.conn.SetWriteDeadline(time.Now().Add(stuckAfter)) // If the connection is closed, Write says so.
	_, err := s.conn.Write(frame)
	return err
}

// expect returns the next frame's payload, which is the caller's to keep. A close frame becomes the error.
func (s *stream) expect(kind byte) ([]byte, error) {
	header, err := s.in.Peek(headerLen)
	if errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%v closed the link: %w", s.conn.RemoteAddr(), err)
	} else if err != nil {
		return nil, err
	}
	got, size := header[0], int(binary.LittleEndian.Uint32(header[1:]))
	if got != kind && got != closeFrame || size > maxFrame || size < 0 {
		return nil, fmt.Errorf("%w from %v (kind %d, %d bytes): is that a Sluice cluster address?", errMalformed, s.conn.RemoteAddr(), got, size)
	}
	_, _ = s.in.Discard(headerLen) // It is buffered.
	payload, err := readPayload(s.in, size)
	if err == nil && got == closeFrame {
		err = errors.New(string(payload))
	}
	return payload, err
}

// readPayload allocates for an unusually long payload only as it arrives.
func readPayload(r io.Reader, size int) (payload []byte, err error) {
	for len(payload) < size && err == nil {
		have := len(payload)
		more := min(size-have, max(have, 4*frameTarget))
		payload = slices.Grow(payload, more)[:have+more]
		_, err = io.ReadFull(r, payload[have:])
	}
	return payload, err
}

// receive passes on batches until the stream fails or is closed.
func receive[T any](s *stream, kind byte, read func(*packed.Reader, *T) bool, take func([]T)) error {
	var items []T
	for {
		payload, err := s.expect(kind)
		if err != nil {
			return err
		}
		items, err = readAll(items[:0], payload, read)
		if err != nil {
			return err
		}
		if len(items) > 0 {
			take(items)
			clear(items)
		}
	}
}
