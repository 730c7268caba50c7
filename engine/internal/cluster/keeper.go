package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/internal/backoff"
)

const (
	// stepPatience is how long a step may wait, as promote does for a whole copy, before the plan is made afresh.
	stepPatience = 2 * time.Second
	// A leadership moves for balance only when both nodes have been as they are for this long. So it is not
	// handed back to a node that is just stopping, or to one that keeps failing.
	steadyAfter = 2 * time.Second
	// A disk that has stalled often does so again, so its node waits longer.
	steadyAfterStall = time.Minute
)

var errStalePlan = errors.New("the cluster has changed meanwhile")

// keepReplicas moves a shard's replicas toward what the roster asks for, whenever this node leads it.
func (n *Node) keepReplicas(ctx context.Context, s *slot) {
	var term uint64 // The roster was last read from the log in this term.
	var since time.Time
	for {
		news, wait := n.watcher.changed.next(), reportEvery
		obstacle := ""
		switch status := s.status(); {
		case !status.Leading:
		case status.Term != term:
			n.vacateSeats(s)
			if n.askBriefly(ctx, request{}) == nil {
				term = status.Term
				since = time.Now()
				wait = 0
			}
		default:
			n.vacateSeats(s)
			moved, err := n.advance(ctx, s, status, since)
			if moved {
				wait = 0
			} else if err != nil {
				obstacle = err.Error()
			}
		}
		old := s.obstacle.Swap(obstacle)
		if old != obstacle && obstacle != "" {
			s.log.Warn("replicas cannot move yet", "reason", obstacle)
		}
		if !backoff.Sleep(ctx, wait, news) {
			return
		}
	}
}

func (n *Node) askBriefly(ctx context.Context, q request) error {
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	return n.ask(ctx, q)
}

// vacateSeats frees at once what the clients of a dead node held.
func (n *Node) vacateSeats(s *slot) {
	p, held := n.watcher.view(), s.Load()
	for _, m := range p.Members {
		if held != nil && p.up(m.ID) == nil && p.at(p.locate(m.ID)).dead() {
			held.Vacate(m.ID)
		}
	}
}

// advance takes one step, if one is due. An error is one that time alone may not mend.
func (n *Node) advance(ctx context.Context, s *slot, status replica.Status, leadingSince time.Time) (moved bool, err error) {
	p := n.watcher.view()
	steady := func(m placement.Member) bool {
		seen := p.up(m.ID)
		return seen != nil && seen.Ready && time.Since(seen.troubled) >= steadyAfterStall &&
			min(time.Since(seen.since), time.Since(leadingSince)) >= steadyAfter
	}
	next := placement.Situation{Roster: p.Roster, Shard: s.shard, Group: status.Members, Leader: status.ID, Absence: p.absence, Steady: steady}.Next()
	if next.Action == placement.Wait {
		if waiting := p.Holders(s.shard, func(h placement.Holder) bool { return h.Draining && placement.Holds(h) }); len(waiting) > 0 {
			return false, fmt.Errorf("%s keeps its replica until the members that stay are up and have the data", waiting[0].Name)
		}
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	news, err := n.take(ctx, s, next, planBasis{Version: p.Version, Term: status.Term})
	switch {
	case err == nil:
		s.log.Info(news, "node", next.Holder.Name)
		return true, nil
	case ctx.Err() != nil, errors.Is(err, errStalePlan), errors.Is(err, replica.ErrNotLeader), errors.Is(err, replica.ErrStopped):
		return false, nil
	}
	return false, fmt.Errorf("%s: %w", next.Holder.Name, err)
}

// take carries out a step, and returns a line for the log.
func (n *Node) take(ctx context.Context, s *slot, next placement.Step, why planBasis) (news string, err error) {
	h, held := next.Holder, s.Load()
	if held == nil {
		return "", replica.ErrStopped
	}
	switch next.Action {
	case placement.AddLearner:
		return "copying the data to a new replica", held.AddLearner(ctx, h.AsReplica())
	case placement.Promote:
		return "a new replica has caught up and votes", held.Promote(ctx, h.Replica)
	case placement.HandOver:
		return "handed the leadership over", held.TransferLeadership(ctx, h.Replica)
	case placement.Remove:
		return "a replica is no longer needed", held.Remove(ctx, h.Replica)
	}
	if n.ask(ctx, request{Release: &releasing{s.shard, h.ID, why}}) != nil {
		return "", errStalePlan
	}
	return "a node's replica has gone", nil
}
