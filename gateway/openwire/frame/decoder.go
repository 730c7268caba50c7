package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Decoder reads one direction of a connection from the caller's buffer. Its zero value reads the WireFormatInfo that
// comes first.
//
// A command points into the input, and a Message, MessageDispatch, MessageAck or Response is itself used again, so it
// is good only until the next call. Those four cost no allocation.
type Decoder struct {
	Format
	// Inline, unless it is zero, is the longest content of a Message for which Next waits. See Piece for a longer one.
	Inline int
	// Limit, unless it is zero, is the most input for which Next waits.
	Limit int

	coder coder
	cache receivedCache
	need  int // the input that the last call found it must have
	long  longFrame

	message  Message
	dispatch MessageDispatch
	ack      MessageAck
	response Response
}

// longFrame is a Message whose content is being read in pieces.
type longFrame struct {
	start   []byte // a copy of the frame from its type up to its content
	content int    // bytes still to come
	rest    int    // the length of what follows the content, if frames have a size
}

// Next reads the frame at the start of data, and returns how many bytes it used. Without a command or an error it asks
// for more: the same bytes must come again, with more behind them. After an error the connection cannot go on.
func (d *Decoder) Next(data []byte) (command Command, used int, err error) {
	switch {
	case len(data) < max(d.need, 1):
		return nil, 0, nil
	case d.long.start != nil:
		return d.finish(data)
	case d.NoSize:
		return d.partial(data, 0, 0)
	case len(data) < 5:
		return d.await(5)
	}
	size := int(int32(binary.BigEndian.Uint32(data)))
	switch {
	case size < 1:
		return nil, 0, fmt.Errorf("a frame gives its size as %d: is the peer speaking OpenWire?", size)
	case d.MaxFrameSize > 0 && int64(size) > d.MaxFrameSize:
		return nil, 0, d.tooLong(size)
	case len(data) >= 4+size:
		return d.conclude(d.read(data[4:4+size], gap{}), 4+size)
	case d.Inline > 0 && size > d.Inline && Type(data[4]).isMessage():
		return d.partial(data, 4, size)
	}
	return d.await(4 + size)
}

func (d *Decoder) tooLong(size int) error {
	return fmt.Errorf("a frame of %d bytes is over the limit of %d: split the message, or raise max-message-size", size, d.MaxFrameSize)
}

func (d *Decoder) await(need int) (Command, int, error) {
	d.need = need
	if d.Limit > 0 && len(d.long.start)+need > d.Limit {
		return nil, 0, fmt.Errorf("a frame is longer than %d bytes, not counting a message's content", d.Limit)
	}
	if d.NoSize && d.MaxFrameSize > 0 && int64(need) > d.MaxFrameSize {
		return nil, 0, d.tooLong(need)
	}
	return nil, 0, nil
}

// read runs the layout of the command at the start of frame, and leaves the outcome in the coder.
func (d *Decoder) read(frame []byte, content gap) (command Command) {
	c, t := &d.coder, Type(frame[0])
	*c = coder{Format: d.Format, reading: true, buffer: frame, at: 1, gap: content, received: &d.cache}
	switch {
	case t.isMessage():
		d.message = Message{Type: t}
		command = &d.message
	case t == messageDispatch:
		d.message, d.dispatch = Message{}, MessageDispatch{Message: &d.message}
		command = &d.dispatch
	case t == messageAck:
		d.ack = MessageAck{}
		command = &d.ack
	case t.isResponse():
		d.response = Response{Type: t}
		command = &d.response
	default:
		command = newCommand(t)
	}
	if command == nil {
		c.failf("its type is %d, which is not one that a client or its broker sends", t)
		return nil
	}
	if d.Tight {
		n := c.number(0, 1)
		switch n {
		case oneByteLength:
			n = c.number(0, 1)
		case twoByteLength:
			n = c.number(0, 2)
		}
		c.bits = c.take(int(n))
	}
	command.layout(c)
	return command
}

// conclude returns the command that has been read, or what was wrong with it.
func (d *Decoder) conclude(command Command, used int) (Command, int, error) {
	d.need, d.long = 0, longFrame{}
	d.cache.keep()
	switch err := d.coder.err; {
	case err == nil:
		return command, used, nil
	case command == nil:
		return nil, 0, fmt.Errorf("cannot read a frame: %w", err)
	default:
		return nil, 0, fmt.Errorf("cannot read a %s: %w", Name(command), err)
	}
}

// partial reads a frame that may be incomplete. It begins at an offset, and its size is zero if that is not known.
func (d *Decoder) partial(data []byte, offset, size int) (Command, int, error) {
	c := &d.coder
	command := d.read(data[offset:], gap{above: d.Inline})
	switch {
	case errors.Is(c.err, errShort):
		d.cache.undo()
		if size > 0 {
			return d.await(offset + min(c.need, size))
		}
		return d.await(c.need)
	case errors.Is(c.err, errLong):
		d.cache.undo()
		return d.begin(data[offset:offset+c.gap.at], offset, size)
	case c.err == nil && size > 0: // the frame has spare bytes at its end
		d.cache.undo()
		return d.await(offset + size)
	}
	return d.conclude(command, c.at)
}

// begin starts to read a long Message, of which start is all that comes before the content.
func (d *Decoder) begin(start []byte, offset, size int) (Command, int, error) {
	length := d.coder.gap.length
	switch known := len(start) + length; {
	case size > 0 && known >= size:
		return nil, 0, fmt.Errorf("cannot read a Message: its content of %d bytes does not fit into its frame of %d", length, size)
	case d.MaxFrameSize > 0 && int64(known) > d.MaxFrameSize:
		return nil, 0, d.tooLong(known)
	default:
		d.need, d.long = 0, longFrame{start: append([]byte(nil), start...), content: length, rest: max(size-known, 0)}
	}
	d.message.Omitted = length
	return &d.message, offset + len(start), nil
}

// Streaming reports whether the input is in the middle of a long content, so that Piece must be called and not Next.
func (d *Decoder) Streaming() bool { return d.long.content > 0 }

// Piece returns the part of a long content at the start of data, all of which counts as used.
//
// Next returns a Message with a long content twice, with Omitted set. The first time, the decoder is Streaming, and the
// Message has only the fields that come before its Content. The second time is after the last piece, and it has all.
func (d *Decoder) Piece(data []byte) []byte {
	n := min(len(data), d.long.content)
	d.long.content -= n
	return data[:n]
}

// finish reads a long Message again, now that the part behind its content is at the start of data.
func (d *Decoder) finish(data []byte) (Command, int, error) {
	start, rest := d.long.start, d.long.rest
	if len(data) < rest {
		return d.await(rest)
	}
	if rest > 0 {
		data = data[:rest]
	}
	c := &d.coder
	command := d.read(append(start, data...), gap{skipped: true})
	switch {
	case rest > 0:
		return d.conclude(command, rest)
	case errors.Is(c.err, errShort):
		d.cache.undo()
		return d.await(c.need - len(start))
	}
	return d.conclude(command, c.at-len(start))
}

// Held is about how much memory the decoder keeps at the peer's wish. It leaves out a cache of the usual size, which is
// part of what any connection costs, and which no further input would free.
func (d *Decoder) Held() int { return max(d.cache.size-usualCache, 0) + len(d.long.start) }
