package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/engine/internal/replica"
)

// stepPatience is how long a step may wait, as promote does for a whole copy, before the plan is made afresh.
const stepPatience = 2 * time.Second

var errStalePlan = errors.New("the roster has changed meanwhile")

// keepReplicas moves a shard's replicas toward what the roster asks for, whenever this node leads it.
func (n *Node) keepReplicas(ctx context.Context, s *slot) {
	var term uint64 // in which the roster was read from the log
	for {
		news, wait := n.survey.changed.next(), pulse
		obstacle := ""
		n.vacateSeats(s)
		switch status := s.status(); {
		case !status.Leading:
		case status.Term != term:
			if n.editRoster(ctx, func(*roster) error { return nil }).Failure == "" {
				term, wait = status.Term, 0
			}
		default:
			moved, err := n.advance(ctx, s, status)
			if moved {
				wait = 0
			} else if err != nil {
				obstacle = err.Error()
			}
		}
		if s.obstacle.Swap(obstacle) != obstacle && obstacle != "" {
			n.config.Log.Warn("replicas cannot move yet", "reason", obstacle)
		}
		if !pause(ctx, news, wait) {
			return
		}
	}
}

// vacateSeats frees at once what the clients of a dead node held.
func (n *Node) vacateSeats(s *slot) {
	p, held := n.survey.look(), s.Load()
	for _, m := range p.Members {
		if held != nil && p.up(m.ID) == nil && p.at(p.locate(m.ID)).dead() {
			held.Vacate(m.ID)
		}
	}
}

// advance takes one step, if one is due. An error is one that time alone may not mend.
func (n *Node) advance(ctx context.Context, s *slot, status replica.Status) (moved bool, err error) {
	p := n.survey.look()
	plan := situation{p.roster, s.shard, status.Members, status.ID, p.absence, n.config.ReplaceAfter}
	next := plan.next()
	if next.action == rest {
		if waiting := p.holders(s.shard, func(h holder) bool { return h.Draining && holds(h) }); len(waiting) > 0 {
			return false, fmt.Errorf("%s keeps its replica until the members that stay are up and have the data", waiting[0].Name)
		}
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	news, err := n.take(ctx, s, next, p.Version)
	switch {
	case err == nil:
		n.config.Log.Info(news, "node", next.holder.Name)
		return true, nil
	case ctx.Err() != nil, errors.Is(err, errStalePlan), errors.Is(err, replica.ErrNotLeader), errors.Is(err, replica.ErrStopped):
		return false, nil
	}
	return false, fmt.Errorf("%s: %w", next.holder.Name, err)
}

// take carries out a step that was planned from a version of the roster, and returns a line for the log.
func (n *Node) take(ctx context.Context, s *slot, next step, version uint64) (news string, err error) {
	m, held := next.holder, s.Load()
	if held == nil {
		return "", replica.ErrStopped
	}
	// Not through ask: the plan of a leader that has been deposed must not reach its successor.
	edit := func(change func(*roster)) error {
		a := n.editRoster(ctx, func(r *roster) error {
			if r.Version != version {
				return errStalePlan
			}
			change(r)
			return nil
		})
		if a.Failure != "" || a.Refusal != "" {
			return errStalePlan
		}
		return nil
	}
	switch next.action {
	case assign:
		return "chose a node for a new replica", edit(func(r *roster) { r.assign(s.shard, m.ID) })
	case enlist:
		return "copying the data to a new replica", held.AddLearner(ctx, m.asReplica())
	case promote:
		return "a new replica has caught up and votes", held.Promote(ctx, m.Replica)
	case handOver:
		return "handed the leadership over", held.TransferLeadership(ctx, m.Replica)
	case dismiss:
		return "a replica is no longer needed", held.Remove(ctx, m.Replica)
	default:
		return "a node holds no replica any more", edit(func(r *roster) { delete(r.Shards[s.shard].Holders, m.ID) })
	}
}
