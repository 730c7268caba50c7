package checkpoint

import (
	"bytes"
	"io"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// unmapEvery bounds how much of the file a long scan keeps resident.
const unmapEvery = 16 << 20

// View reads one state of the store, during the call that it is given to. A damaged value reads as missing,
// and fails that call.
type View struct {
	path         string
	tx           *bolt.Tx
	state, notes *bolt.Bucket // It is nil before the first write.
	touched      int
	damage       error
}

func newView(path string, tx *bolt.Tx) *View {
	v := &View{path: path, tx: tx}
	v.damage = guard(path, func() error {
		v.state, v.notes = tx.Bucket(stateBucket), tx.Bucket(noteBucket)
		return nil
	})
	return v
}

// Note returns a copy of the note that was written with this state, or nil if nothing has been written.
func (v *View) Note() []byte {
	_, note := v.note()
	return bytes.Clone(note)
}

func (v *View) note() (tally uint64, note []byte) {
	if value := v.lookUp(v.notes, noteKey); len(value) >= tallyLen {
		return le.Uint64(value), value[tallyLen:]
	}
	return 0, nil
}

// Get returns a copy of a key's value, or nil.
func (v *View) Get(key []byte) []byte { return bytes.Clone(v.lookUp(v.state, key)) }

func (v *View) lookUp(bucket *bolt.Bucket, key []byte) []byte {
	if bucket == nil {
		return nil
	}
	_, value, _ := v.fetch(func() (_, _ []byte) {
		if stored := bucket.Get(key); stored != nil {
			return key, stored
		}
		return nil, nil
	})
	return value
}

// Scan visits the keys that have the prefix, in order, until visit fails.
func (v *View) Scan(prefix []byte, visit func(key, value []byte) error) error {
	if v.state == nil {
		return nil
	}
	c := v.state.Cursor()
	for step := func() (_, _ []byte) { return c.Seek(prefix) }; ; step = c.Next {
		key, value, ok := v.fetch(step)
		if !ok || key == nil || !bytes.HasPrefix(key, prefix) {
			return v.damage
		}
		if err := visit(key, value); err != nil {
			return err
		}
		v.touched += len(key) + len(value)
		if v.touched > unmapEvery {
			v.unmap()
		}
	}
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
