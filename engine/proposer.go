package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
)

const proposeAgainAfter = 10 * time.Millisecond

// proposer brings a section of this process's settings to the leader, trying until it is committed or refused.
type proposer[T any] struct {
	section  string
	log      *slog.Logger
	pending  atomic.Pointer[T]
	accepted atomic.Bool // some value of this process's has been committed
	changed  chan struct{}
}

func newProposer[T any](section string, first *T, log *slog.Logger) *proposer[T] {
	p := &proposer[T]{section: section, log: log, changed: make(chan struct{}, 1)}
	if first != nil {
		p.propose(*first)
	}
	return p
}

func (p *proposer[T]) propose(value T) {
	p.pending.Store(&value)
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *proposer[T]) ready() error {
	if p.pending.Load() != nil && !p.accepted.Load() {
		return fmt.Errorf("the configured %s are not in force yet", p.section)
	}
	return nil
}

func (p *proposer[T]) run(ctx context.Context, commit func(context.Context, T) error) error {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-p.changed:
		case <-retry:
		}
		value := p.pending.Load()
		if value == nil {
			continue
		}
		switch err := commit(ctx, *value); {
		case errors.Is(err, admin.ErrUnavailable):
			retry = time.After(proposeAgainAfter)
		case err != nil:
			p.log.Error("the configured "+p.section+" are refused", "reason", err)
		default:
			p.accepted.Store(true)
			p.pending.CompareAndSwap(value, nil)
		}
	}
}
