package cluster

import (
	"context"
	"sync/atomic"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/shard"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/policy"
)

// slot is a node's place for a replica of one shard. An empty one acts like a replica that does not lead.
type slot struct {
	atomic.Pointer[shard.Shard]
	shard    link.ShardID
	obstacle atomic.Value // a string: why, as leader, it cannot move the shard's replicas
}

// shardOf is the shard whose leader an edge asks for.
func shardOf(link.Hello) link.ShardID { return link.Home }

func (s *slot) status() replica.Status {
	if held := s.Load(); held != nil {
		return held.Status()
	}
	return replica.Status{}
}

func (s *slot) setPolicies(ctx context.Context, set policy.Set) error {
	if held := s.Load(); held != nil {
		return held.SetPolicies(ctx, set)
	}
	return shard.ErrNotLeader
}

func (s *slot) editRoster(ctx context.Context, edit func([]byte) []byte) error {
	if held := s.Load(); held != nil {
		return held.EditRoster(ctx, edit)
	}
	return shard.ErrNotLeader
}

// slots has one for each shard. It is the link.Leader of the shards that this node leads.
type slots []*slot

func (s slots) Attach(ctx context.Context, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	if id := int(shardOf(hello)); id < len(s) {
		if held := s[id].Load(); held != nil {
			return held.Attach(ctx, hello, sink)
		}
	}
	return nil, shard.ErrNotLeader
}
