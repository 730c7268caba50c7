// Package checkpoint keeps a state machine's keys and values in one bbolt file, with a note from the replica
// that says which point of the log they reflect. A write changes both, or neither. No damaged value is ever returned.
package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sys/unix"

	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/vfs"
)

const (
	// mapSize only reserves addresses. While the file is smaller, a write never waits for readers.
	mapSize        = 1 << 30
	growBy         = 1 << 20
	unmapAfterGets = 1 << 10
	// A file above shrinkAbove is rewritten once three quarters of it are free: bbolt never shrinks one.
	shrinkAbove = 8 << 20
	// shrinkPiece is how much of that is done in one transaction, which takes about three times as much memory.
	shrinkPiece = 2 << 20
)

var (
	stateBucket = []byte("state")
	noteBucket  = []byte("note")
	noteKey     = []byte("note")
)

// Store is an open checkpoint file. One goroutine at a time may write; any may read.
type Store struct {
	path string
	mu   sync.RWMutex // It is held for writing only to replace db.
	db   *bolt.DB
	gets atomic.Uint64
}

// Open opens and verifies the file at path, or creates an empty one.
func Open(path string) (*Store, error) {
	db, err := openBolt(path, false)
	if err != nil {
		return nil, err
	}
	s := &Store{path: path, db: db}
	readAhead(path)
	err = s.Scan((*View).verifyAll)
	if err == nil {
		// The last write may be in the page cache only, and if its sync failed, no other sync would store it.
		err = db.Update(func(*bolt.Tx) error { return nil })
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// ReadNote verifies the file at path, and returns its note. It changes nothing.
func ReadNote(path string) (note []byte, err error) {
	db, err := openBolt(path, true)
	if err != nil {
		return nil, err
	}
	s := &Store{path: path, db: db}
	readAhead(path)
	err = s.Scan(func(v *View) error {
		note = v.Note()
		return v.verifyAll()
	})
	return note, errors.Join(err, s.Close())
}

// readAhead brings a file into the page cache in order. Verifying it would fetch a page at a time, which is many
// times slower, and reports whatever goes wrong here.
func readAhead(path string) {
	if file, err := os.Open(path); err == nil {
		_, _ = io.Copy(io.Discard, file)
		_ = file.Close()
	}
}

func openBolt(path string, readOnly bool) (db *bolt.DB, err error) {
	var file *os.File
	err = guard(path, func() error {
		db, err = bolt.Open(path, 0o600, &bolt.Options{
			Timeout: time.Millisecond, InitialMmapSize: mapSize, FreelistType: bolt.FreelistMapType,
			ReadOnly: readOnly, PreLoadFreelist: true,
			OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
				file, err = os.OpenFile(name, flag, mode)
				return file, err
			},
		})
		return err
	})
	_, panicked := errors.AsType[*seglog.DamageError](err)
	errno, refused := errors.AsType[unix.Errno](err)
	switch {
	case err == nil:
		db.AllocSize = growBy
		return db, nil
	case panicked: // After a panic, bbolt has not let go of the file.
		_ = unix.Flock(int(file.Fd()), unix.LOCK_UN)
		_ = file.Close()
		return nil, err
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("checkpoint %s is in use by another process: stop it, or choose another data directory", path)
	case !refused, readOnly && (errno == unix.ENOENT || errno == unix.EBADF): // An empty file gives the second error.
		return nil, &seglog.DamageError{Path: path, Cause: err.Error()}
	}
	return nil, fmt.Errorf("checkpoint %s: %w", path, err)
}

// Write durably sets the note and applies the changes in order. A nil value deletes its key.
func (s *Store) Write(note []byte, changes iter.Seq2[[]byte, []byte]) error {
	err := guard(s.path, func() error {
		return s.db.Update(func(tx *bolt.Tx) error { return s.write(tx, note, changes) })
	})
	if err != nil {
		return fmt.Errorf("write checkpoint %s: %w", s.path, err)
	}
	return s.Scan(func(*View) error { return nil })
}

// changesPerTurn take a millisecond or two.
const changesPerTurn = 1024

func (s *Store) write(tx *bolt.Tx, note []byte, changes iter.Seq2[[]byte, []byte]) error {
	before := newView(s.path, tx)
	tally, _ := before.note()
	state, stateErr := tx.CreateBucketIfNotExists(stateBucket)
	notes, err := tx.CreateBucketIfNotExists(noteBucket)
	err = cmp.Or(before.damage, stateErr, err)
	if err != nil {
		return err
	}
	state.FillPercent = 0.9 // Queues grow at their ends.
	done := 0
	for key, value := range changes {
		done++
		if done%changesPerTurn == 0 {
			runtime.Gosched() // On one core, each step of a message would otherwise wait until this is preempted.
		}
		tally -= weight(state.Get(key))
		if value == nil {
			err = state.Delete(key)
		} else {
			stored := seal(key, value)
			tally += weight(stored)
			err = state.Put(key, stored)
		}
		if err != nil {
			return err
		}
	}
	return notes.Put(noteKey, seal(noteKey, append(le.AppendUint64(nil, tally), note...)))
}

// Get returns a copy of a key's value, or nil.
func (s *Store) Get(key []byte) (value []byte, err error) {
	err = s.view(func(v *View) error {
		// Reading a value maps its neighbours too, and a long scan of a queue may go on with no Write to unmap them.
		value = v.Get(key)
		gets := s.gets.Add(1)
		if gets%unmapAfterGets == 0 {
			v.unmap()
		}
		return nil
	})
	return value, err
}

// Scan shows read one consistent state, and afterwards gives back the memory that reading has mapped.
func (s *Store) Scan(read func(*View) error) error {
	return s.view(func(v *View) error {
		defer v.unmap()
		return read(v)
	})
}

func (s *Store) view(read func(*View) error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.db.View(func(tx *bolt.Tx) error {
		v := newView(s.path, tx)
		err := read(v)
		return cmp.Or(v.damage, err)
	})
}

// Size is the length of the file.
func (s *Store) Size() int64 {
	info, err := os.Stat(s.path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// Sparse reports whether the file is mostly free space.
func (s *Store) Sparse() (sparse bool) {
	_ = s.view(func(v *View) error {
		sparse = v.Size() > shrinkAbove && int64(s.db.Stats().FreeAlloc) > v.Size()/4*3
		return nil
	})
	return sparse
}

// Shrink rewrites the file without its free space. It counts as a write, and waits for readers. The caller must
// sync the directory before the next write. After a failure the store is as it was.
func (s *Store) Shrink() error {
	temp := s.path + vfs.TempSuffix
	if err := os.RemoveAll(temp); err != nil {
		return err
	}
	small, err := openBolt(temp, false)
	if err != nil {
		return errors.Join(err, os.RemoveAll(temp))
	}
	err = guard(s.path, func() error { return bolt.Compact(small, s.db, shrinkPiece) })
	if err == nil {
		err = os.Rename(temp, s.path)
	}
	if err != nil {
		return errors.Join(err, small.Close(), os.Remove(temp))
	}
	s.mu.Lock()
	large := s.db
	s.db = small
	s.mu.Unlock()
	return large.Close()
}

// Close waits for readers and closes the file.
func (s *Store) Close() error { return s.db.Close() }

// Import durably creates a checkpoint file from the size bytes that View.WriteTo wrote.
func Import(fs vfs.FS, path string, from io.Reader, size int64) error {
	return vfs.Replace(fs, path, func(file vfs.File) error {
		_, err := io.CopyN(&vfs.Writer{File: file}, from, size)
		return err
	})
}
