// Package frame cuts and writes the frames of AMQP 1.0, for servers and clients alike. It works on the caller's
// buffer, and neither copies nor allocates. What a frame holds is read and written with amqptype.
package frame

import (
	"encoding/binary"
	"fmt"
)

// The protocol headers, which come before the frames of their kind.
const (
	PlainHeader = "AMQP\x00\x01\x00\x00"
	SASLHeader  = "AMQP\x03\x01\x00\x00"
)

// The kinds of frame.
const (
	AMQP = 0
	SASL = 1
)

const (
	// HeaderLen is the length of what Start appends.
	HeaderLen = 8
	// MinSize is the size of frame that every peer must take.
	MinSize = 512
)

// Frame is one frame of the input.
type Frame struct {
	Size    int // zero if the frame is not whole yet
	Kind    byte
	Channel uint16
	Body    []byte
}

// Cut finds the frame at the start of data.
func Cut(data []byte, limit uint32) (Frame, error) {
	if len(data) < HeaderLen {
		return Frame{}, nil
	}
	size, offset := binary.BigEndian.Uint32(data), 4*uint32(data[4])
	switch {
	case size > limit:
		return Frame{}, fmt.Errorf("a frame of %d bytes is over the limit of %d: split messages into smaller transfers", size, limit)
	case offset < HeaderLen || offset > size:
		return Frame{}, fmt.Errorf("a frame of %d bytes cannot have its body at offset %d", size, offset)
	case int(size) > len(data):
		return Frame{}, nil
	}
	return Frame{int(size), data[5], binary.BigEndian.Uint16(data[6:]), data[offset:size]}, nil
}

// Start appends a frame header. The caller appends the body and calls End.
func Start(dst []byte, kind byte, channel uint16) []byte {
	return append(dst, 0, 0, 0, 0, HeaderLen/4, kind, byte(channel>>8), byte(channel))
}

// End completes the frame that was started at offset start.
func End(dst []byte, start int) []byte {
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start))
	return dst
}

// Remaining is how much is left of a window or a credit that the peer granted when it had counted seen, now that
// we have counted sent. The counts wrap around.
func Remaining(allowance, seen, sent uint32) uint32 {
	underWay := uint32(max(int32(sent-seen), 0))
	return allowance - min(allowance, underWay)
}
