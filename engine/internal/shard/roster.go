package shard

import (
	"bytes"
	"context"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
)

// EditRoster replaces the list of the cluster's members by what edit makes of it, and returns once the result
// is committed. The shard must lead. edit runs on the replica's goroutine, perhaps after a failure is returned.
func (s *Shard) EditRoster(ctx context.Context, edit func(roster []byte) []byte) error {
	return s.do(ctx, func(l *dispatch.Leader) {
		if next := edit(l.Roster()); !bytes.Equal(next, l.Roster()) {
			l.SetRoster(next)
		}
	})
}

// Vacate says that the process on a seat has surely ended. It matters only while the shard leads, and never blocks.
func (s *Shard) Vacate(seat string) {
	if t := s.currentTerm(); t != nil {
		t.post(func(l *dispatch.Leader) { l.Vacate(seat) })
	}
}
