package state

import (
	"fmt"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/packed"
)

// Removal gathers messages of one queue, and logs one record for all that share a page and a segment. A record
// for each would let the purge of a deep queue use up what room a full disk has left.
type Removal struct {
	page    *index.Page
	keys    index.Bitmap
	segment uint32
	bytes   uint32
}

// Gather adds a live message to a removal, unless it is unlogged or has chunks. The message stays in its queue
// until RemoveGathered, which must follow before anything else touches it.
func (j *Journal) Gather(r *Removal, q *Queue, p *index.Page, k index.Key) bool {
	ref := p.Ref(k)
	if ref.Pos == 0 || ref.Size != ref.Len {
		return false
	}
	if p != r.page || ref.Pos.Segment() != r.segment {
		j.RemoveGathered(r, q)
		r.page = p
		r.segment = ref.Pos.Segment()
	}
	r.keys.Set(k)
	r.bytes += ref.Len
	return true
}

// RemoveGathered takes the messages out, and leaves the removal empty.
func (j *Journal) RemoveGathered(r *Removal, q *Queue) {
	if r.page == nil {
		return
	}
	w := j.begin(recordRemoveMany).Uint(q.ID).Fixed(uint64(r.page.Base))
	for _, word := range r.keys {
		w = w.Fixed(word)
	}
	j.entry = w.Uint(uint64(r.segment)).Uint(uint64(r.bytes))
	j.removeMany(q, r)
	*r = Removal{}
}

func (s *State) applyRemoval(q *Queue, base index.Key, in *packed.Reader) error {
	r := Removal{page: q.Page(base)}
	for i := range r.keys {
		r.keys[i] = in.Fixed()
	}
	r.segment, r.bytes = uint32(in.Uint()), uint32(in.Uint())
	var live index.Bitmap
	if r.page != nil {
		live = r.page.Live
	}
	switch absent := r.keys.Without(&live); {
	case r.page != nil && absent.Empty():
		s.removeMany(q, &r)
	case !s.lenient:
		return fmt.Errorf("queue %d lacks messages of page %#x", q.ID, base)
	case r.page != nil: // The logged sum is of no use then, but a salvage has every reference in memory.
		for k := range r.page.Keys(r.keys.Without(&absent)) {
			ref := r.page.Ref(k)
			s.remove(q, r.page, k, ref.Extent(), ref.Size)
		}
	}
	return nil
}

// removeMany counts all the bytes against the first message, so that the page may be cold.
func (s *State) removeMany(q *Queue, r *Removal) {
	at := seglog.Extent{Pos: seglog.At(r.segment, 0), Len: r.bytes}
	for k := range r.page.Keys(r.keys) {
		s.remove(q, r.page, k, at, at.Len)
		at.Len = 0
	}
}
