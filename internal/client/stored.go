package client

import (
	"context"
	"errors"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	gateway "github.com/sluicemq/sluice/gateway/stomp"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// HasStoredForm reports whether the connection can carry messages exactly as the broker stores them, whichever protocol
// produced them. That takes Sluice, and STOMP.
func (c *Conn) HasStoredForm() bool { return c.product == Sluice && c.server.Protocol == STOMP }

// onceOnly is a transaction that a broker takes only once, however many connections send it.
type onceOnly struct {
	name string
	sent int64
}

// BeginOnce begins a transaction of all the Stored messages that follow, on a connection that HasStoredForm. If one of
// the same name has been committed before, they are refused with an error for which IsRepeat is true.
func (c *Conn) BeginOnce(name string) error {
	s := c.protocol.(*stomp)
	s.once = &onceOnly{name: name}
	return s.writeFrames(frame.New(frame.Begin, "transaction", name))
}

// Commit ends what BeginOnce has begun. If the connection ends first, nothing of it is stored.
func (c *Conn) Commit(ctx context.Context) error {
	s := c.protocol.(*stomp)
	name := s.once.name
	s.once = nil
	return s.ask(frame.New(frame.Commit, "transaction", name))(ctx)
}

// IsRepeat reports whether the broker has refused a message because it has been stored before.
func IsRepeat(err error) bool { return IsRefusal(err) && strings.Contains(err.Error(), link.Repeated) }

// appendStored ends a SEND whose headers begin at start.
func (s *stomp) appendStored(out []byte, start int, m *message.Message) []byte {
	if s.once != nil {
		s.once.sent++
		out = message.AppendHeader(message.AppendHeader(out, "transaction", s.once.name), gateway.SenderHeader, s.once.name)
		out = frame.AppendNumber(out, gateway.SequenceHeader+":", s.once.sent)
	}
	out = gateway.AppendStored(s.version.Respell(out, start), m, int64(len(m.Body)))
	return append(append(out, m.Body...), frame.End...)
}

var errNotStored = errors.New("the broker has not sent the message whole: it is older than this command, so upgrade it")

func readStored(m *Message, f *frame.Frame) {
	model := new(message.Message)
	if f.Get(gateway.StoredHeader) == "" || model.Decode(f.Body) != nil || !model.Format.Valid() {
		m.Fault = errNotStored
		return
	}
	m.Model, m.ID = model, model.Property("JMSMessageID").String()
}
