package websocket

import (
	"bytes"
	"context"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/coder/websocket"
)

// frameWriter sends each of the broker's STOMP frames, and each heart-beat, as one message. Many clients
// expect that, though nothing specifies it. It trusts its input, so it needs none of a parser's checks.
type frameWriter struct {
	ws      *websocket.Conn
	head    []byte         // the start of a frame whose headers are not complete
	message io.WriteCloser // of a frame whose body is not complete
	ended   bool           // the last byte was the NUL of a frame
	// left is how much of a sized body must pass before its NUL is looked for.
	left int64
}

func (w *frameWriter) write(p []byte) (err error) {
	if w.head != nil {
		p, w.head = append(w.head, p...), nil
	}
	for len(p) > 0 && err == nil {
		var n int
		if w.message != nil {
			n, err = w.continueFrame(p, 0)
		} else {
			n, err = w.beginFrame(p)
		}
		p = p[n:]
	}
	return err
}

func (w *frameWriter) beginFrame(p []byte) (n int, err error) {
	trailing := w.ended
	w.ended = false
	switch {
	case p[0] == '\n' && trailing: // it ends the last frame, and a message of its own would pass for a heart-beat
		return 1, nil
	case p[0] == '\n':
		return 1, w.send(p[:1])
	}
	blank := bytes.Index(p, []byte("\n\n"))
	if blank < 0 {
		w.head = bytes.Clone(p)
		return len(p), nil
	}
	w.left = contentLength(p[:blank+1])
	if end, found := w.frameEnd(p, blank+2); found {
		return end, w.send(p[:end])
	}
	// The type comes first, and what is still to come may not be UTF-8.
	w.message, err = w.ws.Writer(context.Background(), websocket.MessageBinary)
	if err != nil {
		return 0, err
	}
	return w.continueFrame(p, blank+2)
}

func (w *frameWriter) continueFrame(p []byte, bodyAt int) (n int, err error) {
	end, found := w.frameEnd(p, bodyAt)
	w.left = max(w.left-int64(end-bodyAt), 0)
	_, err = w.message.Write(p[:end])
	if err == nil && found {
		err, w.message = w.message.Close(), nil
	}
	return end, err
}

// frameEnd returns where the frame ends, or else the length of p.
func (w *frameWriter) frameEnd(p []byte, bodyAt int) (end int, found bool) {
	from := int(min(int64(bodyAt)+w.left, int64(len(p))))
	if i := bytes.IndexByte(p[from:], 0); i >= 0 {
		w.ended = true
		return from + i + 1, true
	}
	return len(p), false
}

func (w *frameWriter) send(frame []byte) error {
	kind := websocket.MessageBinary
	if utf8.Valid(frame) {
		kind = websocket.MessageText
	}
	return w.ws.Write(context.Background(), kind, frame)
}

// contentLength is zero if the head has none.
func contentLength(head []byte) int64 {
	_, rest, found := bytes.Cut(head, []byte("\ncontent-length:"))
	if !found {
		return 0
	}
	digits, _, _ := bytes.Cut(rest, []byte("\n"))
	n, _ := strconv.ParseInt(string(digits), 10, 64)
	return n
}
