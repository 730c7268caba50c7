package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/policy"
)

const proposeAgainAfter = 10 * time.Millisecond

// policyProposer brings this process's policies to the leader, trying until they are committed.
type policyProposer struct {
	pending  atomic.Pointer[policy.Set]
	accepted atomic.Bool // some set of this process's has been committed
	changed  chan struct{}
}

type policyHolder interface {
	SetPolicies(context.Context, policy.Set) error
}

func (p *policyProposer) propose(set policy.Set) {
	p.pending.Store(&set)
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *policyProposer) ready() error {
	if p.pending.Load() != nil && !p.accepted.Load() {
		return errors.New("the configured policies are not in force yet")
	}
	return nil
}

func (p *policyProposer) run(ctx context.Context, leader policyHolder) {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.changed:
		case <-retry:
		}
		if set := p.pending.Load(); set == nil {
			continue
		} else if leader.SetPolicies(ctx, *set) != nil {
			retry = time.After(proposeAgainAfter)
		} else {
			p.accepted.Store(true)
			p.pending.CompareAndSwap(set, nil)
		}
	}
}
