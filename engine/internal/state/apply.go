package state

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/packed"
)

var errCutShort = errors.New("it is cut short")

// Apply repeats the changes that a Journal wrote to an entry. After an error the state is unusable.
func (s *State) Apply(entry []byte) error {
	in := packed.NewReader(entry)
	var ref index.Ref
	for in.More() {
		at, record := in.Offset(), in.Byte()
		err := s.applyRecord(record, &in, &ref)
		if in.Failed() {
			err = errCutShort
		}
		if err != nil {
			return fmt.Errorf("record of kind %d at byte %d of its entry: %w", record, at, err)
		}
	}
	if !s.lenient { // A salvage has nowhere to load from.
		s.EvictIfCrowded()
	}
	return nil
}

func (s *State) applyRecord(record byte, in *packed.Reader, ref *index.Ref) error {
	switch record {
	case recordBody:
		if stored := in.Bytes(); s.lenient && !Intact(stored) {
			s.damagedBodies++
		}
	case recordSet:
		s.set(strings.Clone(in.String()), bytes.Clone(in.Bytes()))
	case recordExtend:
		s.extend(strings.Clone(in.String()), in.Bytes())
	case recordUnset:
		s.unset(strings.Clone(in.String()))
	case recordDefine:
		s.define(in.Uint(), bytes.Clone(in.Bytes()))
	case recordPut, recordAmend, recordRemove, recordRemoveMany, recordMark, recordLease, recordCount, recordDrop:
		id := in.Uint()
		if s.Queues[id] == nil && !s.lenient {
			return fmt.Errorf("there is no queue %d", id)
		}
		return s.applyToQueue(record, s.queue(id), in, ref)
	default:
		return errors.New("this release does not know that kind")
	}
	return nil
}

func (s *State) applyToQueue(record byte, q *Queue, in *packed.Reader, ref *index.Ref) error {
	switch record {
	case recordDrop:
		s.drop(q)
		return nil
	case recordCount:
		q.readCounters(in)
		s.changes.noteQueue(q)
		return nil
	}
	k := index.Key(in.Fixed())
	switch record {
	case recordLease:
		s.lease(q, k)
		return nil
	case recordRemoveMany:
		return s.applyRemoval(q, k, in)
	case recordPut:
		ref.Read(in)
		if chunks := readExtents(in); k >= q.Lane(k.Lane()).Next && k.Lane() < index.Lanes {
			s.put(q, k, ref, chunks)
		} else if !s.lenient {
			return fmt.Errorf("key %#x of queue %d is out of order", k, q.ID)
		}
		return nil
	}
	p := q.Find(k)
	if p == nil && !s.lenient {
		return fmt.Errorf("queue %d has no message %#x", q.ID, k)
	}
	if record == recordAmend {
		if amendment := in.Bytes(); p != nil && !p.Cold() {
			s.amend(p, k, bytes.Clone(amendment))
		}
		return nil
	}
	if record == recordMark {
		if mark := index.ReadMark(in); p != nil {
			s.mark(q, p, k, mark)
		}
		return nil
	}
	at := seglog.Extent{Pos: seglog.At(uint32(in.Uint()), 0), Len: uint32(in.Uint())}
	if size := at.Len + uint32(in.Uint()); p != nil {
		s.remove(q, p, k, at, size)
	}
	return nil
}

func (q *Queue) readCounters(in *packed.Reader) {
	for i := range in.Count() {
		if n := in.Int(); i < len(q.Counters) {
			q.Counters[i] = n
		}
	}
}

func readExtents(in *packed.Reader) []seglog.Extent {
	var extents []seglog.Extent
	for range in.Count() {
		extents = append(extents, seglog.Extent{Pos: seglog.Pos(in.Uint()), Len: uint32(in.Uint())})
	}
	return extents
}
