package load

import "bytes"

// layout is where the things that matter were in the last MESSAGE that was parsed. The next one nearly always has
// them in the same places, and to check just those is several times quicker than to parse it. Otherwise the load
// would be slower than a broker's fan-out.
type layout struct {
	bodyAt, end       int // The end is past the NUL, and is zero if there is no layout.
	lengthAt          int
	length            []byte // It is the content-length line, with both its line breaks.
	subscription, ack span
}

// span is a header's value. Its start is zero if the header is missing.
type span struct{ start, end int }

const (
	messageStart     = "MESSAGE\n"
	lengthName       = "\ncontent-length:"
	subscriptionName = "\nsubscription:"
	ackName          = "\nack:"
)

// learn takes a whole frame, and the length of its body.
func (l *layout) learn(frame []byte, bodyLen int) {
	l.end, l.bodyAt = len(frame), len(frame)-bodyLen-1
	head := frame[:l.bodyAt]
	length := findHeader(head, lengthName)
	if length.start == 0 {
		l.end = 0
		return
	}
	l.lengthAt = length.start - len(lengthName)
	l.length = append(l.length[:0], head[l.lengthAt:length.end+1]...)
	l.subscription, l.ack = findHeader(head, subscriptionName), findHeader(head, ackName)
}

func findHeader(head []byte, name string) span {
	at := bytes.Index(head, []byte(name))
	if at < 0 {
		return span{}
	}
	at += len(name)
	return span{at, at + bytes.IndexByte(head[at:], '\n')}
}

// fits reports whether input starts with a whole frame that has the layout.
func (l *layout) fits(input []byte, withAck bool) bool {
	return l.end > 0 && len(input) >= l.end && input[l.end-1] == 0 && string(input[:len(messageStart)]) == messageStart &&
		string(input[l.bodyAt-2:l.bodyAt]) == "\n\n" && bytes.HasPrefix(input[l.lengthAt:], l.length) &&
		l.subscription.fits(input, subscriptionName) && (!withAck || l.ack.fits(input, ackName))
}

func (s span) fits(input []byte, name string) bool {
	return s.start > 0 && string(input[s.start-len(name):s.start]) == name && bytes.IndexByte(input[s.start:], '\n') == s.end-s.start
}

func (s span) of(input []byte) []byte { return input[s.start:s.end] }
