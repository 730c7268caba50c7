package budget

import (
	"context"
	"errors"
	"syscall"
	"time"
)

const (
	// A writer's first draw on the ballast is small, and doubles for as long as its write still fails.
	firstDraw  = 256 << 10
	retryAfter = 20 * time.Millisecond
)

// Purpose ranks the writers of a disk that is full.
type Purpose int

const (
	// Copying is for snapshots that arrive. It takes no ballast, and fails.
	Copying Purpose = iota
	// Compacting is for rewriting a file in order to free more than that takes. It leaves a quarter of the ballast, and fails.
	Compacting
	// Logging leaves an eighth, so that what the log has can still be checkpointed and reclaimed, and waits.
	Logging
	// Recording is for checkpoints, votes and the node's identity. It takes all, and waits.
	Recording
)

// eighthsLeft is how much of the ballast each purpose leaves to those above it.
var eighthsLeft = [...]int64{Copying: 8, Compacting: 2, Logging: 1, Recording: 0}

func (p Purpose) waits() bool { return p >= Logging }

// IsShortage reports whether an operation failed only for want of space or of a file descriptor.
func IsShortage(err error) bool { return outOfSpace(err) || outOfDescriptors(err) }

func outOfSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Account is how a writer draws on the budget. The zero Account passes every failure on.
type Account struct {
	disk    *Disk
	purpose Purpose
	quit    <-chan struct{}
}

// Account opens an account, whose writer waits no longer than ctx lasts.
func (d *Disk) Account(ctx context.Context, purpose Purpose) Account {
	return Account{d, purpose, ctx.Done()}
}

// Do runs an operation, which must be safe to repeat, until it has not failed for a shortage that the account can make up for.
func (a Account) Do(operation func() error) error {
	err := operation()
	if err == nil || a.disk == nil {
		return err
	}
	waiting := false
	for draw := int64(firstDraw); IsShortage(err); err = operation() {
		if outOfDescriptors(err) {
			if freed := descriptors.release(); freed {
				continue
			}
		} else if freed := a.draw(draw); freed {
			draw = min(2*draw, maxBallast)
			continue
		}
		switch {
		case !a.purpose.waits():
			return err
		case !waiting:
			waiting = true
			defer a.disk.beginWait(err)()
		}
		select {
		case <-time.After(retryAfter):
		case <-a.quit:
			return err
		case <-a.disk.config.Interrupt:
			return err
		}
	}
	return err
}

func (a Account) draw(bytes int64) bool {
	d := a.disk
	d.setLevel(Exhausted) // The next measurement could come too late for the ballast.
	return d.ballast.release(bytes, ballastSize(d.Space())*eighthsLeft[a.purpose]/8)
}
