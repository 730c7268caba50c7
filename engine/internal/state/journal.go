package state

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/packed"
)

// An entry is a run of records, each of which starts with one of these.
const (
	recordBody       = 1 + iota // length, checksum and bytes, which references point at
	recordPut                   // queue, key, reference as a difference from the entry's last, chunks
	recordRemove                // queue, key, segment, length, size beyond the length
	recordMark                  // queue, key, mark
	recordLease                 // queue, key
	recordCount                 // queue, every counter
	recordDefine                // queue, spec
	recordDrop                  // queue
	recordSet                   // key, value
	recordUnset                 // key
	recordAmend                 // queue, key, amendment
	recordRemoveMany            // queue, page, keys, segment, sum of the lengths
	recordExtend                // key, more of its value
)

// ChecksumLen is what a stored body takes beyond its own bytes.
const ChecksumLen = 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Unseal checks the bytes of an extent that Journal.Body returned, and returns the body.
func Unseal(stored []byte) (body []byte, intact bool) {
	if len(stored) < ChecksumLen {
		return nil, false
	}
	body = stored[ChecksumLen:]
	return body, binary.LittleEndian.Uint32(stored) == crc32.Checksum(body, castagnoli)
}

// Intact reports whether Unseal would return a body.
func Intact(stored []byte) bool {
	_, intact := Unseal(stored)
	return intact
}

// Journal is the leader's way to change the state: each change takes effect at once, and is written to the
// open entry so that followers can repeat it.
type Journal struct {
	*State
	pos      seglog.Pos // where the open entry lies
	entry    packed.Writer
	lastRef  index.Ref
	written  seglog.Pos // the last byte of the last entry
	expected int        // how long entries have been lately
	counted  []*Queue   // the queues whose counters are not in the log
}

// NewJournal starts to lead.
func NewJournal(s *State) *Journal {
	for _, q := range s.Queues {
		for _, lane := range q.Lanes {
			lane.Suspect, lane.Delivered = lane.Lease, lane.Lease
		}
	}
	return &Journal{State: s}
}

// Open says where the open entry will lie in the log.
func (j *Journal) Open(pos seglog.Pos) { j.pos = pos }

// Entry returns the open entry and its position. Its bytes do not change, but more may follow.
func (j *Journal) Entry() (seglog.Pos, []byte) { return j.pos, j.entry }

// Len is the length of the open entry.
func (j *Journal) Len() int { return len(j.entry) }

// Written is the position of the last byte written. Once that is committed, so is the present state.
func (j *Journal) Written() seglog.Pos {
	if len(j.entry) == 0 {
		return j.written
	}
	return j.pos + seglog.Pos(len(j.entry)-1)
}

// Cut closes the open entry, with the counters that have changed, and returns it. An empty one is nil.
func (j *Journal) Cut() []byte {
	if len(j.entry) == 0 {
		return nil
	}
	j.LogCounters()
	entry := j.entry
	j.written = j.Written()
	j.entry = nil
	j.lastRef = index.Ref{}
	j.expected = max(len(entry), j.expected/2)
	return entry
}

// firstRoom is the most that an entry starts with, since among long ones many hold only a few acknowledgements.
const firstRoom = 16 << 10

func (j *Journal) usualRoom() int { return j.expected + j.expected/8 + 64 }

func (j *Journal) begin(record byte) packed.Writer {
	if j.entry == nil {
		j.entry = make(packed.Writer, 0, min(j.usualRoom(), firstRoom))
	}
	return j.entry.Byte(record)
}

// Body stores bytes for references to point at.
func (j *Journal) Body(data []byte) seglog.Extent {
	w := j.begin(recordBody).Uint(uint64(ChecksumLen + len(data)))
	if cap(w)-len(w) < ChecksumLen+len(data) {
		w = slices.Grow(w, max(j.usualRoom()-len(w), len(w), len(data)+len(data)/8+64)) // Append alone would grow by a quarter.
	}
	at := seglog.Extent{Pos: j.pos + seglog.Pos(len(w)), Len: uint32(ChecksumLen + len(data))}
	j.entry = append(binary.LittleEndian.AppendUint32(w, crc32.Checksum(data, castagnoli)), data...)
	return at
}

// Put adds a stored message under a new key, or under the key that it had while unlogged. A lane's unlogged
// messages must be put, in order, before any newer one.
func (j *Journal) Put(q *Queue, k index.Key, ref *index.Ref, chunks []seglog.Extent) *index.Page {
	j.entry = appendExtents(ref.Append(j.begin(recordPut).Uint(q.ID).Fixed(uint64(k)), &j.lastRef), chunks)
	j.lastRef = *ref
	return j.put(q, k, ref, chunks)
}

