package session

import (
	"sync"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const (
	// maxUploadBytes bounds what a connection's unfinished uploads keep in memory.
	maxUploadBytes = 64 * message.ChunkSize
	// A connection's first upload gets room for a whole chunk once it has brought this much.
	borrowAbove = 16 << 10
)

// chunks are used again after a body that fitted into one has been copied into its message.
var chunks = sync.Pool{New: func() any { return new([message.ChunkSize]byte) }}

func borrowChunk() []byte { return chunks.Get().(*[message.ChunkSize]byte)[:0] }

func recycleChunk(chunk []byte) {
	if cap(chunk) == message.ChunkSize {
		chunks.Put((*[message.ChunkSize]byte)(chunk[:message.ChunkSize]))
	}
}

// Upload gathers a body that arrives in pieces, passing it on chunk by chunk if it is long.
type Upload struct {
	c       *Conn
	to      *Producer // nil once the upload has ended
	id      uint64    // zero until the first chunk goes
	chunk   []byte
	len     int64
	refusal *link.Error
}

// NewUpload starts a body for one of the producer's Sends. Several may be open at once.
func (p *Producer) NewUpload() *Upload {
	p.uploads++
	return &Upload{c: p.c, to: p, refusal: p.refusal}
}

func (u *Upload) end() {
	if u.to != nil {
		u.to.uploads--
		u.to = nil
	}
}

// Append adds to the body. Past MaxMessageSize it discards the upload and refuses, as do later calls and Send.
func (u *Upload) Append(piece []byte) *link.Error {
	c := u.c
	switch limit := c.Limits().MaxMessageSize; {
	case u.refusal != nil:
	case u.len+int64(len(piece)) > limit:
		u.refusal = link.Errorf(link.OverLimit, "the message's body is longer than the limit of %d bytes: split it, or raise max-message-size", limit)
	case c.producers.uploadBytes > maxUploadBytes:
		u.refusal = link.Errorf(link.OverLimit, "too many long messages are arriving at once on this connection: finish some before starting others")
	}
	if u.refusal != nil {
		u.Discard()
		return u.refusal
	}
	u.len += int64(len(piece))
	if u.len > borrowAbove && cap(u.chunk) < message.ChunkSize && c.producers.uploadBytes == len(u.chunk) && c.reader.ample {
		u.setChunk(append(borrowChunk(), u.chunk...))
	}
	for len(piece) > 0 {
		if len(u.chunk) == message.ChunkSize {
			u.stage()
			u.setChunk(borrowChunk())
		}
		n := min(len(piece), message.ChunkSize-len(u.chunk))
		u.setChunk(append(u.chunk, piece[:n]...))
		piece = piece[n:]
		c.producers.uploadBytes += n
	}
	return nil
}

func (u *Upload) setChunk(chunk []byte) {
	u.c.Keep(cap(chunk) - cap(u.chunk))
	u.chunk = chunk
}

func (u *Upload) stage() {
	c := u.c
	if u.id == 0 {
		u.id = c.edge.newID()
		put(&c.producers.uploads, u, struct{}{})
	}
	c.router.Issue(link.Command{Op: link.Stage, ID: u.to.id, Upload: u.id, Data: u.take()})
	c.reader.note(queueMessages)
}

func (u *Upload) take() (chunk []byte) {
	u.c.producers.uploadBytes -= len(u.chunk)
	chunk = u.chunk
	u.setChunk(nil)
	return chunk
}

// finish returns the body if it is short, or else the id under which the leader has it.
func (u *Upload) finish() (body []byte, id uint64) {
	defer u.end()
	if u.id == 0 {
		return u.take(), 0
	}
	u.stage()
	delete(u.c.producers.uploads, u)
	id = u.id
	u.id = 0
	return nil, id
}

// Len is the length so far.
func (u *Upload) Len() int64 { return u.len }

// Discard drops an upload that will not be sent. The end of the connection does so too.
func (u *Upload) Discard() {
	u.end()
	u.take()
	if u.id != 0 {
		u.c.router.Issue(link.Command{Op: link.Discard, Upload: u.id})
		delete(u.c.producers.uploads, u)
		u.id = 0
	}
}
