package cluster

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/rebalance"
	"github.com/sluicemq/sluice/engine/internal/shard"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/backoff"
)

const (
	// Counting holds up its shard for a time that grows with the queues, so it is rarer where they are many.
	countEvery    = 500 * time.Millisecond
	countPerQueue = 100 * time.Microsecond
	// rateMemory is the time over which a queue's rate is averaged.
	rateMemory = 10 * time.Second

	mostListed = 20_000 // A shard lists at most so many queues, the heaviest first.
	mostShown  = 50     // A report shows at most so many moves.
)

// queueCount is a leader's count of its shard's queues.
type queueCount struct {
	taken time.Time
	flows map[message.Address]flow
	queueTotals
}

type flow struct {
	enqueued int64
	rate     float64
}

// queueTotals is the part of a queueCount that is reported.
type queueTotals struct {
	Queues, Topics    int
	Messages, Backlog int64
	Weight            float64
	Moving            []admin.Queue
}

// countQueues counts a shard's queues regularly, whenever this node leads it.
func (s *slot) countQueues(ctx context.Context, changed *notifier) {
	for ctx.Err() == nil {
		news := changed.next()
		if loads, err := s.loads(ctx); err != nil {
			s.queueCount.Store(nil)
			backoff.Sleep(ctx, reportEvery, news)
		} else {
			s.queueCount.Store(s.count(loads))
			backoff.Sleep(ctx, countEvery+time.Duration(len(loads))*countPerQueue, nil)
		}
	}
}

func (s *slot) loads(ctx context.Context) ([]dispatch.QueueLoad, error) {
	if held := s.Load(); held != nil {
		return held.Queues(ctx)
	}
	return nil, shard.ErrNotLeader
}

func (s *slot) count(loads []dispatch.QueueLoad) *queueCount {
	last, next := cmp.Or(s.queueCount.Load(), &queueCount{}), &queueCount{taken: time.Now(), flows: make(map[message.Address]flow, len(loads))}
	elapsed := next.taken.Sub(last.taken).Seconds()
	for _, load := range loads {
		f := flow{enqueued: load.Enqueued}
		// A queue that has just moved in inherits a count that did not come in this interval.
		if old, known := last.flows[load.Address]; known && !load.Arriving && !load.Leaving {
			now := float64(max(f.enqueued-old.enqueued, 0)) / elapsed
			f.rate = now + (old.rate-now)*math.Exp(-elapsed/rateMemory.Seconds())
		}
		if !load.Arriving {
			next.flows[load.Address] = f
		}
		q := s.describe(load, f.rate)
		if load.Address.IsTopic() {
			next.Topics++
		} else {
			next.Queues++
		}
		next.Messages += q.Messages
		next.Backlog += q.Bytes
		next.Weight += rebalance.Weigh(q)
		if q.Moving() && len(next.Moving) < mostShown {
			next.Moving = append(next.Moving, q)
		}
	}
	return next
}

func (s *slot) describe(load dispatch.QueueLoad, rate float64) admin.Queue {
	q := admin.Queue{
		Name: admin.PlacedName(load.Address), Shard: int(s.shard), Messages: load.Messages, Bytes: load.Bytes, Rate: math.Round(rate),
		Together: load.Together, Pinned: load.Pinned, Arriving: load.Arriving,
	}
	if load.Leaving {
		q.LeavingFor = int(load.To)
	}
	return q
}

func (s *slot) listQueues(ctx context.Context) (queues []admin.Queue, err error) {
	loads, err := s.loads(ctx)
	last := cmp.Or(s.queueCount.Load(), &queueCount{})
	for _, load := range loads {
		queues = append(queues, s.describe(load, last.flows[load.Address].rate))
	}
	slices.SortStableFunc(queues, func(a, b admin.Queue) int { return cmp.Compare(rebalance.Weigh(b), rebalance.Weigh(a)) })
	return queues[:min(len(queues), mostListed)], err
}

// Queues implements admin.Cluster. It leaves out the shards that have no leader.
func (c *Client) Queues(ctx context.Context) ([]admin.Queue, error) {
	p, queues := c.watcher.view(), []admin.Queue{}
	if p.leader(link.Home) == nil {
		return nil, fmt.Errorf("%w: %w", admin.ErrUnavailable, p.whyLeaderless(link.Home))
	}
	for shard := range p.ShardIDs() {
		if p.leader(shard) != nil || p.hasMajority(shard) {
			a, err := c.exchange(ctx, request{Shard: shard, Queues: true})
			if err != nil {
				return nil, err
			}
			queues = append(queues, a.Queues...)
		}
	}
	return queues, nil
}

// Move implements admin.Cluster.
func (c *Client) Move(ctx context.Context, queue string, to int) error {
	queues, err := c.Queues(ctx)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(queues, func(q admin.Queue) bool { return q.Name == queue })
	move, p := rebalance.Move{Queues: []string{queue}, To: link.ShardID(to)}, c.watcher.view()
	switch {
	case to <= int(link.Home) || to >= len(p.Shards):
		return fmt.Errorf("shard %d takes no queues: pick one above 0 from `sluice cluster status`", to)
	case p.leader(move.To) == nil:
		return fmt.Errorf("%w: shard %d: %w", admin.ErrUnavailable, to, p.whyLeaderless(move.To))
	case at >= 0:
		set, pinned := rebalance.SetOf(queues[at], queues, to)
		if pinned && queues[at].Shard != to {
			return fmt.Errorf("%q cannot move: it, or one that is kept with it, is paused, is fed by a topic on another shard, or has message groups, "+
				"a browser, an exclusive consumer, a limit that blocks or rejects, or a subscriber that is behind", queue)
		}
		move.Queues, move.From = set, link.ShardID(queues[at].Shard)
	}
	return c.ask(ctx, request{Move: &move})
}

// Rebalance implements admin.Cluster.
func (c *Client) Rebalance(ctx context.Context) error { return c.ask(ctx, request{Rebalance: true}) }
