package shard

import (
	"context"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
)

// Transact gives work the leader's records, and returns once what it did is committed. The shard must lead.
// work runs on the replica's goroutine, perhaps after a failure is returned.
func (s *Shard) Transact(ctx context.Context, work func(*dispatch.Leader)) error {
	return s.do(ctx, work)
}
