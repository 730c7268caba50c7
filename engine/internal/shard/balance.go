package shard

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/backoff"
)

// joinPatience is how long a move waits for a topic's consumers to reach its new shard.
const joinPatience = 2 * time.Second

// These are for whoever balances the cluster. Each needs the shard to lead, and returns once it is committed.

// SetShards tells the home shard of the others, which then get its new queues.
func (s *Shard) SetShards(ctx context.Context, loads []dispatch.ShardLoad) error {
	return s.do(ctx, func(l *dispatch.Leader) { l.SetShards(loads) })
}

// Move asks the home shard to start moving a queue or a topic. Until it has moved, its old shard lists it as leaving.
func (s *Shard) Move(ctx context.Context, address message.Address, to link.ShardID) error {
	joining, cancel := context.WithTimeout(ctx, joinPatience)
	defer cancel()
	for pauses := (backoff.Backoff{First: time.Millisecond, Max: 50 * time.Millisecond}); ; {
		refusal, err := ask(ctx, s, func(l *dispatch.Leader) error { return l.Move(address, to) })
		if !errors.Is(refusal, dispatch.ErrJoining) || !pauses.Wait(joining) {
			return cmp.Or(err, refusal)
		}
	}
}

// Queues lists the shard's own queues, oldest first.
func (s *Shard) Queues(ctx context.Context) ([]dispatch.QueueLoad, error) {
	var loads []dispatch.QueueLoad
	var first *dispatch.Leader
	var next dispatch.Walk
	for finished := false; !finished; {
		var err error
		finished, err = ask(ctx, s, func(l *dispatch.Leader) bool {
			if l != first {
				loads = nil
				first, next = l, l.Queues(&loads)
			}
			return next()
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(loads, func(a, b dispatch.QueueLoad) int { return cmp.Compare(a.Number, b.Number) })
	return loads, nil
}

func ask[T any](ctx context.Context, s *Shard, question func(*dispatch.Leader) T) (answer T, err error) {
	answers := make(chan T, 1) // The leader may still get to it after a failure.
	err = s.do(ctx, func(l *dispatch.Leader) { answers <- question(l) })
	if err == nil {
		answer = <-answers
	}
	return answer, err
}
