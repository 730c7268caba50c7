package dispatch

import (
	"bytes"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/message"
)

// A message that is dead-lettered, fired, moved or copied within a shard gets a new envelope around the same headers
// and body. Its new reference then points at the old bytes, and carries the envelope as an amendment.
const (
	// Shorter content is written again, which costs no more.
	amendFrom = 512
	// maxAmendment bounds the memory of a page.
	maxAmendment = 1024
)

// storedMessage is a message as it lies in the log.
type storedMessage struct {
	at   seglog.Extent
	data []byte
}

// read returns a logged message, as amended, if it is in memory.
func (l *Leader) read(ref *index.Ref, amendment []byte) []byte {
	stored := l.cached(ref.Extent())
	if len(stored) >= amendFrom {
		l.lastRead = storedMessage{ref.Extent(), stored}
	}
	if stored == nil || amendment == nil {
		return stored
	}
	m, original := l.decode(amendment), l.decode(stored)
	m.Head, m.Body = original.Head, original.Body
	return m.Append(make([]byte, 0, len(amendment)+len(stored)))
}

// amend points a parcel at the message that was read last, if that has the same content. That message was in a
// queue when the open entry began, or later, so the log still has it.
func (l *Leader) amend(p *parcel) {
	m := *p.message
	var original message.Message
	if len(m.Head)+len(m.Body) < amendFrom || original.Decode(l.lastRead.data) != nil ||
		!bytes.Equal(m.Body, original.Body) || !bytes.Equal(m.Head, original.Head) {
		return
	}
	m.Head, m.Body = nil, nil
	if envelope := m.Append(nil); len(envelope) <= maxAmendment {
		at := l.lastRead.at
		p.ref.Pos, p.ref.Len, p.ref.Size, p.amendment = at.Pos, at.Len, p.ref.Size-p.ref.Len+at.Len, envelope
	}
}
