package message

import (
	"cmp"

	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// AMQPBodyCheck checks the body sections and the footer of a message as they arrive, in pieces of any length. The zero
// value is ready.
type AMQPBodyCheck struct {
	Checker amqptype.Checker

	kind   Kind
	length int64               // It counts the content, without the sections' framing.
	last   amqptype.Descriptor // It is that of the last whole section.
	held   int                 // So many bytes of the present section are in prefix.
	prefix [MaxSectionPrefix]byte
}

// Reset readies c for another body.
func (c *AMQPBodyCheck) Reset() {
	c.Checker.Reset()
	c.kind, c.length, c.last, c.held = 0, 0, amqptype.None, 0
}

// Feed checks the next piece.
func (c *AMQPBodyCheck) Feed(piece []byte) error {
	for len(piece) > 0 {
		n, err := c.Checker.FeedValue(piece)
		c.held += copy(c.prefix[c.held:], piece[:n])
		if err == nil && c.Checker.Between() {
			err = c.endSection()
		}
		piece = piece[n:]
		if err != nil {
			return err
		}
	}
	return nil
}

// Finish says that the body is over, and sets its message's Kind and ContentLength.
func (c *AMQPBodyCheck) Finish(m *Message) error {
	m.Kind, m.ContentLength = cmp.Or(c.kind, Value), c.length
	return c.Checker.Finish()
}

// endSection judges a body section or the footer by its start, and notes what it adds to the content.
func (c *AMQPBodyCheck) endSection() error {
	p, err := amqptype.ReadPrefix(c.prefix[:c.held])
	section, previous := p.Descriptor, c.last
	c.held, c.last = 0, section
	repeats := section == previous && (section == amqptype.Data || section == amqptype.Sequence)
	switch {
	case err != nil:
		return err
	case section < amqptype.Data || section > amqptype.Footer,
		previous != amqptype.None && !repeats && (section != amqptype.Footer || previous == amqptype.Footer):
		return section.OutOfOrder(previous)
	case section == amqptype.Data && !p.Code.IsBinary(), section == amqptype.Sequence && !p.Code.IsList(),
		section == amqptype.Footer && !p.Code.IsMap() && p.Code != amqptype.Null:
		return p.WrongContent()
	case p.Code.IsBinary():
		c.kind, c.length = Bytes, c.length+p.Size
	case p.Code.IsString():
		c.kind, c.length = Text, p.Size
	}
	return nil
}
