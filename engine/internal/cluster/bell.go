package cluster

import (
	"context"
	"sync"
	"time"
)

// bell wakes all who wait for the next change to something. They take next before they look at it.
type bell struct {
	mu   sync.Mutex
	rung chan struct{}
}

func (b *bell) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung == nil {
		b.rung = make(chan struct{})
	}
	return b.rung
}

func (b *bell) ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung != nil {
		close(b.rung)
		b.rung = nil
	}
}

// pause waits for news, but no longer than limit, and reports whether ctx is still alive.
func pause(ctx context.Context, news <-chan struct{}, limit time.Duration) bool {
	select {
	case <-news:
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
