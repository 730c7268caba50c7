package frame

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// Unsized is the Length of a body that ends at its first NUL.
const Unsized = -1

var (
	errLongLine = fmt.Errorf("a header line is longer than the limit of %d bytes", MaxLineLen)
	errEarlyNUL = errors.New("a NUL came before the blank line that ends the headers")
	errNoNUL    = errors.New("the frame does not end where content-length says: it must count bytes, not characters")
	// The line is not quoted. It may be the rest of a body, and an error is kept in the history.
	errNoCommand = errors.New("the frame's first line is not a STOMP command: if the body before it holds a NUL, give that frame a content-length")
)

// Parser finds frames in a stream. The caller keeps the input that has not been consumed, and passes it
// again with more behind it. After an error the stream cannot be followed any further.
type Parser struct {
	Version Version
	// Inline is the longest body that Next waits for. A longer one is left to Piece.
	Inline int
	// MaxHeaders and MaxHeadLen, unless zero, replace the constants.
	MaxHeaders, MaxHeadLen int
	// Frame is what Next found. It points into the input and into the parser, until the next call of Next.
	// After an error it holds the headers that could be read.
	Frame Frame
	// Length is the frame's content-length, or Unsized.
	Length int64

	scanned   int // input that has been searched
	lineStart int // of the line that is being searched
	lines     int
	bodyAt    int // zero until the head is complete
	crlf      bool

	streaming bool
	remaining int64 // of a sized body that is streamed
	unescaped []byte
}

// Next consumes n bytes of input. If they hold a frame, found is true, and then either the frame's Body is
// complete or the parser is Streaming. Otherwise they were heart-beats, and the rest is not a frame yet.
func (p *Parser) Next(input []byte) (n int, found bool, err error) {
	for p.scanned == 0 && n < len(input) && input[n] <= ' ' {
		n++
	}
	input = input[n:]
	// Headers that an earlier call found point to where the input was then, so they are read again at the end.
	stale := p.scanned > 0
	if p.bodyAt == 0 {
		if err := p.scanHead(input, !stale); err != nil || p.bodyAt == 0 {
			return n, false, p.failed(input, err)
		}
		if err := p.readHead(input, stale); err != nil {
			return n, false, err
		}
		stale = false
	}
	end, err := p.scanBody(input)
	if end == 0 && err == nil {
		return n, false, nil
	}
	if stale {
		// The head was checked when it was first read, so it cannot fail now.
		_ = p.readHead(input, true)
	}
	p.Frame.Body = nil
	if err != nil {
		return n, false, err
	}
	if !p.streaming {
		p.Frame.Body = input[p.bodyAt : end-1 : end-1]
	}
	p.scanned, p.lineStart, p.lines, p.bodyAt = 0, 0, 0, 0
	return n + end, true, nil
}

// Streaming reports whether the body of the last frame is still to come, through Piece.
func (p *Parser) Streaming() bool { return p.streaming }

// Piece consumes n bytes of input and returns the part of the body that they hold.
func (p *Parser) Piece(input []byte) (piece []byte, n int, err error) {
	end := int(min(p.remaining, int64(len(input))))
	if p.Length == Unsized {
		end = bytes.IndexByte(input, 0)
	}
	if end < 0 || end == len(input) {
		p.remaining -= int64(len(input))
		return input, len(input), nil
	}
	if input[end] != 0 {
		return nil, 0, errNoNUL
	}
	p.streaming = false
	return input[:end], end + 1, nil
}

// scanHead looks for the blank line and sets bodyAt. With split, it also notes the lines on its way.
func (p *Parser) scanHead(input []byte, split bool) error {
	from, most, longest := p.scanned, cmp.Or(p.MaxHeaders, MaxHeaders), cmp.Or(p.MaxHeadLen, MaxHeadLen)
	for p.bodyAt == 0 {
		i := bytes.IndexByte(input[p.scanned:], '\n')
		if i < 0 {
			p.scanned = len(input)
			break
		}
		line := packed.Text(input[p.lineStart : p.scanned+i])
		if len(line) > MaxLineLen && len(strings.TrimSuffix(line, "\r")) > MaxLineLen {
			return errLongLine
		}
		p.scanned += i + 1
		p.lineStart = p.scanned
		switch {
		case line == "" || line == "\r":
			p.bodyAt = p.scanned
		case p.lines > most:
			return fmt.Errorf("the frame has more headers than the limit of %d", most)
		default:
			p.lines++
			if split {
				p.note(line, p.lines == 1)
			}
		}
	}
	switch {
	case bytes.IndexByte(input[from:p.scanned], 0) >= 0:
		return errEarlyNUL
	case p.scanned-p.lineStart > MaxLineLen+len("\r"):
		return errLongLine
	case p.scanned > longest:
		return fmt.Errorf("the frame's headers are longer than the limit of %d bytes in all", longest)
	}
	return nil
}

