// Package backoff paces the attempts of a retry loop.
package backoff

import (
	"context"
	"time"
)

// Backoff gives pauses that begin at First and double up to Max. It is for one goroutine.
type Backoff struct {
	First, Max time.Duration

	last time.Duration
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(b.First, 2*b.last), b.Max)
	return b.last
}

// Reset makes the next pause the first again. Call it after an attempt that worked.
func (b *Backoff) Reset() { b.last = 0 }

// Wait sleeps for the next pause. It returns false, at once, when ctx ends.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next(), nil) }

// Sleep returns after the pause, or as soon as it can receive from wake, which may be nil. It returns false, at once,
// when ctx ends.
func Sleep(ctx context.Context, pause time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(pause):
	}
	return ctx.Err() == nil
}
