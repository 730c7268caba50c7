package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/packed"
)

// Restore reads a checkpoint. Only the first and last page of each lane come back warm.
func Restore(view replica.View) (*State, error) {
	s := New()
	last := packed.NewReader(view.Get([]byte{keyLastQueue}))
	s.LastQueue = last.Uint()
	err := errors.Join(
		view.Scan([]byte{keyCatalog}, func(key, value []byte) error {
			s.Catalog[string(key[1:])] = bytes.Clone(value)
			return nil
		}),
		view.Scan([]byte{keyQueue}, s.restoreQueue),
		scanSlots(view, keySummary, s.inQueue(restorePage)),
		scanSlots(view, keyChunks, s.inQueue(restoreChunks)),
	)
	for _, q := range s.Queues {
		for _, lane := range q.Lanes {
			for i, p := range lane.Pages {
				if err == nil && (i == 0 || i == len(lane.Pages)-1) {
					err = p.Warm(view.Get(RefsKey(q, p)))
				}
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("damaged checkpoint: %w", err)
	}
	return s, nil
}

func (s *State) restoreQueue(key, value []byte) error {
	in := packed.NewReader(value)
	q := &Queue{ID: binary.BigEndian.Uint64(key[1:]), Spec: bytes.Clone(in.Bytes()), stored: true}
	q.readCounters(&in)
	q.loggedBytes = in.Int()
	for range in.Count() {
		lane := q.Lane(int(in.Uint()))
		lane.Tail, lane.Lease = index.Key(in.Uint()), index.Key(in.Uint())
		lane.Next = lane.Tail
	}
	for range in.Count() {
		segment, size := uint32(in.Uint()), in.Int()
		q.live.add(segment, size)
		s.live.add(segment, size)
	}
	s.Queues[q.ID] = q
	if in.Failed() {
		return fmt.Errorf("queue %d: %w", q.ID, errCutShort)
	}
	return nil
}

func restorePage(q *Queue, base index.Key, value []byte) error {
	p, err := index.DecodeSummary(base, value)
	if err == nil {
		lane := q.Lane(base.Lane())
		lane.Pages = append(lane.Pages, p)
		q.Length += int64(p.Live.Count())
	}
	return err
}

func restoreChunks(q *Queue, k index.Key, value []byte) error {
	in := packed.NewReader(value)
	if q.Chunks == nil {
		q.Chunks = map[index.Key][]seglog.Extent{}
	}
	q.Chunks[k] = readExtents(&in)
	if in.Failed() {
		return errCutShort
	}
	return nil
}

type slotVisitor func(queue uint64, k index.Key, value []byte) error

func (s *State) inQueue(visit func(*Queue, index.Key, []byte) error) slotVisitor {
	return func(id uint64, k index.Key, value []byte) error {
		if s.Queues[id] == nil {
			return errors.New("there is no such queue")
		}
		return visit(s.Queues[id], k, value)
	}
}

func scanSlots(view replica.View, kind byte, visit slotVisitor) error {
	return view.Scan([]byte{kind}, func(key, value []byte) error {
		queue, k := binary.BigEndian.Uint64(key[1:]), index.Key(binary.BigEndian.Uint64(key[9:]))
		if err := visit(queue, k, value); err != nil {
			return fmt.Errorf("key %#x of queue %d: %w", k, queue, err)
		}
		return nil
	})
}

// Survivors lists the extents that a checkpoint refers to within some segments.
func Survivors(view replica.View, segments map[uint32]bool, visit func(seglog.Extent)) error {
	offer := func(e seglog.Extent) {
		if e.Len > 0 && segments[e.Pos.Segment()] {
			visit(e)
		}
	}
	var room []index.Ref
	inPage := func(queue uint64, base index.Key, value []byte) error {
		p, err := index.DecodeSummary(base, value)
		if err != nil || !anyWithin(segments, p.LowSegment, p.HighSegment) {
			return err
		}
		if err := p.Keep(view.Get(slotKey(keyRefs, queue, base))); err != nil {
			return err
		} else if err := p.Unpack(room); err != nil {
			return err
		}
		for k := range p.Keys(p.Live) {
			offer(p.Ref(k).Extent())
		}
		room, _ = p.Evict(false)
		return nil
	}
	inChunks := func(_ uint64, _ index.Key, value []byte) error {
		in := packed.NewReader(value)
		for _, chunk := range readExtents(&in) {
			offer(chunk)
		}
		return nil
	}
	return errors.Join(scanSlots(view, keySummary, inPage), scanSlots(view, keyChunks, inChunks))
}

func anyWithin(segments map[uint32]bool, low, high uint32) bool {
	for segment := range segments {
		if low <= segment && segment <= high {
			return true
		}
	}
	return false
}
