package replica

import (
	"context"
	"sync"
)

// loop lets other goroutines reach the one that runs the replica, and keeps track of the background work.
type loop struct {
	calls chan func() error
	// alive ends when Run's loop has, and stops all that runs in the background.
	alive      context.Context
	end        context.CancelFunc
	background sync.WaitGroup
}

func newLoop() *loop {
	l := &loop{calls: make(chan func() error)}
	l.alive, l.end = context.WithCancel(context.Background())
	return l
}

// post has Run's goroutine take up call, whose error ends the replica.
func (l *loop) post(ctx context.Context, call func() error) error {
	select {
	case l.calls <- call:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-l.alive.Done():
		return ErrStopped
	}
}

// do runs a function on Run's goroutine and waits for it.
func (l *loop) do(ctx context.Context, f func()) error {
	done := make(chan struct{})
	err := l.post(ctx, func() error {
		defer close(done)
		f()
		return nil
	})
	if err == nil {
		<-done
	}
	return err
}
