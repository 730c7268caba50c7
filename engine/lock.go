package engine

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// lockDirectory makes a data directory if need be and takes it for this process, until the file is closed.
func lockDirectory(dir, name string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data directory: %w", err)
	}
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot use the data directory: %w", err)
	}
	switch err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
	case errors.Is(err, syscall.EWOULDBLOCK):
		holder, _ := io.ReadAll(file)
		err = fmt.Errorf("data directory %s is in use by %s: stop that one, or pick another --data", dir, strings.TrimSpace(string(holder)))
	case err != nil:
		err = fmt.Errorf("cannot lock the data directory %s: %w", dir, err)
	default:
		if err = file.Truncate(0); err == nil {
			_, err = fmt.Fprintf(file, "node %s (process %d)\n", name, os.Getpid())
		}
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
