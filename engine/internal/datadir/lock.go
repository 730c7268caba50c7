// Package datadir gives a data directory to one node at a time.
//
// An exclusive fcntl lock says who may use it. On shared storage a holder can lose the lock without knowing,
// and wake up later in the middle of a write. So each takeover begins an epoch with files of its own, and the
// holder checks that its epoch is still the last before it confirms anything (epoch.go).
package datadir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// The lock file's first line names its holder. On a shared store the second counts its heart-beats.
	lockName  = "lock"
	beatEvery = 250 * time.Millisecond
)

// HeldError says that another process has the directory.
type HeldError struct {
	Dir, Holder string
	// Beat changes for as long as the holder of a shared store is alive.
	Beat string
}

func (e *HeldError) Error() string {
	return fmt.Sprintf("data directory %s is in use by %s: stop that one, pick another --data, or wait as its standby with --shared-store", e.Dir, e.Holder)
}

// Dir is a data directory that this process has locked.
type Dir struct {
	root, holder string
	lock         *os.File
	epoch        int64 // It is zero unless the directory is shared.
	begun        bool  // The epoch is durable.
	lost         atomic.Pointer[error]
}

// Lock makes a data directory if need be and takes it for the named node, until Close. It does not wait.
func Lock(root, name string) (*Dir, error) {
	if err := os.MkdirAll(root, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data directory: %w", err)
	}
	return lock(root, name, os.O_RDWR|os.O_CREATE)
}

// LockExisting is Lock for a directory that has been locked before. It fails with fs.ErrNotExist for any other.
func LockExisting(root, name string) (*Dir, error) { return lock(root, name, os.O_RDWR) }

func lock(root, name string, flags int) (*Dir, error) {
	if err := CheckFormat(root); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(root, lockName), flags, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot use the data directory: %w", err)
	}
	host, _ := os.Hostname() // The name is only a hint for people.
	d := &Dir{root: root, lock: file, holder: fmt.Sprintf("node %s (process %d) on %s", strings.Join(strings.Fields(name), " "), os.Getpid(), host)}
	err = take(root, file, unix.F_WRLCK)
	if err == nil {
		// The name is only a hint for people, and a full disk may have no room for it.
		written, _ := fmt.Fprintln(file, d.holder)
		err = cmp.Or(file.Truncate(int64(written)), stamp(root))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return d, nil
}

// LockToRead keeps nodes out of a data directory until the result is closed. It writes nothing, and does not wait.
func LockToRead(root string) (io.Closer, error) {
	if err := CheckFormat(root); err != nil {
		return nil, err
	}
	file, err := os.Open(filepath.Join(root, lockName))
	if errors.Is(err, fs.ErrNotExist) {
		return io.NopCloser(nil), nil // It is a copy, on which no node has run.
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the data directory: %w", err)
	}
	if err := take(root, file, unix.F_RDLCK); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// take uses the kind of fcntl lock that belongs to the open file. The older kind goes when the process closes any copy of it.
func take(root string, file *os.File, kind int16) error {
	switch err := unix.FcntlFlock(file.Fd(), setLock, &unix.Flock_t{Type: kind}); {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EACCES):
		text, _ := io.ReadAll(file) // Some file systems let only the holder read.
		holder, _, _ := strings.Cut(string(text), "\n")
		return &HeldError{Dir: root, Holder: cmp.Or(holder, "another process"), Beat: string(text)}
	case err != nil:
		return fmt.Errorf("cannot lock the data directory %s: %w", root, err)
	}
	return nil
}

// Close gives up the lock.
func (d *Dir) Close() error { return d.lock.Close() }

// Beat writes heart-beats until ctx ends, or until it finds that the directory is no longer this node's.
func (d *Dir) Beat(ctx context.Context) error {
	ticker := time.NewTicker(beatEvery)
	defer ticker.Stop()
	for count := 1; ; count++ {
		if err := d.Check(); err != nil {
			return err
		}
		if err := d.beat(count); err != nil {
			return d.lose(err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}

// beat writes through the locked file, because that is how NFS tells a client that its lock has gone.
func (d *Dir) beat(count int) error {
	if _, err := d.lock.WriteAt(fmt.Appendf(nil, "%s\nheart-beat %d\n", d.holder, count), 0); err != nil {
		return err
	}
	if err := d.lock.Sync(); err != nil {
		return err
	}
	ours, err := d.lock.Stat()
	if err != nil {
		return err
	}
	if named, err := os.Stat(d.lock.Name()); err != nil || !os.SameFile(ours, named) {
		return errors.New("its lock file has been removed")
	}
	return nil
}

// lose makes every later Check fail.
func (d *Dir) lose(cause error) error {
	err := fmt.Errorf("this node has lost the shared store %s and confirms nothing more (%w): start it again to make it a standby", d.root, cause)
	d.lost.CompareAndSwap(nil, &err)
	return *d.lost.Load()
}
