package dispatch

import (
	"maps"
	"math"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// An upload is a queue that holds the chunks of a long body until the Send that uses them.

func (ps *producers) adoptUpload(q *queue) error {
	e := ps.edges.find(q.edge)
	if e == nil {
		return errDangling
	}
	e.uploads[q.number] = q
	return nil
}

// failUpload stands in for a chunk that there is no room for. It is logged, or the next leader would take the
// other chunks for the whole body.
func (ps *producers) failUpload(upload *queue) {
	if upload.status.stage != failed {
		upload.status.stage = failed
		ps.store.redefine(upload)
	}
}

// stage keeps a chunk as a message of no length of its own, so that the chunk list is always in memory.
func (ps *producers) stage(e *edge, c *link.Command) {
	upload := e.uploads[c.Upload]
	if upload == nil {
		upload = ps.store.create(spec{role: asUpload, edge: e.id, number: c.Upload})
	}
	if ps.disk.isFull() && !e.courier {
		ps.failUpload(upload)
		return
	}
	at := ps.log.Body(c.Data)
	p := parcel{ref: index.Ref{Pos: at.Pos, Size: at.Len, Time: ps.now}}
	p.chunks = append(p.chunks, at)
	ps.store.enqueue(upload, &p)
}

func attachChunks(m *message.Message, upload *queue) *link.Error {
	if upload == nil {
		return link.Errorf(link.NotFound, "the message's body was not staged")
	}
	if upload.status.stage == failed {
		return link.Errorf(link.OverLimit, "a disk of the broker was nearly full while this long message came: send it again later")
	}
	if upload.Bytes() > math.MaxInt32 {
		return link.Errorf(link.OverLimit, "a message of %d bytes is too long: no setting allows more than 2 GiB", upload.Bytes())
	}
	for _, k := range slices.Sorted(maps.Keys(upload.Chunks)) {
		m.Chunks = append(m.Chunks, chunkAt(upload.Chunks[k][0]))
	}
	return nil
}

func (ps *producers) discard(e *edge, upload uint64) {
	if q := e.uploads[upload]; q != nil {
		delete(e.uploads, upload)
		ps.store.drop(q)
	}
}
