package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/internal/rebalance"
	"github.com/sluicemq/sluice/engine/internal/shard"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/backoff"
)

const (
	// A queue that has moved stays for restFor.
	restFor = 10 * time.Minute
	// planEvery leaves time for the last moves to show in the reports.
	planEvery = time.Second
)

// balancer is what home's leader remembers of its balancing.
type balancer struct {
	openShards atomic.Int32 // Home has been told of so many shards.
	planned    atomic.Value // It holds a []rebalance.Move.

	mu        sync.Mutex
	moved     map[string]time.Time // It says when each queue last moved.
	following []rebalance.Move     // of topics, which wait for the moves of their queues to end
	putOff    time.Time            // when the last of those was added
}

// balance keeps the layout up to date, and home informed of the shards, whenever this node leads home.
func (n *Node) balance(ctx context.Context) {
	for {
		news, told := n.watcher.changed.next(), 0
		if home, err := n.slots.held(link.Home); err == nil && home.Status().Leading {
			p := n.watcher.view()
			if p.wouldChange(n.config.ReplaceAfter) {
				n.editRoster(ctx, func(*placement.Roster) error { return nil })
			}
			if loads := p.loads(); len(loads) > 0 {
				if err := home.SetShards(ctx, loads); err == nil {
					told = len(loads)
				}
			}
		}
		old := n.balancer.openShards.Swap(int32(told))
		if old != int32(told) {
			n.watcher.changed.notify()
		}
		if !backoff.Sleep(ctx, reportEvery, news) {
			return
		}
	}
}

// balanceQueues moves queues between shards, whenever this node leads home.
func (n *Node) balanceQueues(ctx context.Context) {
	for t := (rebalance.Trigger{}); backoff.Sleep(ctx, planEvery, nil); {
		home, err := n.slots.held(link.Home)
		p := n.watcher.view()
		if news := t.Hurry(p.Rebalancing); news {
			n.balancer.forget(0)
		}
		var plan []rebalance.Move
		var start bool
		switch {
		case err != nil || !home.Status().Leading:
			t.Reset()
			n.balancer.takeFollowing()
		case p.queuesMoving():
		case n.balancer.mayFollow():
			plan, start = n.balancer.takeFollowing(), true
		case t.WantsPlan(time.Now()):
			plan, err = n.planMoves(ctx, p)
			if err != nil {
				break
			}
			start = t.Planned(time.Now(), len(plan))
			if len(plan) == 0 {
				n.endRebalance(ctx, p)
			}
		}
		n.balancer.planned.Store(plan)
		for i := 0; start && i < len(plan); i++ {
			if err := n.startMove(ctx, home, plan[i]); err != nil && !transient(err) {
				n.config.Log.Warn("a destination cannot move", "reason", err)
			}
		}
	}
}

func (n *Node) endRebalance(ctx context.Context, p view) {
	if p.Rebalancing && len(p.replicaMoves()) == 0 && !p.wouldChange(n.config.ReplaceAfter) {
		n.editRoster(ctx, func(r *placement.Roster) error {
			r.Rebalancing = false
			return nil
		})
	}
}

func (p view) queuesMoving() bool {
	for shard := range p.ShardIDs() {
		if leader := p.leader(shard); leader != nil && len(leader.Shards[shard].Moving) > 0 {
			return true
		}
	}
	return false
}

func (n *Node) planMoves(ctx context.Context, p view) ([]rebalance.Move, error) {
	var open []link.ShardID
	for _, load := range p.loads() {
		if !load.Shunned {
			open = append(open, load.ID)
		}
	}
	if len(open) == 0 || !p.Rebalancing && p.looksEven(open) {
		return nil, nil
	}
	queues, err := n.Queues(ctx)
	if err != nil {
		return nil, err
	}
	for _, q := range queues {
		if q.Moving() {
			return nil, errStalePlan
		}
	}
	moved := n.balancer.forget(restFor)
	return rebalance.Plan(queues, open, func(queue string) bool { return moved[queue].IsZero() }), nil
}

// looksEven reports from the totals alone that no queue needs to move.
func (p view) looksEven(open []link.ShardID) bool {
	for shard := range p.ShardIDs() {
		if from := p.leader(shard); from != nil && slices.ContainsFunc(open, func(to link.ShardID) bool {
			weight := from.Shards[shard].Weight
			return shard == link.Home && weight > 0 || rebalance.Uneven(weight, p.leader(to).Shards[to].Weight)
		}) {
			return false
		}
	}
	return true
}

// startMove puts off the topics of a set that has queues too, since a virtual topic follows its queues.
func (n *Node) startMove(ctx context.Context, home *shard.Shard, move rebalance.Move) (err error) {
	isQueue := func(name string) bool { return !admin.PlacedAddress(name).IsTopic() }
	for _, name := range move.Queues {
		follows := !isQueue(name) && slices.ContainsFunc(move.Queues, isQueue)
		if !follows {
			err = errors.Join(err, home.Move(ctx, admin.PlacedAddress(name), move.To))
		}
		n.balancer.mu.Lock()
		n.balancer.moved[name] = time.Now()
		if follows {
			n.balancer.putOff = time.Now()
			n.balancer.following = append(n.balancer.following, rebalance.Move{Queues: []string{name}, From: move.From, To: move.To})
		}
		n.balancer.mu.Unlock()
	}
	return err
}

// mayFollow reports whether moves were put off, and so long ago that the reports show those that they wait for.
func (b *balancer) mayFollow() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.following) > 0 && time.Since(b.putOff) >= planEvery
}

// takeFollowing returns the moves that were put off.
func (b *balancer) takeFollowing() (moves []rebalance.Move) {
	b.mu.Lock()
	defer b.mu.Unlock()
	moves, b.following = b.following, nil
	return moves
}

// forget lets the queues that moved at least so long ago move again, and returns the others.
func (b *balancer) forget(age time.Duration) map[string]time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.moved, func(_ string, at time.Time) bool { return time.Since(at) >= age })
	return maps.Clone(b.moved)
}
