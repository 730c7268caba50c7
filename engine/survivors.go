package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/engine/internal/cluster"
	"github.com/sluicemq/sluice/engine/internal/datadir"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
)

type (
	// ShardCopies is the copies of one shard that some members hold.
	ShardCopies = cluster.ShardCopies
	// Reconciled is what it took to make the copies of all the shards agree.
	Reconciled = dispatch.Reconciled
)

// Survivors is the data directories of some stopped members of one cluster. It changes nothing in them, and no node
// can start on them until Close.
type Survivors struct {
	cluster.Holdings
	dirs  []string
	locks []io.Closer
}

// OpenSurvivors finds out how far each copy of each shard had come.
func OpenSurvivors(dirs []string) (*Survivors, error) {
	s := &Survivors{dirs: dirs}
	for _, dir := range dirs {
		if err := s.add(dir); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *Survivors) add(dir string) error {
	lock, err := datadir.LockToRead(dir)
	if held, running := errors.AsType[*HeldError](err); running {
		return fmt.Errorf("%s is in use by %s: stop it first, or take a `sluice backup` if its cluster still works", dir, held.Holder)
	} else if err != nil {
		return err
	}
	s.locks = append(s.locks, lock)
	files, err := datadir.Latest(dir)
	if err != nil {
		return err
	}
	return s.Add(dir, files)
}

// Restore makes the data directory of the named node. That must be new or empty, and is so again after a failure.
func (s *Survivors) Restore(ctx context.Context, dir, name string, progress func(done, total int64)) (done Reconciled, err error) {
	if !slices.ContainsFunc(s.Shards, func(found ShardCopies) bool { return len(found.Copies) > 0 }) {
		return done, errors.New("there is no usable copy of any shard: name other members' directories, or restore a backup")
	}
	for _, source := range s.dirs {
		if isWithin(dir, source) {
			return done, fmt.Errorf("%s is inside %s, which is to stay as it is: pick another --data", dir, source)
		}
	}
	var mu sync.Mutex
	var copied int64
	err = fillNew(dir, func(files string) (err error) {
		done, err = s.Holdings.Restore(ctx, files, name, func(bytes int64) {
			mu.Lock()
			defer mu.Unlock()
			copied += bytes
			progress(copied, s.Bytes())
		})
		return err
	})
	return done, err
}

func isWithin(path, dir string) bool {
	path, _ = filepath.Abs(path) // Without a working directory, the restore fails anyway.
	dir, _ = filepath.Abs(dir)
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

// Close lets nodes use the directories again.
func (s *Survivors) Close() (err error) {
	for _, lock := range s.locks {
		err = errors.Join(err, lock.Close())
	}
	return err
}
