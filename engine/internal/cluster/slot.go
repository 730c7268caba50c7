package cluster

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/shard"
	"github.com/sluicemq/sluice/engine/link"
)

// slot is a node's place for a replica of one shard. An empty one acts like a replica that does not lead.
type slot struct {
	atomic.Pointer[shard.Shard]
	shard link.ShardID
	log   *slog.Logger

	// These are set only while the replica leads.
	obstacle   atomic.Value // It holds a string that says why the shard's replicas cannot move.
	queueCount atomic.Pointer[queueCount]
}

func (s *slot) status() replica.Status {
	if held := s.Load(); held != nil {
		return held.Status()
	}
	return replica.Status{}
}

// slots has one for each shard. It is the link.Leader of the shards that this node leads.
type slots struct{ list atomic.Pointer[[]*slot] }

func (s *slots) all() []*slot {
	if list := s.list.Load(); list != nil {
		return *list
	}
	return nil
}

// add makes the slot of the next shard. Calls do not overlap.
func (s *slots) add(log *slog.Logger) *slot {
	next := &slot{shard: link.ShardID(len(s.all())), log: log}
	if next.shard != link.Home {
		next.log = log.With("shard", next.shard)
	}
	list := append(slices.Clone(s.all()), next)
	s.list.Store(&list)
	return next
}

func (s *slots) held(id link.ShardID) (*shard.Shard, error) {
	if all := s.all(); int(id) < len(all) {
		if held := all[id].Load(); held != nil {
			return held, nil
		}
	}
	return nil, shard.ErrNotLeader
}

func (s *slots) Attach(ctx context.Context, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	held, err := s.held(hello.Shard)
	if err != nil {
		return nil, err
	}
	return held.Attach(ctx, hello, sink)
}

// transient reports whether a shard failed only because it does not lead, or the caller gave up.
func transient(err error) bool {
	return errors.Is(err, shard.ErrNotLeader) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}
