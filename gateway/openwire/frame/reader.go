package frame

import (
	"errors"
	"io"
	"slices"
)

const readSize = 64 << 10

// Reader reads whole commands from a stream. Its Format must be set once the WireFormatInfo has been read.
type Reader struct {
	Decoder
	source io.Reader
	buffer []byte
	at     int
}

// NewReader reads frames that are at most limit bytes long.
func NewReader(source io.Reader, limit int) *Reader {
	return &Reader{Decoder: Decoder{Limit: limit}, source: source}
}

// Read returns the next command, which is good until the next call. It may be called again after the source has timed out.
func (r *Reader) Read() (Command, error) {
	for {
		command, used, err := r.Next(r.buffer[r.at:])
		r.at += used
		if command != nil || err != nil {
			return command, err
		}
		r.buffer, r.at = slices.Grow(append(r.buffer[:0], r.buffer[r.at:]...), readSize), 0
		n, err := r.source.Read(r.buffer[len(r.buffer):cap(r.buffer)])
		r.buffer = r.buffer[:len(r.buffer)+n]
		if n == 0 && errors.Is(err, io.EOF) && len(r.buffer) > 0 {
			return nil, io.ErrUnexpectedEOF
		}
		if n == 0 && err != nil {
			return nil, err
		}
	}
}

// Buffered is how much input has been taken from the source and not yet returned.
func (r *Reader) Buffered() int { return len(r.buffer) - r.at }
