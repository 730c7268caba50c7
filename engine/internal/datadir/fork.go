package datadir

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/vfs"
)

// forkTries is ample: a deposed node starts no new work, so only what it had under way can disturb a try.
const forkTries = 20

var errDisturbed = errors.New("another process keeps changing its files")

// fork durably makes a folder like from, such that nothing done through from's names or open files changes it.
// Files that are never written again are shared by a hard link, so the backlog's bodies are not copied.
func fork(from, to string) (err error) {
	for range forkTries {
		err = forkFolder(from, to)
		if !errors.Is(err, errDisturbed) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.RemoveAll(to); err != nil {
			return err
		}
	}
	return err
}

func forkFolder(from, to string) error {
	names, err := list(from)
	if err != nil {
		return err
	}
	if err := os.Mkdir(to, 0o700); err != nil {
		return err
	}
	finished := seglog.Finished(names)
	// In this order a replica's log comes before its state, whose term must not be behind the log's.
	for _, name := range names {
		take := copyOf
		if finished[name] {
			take = os.Link
		}
		if err := take(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	// A listing can miss both a segment and the pack that is replacing it.
	if again, err := list(from); err != nil || !slices.Equal(names, again) {
		return errors.Join(err, errDisturbed)
	}
	return vfs.OS{}.SyncDir(to)
}

// list returns the sorted names of all in a folder that is worth keeping.
func list(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !seglog.IsLeftover(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// copyOf may meet one last write of a deposed node, which both the log and bbolt take as they would a crash.
func copyOf(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if info, err := source.Stat(); err != nil {
		return err
	} else if info.IsDir() {
		return forkFolder(from, to)
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Sync(), target.Close())
}
