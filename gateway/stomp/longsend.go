package stomp

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// longSend is a SEND whose body is still arriving.
type longSend struct {
	frame    *frame.Frame
	producer *session.Producer
	upload   *session.Upload
	text     textCheck
	stored   *storedSend // It is nil unless the frame has StoredHeader.
	kept     int         // It counts the bytes that are kept until the body has ended.
}

func (c *connection) beginSend(f *frame.Frame) error {
	if f.Command != frame.Send {
		return fmt.Errorf("%s has a long body, but only SEND may have any", f.Command)
	}
	envelope, err := envelopeLength(f)
	if err != nil {
		return err
	}
	if limit, length := c.Limits().MaxMessageSize, c.parser.Length-int64(envelope); length > limit {
		return fmt.Errorf("content-length is %d, but a body may have at most %d bytes", length, limit)
	}
	destination, err := required(f, "destination")
	if err != nil {
		return err
	}
	producer, err := c.producerFor(destination, f, true)
	if err != nil {
		return err
	}
	long := &longSend{frame: f.Clone(), producer: producer, upload: producer.NewUpload(), kept: headSize(f) + envelope}
	if envelope > 0 {
		long.stored = &storedSend{envelope: make([]byte, 0, envelope)}
	} else {
		long.text.failed = c.parser.Length != frame.Unsized && f.Get("amq-msg-type") == "" // bytes need no check
	}
	c.streaming = long
	c.Keep(long.kept)
	return nil
}

func (c *connection) continueSend(data []byte) (int, error) {
	long := c.streaming
	piece, n, err := c.parser.Piece(data)
	if err == nil && long.stored != nil {
		piece, err = long.stored.take(piece)
	}
	if err != nil {
		return n, err
	}
	long.text.add(piece)
	if refusal := long.upload.Append(piece); refusal != nil {
		return n, refusal
	}
	if c.parser.Streaming() {
		return n, nil
	}
	c.streaming = nil
	c.Keep(-long.kept)
	return n, c.send(long.frame, long)
}

// headSize is about the memory that a copy of the frame's headers takes.
func headSize(f *frame.Frame) (size int) {
	const perHeader = 32
	for _, h := range f.Headers {
		size += perHeader + len(h.Name) + len(h.Value)
	}
	return size
}

// mustBeBytes reports whether a text in chunks has to be stored as bytes. A consumer's edge cannot look ahead in such
// a body, and so relies on a text being UTF-8 without NUL.
func (l *longSend) mustBeBytes() bool {
	return l.upload.Len() > message.ChunkSize && (l.text.failed || len(l.text.partial) > 0)
}

// textCheck follows whether the pieces of a body make UTF-8 without NUL.
type textCheck struct {
	partial []byte // the start of a character that the last piece cut
	failed  bool
}

func (t *textCheck) add(piece []byte) {
	for ; len(t.partial) > 0 && len(piece) > 0; piece = piece[1:] {
		t.partial = append(t.partial, piece[0])
		if utf8.FullRune(t.partial) {
			t.failed, t.partial = t.failed || !utf8.Valid(t.partial), t.partial[:0]
		}
	}
	for i := max(0, len(piece)-utf8.UTFMax+1); i < len(piece); i++ {
		if !utf8.FullRune(piece[i:]) {
			piece, t.partial = piece[:i], append(t.partial, piece[i:]...)
		}
	}
	t.failed = t.failed || !utf8.Valid(piece) || bytes.IndexByte(piece, 0) >= 0
}
