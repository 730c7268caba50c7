package amqp

import (
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
)

const (
	// maxFrameSize is the largest frame that we take or send. Two such frames fit the session's pooled read buffer.
	maxFrameSize = 128 << 10
	// maxLoginFrameSize is what we take before open. Long credentials need more than frame.MinSize.
	maxLoginFrameSize = 64 << 10
)

// startFrame appends a frame header. The caller appends the body and calls endFrame.
func (c *connection) startFrame(kind byte, channel uint16) (w amqptype.Writer, start int) {
	c.run = acceptRun{}
	start = len(c.Out)
	return frame.Start(c.Out, kind, channel), start
}

func (c *connection) endFrame(w amqptype.Writer, start int) {
	c.Out = frame.End(w, start)
}

// send appends a frame with one performative, whose fields the function appends.
func (c *connection) send(channel uint16, what amqptype.Descriptor, fields func(amqptype.Writer) amqptype.Writer) {
	if c.phase == closed {
		return
	}
	kind := byte(frame.AMQP)
	if what >= amqptype.SASLMechanisms {
		kind = frame.SASL
	}
	w, start := c.startFrame(kind, channel)
	w = fields(w).Composite(start+frame.HeaderLen, what)
	if size := len(w) - start; size > c.frameSize {
		c.abort(faultf(frameSizeTooSmall, "%v takes %d bytes, but your max-frame-size is %d: raise it", what, size, c.frameSize))
		return
	}
	c.endFrame(w, start)
}

// Heartbeat appends an empty frame.
func (c *connection) Heartbeat() {
	if c.phase != closed {
		c.endFrame(c.startFrame(frame.AMQP, 0))
	}
}
