package websocket

import (
	"bytes"
	"strconv"
	"unicode/utf8"
)

// frameWriter sends each of the broker's STOMP frames, and each heart-beat, as one message. Many clients
// expect that, though nothing specifies it. It trusts its input, so it needs none of a parser's checks.
type frameWriter struct {
	socket *sharedSocket
	head   []byte // the start of a frame whose headers are not complete
	begun  bool   // a frame whose body is not complete
	ended  bool   // the last byte was the NUL of a frame
	// left is how much of a sized body must pass before its NUL is looked for.
	left int64
}

func (w *frameWriter) write(p []byte) {
	if w.head != nil {
		p, w.head = append(w.head, p...), nil
	}
	for len(p) > 0 {
		if w.begun {
			p = p[w.sendPiece(continuation, p, 0):]
		} else {
			p = p[w.beginFrame(p):]
		}
	}
}

func (w *frameWriter) beginFrame(p []byte) (n int) {
	trailing := w.ended
	w.ended = false
	switch {
	case p[0] == '\n' && trailing: // it ends the last frame, and a message of its own would pass for a heart-beat
		return 1
	case p[0] == '\n':
		w.send(p[:1])
		return 1
	}
	bodyAt, length := readHead(p)
	if bodyAt == 0 {
		w.head = bytes.Clone(p)
		return len(p)
	}
	w.left = length
	if end, found := w.frameEnd(p, bodyAt); found {
		w.send(p[:end])
		return end
	}
	// The type comes first, and what is still to come may not be UTF-8.
	return w.sendPiece(binaryMessage, p, bodyAt)
}

// sendPiece sends as much as p has of a frame that comes in several writes.
func (w *frameWriter) sendPiece(opcode byte, p []byte, bodyAt int) (n int) {
	end, found := w.frameEnd(p, bodyAt)
	w.left = max(w.left-int64(end-bodyAt), 0)
	w.begun = !found
	if found {
		opcode |= final
	}
	w.socket.add(opcode, p[:end])
	return end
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

func (w *frameWriter) send(frame []byte) {
	if utf8.Valid(frame) {
		w.socket.add(final|textMessage, frame)
	} else {
		w.socket.add(final|binaryMessage, frame)
	}
}

// readHead returns where the body begins, or zero if p ends before that, and the first content-length if there is one.
func readHead(p []byte) (bodyAt int, length int64) {
	for at, sized := 0, false; ; {
		n := bytes.IndexByte(p[at:], '\n')
		switch {
		case n < 0:
			return 0, 0
		case n == 0:
			return at + 1, length
		}
		if digits, found := bytes.CutPrefix(p[at:at+n], []byte("content-length:")); found && !sized {
			length, _ = strconv.ParseInt(string(digits), 10, 64)
			sized = true
		}
		at += n + 1
	}
}
