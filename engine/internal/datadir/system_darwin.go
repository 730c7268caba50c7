package datadir

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// These are F_OFD_SETLK and F_OFD_GETLK of <sys/fcntl.h>, which package unix lacks.
const setLock, getLock = 90, 92

// freshSize opens the file, for that is when a network file system asks its server.
func freshSize(path string) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Seek(0, io.SeekEnd)
}

func inMemory(dir string) bool {
	var info unix.Statfs_t
	return unix.Statfs(dir, &info) == nil && unix.ByteSliceToString(info.Fstypename[:]) == "tmpfs"
}
