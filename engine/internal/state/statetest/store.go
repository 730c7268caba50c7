// Package statetest keeps checkpoints in memory, for tests.
package statetest

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/state"
)

// Store is a checkpoint. It is a replica.View.
type Store map[string][]byte

// Save writes a checkpoint of the state, and returns its live bytes by segment.
func (s Store) Save(from *state.State) map[uint32]int64 {
	c := from.Checkpoint()
	s.Write(c)
	from.Checkpointed()
	return c.Live
}

// Write applies a checkpoint's changes.
func (s Store) Write(c replica.Checkpoint) {
	for _, change := range c.Changes {
		s[string(change.Key)] = change.Value
		if change.Value == nil {
			delete(s, string(change.Key))
		}
	}
}

// Get implements replica.View.
func (s Store) Get(key []byte) []byte { return bytes.Clone(s[string(key)]) }

// Scan implements replica.View.
func (s Store) Scan(prefix []byte, visit func(key, value []byte) error) error {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if strings.HasPrefix(key, string(prefix)) {
			if err := visit([]byte(key), s[key]); err != nil {
				return err
			}
		}
	}
	return nil
}

// String describes what a checkpoint means, leaving out what replicas need not agree on.
func (s Store) String() string {
	restored, err := state.Restore(s)
	if err != nil {
		panic(err)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%d %q\n", restored.LastQueue, restored.Catalog)
	for _, id := range slices.Sorted(maps.Keys(restored.Queues)) {
		q := restored.Queues[id]
		fmt.Fprintf(&text, "queue %d %q %d %d %v %v\n", id, q.Spec, q.Length, q.Bytes(), q.Counters, q.Chunks)
		for _, lane := range q.Lanes {
			for _, p := range lane.Pages {
				fmt.Fprintf(&text, "  page %x %x %v tail %x lease %x\n", p.Base, p.Live, p.Marks, lane.Tail, lane.Lease)
			}
		}
	}
	return text.String()
}
