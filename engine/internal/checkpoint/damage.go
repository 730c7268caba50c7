package checkpoint

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime/debug"
	"unsafe"

	"github.com/sluicemq/sluice/engine/internal/seglog"
)

// bbolt checks none of its data. So each value ends in a checksum of itself and its key, and the note starts
// with the sum of those checksums, which shows a key that has gone or come back.
const (
	sumLen   = 4
	tallyLen = 8
	// maxFailedPages ends a salvage that meets one unreadable page after another.
	maxFailedPages = 1 << 17
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian
)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Update(uint32(len(key)), castagnoli, key), castagnoli, value)
}

func seal(key, value []byte) []byte {
	return le.AppendUint32(append(make([]byte, 0, len(value)+sumLen), value...), checksum(key, value))
}

// weight is what a stored value adds to the tally.
func weight(stored []byte) uint64 {
	if len(stored) < sumLen {
		return 0
	}
	return uint64(le.Uint32(stored[len(stored)-sumLen:]))
}

// guard runs a call into bbolt, which meets a damaged page with a panic or by reading past the file's end.
func guard(path string, call func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = &seglog.DamageError{Path: path, Cause: fmt.Sprintf("a page cannot be read (%v)", cause)}
		}
	}()
	return call()
}

// fetch checks what a lookup or a cursor finds, and remembers any damage.
func (v *View) fetch(find func() (key, stored []byte)) (key, value []byte, ok bool) {
	err := guard(v.path, func() error {
		var stored []byte
		key, stored = find()
		if key == nil && stored == nil {
			return nil
		}
		n := len(stored) - sumLen
		if n < 0 || le.Uint32(stored[n:]) != checksum(key, stored[:n]) {
			return &seglog.DamageError{Path: v.path, Offset: v.offset(stored), Cause: "a value fails its checksum"}
		}
		value = stored[:n:n]
		return nil
	})
	if v.damage == nil {
		v.damage = err
	}
	return key, value, err == nil
}

// offset is where in the file some mapped bytes are, or zero for a copy.
func (v *View) offset(b []byte) int64 {
	at := int64(uintptr(unsafe.Pointer(unsafe.SliceData(b))) - v.tx.DB().Info().Data)
	if at < 0 || at > v.Size() {
		return 0
	}
	return at
}

// Verify reads the whole file, and fails with a seglog.DamageError unless it is as it was written.
func (s *Store) Verify() error { return s.Scan((*View).verify) }

func (v *View) verify() error {
	want, _ := v.note()
	var tally uint64
	var last []byte
	misplaced := &seglog.DamageError{Path: v.path, Cause: "keys are missing or out of place"}
	err := v.Scan(nil, func(key, value []byte) error {
		if found := v.lookUp(v.state, key); found == nil || bytes.Compare(key, last) <= 0 {
			return misplaced
		}
		tally += uint64(checksum(key, value))
		last = key
		return nil
	})
	if err == nil && tally != want {
		return misplaced
	}
	return err
}

// verifyAll also keeps a damaged list of free pages from having a page in use overwritten. No write may be under way.
func (v *View) verifyAll() error {
	if err := cmp.Or(v.verify(), v.damage); err != nil {
		return err
	}
	return guard(v.path, v.verifyPages)
}

func (v *View) verifyPages() (damage error) {
	// bbolt's check believes each page's length, and would run for hours on one that is absurd.
	size := v.tx.DB().Info().PageSize
	for id, end := 0, int(v.Size())/size; id < end; id++ {
		page, err := v.tx.Page(id)
		if err != nil {
			return err
		} else if page.Type == "free" {
			continue
		}
		id += page.OverflowCount
		if id >= end {
			return &seglog.DamageError{Path: v.path, Offset: int64(page.ID * size), Cause: "a page is longer than the file"}
		}
	}
	for err := range v.tx.Check() {
		damage = &seglog.DamageError{Path: v.path, Cause: err.Error()}
	}
	return damage
}

// Remains is what can be read of a checkpoint.
type Remains struct {
	Note   []byte // It is nil if the note is lost.
	Values map[string][]byte
	// Damage is nil if the whole checkpoint could be read.
	Damage *seglog.DamageError
}

// Salvage reads what it can of the file at path, and changes nothing.
func Salvage(path string) (r Remains, err error) {
	r.Values = map[string][]byte{}
	db, err := openBolt(path, true)
	if err == nil {
		defer db.Close()
		err = (&Store{path: path, db: db}).Scan(func(v *View) error {
			r.Note = v.Note()
			v.salvage(r.Values)
			return v.verifyAll()
		})
	}
	if errors.As(err, &r.Damage) {
		return r, nil
	}
	return r, err
}

// salvage relies on a cursor that has failed at one page going on with the next.
func (v *View) salvage(into map[string][]byte) {
	if v.state == nil {
		return
	}
	c := v.state.Cursor()
	for step, failedPages := c.First, 0; failedPages < maxFailedPages; step = c.Next {
		switch key, value, ok := v.fetch(step); {
		case !ok, into[string(key)] != nil:
			failedPages++
		case key == nil:
			return
		default:
			into[string(key)] = bytes.Clone(value)
		}
	}
}
