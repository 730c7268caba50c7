package cluster

import (
	"sync"
)

// notifier wakes all who wait for the next change to something. They take next before they look at it.
type notifier struct {
	mu    sync.Mutex
	fired chan struct{}
}

func (b *notifier) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.fired == nil {
		b.fired = make(chan struct{})
	}
	return b.fired
}

func (b *notifier) notify() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.fired != nil {
		close(b.fired)
		b.fired = nil
	}
}
