package datadir

import (
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"
)

// These are the fcntl commands for locks that belong to an open file.
const setLock, getLock = unix.F_OFD_SETLK, unix.F_OFD_GETLK

// freshSize makes a network file system ask its server, where a plain stat could be answered from its cache.
func freshSize(path string) (int64, error) {
	var info unix.Statx_t
	for {
		if err := unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_FORCE_SYNC, unix.STATX_SIZE, &info); err == nil {
			return int64(info.Size), nil
		} else if !errors.Is(err, unix.EINTR) {
			return 0, &fs.PathError{Op: "stat", Path: path, Err: err}
		}
	}
}

func inMemory(dir string) bool {
	var info unix.Statfs_t
	return unix.Statfs(dir, &info) == nil && slices.Contains([]uint32{unix.TMPFS_MAGIC, unix.RAMFS_MAGIC}, uint32(info.Type))
}
