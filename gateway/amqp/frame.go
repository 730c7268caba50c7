package amqp

import (
	"encoding/binary"

	"github.com/sluicemq/sluice/engine/message/amqptype"
)

const (
	plainHeader = "AMQP\x00\x01\x00\x00"
	saslHeader  = "AMQP\x03\x01\x00\x00"

	frameHeaderLen = 8
	amqpFrame      = 0
	saslFrame      = 1

	// minFrameSize is what every peer must take.
	minFrameSize = 512
	// maxFrameSize is what we take, and the most that we send. Two such frames fit the session's pooled read buffer.
	maxFrameSize = 128 << 10
	// maxLoginFrameSize is what we take before open. Long credentials need more than minFrameSize.
	maxLoginFrameSize = 64 << 10
)

// frame is one frame of the input.
type frame struct {
	size    int // zero if the frame is not whole yet
	kind    byte
	channel uint16
	body    []byte
}

// cutFrame finds the frame at the start of data.
func cutFrame(data []byte, limit uint32) (frame, *fault) {
	if len(data) < frameHeaderLen {
		return frame{}, nil
	}
	size, offset := binary.BigEndian.Uint32(data), 4*uint32(data[4])
	switch {
	case size > limit:
		return frame{}, faultf(framingError, "a frame of %d bytes is over the limit of %d: split messages into smaller transfers", size, limit)
	case offset < frameHeaderLen || offset > size:
		return frame{}, faultf(framingError, "a frame of %d bytes cannot have its body at offset %d", size, offset)
	case int(size) > len(data):
		return frame{}, nil
	}
	return frame{int(size), data[5], binary.BigEndian.Uint16(data[6:]), data[offset:size]}, nil
}

// startFrame appends a frame header. The caller appends the body and calls endFrame.
func (c *connection) startFrame(kind byte, channel uint16) (w amqptype.Writer, start int) {
	c.run = acceptRun{}
	start = len(c.Out)
	return append(c.Out, 0, 0, 0, 0, frameHeaderLen/4, kind, byte(channel>>8), byte(channel)), start
}

func (c *connection) endFrame(w amqptype.Writer, start int) {
	binary.BigEndian.PutUint32(w[start:], uint32(len(w)-start))
	c.Out = w
}

// send appends a frame with one performative, whose fields the function appends.
func (c *connection) send(channel uint16, what amqptype.Descriptor, fields func(amqptype.Writer) amqptype.Writer) {
	if c.phase == closed {
		return
	}
	kind := byte(amqpFrame)
	if what >= amqptype.SASLMechanisms {
		kind = saslFrame
	}
	w, start := c.startFrame(kind, channel)
	w = fields(w).Composite(start+frameHeaderLen, what)
	if size := len(w) - start; size > c.frameSize {
		c.abort(faultf(frameSizeTooSmall, "%v takes %d bytes, but your max-frame-size is %d: raise it", what, size, c.frameSize))
		return
	}
	c.endFrame(w, start)
}

// Heartbeat appends an empty frame.
func (c *connection) Heartbeat() {
	if c.phase != closed {
		c.endFrame(c.startFrame(amqpFrame, 0))
	}
}

// remaining is how much of an allowance is left that the peer granted when it had counted seen, now that
// we have counted sent. The counts wrap around.
func remaining(allowance, seen, sent uint32) uint32 {
	underWay := uint32(max(int32(sent-seen), 0))
	return allowance - min(allowance, underWay)
}
