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
func (bc *cache) read(ref *index.Ref, amendment []byte) []byte {
	stored := bc.cached(ref.Extent())
	if len(stored) >= amendFrom {
		bc.lastRead = storedMessage{ref.Extent(), stored}
	}
	if stored == nil || amendment == nil {
		return stored
	}
	m, original := bc.decode(amendment), bc.decode(stored)
	m.Head, m.Body = original.Head, original.Body
	return m.Append(make([]byte, 0, len(amendment)+len(stored)))
}

// amend points a parcel at the message that was read last, if that has the same content. That message was in a
// queue when the open entry began, or later, so the log still has it.
func (bc *cache) amend(p *parcel) {
	m := *p.message
	var original message.Message
	if len(m.Head)+len(m.Body) < amendFrom || original.Decode(bc.lastRead.data) != nil ||
		!bytes.Equal(m.Body, original.Body) || !bytes.Equal(m.Head, original.Head) {
		return
	}
	m.Head, m.Body = nil, nil
	if envelope := m.Append(nil); len(envelope) <= maxAmendment {
		at := bc.lastRead.at
		p.ref.Pos, p.ref.Len, p.ref.Size, p.amendment = at.Pos, at.Len, p.ref.Size-p.ref.Len+at.Len, envelope
	}
}

// share lets the next parcel with the same content point at the bytes of one that has just been logged.
func (bc *cache) share(p *parcel) {
	if p.ref.Pos != 0 && p.amendment == nil {
		bc.lastRead = storedMessage{p.ref.Extent(), p.data}
	}
}
