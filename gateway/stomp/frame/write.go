package frame

import (
	"bytes"
	"strconv"

	"github.com/sluicemq/sluice/engine/message"
)

// End ends a frame. The line feed is optional, but ActiveMQ and RabbitMQ send it, and PHP's client reads past the NUL for it.
const End = "\x00\n"

// New makes a frame without a body from alternating header names and values.
func New(command Command, pairs ...string) *Frame {
	f := &Frame{Command: command}
	for i := 0; i+1 < len(pairs); i += 2 {
		f.Headers = append(f.Headers, Header{pairs[i], pairs[i+1]})
	}
	return f
}

// Append appends the whole frame. A body that holds NUL gets the content-length that it needs.
func (f *Frame) Append(dst []byte, v Version) []byte {
	dst = append(append(dst, f.Command...), '\n')
	v = f.Command.spelling(v)
	for _, h := range f.Headers {
		dst = v.AppendHeader(dst, h.Name, h.Value)
	}
	if _, sized := f.Lookup("content-length"); !sized && bytes.IndexByte(f.Body, 0) >= 0 {
		dst = AppendNumber(dst, "content-length:", int64(len(f.Body)))
	}
	return append(append(append(dst, '\n'), f.Body...), End...)
}

// AppendNumber appends a header line, given its name and colon.
func AppendNumber(dst []byte, prefix string, n int64) []byte {
	return append(strconv.AppendInt(append(dst, prefix...), n, 10), '\n')
}

// AppendHeader appends a header line.
func (v Version) AppendHeader(dst []byte, name, value string) []byte {
	from := len(dst)
	return v.Respell(message.AppendHeader(dst, name, value), from)
}

// Respell rewrites the header lines in buffer[from:] from the escaping of 1.2 into that of v, which is
// never longer. 1.0 has no way to say a line break, or a colon in a name, so those stay escaped.
func (v Version) Respell(buffer []byte, from int) []byte {
	if v == V12 {
		return buffer
	}
	out, inValue := buffer[:from], false
	for i := from; i < len(buffer); i++ {
		switch c := buffer[i]; {
		case c == ':' || c == '\n':
			out, inValue = append(out, c), c == ':'
		case c != '\\' || i+1 == len(buffer):
			out = append(out, c)
		default:
			i++
			out = v.appendEscape(out, buffer[i], inValue)
		}
	}
	return out
}

func (v Version) appendEscape(dst []byte, letter byte, inValue bool) []byte {
	switch {
	case v == V11 && letter == 'r':
		return append(dst, '\r')
	case v < V11 && letter == '\\':
		return append(dst, '\\')
	case v < V11 && letter == 'c' && inValue:
		return append(dst, ':')
	}
	return append(dst, '\\', letter)
}