// note adds a header line to the frame as it was written. A line without a colon is a name without a value, as on
// ActiveMQ.
func (p *Parser) note(line string, first bool) {
	// 1.1 has no CRLF, so there a CR belongs to the value, unless the command shows otherwise.
	if first {
		p.crlf = p.Version != V11 || line[len(line)-1] == '\r'
	}
	if p.crlf && line[len(line)-1] == '\r' {
		line = line[:len(line)-1]
	}
	if first {
		p.Frame.Command, p.Frame.Headers = commandOf(line), p.Frame.Headers[:0]
	} else if colon := strings.IndexByte(line, ':'); colon >= 0 {
		p.Frame.Headers = append(p.Frame.Headers, Header{line[:colon], line[colon+1:]})
	} else {
		p.Frame.Headers = append(p.Frame.Headers, Header{Name: line})
	}
}

func commandOf(line string) Command {
	if line[len(line)-1] <= ' ' {
		line = strings.TrimSpace(line)
	}
	return Command(line)
}

// noteAgain notes the lines that have been scanned.
func (p *Parser) noteAgain(input []byte) {
	p.Frame.Command, p.Frame.Headers = "", p.Frame.Headers[:0]
	rest := packed.Text(input[:p.lineStart])
	for i := range p.lines {
		var line string
		line, rest, _ = strings.Cut(rest, "\n")
		p.note(line, i == 0)
	}
}

// failed leaves what can be read of a broken head in Frame, so that an ERROR can name its receipt.
func (p *Parser) failed(input []byte, err error) error {
	if err != nil {
		p.noteAgain(input)
		_ = p.decode(input[:p.lineStart])
	}
	return err
}

// readHead turns the noted lines into the frame's command, headers and Length.
func (p *Parser) readHead(input []byte, stale bool) error {
	if stale {
		p.noteAgain(input)
	}
	err := p.decode(input[:p.bodyAt])
	if !p.Frame.Command.known() {
		return errNoCommand
	}
	if err != nil {
		return err
	}
	p.Length = Unsized
	for i := range p.Frame.Headers {
		if h := &p.Frame.Headers[i]; h.Name == "content-length" && p.Length == Unsized && p.Frame.Command.hasBody() {
			length, err := strconv.Atoi(strings.TrimSpace(h.Value))
			if err != nil || length < 0 {
				return fmt.Errorf("content-length %.40q is not a number of bytes", h.Value)
			}
			p.Length = int64(length)
		}
	}
	return nil
}

// decode trims or unescapes the headers, and goes on past a bad one.
func (p *Parser) decode(head []byte) (err error) {
	headers := p.Frame.Headers
	switch v := p.Frame.Command.spelling(p.Version); {
	case v == V10:
		for i, h := range headers {
			headers[i] = Header{strings.Trim(h.Name, " \t"), strings.Trim(h.Value, " \t")}
		}
	case v > V10 && bytes.IndexByte(head, '\\') >= 0:
		p.unescaped = p.unescaped[:0]
		for i, h := range headers {
			name, nameOK := p.unescape(h.Name)
			value, valueOK := p.unescape(h.Value)
			headers[i] = (Header{name, value})
			if err == nil && (!nameOK || !valueOK) {
				err = fmt.Errorf(`header %.40q holds an escape that STOMP %s does not define: write a backslash as \\`, h.Name, v)
			}
		}
	}
	return err
}

func (p *Parser) unescape(text string) (plain string, ok bool) {
	if strings.IndexByte(text, '\\') < 0 {
		return text, true
	}
	from := len(p.unescaped)
	p.unescaped, ok = message.AppendUnescaped(p.unescaped, text)
	plain = packed.Text(p.unescaped[from:])
	if p.Version == V11 && strings.Count(plain, "\r") != strings.Count(text, "\r") {
		ok = false // \r came with 1.2
	}
	return plain, ok
}

// scanBody returns the end of the frame, or of its head if the body is to be streamed, or zero to wait.
func (p *Parser) scanBody(input []byte) (end int, err error) {
	have := int64(len(input) - p.bodyAt)
	switch {
	case p.Length == Unsized:
		window := input[:p.bodyAt+int(min(have, int64(p.Inline)+1))]
		if i := bytes.IndexByte(window[p.scanned:], 0); i >= 0 {
			return p.scanned + i + 1, nil
		}
		p.scanned = len(window)
		p.streaming = have > int64(p.Inline)
	case p.Length > int64(p.Inline):
		p.streaming, p.remaining = true, p.Length
	case have > p.Length:
		end = p.bodyAt + int(p.Length)
		if input[end] != 0 {
			return 0, errNoNUL
		}
		return end + 1, nil
	}
	if p.streaming {
		return p.bodyAt, nil
	}
	return 0, nil
}
