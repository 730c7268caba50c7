package vfs

import "os"

// Untouched reads the real file system, and passes over every change. It lets recovery look at files that are not ours.
type Untouched struct{ OS }

// Open implements FS.
func (Untouched) Open(path string) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return untouchedFile{&osFile{File: file}}, nil
}

// Create implements FS.
func (Untouched) Create(path string) (File, error) {
	return nil, &os.PathError{Op: "create", Path: path, Err: os.ErrPermission}
}

// Rename implements FS.
func (Untouched) Rename(_, _ string) error { return nil }

// Link implements FS.
func (Untouched) Link(_, _ string) error { return nil }

// Remove implements FS.
func (Untouched) Remove(string) error { return nil }

// MakeDir implements FS.
func (Untouched) MakeDir(string) error { return nil }

// SyncDir implements FS.
func (Untouched) SyncDir(string) error { return nil }

type untouchedFile struct{ *osFile }

func (untouchedFile) Write(int64, ...[]byte) error { return nil }
func (untouchedFile) Truncate(int64) error         { return nil }
func (untouchedFile) Sync() error                  { return nil }
