package state_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/internal/state/statetest"
)

// sample returns a state, and an entry with every kind of record that leads to it.
func sample() (*state.State, []byte) {
	j := state.NewJournal(state.New())
	j.Open(seglog.Start)
	q := j.Create([]byte("spec"))
	for i := range index.Key(3) {
		body, k := j.Body([]byte("body")), index.FirstKey(4, 2)+i
		p := j.Put(q, k, &index.Ref{Pos: body.Pos, Len: body.Len, Size: 2 * body.Len, Time: 7}, []seglog.Extent{body})
		j.Mark(q, p, k, index.Mark{NotBefore: 1})
		if i == 1 {
			j.Remove(q, p, k, p.Ref(k))
		}
		j.Lease(q, k)
	}
	j.Count(q, state.Enqueued, 3)
	j.Set("kept", []byte("value"))
	j.Set("gone", nil)
	j.Unset("gone")
	j.Drop(j.Create(nil))
	return j.State, j.Cut()
}

func FuzzRecords(f *testing.F) {
	_, entry := sample()
	f.Add(entry)
	f.Add(entry[:len(entry)/2])
	f.Fuzz(func(t *testing.T, entry []byte) {
		state.NewSalvage(statetest.Store{}).ApplyDamaged(entry)
		s, store := state.New(), statetest.Store{}
		if s.Apply(entry) != nil {
			return
		}
		store.Save(s)
		restored, err := state.Restore(store)
		if err != nil {
			t.Fatalf("its checkpoint cannot be read: %v", err)
		}
		for id, q := range s.Queues {
			if restored.Queues[id].Length != q.Length {
				t.Fatalf("queue %d has %d messages, and its checkpoint %d", id, q.Length, restored.Queues[id].Length)
			}
		}
	})
}

// FuzzCheckpointValues replaces one value of a checkpoint.
func FuzzCheckpointValues(f *testing.F) {
	s, _ := sample()
	whole := statetest.Store{}
	whole.Save(s)
	keys := slices.Sorted(maps.Keys(whole))
	for i, key := range keys {
		f.Add(uint(i), whole[key])
		f.Add(uint(i), whole[key][:len(whole[key])/2])
	}
	f.Fuzz(func(t *testing.T, which uint, value []byte) {
		store := maps.Clone(whole)
		store[keys[which%uint(len(keys))]] = value
		_ = state.Survivors(store, map[uint32]bool{1: true}, func(seglog.Extent) {})
		restored, err := state.Restore(store)
		if salvaged := state.NewSalvage(store); err == nil && salvaged.Queues[1].Length != restored.Queues[1].Length {
			t.Fatalf("%d messages are restored, but %d salvaged", restored.Queues[1].Length, salvaged.Queues[1].Length)
		}
	})
}