// Amend follows the Put of a message that is not quite as it is stored.
func (j *Journal) Amend(q *Queue, p *index.Page, k index.Key, amendment []byte) {
	j.entry = j.begin(recordAmend).Uint(q.ID).Fixed(uint64(k)).Bytes(amendment)
	j.amend(p, k, amendment)
}

// PutUnlogged adds a message without logging it, so followers never hear of it.
func (j *Journal) PutUnlogged(q *Queue, k index.Key, ref *index.Ref, data []byte) *index.Page {
	q.Length++
	q.unloggedBytes += int64(ref.Size)
	return q.Lane(k.Lane()).PutUnlogged(k, ref, data)
}

// Remove takes out a live message. Given a copy of its reference, the page may be cold.
func (j *Journal) Remove(q *Queue, p *index.Page, k index.Key, ref *index.Ref) {
	if ref.Pos == 0 {
		q.Length--
		q.unloggedBytes -= int64(ref.Size)
		q.Lane(k.Lane()).Remove(p, k)
		return
	}
	j.entry = j.begin(recordRemove).Uint(q.ID).Fixed(uint64(k)).
		Uint(uint64(ref.Pos.Segment())).Uint(uint64(ref.Len)).Uint(uint64(ref.Size - ref.Len))
	j.remove(q, p, k, ref.Extent(), ref.Size)
}

// Mark records the history of a logged message.
func (j *Journal) Mark(q *Queue, p *index.Page, k index.Key, m index.Mark) {
	j.entry = m.Append(j.begin(recordMark).Uint(q.ID).Fixed(uint64(k)))
	j.mark(q, p, k, m)
}

// Lease records that the messages of a lane may be delivered up to a key.
func (j *Journal) Lease(q *Queue, upTo index.Key) {
	j.entry = j.begin(recordLease).Uint(q.ID).Fixed(uint64(upTo))
	j.lease(q, upTo)
}

// Count adds to a counter, which goes into the next entry. Only a repeated send starts one, for its confirm says that
// it has been counted.
func (j *Journal) Count(q *Queue, c Counter, n int64) {
	q.Counters[c] += n
	if !q.countersUnlogged {
		q.countersUnlogged = true
		j.counted = append(j.counted, q)
	}
	if c == Duplicates {
		j.LogCounters()
	}
}

// LogCounters writes the counters that have changed.
func (j *Journal) LogCounters() {
	for _, q := range j.counted {
		q.countersUnlogged = false
		if j.Queues[q.ID] == q {
			j.entry = q.appendCounters(j.begin(recordCount).Uint(q.ID))
			j.changes.noteQueue(q)
		}
	}
	clear(j.counted)
	j.counted = j.counted[:0]
}

// Create makes an empty queue.
func (j *Journal) Create(spec []byte) *Queue { return j.Define(j.LastQueue+1, spec) }

// Define replaces the spec of a queue.
func (j *Journal) Define(id uint64, spec []byte) *Queue {
	j.entry = j.begin(recordDefine).Uint(id).Bytes(spec)
	return j.define(id, spec)
}

// Drop removes a queue with all its messages.
func (j *Journal) Drop(q *Queue) {
	j.entry = j.begin(recordDrop).Uint(q.ID)
	j.drop(q)
}

// Set puts a value in the catalogue, which keeps it.
func (j *Journal) Set(key string, value []byte) {
	j.entry = j.begin(recordSet).String(key).Bytes(value)
	j.set(key, value)
}

// Extend adds to the end of a value in the catalogue.
func (j *Journal) Extend(key string, more []byte) {
	j.entry = j.begin(recordExtend).String(key).Bytes(more)
	j.extend(key, more)
}

// Unset takes a key out of the catalogue.
func (j *Journal) Unset(key string) {
	j.entry = j.begin(recordUnset).String(key)
	j.unset(key)
}

func (q *Queue) appendCounters(w packed.Writer) packed.Writer {
	w = w.Uint(uint64(len(q.Counters)))
	for _, n := range q.Counters {
		w = w.Int(n)
	}
	return w
}

func appendExtents(w packed.Writer, extents []seglog.Extent) packed.Writer {
	w = w.Uint(uint64(len(extents)))
	for _, e := range extents {
		w = w.Uint(uint64(e.Pos)).Uint(uint64(e.Len))
	}
	return w
}
