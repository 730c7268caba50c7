package bridge

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/sluicemq/sluice/engine/packed"
)

// journal gives keys to the messages of a source that cannot tell them apart: they may have no id, or all the same.
//
// Each gets a random key, which is written down beside its fingerprint before it is sent. After a crash the source
// delivers again, in order, all from the first one whose acknowledgement it missed. So the journal is matched with what
// comes, and each match takes its old key. Where that is ambiguous, because messages are alike in every way, it takes
// the reading that sends one twice, and never the one that would drop one.
//
// The file is not synced. It outlasts the process, and its loss could only repeat messages.
type journal struct {
	path       string
	file       *os.File
	generation uint64

	entries []entry
	acked   int  // The source may have been told of so many entries.
	given   int  // So many have a message in this session. The rest await theirs.
	aligned bool // This session's first message has come.
}

type entry struct{ fingerprint, key uint64 }

// slotSize is room for a full window each of acknowledged entries, those under way, and those from before a crash. The
// file has two slots, which are written in turn, so that one is whole whenever the process dies.
const slotSize = 3*prefetch*16 + 64

// begin starts a session with the source.
func (j *journal) begin() {
	j.given, j.aligned = 0, false
}

func (j *journal) load() (err error) {
	if err := os.MkdirAll(filepath.Dir(j.path), 0o700); err != nil {
		return err
	}
	j.file, err = os.OpenFile(j.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(j.file, 2*slotSize))
	for slot := range slices.Chunk(data, slotSize) {
		r := packed.NewReader(slot)
		sum, state := r.Fixed(), r.Bytes()
		r = packed.NewReader(state)
		if generation := r.Fixed(); sum == xxhash.Sum64(state) && generation > j.generation {
			j.generation, j.acked, j.entries = generation, int(r.Uint()), nil
			for pair := range slices.Chunk(r.Rest(), 16) {
				j.entries = append(j.entries, entry{binary.LittleEndian.Uint64(pair), binary.LittleEndian.Uint64(pair[8:])})
			}
		}
	}
	return err
}

// keyFor returns the key of the source's next message. The caller saves the journal before it sends the message.
func (j *journal) keyFor(fingerprint uint64, fresh bool) (uint64, error) {
	if j.file == nil {
		if err := j.load(); err != nil {
			return 0, fmt.Errorf("the keys of messages without an id cannot be kept: %w: name another folder with --state", err)
		}
	}
	if !j.aligned {
		j.align(fingerprint, fresh)
	}
	next := entry{fingerprint, rand.Uint64()}
	if at := slices.IndexFunc(j.entries[j.given:], func(e entry) bool { return e.fingerprint == fingerprint }); at == 0 {
		j.given++
		return j.entries[j.given-1].key, nil
	} else if at > 0 {
		next = j.entries[j.given+at]
		j.entries = slices.Delete(j.entries, j.given+at, j.given+at+1)
	}
	j.entries = slices.Insert(j.entries, j.given, next)
	j.entries = j.entries[:min(len(j.entries), j.given+1+prefetch)]
	j.given++
	return next.key, nil
}

// align drops the entries that the source is done with, which its first message shows. That is the latest entry which it
// could be. If all may have been acknowledged, it could just as well be a new message that is like one of them.
func (j *journal) align(fingerprint uint64, fresh bool) {
	first := j.acked
	if j.acked < len(j.entries) && !fresh {
		for at := j.acked; at >= 0; at-- {
			if j.entries[at].fingerprint == fingerprint {
				first = at
				break
			}
		}
	}
	j.entries, j.acked, j.aligned = j.entries[first:], 0, true
}

// acknowledging is called before the source is told of the next messages. The source has acted on those that lie more
// than a window back, or it would not have sent these.
func (j *journal) acknowledging(count int) error {
	j.acked += count
	done := max(j.acked-prefetch, 0)
	j.entries, j.acked, j.given = j.entries[done:], j.acked-done, j.given-done
	return j.save()
}

// clear is called when the source has nothing more to deliver.
func (j *journal) clear() error {
	j.entries, j.acked, j.given = nil, 0, 0
	return j.save()
}

func (j *journal) save() error {
	j.generation++
	state := packed.Writer(make([]byte, 0, 16*len(j.entries)+32)).Fixed(j.generation).Uint(uint64(j.acked))
	for _, e := range j.entries {
		state = state.Fixed(e.fingerprint).Fixed(e.key)
	}
	_, err := j.file.WriteAt(packed.Writer(nil).Fixed(xxhash.Sum64(state)).Bytes(state), int64(j.generation%2)*slotSize)
	return err
}

func (j *journal) close() {
	if j.file != nil {
		_ = j.file.Close() // Each write has had its own outcome.
	}
}
