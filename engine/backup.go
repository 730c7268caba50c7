package engine

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/cluster"
	"github.com/sluicemq/sluice/engine/internal/operate"
	"github.com/sluicemq/sluice/engine/internal/vfs"
)

// CheckBackup reads a backup to its end, and fails unless it is whole.
func CheckBackup(from io.Reader, progress func(done, total int64)) (admin.Backup, error) {
	return readBackup(from, progress, func(archive *operate.Archive, count func(int)) error {
		return archive.Read(func(_ int, data []byte) error {
			count(len(data))
			return nil
		})
	})
}

// Restore makes the data directory of the named node from a backup. The directory must be new or empty, and is
// so again after a failure.
func Restore(dir, name string, from io.Reader, progress func(done, total int64)) (admin.Backup, error) {
	return readBackup(from, progress, func(archive *operate.Archive, count func(int)) error {
		return fillNew(dir, func(files string) error { return cluster.Restore(files, name, archive, count) })
	})
}

// fillNew has fill make a node's files in a data directory that is new or empty. It is so again after a failure.
func fillNew(dir string, fill func(files string) error) error {
	if entries, err := os.ReadDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if len(entries) > 1 || len(entries) == 1 && entries[0].Name() != "lost+found" {
		return fmt.Errorf("%s is not empty, and a restore replaces nothing: move it away, or pick another --data", dir)
	}
	lock, err := TryLock(dir, "sluice restore")
	if err != nil {
		return err
	}
	defer lock.Close()
	partial := lock.Engine() + ".restoring" // No node ever starts on a folder of this name, so none starts on half the data.
	err = fill(partial)
	if err == nil {
		err = os.Rename(partial, lock.Engine())
	}
	if err == nil {
		return vfs.OS{}.SyncDir(dir)
	}
	return errors.Join(err, os.RemoveAll(partial), os.Remove(filepath.Join(dir, "format")), os.Remove(filepath.Join(dir, "lock")))
}

func readBackup(from io.Reader, progress func(done, total int64), read func(*operate.Archive, func(int)) error) (admin.Backup, error) {
	archive, err := operate.OpenArchive(from)
	if err != nil {
		return admin.Backup{}, err
	}
	var done int64
	return archive.Backup, read(archive, func(n int) {
		done += int64(n)
		progress(done, archive.Bytes)
	})
}
