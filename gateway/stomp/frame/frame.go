// Package frame reads and writes the frames of STOMP 1.0, 1.1 and 1.2, for servers and clients alike.
//
// Parser works on the caller's buffer: it copies nothing, allocates nothing once warm, looks at each byte a
// fixed number of times however the input is cut, and hands a long body over in pieces. Reader wraps it for
// a client that wants whole frames. Nothing that is written can add a header or end a frame early.
package frame

import (
	"bytes"
	"fmt"
	"strings"
)

// Limits on what is read.
const (
	MaxLineLen = 10 << 10
	MaxHeaders = 1000
	MaxHeadLen = 1 << 20 // the command and all headers together
)

// Version is a version of STOMP.
type Version uint8

// The versions, in order. Until one is agreed, headers are neither escaped nor trimmed.
const (
	Unagreed Version = iota
	V10
	V11
	V12
)

var versionNames = [...]string{V10: "1.0", V11: "1.1", V12: "1.2"}

func (v Version) String() string { return versionNames[v] }

// Highest is the latest version in the value of an accept-version or version header: 1.0 if that is blank,
// and Unagreed if it names none that we know.
func Highest(list string) Version {
	if strings.TrimSpace(list) == "" {
		return V10
	}
	highest := Unagreed
	for name := range strings.SplitSeq(list, ",") {
		for v := V10; v <= V12; v++ {
			if strings.TrimSpace(name) == v.String() {
				highest = max(highest, v)
			}
		}
	}
	return highest
}

// Command is the first line of a frame.
type Command string

// The commands of clients, then those of servers.
const (
	Connect     Command = "CONNECT"
	Stomp       Command = "STOMP"
	Send        Command = "SEND"
	Subscribe   Command = "SUBSCRIBE"
	Unsubscribe Command = "UNSUBSCRIBE"
	Ack         Command = "ACK"
	Nack        Command = "NACK"
	Begin       Command = "BEGIN"
	Commit      Command = "COMMIT"
	Abort       Command = "ABORT"
	Disconnect  Command = "DISCONNECT"

	Connected Command = "CONNECTED"
	Message   Command = "MESSAGE"
	Receipt   Command = "RECEIPT"
	Error     Command = "ERROR"
)

func (c Command) known() bool {
	switch c {
	case Send, Ack, Message, Receipt, Connect, Stomp, Subscribe, Unsubscribe, Nack, Begin, Commit, Abort,
		Disconnect, Connected, Error:
		return true
	}
	return false
}

// hasBody is false for the frames whose content-length means nothing. Clients copy it from a MESSAGE into their ACK.
func (c Command) hasBody() bool { return c == Send || c == Message || c == Error }

// spelling is the version whose escaping a frame uses. The frames that negotiate the version are not escaped.
func (c Command) spelling(v Version) Version {
	if c == Connect || c == Stomp || c == Connected {
		return Unagreed
	}
	return v
}

// Header is a name and a value, both unescaped.
type Header struct {
	Name, Value string
}

// Frame is one frame.
type Frame struct {
	Command Command
	Headers []Header // in order, with repeats
	Body    []byte
}

// Lookup finds a header. Of repeated ones, the first counts.
func (f *Frame) Lookup(name string) (value string, found bool) {
	for i := range f.Headers {
		if f.Headers[i].Name == name {
			return f.Headers[i].Value, true
		}
	}
	return "", false
}

// Get is Lookup, with "" for a header that is not there.
func (f *Frame) Get(name string) string {
	value, _ := f.Lookup(name)
	return value
}

// Clone returns a copy that does not point into a parser's input.
func (f *Frame) Clone() *Frame {
	clone := &Frame{Command(strings.Clone(string(f.Command))), make([]Header, len(f.Headers)), bytes.Clone(f.Body)}
	for i, h := range f.Headers {
		clone.Headers[i] = Header{strings.Clone(h.Name), strings.Clone(h.Value)}
	}
	return clone
}

// String describes the frame for a person, with the start of its body.
func (f *Frame) String() string { return fmt.Sprintf("%s %q %.200q", f.Command, f.Headers, f.Body) }
