// Package vfs is the few operations that storage needs of a file system, so that tests can substitute one that loses
// power. Nothing is durable until it is synced: a file's bytes by File.Sync, its name by FS.SyncDir.
package vfs

import (
	"errors"
	"io"
	"path/filepath"
)

// FS is a file system. What it creates is private to the user.
type FS interface {
	// Open opens a file for reading and writing.
	Open(path string) (File, error)
	// Create is Open for a file that starts empty, whether or not it existed.
	Create(path string) (File, error)
	Rename(from, to string) error
	// Link gives a file a second name.
	Link(from, to string) error
	// Remove removes a file, or a directory with all that it holds. It need not exist.
	Remove(path string) error
	// MakeDir durably creates a directory and its parents, unless they exist.
	MakeDir(path string) error
	// List returns the size of each thing in a directory, by name.
	List(dir string) (map[string]int64, error)
	SyncDir(dir string) error
}

// File is an open file. Reads may run alongside any other call but Close.
type File interface {
	io.ReaderAt
	io.Closer
	// Write writes the parts end to end, starting at offset.
	Write(offset int64, parts ...[]byte) error
	Truncate(size int64) error
	Size() (int64, error)
	Sync() error
}

// TempSuffix ends the name of a file that Replace has not finished.
const TempSuffix = ".tmp"

// Replace durably puts a file at path. After a crash, path holds all that fill wrote or what it held before.
func Replace(fs FS, path string, fill func(File) error) error {
	temp := path + TempSuffix
	file, err := fs.Create(temp)
	if err != nil {
		return err
	}
	return publish(fs, file, temp, path, fill)
}

// Reuse is Replace that starts from the file at old, in the same directory, rather than from an empty one.
func Reuse(fs FS, old, path string, fill func(File) error) error {
	file, err := fs.Open(old)
	if err != nil {
		return err
	}
	return publish(fs, file, old, path, fill)
}

func publish(fs FS, file File, temp, path string, fill func(File) error) error {
	err := fill(file)
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err != nil {
		return errors.Join(err, fs.Remove(temp))
	}
	if err := fs.Rename(temp, path); err != nil {
		return err
	}
	return fs.SyncDir(filepath.Dir(path))
}

// ReadFile returns all of a small file.
func ReadFile(fs FS, path string) ([]byte, error) {
	file, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, 0, size))
}

// Writer writes to a file from Offset onwards.
type Writer struct {
	File   File
	Offset int64
}

func (w *Writer) Write(p []byte) (int, error) {
	if err := w.File.Write(w.Offset, p); err != nil {
		return 0, err
	}
	w.Offset += int64(len(p))
	return len(p), nil
}
