package checkpoint

import (
	"bytes"
	"io"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// unmapEvery bounds how much of the file a long scan keeps resident.
const unmapEvery = 16 << 20

// View reads one state of the store, during the call that it is given to.
type View struct {
	tx      *bolt.Tx
	state   *bolt.Bucket // nil before the first write
	touched int
}

// Note returns a copy of the note that was written with this state, or nil if nothing has been written.
func (v *View) Note() []byte {
	if notes := v.tx.Bucket(noteBucket); notes != nil {
		return bytes.Clone(notes.Get(noteKey))
	}
	return nil
}

// Get returns a copy of a key's value, or nil.
func (v *View) Get(key []byte) []byte {
	if v.state == nil {
		return nil
	}
	return bytes.Clone(v.state.Get(key))
}

// Scan visits the keys that have the prefix, in order, until visit fails.
func (v *View) Scan(prefix []byte, visit func(key, value []byte) error) error {
	if v.state == nil {
		return nil
	}
	c := v.state.Cursor()
	for key, value := c.Seek(prefix); key != nil && bytes.HasPrefix(key, prefix); key, value = c.Next() {
		if err := visit(key, value); err != nil {
			return err
		}
		if v.touched += len(key) + len(value); v.touched > unmapEvery {
			v.unmap()
		}
	}
	return nil
}

// Size is the number of bytes that WriteTo writes.
func (v *View) Size() int64 { return v.tx.Size() }

// WriteTo writes a checkpoint file that holds this state.
func (v *View) WriteTo(w io.Writer) (int64, error) { return v.tx.WriteTo(w) }

// unmap drops the file's pages from the process's resident memory. They stay in the page cache, and come back
// when they are read. The open transaction keeps the mapping in place, and a failure costs only memory.
func (v *View) unmap() {
	v.touched = 0
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, v.tx.DB().Info().Data, uintptr(v.tx.Size()), unix.MADV_DONTNEED)
}
