package record

import (
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/internal/access"
)

// MaxHead bounds all of a message but its body, in the stored form.
const MaxHead = 1 << 20

// Vouch keeps a sender from claiming what it could not have done. Only an administrator may speak for another user,
// and a dead letter's origin must be one that the sender could send to, since a replay will.
func (r *Record) Vouch(by *access.User) error {
	if r.User != "" && by.Need(access.Administer) != nil {
		r.User = by.Name
	}
	var origin message.Address
	if err := readAddress(&origin, "origin", r.Origin); err != nil || origin == "" {
		return err
	}
	return by.Check(access.Send, origin)
}

// Admit makes safe an envelope that a client has sent in the stored form, by writing its head anew. The body is for the
// caller to check: with message.AMQPBodyCheck for that format, and otherwise not at all.
func Admit(m *message.Message, by *access.User) error {
	if err := checkEnvelope(m); err != nil {
		return err
	}
	r := headOf(m)
	if err := r.Vouch(by); err != nil {
		return err
	}
	h, err := r.parseHeaders(m)
	if err != nil {
		return err
	}
	if s := m.Schedule; s != nil && (s.Job != message.ID{} || s.Fired != 0) {
		m.Schedule = nil // It has been through a scheduler, and the headers now tell of that.
	}
	return protocols[m.Format].writeHead(m, &r, &h)
}

func checkEnvelope(m *message.Message) error {
	if s := m.Schedule; s != nil && (s.At < 0 || s.Delay < 0 || s.Period < 0 || s.Repeat < -1) {
		return errors.New("the schedule has a negative number")
	}
	switch {
	case !m.Format.Valid(), len(m.Chunks) > 0, m.Expires < 0, m.Death != nil && m.Death.Origin.Scheme() == "":
		return message.ErrMalformed
	case m.Format == message.AMQP:
		return new(amqptype.Checker).Check(m.Head)
	case m.Format == message.OpenWire:
		return nil
	}
	m.ContentLength = 0
	switch m.Kind {
	case message.Text, message.Bytes:
	case message.Map, message.TextMap, message.Advisory: // Only the broker makes advisories and statistics.
		m.Kind = message.Text
		if advisory.IsFlatMap(m.Body) {
			m.Kind = message.TextMap
		}
	default:
		return fmt.Errorf("%w: its kind is %d", message.ErrMalformed, m.Kind)
	}
	return nil
}
