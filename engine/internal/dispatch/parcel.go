package dispatch

import (
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
)

// parcel is a message on its way into queues. Its bytes are written to the log by the first queue that
// needs them there, and shared by the rest.
type parcel struct {
	ref       index.Ref // Its Pos is zero until the bytes are written.
	lane      int
	chunks    []seglog.Extent
	amendment []byte // the envelope that replaces the one at ref.Pos
	unlogged  bool   // It may stay out of the log for a moment.

	// Both are nil for a message that is moved unread.
	data    []byte
	message *message.Message
}

// wrap makes a parcel of a message and its encoded form.
func (bc *cache) wrap(m *message.Message, data []byte) parcel {
	p := parcel{lane: index.Lanes - 1 - int(m.Rank()), data: data, message: m,
		ref: index.Ref{Due: m.Expires, Time: bc.now, Trace: trace.NumberOf(m.ID), Len: uint32(len(data) + state.ChecksumLen)}}
	p.ref.Size = p.ref.Len
	for _, c := range m.Chunks {
		at := chunkExtent(c)
		p.chunks = append(p.chunks, at)
		p.ref.Size += at.Len
	}
	if m.Group != "" {
		p.ref.Group = groupHash(m.Group)
	}
	if m.Persistent {
		p.ref.Flags |= index.Persistent
	}
	if m.EndsGroup {
		p.ref.Flags |= index.EndsGroup
	}
	if m.Death != nil {
		p.ref.Flags |= index.Dead
	}
	return p
}

// rewrap makes a parcel of a message that the leader has made or changed.
func (bc *cache) rewrap(m *message.Message) parcel {
	p := bc.wrap(m, m.Append(make([]byte, 0, m.MaxLen())))
	bc.amend(&p)
	return p
}

// repack makes a parcel of a message in a queue, without reading it. Its page must be warm.
func (bc *cache) repack(q *queue, p *index.Page, k index.Key) parcel {
	parcel := parcel{ref: *p.Ref(k), lane: k.Lane(), chunks: q.Chunks[k], amendment: p.Amendment(k)}
	parcel.ref.Time = bc.now
	parcel.ref.Holder = 0
	parcel.ref.Handed = 0
	parcel.ref.Flags &^= index.Unfiltered | index.Passing
	if parcel.ref.Pos == 0 {
		parcel.data = p.Body(k)
	}
	return parcel
}

// Edges know the length of a chunk without its checksum.
func chunkExtent(c message.Chunk) seglog.Extent {
	return seglog.Extent{Pos: seglog.Pos(c.Pos), Len: c.Len + state.ChecksumLen}
}

func chunkAt(e seglog.Extent) message.Chunk {
	return message.Chunk{Pos: uint64(e.Pos), Len: e.Len - state.ChecksumLen}
}
