package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/shard"
)

// stepPatience is how long a step may wait, as promote does for a whole copy, before the plan is made afresh.
const stepPatience = 2 * time.Second

var errStalePlan = errors.New("the roster has changed meanwhile")

// keepReplicas moves the replicas toward what the roster asks for, whenever this node leads.
func (n *Node) keepReplicas(ctx context.Context) {
	var term uint64 // in which the roster was read from the log
	for {
		news, wait := n.survey.changed.next(), pulse
		obstacle := ""
		s := n.home.Load()
		switch status := n.home.status(); {
		case s == nil || !status.Leading:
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
		if n.obstacle.Swap(obstacle) != obstacle && obstacle != "" {
			n.config.Log.Warn("replicas cannot move yet", "reason", obstacle)
		}
		if !pause(ctx, news, wait) {
			return
		}
	}
}

// advance takes one step, if one is due. An error is one that time alone may not mend.
func (n *Node) advance(ctx context.Context, s *shard.Shard, status replica.Status) (moved bool, err error) {
	p := n.survey.look()
	plan := situation{p.roster, status.Members, status.ID, p.absence, n.config.ReplaceAfter}
	next := plan.next()
	if next.action == rest {
		if waiting := p.where(func(m member) bool { return m.Draining && m.Replica != 0 }); len(waiting) > 0 {
			return false, fmt.Errorf("%s keeps its replica until the members that stay are up and have the data", waiting[0].Name)
		}
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	news, err := n.take(ctx, s, next, p.Version)
	switch {
	case err == nil:
		n.config.Log.Info(news, "node", next.member.Name)
		return true, nil
	case ctx.Err() != nil, errors.Is(err, errStalePlan), errors.Is(err, replica.ErrNotLeader), errors.Is(err, replica.ErrStopped):
		return false, nil
	}
	return false, fmt.Errorf("%s: %w", next.member.Name, err)
}

// take carries out a step that was planned from a version of the roster, and returns a line for the log.
func (n *Node) take(ctx context.Context, s *shard.Shard, next step, version uint64) (news string, err error) {
	m := next.member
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
		return "chose a node for a new replica", edit(func(r *roster) { r.assign(m.ID) })
	case enlist:
		return "copying the data to a new replica", s.AddLearner(ctx, m.asReplica())
	case promote:
		return "a new replica has caught up and votes", s.Promote(ctx, m.Replica)
	case handOver:
		return "handed the leadership over", s.TransferLeadership(ctx, m.Replica)
	case dismiss:
		return "a replica is no longer needed", s.Remove(ctx, m.Replica)
	default:
		return "a node holds no replica any more", edit(func(r *roster) { r.find(m.ID).Replica = 0 })
	}
}
