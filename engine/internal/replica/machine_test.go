package replica_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/packed"
)

// op stores a body of the given size under an ID, or deletes the ID if size is zero.
type op struct {
	id   uint64
	size int
}

func body(id uint64, size int) []byte {
	word := fmt.Appendf(nil, "<%d>", id)
	return bytes.Repeat(word, size/len(word)+1)[:size]
}

type request struct {
	ops  []op
	end  seglog.Pos
	done chan error
}

// shelf is a small Machine: a map from IDs to bodies that stay in the log.
type shelf struct {
	mu       sync.Mutex
	items    map[uint64]seglog.Extent
	changes  []replica.Change
	leading  bool
	input    []*request
	waiting  []*request
	open     packed.Writer
	replayed int          // It counts the entries applied since the last Restore.
	saved    atomic.Int64 // It counts the checkpoints.
}

func key(id uint64) []byte { return binary.BigEndian.AppendUint64(nil, id) }

func decodeExtent(value []byte) seglog.Extent {
	r := packed.NewReader(value)
	return seglog.Extent{Pos: seglog.Pos(r.Uint()), Len: uint32(r.Uint())}
}

func (s *shelf) submit(ops []op) <-chan error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &request{ops: ops, done: make(chan error, 1)}
	if s.leading {
		s.input = append(s.input, r)
	} else {
		r.done <- replica.ErrNotLeader
	}
	return r.done
}

func (s *shelf) contents() map[uint64]seglog.Extent {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.items)
}

func (s *shelf) Restore(v replica.View) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range append(s.waiting, s.input...) {
		r.done <- replica.ErrNotLeader
	}
	s.items, s.changes, s.leading, s.replayed = map[uint64]seglog.Extent{}, nil, false, 0
	s.input, s.waiting, s.open = nil, nil, nil
	return v.Scan(nil, func(key, value []byte) error {
		s.items[binary.BigEndian.Uint64(key)] = decodeExtent(value)
		return nil
	})
}

func (s *shelf) Apply(pos seglog.Pos, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leading {
		return fmt.Errorf("a leader was given the entry at %x", pos)
	}
	s.replayed++
	s.apply(pos, data)
	return nil
}

func (s *shelf) apply(pos seglog.Pos, data []byte) {
	for r := packed.NewReader(data); r.More(); {
		id, size := r.Uint(), len(r.Bytes())
		change := replica.Change{Key: key(id)}
		delete(s.items, id)
		if size > 0 {
			at := pos + seglog.Pos(r.Offset()-size)
			s.items[id] = seglog.Extent{Pos: at, Len: uint32(size)}
			change.Value = packed.Writer{}.Uint(uint64(at)).Uint(uint64(size))
		}
		s.changes = append(s.changes, change)
	}
}

func (s *shelf) Lead(time.Time, uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leading = true
}

func (s *shelf) Work(_ time.Time, pos seglog.Pos) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.input {
		start := len(s.open)
		for _, o := range r.ops {
			s.open = s.open.Uint(o.id).Bytes(body(o.id, o.size))
		}
		s.apply(pos+seglog.Pos(start), s.open[start:])
		r.end = pos + seglog.Pos(len(s.open))
	}
	s.waiting, s.input = append(s.waiting, s.input...), nil
	return nil
}

func (*shelf) Pending() (some, deferrable bool) { return true, false }

func (s *shelf) Cut() (entry []byte) {
	entry, s.open = s.open, nil
	return entry
}

func (s *shelf) Commit(pos seglog.Pos) {
	for len(s.waiting) > 0 && s.waiting[0].end <= pos {
		s.waiting[0].done <- nil
		s.waiting = s.waiting[1:]
	}
}

func (s *shelf) Checkpoint() replica.Checkpoint {
	c := replica.Checkpoint{Changes: s.changes, Live: map[uint32]int64{}}
	s.changes = nil
	for _, e := range s.items {
		c.Live[e.Pos.Segment()] += int64(e.Len)
	}
	return c
}

func (s *shelf) Checkpointed() { s.saved.Add(1) }

func (s *shelf) Laden() bool { return false }

func (s *shelf) Survivors(v replica.View, segments map[uint32]bool, visit func(seglog.Extent)) error {
	return v.Scan(nil, func(_, value []byte) error {
		if e := decodeExtent(value); segments[e.Pos.Segment()] {
			visit(e)
		}
		return nil
	})
}
