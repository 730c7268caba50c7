package engine

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os/exec"

	"github.com/sluicemq/sluice/engine/internal/budget"
	"github.com/sluicemq/sluice/engine/internal/datadir"
)

type (
	// Lock is a node's exclusive hold on its data directory.
	Lock = datadir.Dir
	// HeldError says that another process has the directory.
	HeldError = datadir.HeldError
	// Finding is the result of one test of CheckStorage.
	Finding = datadir.Finding
	// DiskSpace describes a file system, and the reserve that a node keeps free on it.
	DiskSpace = budget.Space
)

// MeasureDisk looks at the file system that holds dir. minFree is the setting min-free-disk, or zero.
func MeasureDisk(dir string, minFree int64) (DiskSpace, error) { return budget.Measure(dir, minFree) }

// TryLock takes a data directory for the named node, or fails at once.
func TryLock(dir, name string) (*Lock, error) { return datadir.Lock(dir, name) }

// TryLockExisting is TryLock, but makes neither the directory nor its lock file.
func TryLockExisting(dir, name string) (*Lock, error) { return datadir.LockExisting(dir, name) }

// CheckFormat refuses a data directory that a newer release has written to.
func CheckFormat(dir string) error { return datadir.CheckFormat(dir) }

// CheckStorage tests whether dir's file system can be a shared store. holder returns the command for another
// process that calls HoldStorage.
func CheckStorage(dir string, holder func(dir string) *exec.Cmd, report func(Finding)) error {
	return datadir.Probe(dir, holder, report)
}

// HoldStorage is the other process's part in CheckStorage.
func HoldStorage(dir string, in io.Reader, out io.Writer) error { return datadir.Hold(dir, in, out) }

// directory is a locked data directory.
type directory struct {
	*Lock
	disk *budget.Disk
	// fence is nil unless the node runs with a shared store.
	fence func() error
}

func openDirectory(config Config, log *slog.Logger) (d directory, err error) {
	d.Lock = config.Lock
	if d.Lock == nil {
		d.Lock, err = TryLock(config.Dir, config.Name)
		if err != nil {
			return d, err
		}
	}
	d.disk = budget.Open(budget.Config{Dir: config.Dir, MinFree: config.Limits.MinFreeDisk, Log: log, Interrupt: config.Interrupt})
	wasShared, err := d.WasShared()
	if err == nil && (config.SharedStore || wasShared) {
		err = d.disk.Account(context.Background(), budget.Recording).Do(d.TakeOver)
		if err == nil {
			if err := d.Sweep(); err != nil {
				log.Warn("cannot delete the files of an earlier epoch", "reason", err)
			}
		}
	}
	if err != nil {
		return d, errors.Join(err, d.Close())
	}
	if config.SharedStore {
		d.fence = d.Check
		log.Info("this node is the active one on the shared store", "epoch", d.Epoch())
	}
	return d, nil
}

// guard returns once ctx ends, or once a shared store is no longer this node's.
func (d directory) guard(ctx context.Context) error {
	if d.fence == nil {
		return nil
	}
	return d.Beat(ctx)
}

// release gives up the directory after the node has ended. A deposed node's other failures follow from that.
func (d directory) release(failure error) error {
	if failure != nil && d.fence != nil {
		if lost := d.fence(); lost != nil {
			failure = lost
		}
	}
	return errors.Join(failure, d.Close())
}
