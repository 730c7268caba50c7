package state

import (
	"bytes"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/packed"
)

// Salvage is a state that is put together from what damage has left. All of it is in memory, so its first
// Checkpoint is whole. A queue whose definition is lost has no Spec.
type Salvage struct {
	*State
	// Unplaced counts, by queue, the messages that are lost with their references. Revived counts those that
	// are kept although they may have been removed.
	Unplaced, Revived map[uint64]int
}

// NewSalvage takes whichever values remain of a checkpoint.
func NewSalvage(view replica.View) *Salvage {
	s := &Salvage{State: New(), Unplaced: map[uint64]int{}, Revived: map[uint64]int{}}
	s.lenient = true
	last := packed.NewReader(view.Get([]byte{keyLastQueue}))
	s.LastQueue = last.Uint()
	// Neither the view nor these visitors fail.
	_ = view.Scan([]byte{keyCatalog}, func(key, value []byte) error {
		s.set(string(key[1:]), bytes.Clone(value))
		return nil
	})
	old := New()
	_ = view.Scan([]byte{keyQueue}, old.restoreQueue)
	for id, was := range old.Queues {
		q := s.define(id, was.Spec)
		q.Counters = was.Counters
		for _, lane := range was.Lanes {
			q.Lane(lane.Number).Lease = lane.Lease
		}
	}
	_ = scanSlots(view, keySummary, func(id uint64, base index.Key, summary []byte) error {
		if p, err := index.DecodeSummary(base, summary); err == nil && view.Get(slotKey(keyRefs, id, base)) == nil {
			s.Unplaced[s.queue(id).ID] += p.Live.Count()
		}
		return nil
	})
	_ = scanSlots(view, keyRefs, func(id uint64, base index.Key, refs []byte) error {
		s.restorePage(view, s.queue(id), base, refs)
		return nil
	})
	return s
}

// queue makes up for a definition that is lost.
func (s *State) queue(id uint64) *Queue {
	if q := s.Queues[id]; q != nil {
		return q
	}
	return s.define(id, nil)
}

func (s *Salvage) restorePage(view replica.View, q *Queue, base index.Key, refs []byte) {
	p, err := index.DecodeSummary(base, view.Get(slotKey(keySummary, q.ID, base)))
	if err != nil {
		p = &index.Page{Base: base, Live: index.StoredKeys(refs)}
		s.Revived[q.ID] += p.Live.Count()
	}
	if p.Warm(refs) != nil {
		s.Unplaced[q.ID] += p.Live.Count()
		return
	}
	for k := range p.Keys(p.Live) {
		in := packed.NewReader(view.Get(slotKey(keyChunks, q.ID, k)))
		page := s.put(q, k, p.Ref(k), readExtents(&in))
		if amendment := p.Amendment(k); amendment != nil {
			s.amend(page, k, amendment)
		}
		if mark, ok := p.Marks[k]; ok {
			s.mark(q, page, k, mark)
		}
	}
}

// ApplyDamaged applies an entry that fails its checksum, if a damaged body accounts for that, and reports
// whether it did.
func (s *Salvage) ApplyDamaged(entry []byte) bool {
	trial := New()
	trial.lenient = true
	return trial.Apply(entry) == nil && trial.damagedBodies > 0 && s.Apply(entry) == nil
}

// SuspectAll has every message marked as redelivered, for when the record of a delivery may be lost.
func (s *Salvage) SuspectAll() {
	for _, q := range s.Queues {
		for _, lane := range q.Lanes {
			lane.Lease = lane.Tail
		}
	}
}

// Casualty is a message whose stored bytes are damaged or gone.
type Casualty struct {
	Queue uint64
	Ref   index.Ref
	At    seglog.Pos
}

// Cull removes each message that read cannot return intact, and lists them in order.
func (s *Salvage) Cull(read func(seglog.Extent) []byte) (lost []Casualty) {
	for _, id := range slices.Sorted(maps.Keys(s.Queues)) {
		q := s.Queues[id]
		for _, lane := range q.Lanes {
			for _, p := range slices.Clone(lane.Pages) {
				for k := range p.Keys(p.Live) {
					ref := *p.Ref(k)
					if at, damaged := firstDamage(ref, q.Chunks[k], read); damaged {
						lost = append(lost, Casualty{id, ref, at})
						s.remove(q, p, k, ref.Extent(), ref.Size)
					}
				}
			}
		}
	}
	return lost
}

func firstDamage(ref index.Ref, chunks []seglog.Extent, read func(seglog.Extent) []byte) (at seglog.Pos, damaged bool) {
	for _, e := range append([]seglog.Extent{ref.Extent()}, chunks...) {
		if e.Len > 0 && !Intact(read(e)) {
			return e.Pos, true
		}
	}
	return ref.Pos, ref.Size > ref.Len && len(chunks) == 0
}
