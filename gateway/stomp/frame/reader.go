package frame

import (
	"fmt"
	"io"
	"slices"
)

const readSize = 32 << 10

// Reader reads whole frames from a stream, and passes over heart-beats.
type Reader struct {
	source io.Reader
	parser Parser
	buffer []byte
	at     int
}

// NewReader reads frames whose bodies are at most maxBody bytes long.
func NewReader(source io.Reader, maxBody int) *Reader {
	return &Reader{source: source, parser: Parser{Inline: maxBody}}
}

// Read returns the next frame, which is the caller's to keep. The frames behind a CONNECTED are read in the
// version that it names. Read may be called again after the source has timed out.
func (r *Reader) Read() (*Frame, error) {
	for {
		n, found, err := r.parser.Next(r.buffer[r.at:])
		r.at += n
		switch f := &r.parser.Frame; {
		case err != nil:
			return nil, err
		case r.parser.Streaming():
			return nil, fmt.Errorf("the body of a %s frame is longer than the limit of %d bytes", f.Command, r.parser.Inline)
		case found:
			if f.Command == Connected {
				r.parser.Version = Highest(f.Get("version"))
			}
			return f.Clone(), nil
		}
		if err := r.fill(); err != nil {
			return nil, err
		}
	}
}

// Version is the version that the server agreed to, in which frames for it must be written.
func (r *Reader) Version() Version { return r.parser.Version }

// SetVersion is for a server, which has no CONNECTED to read.
func (r *Reader) SetVersion(v Version) { r.parser.Version = v }

func (r *Reader) fill() error {
	if r.at > 0 {
		r.buffer, r.at = slices.Delete(r.buffer, 0, r.at), 0
	}
	r.buffer = slices.Grow(r.buffer, readSize)
	n, err := r.source.Read(r.buffer[len(r.buffer):cap(r.buffer)])
	r.buffer = r.buffer[:len(r.buffer)+n]
	switch {
	case n > 0:
		return nil
	case err == io.EOF && len(r.buffer) > 0:
		return io.ErrUnexpectedEOF
	}
	return err
}
