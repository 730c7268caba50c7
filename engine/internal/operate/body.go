package operate

import (
	"context"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/record"
)

// maxWholeBody bounds a body that cannot be converted piece by piece.
const maxWholeBody = 64 << 20

// wholeBodies lets a process hold one such body at a time.
var wholeBodies = semaphore.NewWeighted(1)

// Body implements admin.Broker.
func (b Broker) Body(ctx context.Context, queue message.Address, place string, w io.Writer) error {
	read := func(part int) ([]byte, error) {
		a, err := b.askHost(ctx, Question{Topic: reading, Address: queue, Place: place, Part: part})
		if err == nil && !a.Scan.Done {
			err = link.Errorf(link.Unavailable, "the disk is too busy to read the message: try again")
		}
		return a.Data, err
	}
	var m message.Message
	encoded, err := read(0)
	if err == nil {
		err = m.Decode(encoded)
	}
	if err != nil {
		return err
	}
	if len(m.Chunks) == 0 || !m.Streams() {
		return writeWhole(ctx, &m, read, w)
	}
	var content message.Content
	content.Open(&m, message.ChunkSize)
	for i := range m.Chunks {
		piece, err := read(i + 1)
		if err == nil {
			_, err = w.Write(content.Next(piece))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func writeWhole(ctx context.Context, m *message.Message, read func(part int) ([]byte, error), w io.Writer) error {
	if m.BodyLen() > maxWholeBody {
		return link.Errorf(link.Invalid, "this body would have to be converted whole, and has over %d MiB: use `sluice export`", maxWholeBody>>20)
	}
	if err := wholeBodies.Acquire(ctx, 1); err != nil {
		return err
	}
	defer wholeBodies.Release(1)
	for i := range m.Chunks {
		piece, err := read(i + 1)
		if err != nil {
			return err
		}
		m.Body = append(m.Body, piece...)
	}
	m.Chunks = nil
	_, err := w.Write(record.BodyOf(m, maxWholeBody))
	return err
}
