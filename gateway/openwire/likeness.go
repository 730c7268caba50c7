package openwire

import (
	"bytes"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

// maxLikeness bounds the text that a consumer keeps in order to recognise a message that is like its last.
const maxLikeness = 512

// likeness is what a consumer's last message may have in common with its next, which is then written with a stencil.
type likeness struct {
	stencil             frame.Stencil
	head, from, replyTo []byte
	priority            uint8
	persistent          bool

	undated  bool
	producer message.ConnectionID // as alias names it
}

// isPlain reports whether a delivery is whole, and has nothing but what its OpenWire producer gave it.
func isPlain(d *session.Delivery) bool {
	m := d.Message
	return m.Format == message.OpenWire && d.First && d.Last && len(d.Body) > 0 && d.Count == 0 && !d.Redelivered && d.Place == 0 &&
		m.Death == nil && m.Schedule == nil && m.Group == "" && m.SentTo == "" && d.From == m.To
}

func (l *likeness) matches(d *session.Delivery, head []byte) bool {
	m := d.Message
	return bytes.Equal(l.head, head) && string(l.from) == string(d.From) && string(l.replyTo) == string(m.ReplyTo) &&
		l.priority == m.Priority && l.persistent == m.Persistent
}

// deliverAlike writes a plain delivery with a stencil, and reports whether it could.
func (k *consumer) deliverAlike(d *session.Delivery) bool {
	c, m := k.conn, d.Message
	properties, sequence, head := m.OpenWireParts()
	if len(head)+len(d.From)+len(m.ReplyTo) > maxLikeness {
		return false
	}
	blanks := frame.Blanks{Sequence: sequence, BrokerSequence: c.deliveries.base + int64(d.Number), Expiration: m.Expires,
		BrokerInTime: m.Timestamp, BrokerOutTime: c.Now(), Content: d.Body, Properties: properties}
	if k.like == nil || !k.like.matches(d, head) || !c.encoder.Fits(&k.like.stencil, &blanks) {
		k.cutStencil(d, head)
	}
	if !k.like.undated {
		blanks.Timestamp = m.Timestamp
	}
	c.Out = c.encoder.Fill(c.Out, &k.like.stencil, &blanks)
	k.noteSent(d.Number, message.ID{Origin: k.like.producer, Number: uint64(sequence)})
	return true
}

func (k *consumer) cutStencil(d *session.Delivery, head []byte) {
	if k.like == nil {
		k.like = new(likeness)
	}
	l, m, dispatch := k.like, d.Message, k.describe(d)
	l.head, l.from, l.replyTo = append(l.head[:0], head...), append(l.from[:0], d.From...), append(l.replyTo[:0], m.ReplyTo...)
	l.priority, l.persistent = m.Priority, m.Persistent
	l.undated, l.producer = dispatch.Message.Timestamp == 0, k.conn.alias(&dispatch.Message.ID).Origin
	k.conn.encoder.Cut(&l.stencil, dispatch)
	k.conn.deliveries.release()
}
