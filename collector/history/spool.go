package history

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/s2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrFull refuses a batch for which the spool has no room.
var ErrFull = errors.New("the spool is full: bring ClickHouse back, or raise --spool-size and --history-size")

// loadBytes is about how much, uncompressed, goes to ClickHouse at once.
const loadBytes = 4 << 20

var (
	batchesBucket = []byte("batches") // Its keys are rising numbers.
	notesBucket   = []byte("notes")
)

// Notes are what a writer needs to carry on after a restart, by name. They are stored as JSON.
type Notes map[string]any

// spool keeps batches, in order, until ClickHouse has them.
type spool struct {
	db    *bbolt.DB
	limit int64
	bytes atomic.Int64
}

// load is the oldest batches. It is noted before it is sent, so that after a crash the very same rows go
// with the same token.
type load struct {
	Last  []byte
	Token string
	Bytes int
}

const loadNote = "load"

func openSpool(dir string, limit int64) (*spool, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("history directory: %w", err)
	}
	path := filepath.Join(dir, "spool.db")
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Millisecond, FreelistType: bbolt.FreelistMapType})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("history directory %s is in use by another process: stop that one, or choose another --data", dir)
	} else if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", path, err)
	}
	db.AllocSize = 1 << 20 // The file grows in steps of this size.
	s := &spool{db: db, limit: limit}
	err = s.measure()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot write to %s: %w", path, err), db.Close())
	}
	return s, nil
}

// measure adds up what waits. It writes only to a new spool, so that an old one opens on a full disk.
func (s *spool) measure() error {
	exists := false
	err := s.db.View(func(tx *bbolt.Tx) error {
		batches := tx.Bucket(batchesBucket)
		if batches == nil {
			return nil
		}
		exists = true
		return batches.ForEach(func(_, data []byte) error {
			s.bytes.Add(int64(len(data)))
			return nil
		})
	})
	if err != nil || exists {
		return err
	}
	return s.db.Update(func(tx *bbolt.Tx) error {
		_, noNotes := tx.CreateBucket(notesBucket)
		_, noBatches := tx.CreateBucket(batchesBucket)
		return errors.Join(noNotes, noBatches)
	})
}

// note writes the notes, unless they are there already.
func (s *spool) note(notes Notes) error {
	known := true
	err := s.db.View(func(tx *bbolt.Tx) error {
		for name, value := range notes {
			data, _ := json.Marshal(value) // What cannot be encoded is reported by putNotes.
			known = known && data != nil && bytes.Equal(data, tx.Bucket(notesBucket).Get([]byte(name)))
		}
		return nil
	})
	if err != nil || known {
		return err
	}
	return s.db.Update(func(tx *bbolt.Tx) error { return putNotes(tx, notes) })
}

// put syncs a batch and notes together. The batch that crosses the limit is the last to be taken.
func (s *spool) put(batch *Batch, notes Notes) error {
	if s.bytes.Load() >= s.limit {
		return ErrFull
	}
	data, err := encode(batch)
	err = cmp.Or(batch.err, err)
	if err != nil {
		return err
	}
	var size int64
	err = s.db.Update(func(tx *bbolt.Tx) error {
		batches := tx.Bucket(batchesBucket)
		for _, piece := range append(slices.Clip(batch.pieces), data) {
			number, err := batches.NextSequence()
			err = errors.Join(err, batches.Put(binary.BigEndian.AppendUint64(nil, number), piece))
			if err != nil {
				return err
			}
			size += int64(len(piece))
		}
		return putNotes(tx, notes)
	})
	if err != nil {
		return fmt.Errorf("cannot write to the spool: %w", err)
	}
	s.bytes.Add(size)
	return nil
}

func putNotes(tx *bbolt.Tx, notes Notes) error {
	for name, value := range notes {
		data, err := json.Marshal(value)
		if err == nil {
			err = tx.Bucket(notesBucket).Put([]byte(name), data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func readNote(tx *bbolt.Tx, name string, value any) error {
	if data := tx.Bucket(notesBucket).Get([]byte(name)); data != nil {
		return json.Unmarshal(data, value)
	}
	return nil
}

// next returns the same load until it is released. Its token is empty if nothing waits.
func (s *spool) next() (l load, err error) {
	if s.bytes.Load() == 0 {
		return l, nil
	}
	err = s.db.Update(func(tx *bbolt.Tx) error {
		if err := readNote(tx, loadNote, &l); err != nil || l.Token != "" {
			return err
		}
		c := tx.Bucket(batchesBucket).Cursor()
		for key, data := c.First(); key != nil && l.Bytes < loadBytes; key, data = c.Next() {
			n, _ := s2.DecodedLen(data) // A damaged batch is reported by read.
			l = load{bytes.Clone(key), rand.Text(), l.Bytes + n}
		}
		return putNotes(tx, Notes{loadNote: l})
	})
	return l, err
}

// read joins the batches of a load. One that is damaged must not hold up the rest for ever, so it is left out.
func (s *spool) read(l load, damaged func(error)) (Batch, error) {
	var batches []Batch
	err := s.db.View(func(tx *bbolt.Tx) error {
		c := tx.Bucket(batchesBucket).Cursor()
		for key, data := c.First(); key != nil && bytes.Compare(key, l.Last) <= 0; key, data = c.Next() {
			if batch, err := decode(data); err != nil {
				damaged(err)
			} else {
				batches = append(batches, batch)
			}
		}
		return nil
	})
	return join(batches), err
}

func encode(batch *Batch) ([]byte, error) {
	var plain bytes.Buffer
	err := gob.NewEncoder(&plain).Encode(batch)
	return s2.Encode(nil, plain.Bytes()), err
}

func decode(data []byte) (batch Batch, err error) {
	plain, err := s2.Decode(nil, data)
	if err == nil {
		err = gob.NewDecoder(bytes.NewBuffer(plain)).Decode(&batch)
	}
	return batch, err
}

func (s *spool) release(l load) error {
	var freed int64
	err := s.db.Update(func(tx *bbolt.Tx) error {
		c := tx.Bucket(batchesBucket).Cursor()
		for key, data := c.First(); key != nil && bytes.Compare(key, l.Last) <= 0; key, data = c.Seek(key) {
			freed += int64(len(data))
			if err := c.Delete(); err != nil {
				return err
			}
		}
		return putNotes(tx, Notes{loadNote: load{}})
	})
	if err == nil {
		s.bytes.Add(-freed)
	}
	return err
}
