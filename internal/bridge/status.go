package bridge

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/backoff"
)

// status is how the moving of one item stands. Its lane writes it, and the bridge reads it.
type status struct {
	log *slog.Logger

	mu sync.Mutex
	standing
	logged string
}

type standing struct {
	moved int64
	// left counts what the lane has seen and leaves at the source.
	left int64
	// idleSince is zero unless the lane is attached and has nothing to do.
	idleSince time.Time
	// trouble says why the lane cannot go on, or why it leaves something.
	trouble error
	// ended is set once the source no longer has the item.
	ended bool
}

func (s *status) read() standing {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.standing
}

func (s *status) update(change func(*standing)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.standing)
}

// complain logs a trouble unless it is the same as the last, or an outage.
func (s *status) complain(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trouble = err
	if !isOutage(err) && err.Error() != s.logged {
		s.logged = err.Error()
		s.log.Warn("held up", "error", err)
	}
}

func newPause() backoff.Backoff {
	return backoff.Backoff{First: 50 * time.Millisecond, Max: 3 * time.Second}
}

// persist runs sessions until ctx ends or one returns nil.
func (s *status) persist(ctx context.Context, session func(context.Context) error) {
	for pause := newPause(); ; {
		before := s.read().moved
		err := session(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		s.update(func(now *standing) { now.idleSince = time.Time{} })
		s.complain(err)
		if s.read().moved > before {
			pause.Reset()
		}
		pause.Wait(ctx)
	}
}
