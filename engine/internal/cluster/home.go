package cluster

import (
	"context"
	"sync/atomic"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/shard"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/policy"
)

// home is a node's place for a replica of the home shard. An empty one acts like a replica that does not lead.
type home struct{ atomic.Pointer[shard.Shard] }

func (h *home) status() replica.Status {
	if s := h.Load(); s != nil {
		return s.Status()
	}
	return replica.Status{}
}

// Attach implements link.Leader.
func (h *home) Attach(ctx context.Context, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	if s := h.Load(); s != nil {
		return s.Attach(ctx, hello, sink)
	}
	return nil, shard.ErrNotLeader
}

func (h *home) setPolicies(ctx context.Context, set policy.Set) error {
	if s := h.Load(); s != nil {
		return s.SetPolicies(ctx, set)
	}
	return shard.ErrNotLeader
}

func (h *home) editRoster(ctx context.Context, edit func([]byte) []byte) error {
	if s := h.Load(); s != nil {
		return s.EditRoster(ctx, edit)
	}
	return shard.ErrNotLeader
}
