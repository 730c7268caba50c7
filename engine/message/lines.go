package message

import (
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/packed"
)

// A Lines head holds each name once: the user's properties, and the headers that stand for a Field.
// What the envelope holds is not repeated there.

// escapes and unescapes map between a byte and the letter that follows a backslash in its place.
var (
	escapes   = [256]byte{'\\': '\\', '\n': 'n', '\r': 'r', ':': 'c'}
	unescapes = [256]byte{'\\': '\\', 'n': '\n', 'r': '\r', 'c': ':'}
)

// AppendHeader adds a line to a Lines head.
func AppendHeader(head []byte, name, value string) []byte {
	return append(AppendEscaped(append(AppendEscaped(head, name), ':'), value), '\n')
}

// AppendEscaped appends a name or a value in the escaping of STOMP 1.2. NUL, which ends a frame and has no
// escape, becomes U+FFFD.
func AppendEscaped(dst []byte, text string) []byte {
	from := 0
	for i := range len(text) {
		if letter := escapes[text[i]]; letter != 0 {
			dst = append(append(dst, text[from:i]...), '\\', letter)
			from = i + 1
		} else if text[i] == 0 {
			dst = append(append(dst, text[from:i]...), "\uFFFD"...)
			from = i + 1
		}
	}
	return append(dst, text[from:]...)
}

// AppendUnescaped undoes AppendEscaped. It stops, with false, at an escape that is not defined.
func AppendUnescaped(dst []byte, text string) ([]byte, bool) {
	for {
		before, after, found := strings.Cut(text, `\`)
		dst = append(dst, before...)
		if !found {
			return dst, true
		}
		if after == "" || unescapes[after[0]] == 0 {
			return dst, false
		}
		dst, text = append(dst, unescapes[after[0]]), after[1:]
	}
}

// Headers yields the name and the value of each line of a Lines head, both still escaped.
func (m *Message) Headers(yield func(name, value string) bool) {
	for head := packed.Text(m.Head); head != ""; {
		var line string
		line, head, _ = strings.Cut(head, "\n")
		if name, value, _ := strings.Cut(line, ":"); !yield(name, value) {
			return
		}
	}
}

func (m *Message) linesProperty(name string, scratch *Scratch) Scalar {
	for key, value := range m.Headers {
		if scratch.unescape(key) == name {
			return HeaderScalar(scratch.unescape(value))
		}
	}
	return Scalar{}
}

func (m *Message) linesProperties(yield func(string, Scalar) bool) {
	var heap *Scratch
	for name, value := range m.Headers {
		if _, isField := FieldOf(name); !isField && !yield(heap.unescape(name), HeaderScalar(heap.unescape(value))) {
			return
		}
	}
}

// openLines reads a text that is not UTF-8 as bytes, and a map that cannot be decoded as its text.
func (c *Content) openLines(m *Message) {
	if m.Kind == Map || m.Kind == TextMap {
		if decoded, err := advisory.DecodeMap(m.Body); err == nil {
			c.setValue(EntriesOf(decoded))
			return
		}
	}
	c.Class = TextClass
	if m.Kind == Bytes || !utf8.Valid(m.Body) {
		c.Class = BytesClass
	}
	c.setStored(m)
}

func (s *Scratch) unescape(text string) string {
	if strings.IndexByte(text, '\\') < 0 {
		return text
	}
	plain, _ := AppendUnescaped(s.room(len(text)), text)
	return s.keep(plain)
}
