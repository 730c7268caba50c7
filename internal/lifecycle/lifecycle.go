// Package lifecycle runs the parts of a process together and stops them in order.
package lifecycle

import (
	"context"
	"errors"
	"fmt"
)

// Part is something that works until it is told to stop.
type Part struct {
	Name string
	// Run returns once its context has ended and it has finished its work, or when it cannot go on.
	Run func(context.Context) error
	// Ready, if not nil, says why the part cannot do its job now.
	Ready func() error
}

// Parts lists each part after those that it needs.
type Parts []Part

// Run runs the parts until ctx ends or one of them does. It then stops them one at a time from the last, so
// that each can finish its work through those before it, and returns their failures.
func (parts Parts) Run(ctx context.Context) error {
	anyEnded := make(chan struct{}, len(parts))
	stops := make([]func() error, len(parts))
	for i, part := range parts {
		own, cancel := context.WithCancel(context.WithoutCancel(ctx))
		result := make(chan error, 1)
		go func() {
			result <- part.run(own)
			anyEnded <- struct{}{}
		}()
		stops[len(parts)-1-i] = func() error { cancel(); return <-result }
	}
	select {
	case <-ctx.Done():
	case <-anyEnded:
	}
	var failures error
	for _, stop := range stops {
		failures = errors.Join(failures, stop())
	}
	return failures
}

func (p Part) run(ctx context.Context) error {
	err := p.Run(ctx)
	if ctx.Err() != nil && (err == nil || errors.Is(err, context.Canceled)) {
		return nil
	}
	if err == nil {
		err = errors.New("it stopped by itself")
	}
	return fmt.Errorf("%s: %w", p.Name, err)
}

// Ready says why parts cannot do their jobs, one to a line, or returns nil if all can.
func (parts Parts) Ready() error {
	var reasons error
	for _, part := range parts {
		if part.Ready == nil {
			continue
		}
		if err := part.Ready(); err != nil {
			reasons = errors.Join(reasons, fmt.Errorf("%s: %w", part.Name, err))
		}
	}
	return reasons
}
