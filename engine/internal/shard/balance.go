package shard

import (
	"cmp"
	"context"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// These are for whoever balances the cluster. Each needs the shard to lead, and returns once it is committed.

// SetShards tells the home shard of the others, which then get its new queues.
func (s *Shard) SetShards(ctx context.Context, loads []dispatch.ShardLoad) error {
	return s.do(ctx, func(l *dispatch.Leader) { l.SetShards(loads) })
}

// Move asks the home shard to start moving a queue. Until it has moved, its old shard lists it as leaving.
func (s *Shard) Move(ctx context.Context, queue message.Address, to link.ShardID) error {
	refusal, err := ask(ctx, s, func(l *dispatch.Leader) error { return l.Move(queue, to) })
	if err != nil {
		return err
	}
	return refusal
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
