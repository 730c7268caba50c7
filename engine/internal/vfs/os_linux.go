package vfs

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

func preallocate(file *os.File, size int64) error { return unix.Fallocate(int(file.Fd()), 0, 0, size) }

// Sync leaves out the file's times, which would cost a journal commit at each write.
func (f *osFile) Sync() error {
	begun, err := syncAside(f.fd)
	for again := !begun; again; again = errors.Is(err, unix.EINTR) {
		err = unix.Fdatasync(f.fd)
	}
	if err != nil {
		return &fs.PathError{Op: "sync", Path: f.Name(), Err: err}
	}
	return nil
}
