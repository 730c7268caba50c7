package stomp

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/record"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// Sluice's own commands exchange messages in the stored form, which is whole whatever protocol produced them. It is the
// body of a frame that has StoredHeader, whose value is the length of the envelope. A SUBSCRIBE asks for it with "true".
//
// Such a SEND may also name its sender and its number among that sender's messages. It is then refused if its
// destination has had that number before.
const (
	StoredHeader   = "sluice.stored"
	SenderHeader   = "sluice.sender"
	SequenceHeader = "sluice.sequence"
)

// AppendStored appends the end of a frame that has a message in the stored form, up to the message's own body, which is
// of the given length.
func AppendStored(dst []byte, m *message.Message, length int64) []byte {
	envelope := *m
	envelope.Body, envelope.Chunks = nil, nil
	var room [512]byte
	encoded := envelope.Append(room[:0])
	dst = frame.AppendNumber(dst, StoredHeader+":", int64(len(encoded)))
	dst = frame.AppendNumber(dst, "content-length:", int64(len(encoded))+length)
	return append(append(dst, '\n'), encoded...)
}

func (s *subscription) deliverStored(d *session.Delivery) (taken int, complete bool) {
	c := s.conn
	if d.First {
		c.Out = s.appendOwnHeaders(c.Out, d, &rendering{})
		if from := len(c.Out); d.Message.Format == message.Lines {
			c.Out = c.version.Respell(appendID(c.Out, d.Message.ID), from)
		}
		shown := record.Delivered(d.Message, d.From)
		c.Out = AppendStored(c.Out, &shown, shown.BodyLen())
	}
	c.Out = append(c.Out, d.Body...)
	if d.Last {
		c.Out = append(c.Out, frame.End...)
	}
	return len(d.Body), d.Last
}

// storedSend checks a message in the stored form, which may arrive in pieces.
type storedSend struct {
	envelope []byte // Its capacity is the length that it will have.
	message  message.Message
	amqp     message.AMQPBodyCheck
}

// envelopeLength is zero for an ordinary SEND.
func envelopeLength(f *frame.Frame) (int, error) {
	text, found := f.Lookup(StoredHeader)
	n, err := strconv.Atoi(text)
	if found && (err != nil || n <= 0 || n > record.MaxHead) {
		return 0, fmt.Errorf("%s is %.40q, but a message's headers may have at most %d bytes", StoredHeader, text, record.MaxHead)
	}
	return n, nil
}

// take returns the part of a piece that is the message's own body.
func (s *storedSend) take(piece []byte) ([]byte, error) {
	if missing := cap(s.envelope) - len(s.envelope); missing > 0 {
		n := min(missing, len(piece))
		s.envelope, piece = append(s.envelope, piece[:n]...), piece[n:]
		if n < missing {
			return nil, nil
		} else if err := s.message.Decode(s.envelope); err != nil || len(s.message.Body) > 0 {
			return nil, message.ErrMalformed
		}
	}
	if s.message.Format == message.AMQP {
		return piece, s.amqp.Feed(piece)
	}
	return piece, nil
}

// sendStored passes on a SEND that has StoredHeader. Its body is in the frame or, if it was streamed, in long.
func (c *connection) sendStored(f *frame.Frame, long *longSend, producer *session.Producer, tx *session.Tx) error {
	var s *storedSend
	var upload *session.Upload
	var err error
	if long == nil {
		s, err = readStored(f)
	} else {
		s, upload = long.stored, long.upload
	}
	if err != nil {
		return err
	}
	m := &s.message
	if len(s.envelope) < cap(s.envelope) {
		return message.ErrMalformed
	} else if m.Format == message.AMQP {
		err = s.amqp.Finish(m)
	}
	if err := cmp.Or(err, record.Admit(m, c.Rights())); err != nil {
		return err
	}
	if long != nil && m.Format == message.Lines && long.mustBeBytes() {
		m.Kind = message.Bytes
	}
	var sender uint64
	sequence, _ := strconv.ParseUint(f.Get(SequenceHeader), 10, 64) // Zero is no number.
	if sequence != 0 {
		sender = link.SenderKey(c.User(), f.Get(SenderHeader))
	}
	producer.Restore(sender, sequence, m, upload, tx, c.receipt(f))
	return nil
}

func readStored(f *frame.Frame) (*storedSend, error) {
	length, err := envelopeLength(f)
	if err != nil {
		return nil, err
	}
	s := &storedSend{envelope: make([]byte, 0, length)}
	body, err := s.take(f.Body)
	s.message.Body = body
	return s, err
}
