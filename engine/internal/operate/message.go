package operate

import (
	"math/rand/v2"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/record"
)

const (
	// maxPageBytes ends a page of messages early. JSON may take six bytes for each, and must fit a cluster message.
	maxPageBytes = 1 << 20
	maxSentHead  = 64 << 10
)

// compose makes the message that a request describes.
func compose(to message.Address, described admin.Message) (*message.Message, *link.Error) {
	m, err := described.Message(time.Now().UnixMilli())
	switch {
	case err != nil:
		return nil, link.Errorf(link.Invalid, "%v", err)
	case len(m.Body) > message.ChunkSize || len(m.Head)+len(m.Group)+len(m.ReplyTo)+len(described.Reason) > maxSentHead:
		return nil, link.Errorf(link.Invalid, "the API takes %d KiB of body and %d KiB of headers: use `sluice send` for more", message.ChunkSize>>10, maxSentHead>>10)
	}
	record.SendTo(m, to)
	if m.ID == (message.ID{}) || to.IsTopic() { // A topic holds back the connection that the id names.
		m.ID = message.ID{Origin: message.ConnectionID(rand.Uint64()), Number: 1}
	}
	return m, nil
}

// preview copies what it shows.
func preview(seen dispatch.Sighting, queue message.Address, most int) admin.Message {
	m := record.Delivered(seen.Message, queue)
	body := m.Body
	m.Body = nil
	_ = m.Decode(m.Append(nil)) // This copies all but the body, whose start Preview copies.
	m.Body = body
	shown := record.Preview(&m, seen.Start, most)
	shown.Place, shown.Deliveries, shown.InFlight = seen.Place, seen.Deliveries, seen.InFlight
	return shown
}
