// Package state is what every replica of a shard agrees on: numbered queues of references into the log,
// and a catalogue of small values. It knows how they change, how those changes are written to the log, and
// how they are checkpointed. It does not know why: where a message goes, time and every other decision are the
// leader's, and arrive here as plain records.
//
// A leader changes the state through a Journal, and a follower through Apply. Both end in the same
// few methods of this file. Nothing here does I/O or reads a clock.
package state

import (
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
)

// State is one replica's copy.
type State struct {
	Catalog map[string][]byte
	Queues  map[uint64]*Queue
	// LastQueue is the highest queue id so far. Ids are not used twice.
	LastQueue uint64

	live    usage
	changes changes
	warmth

	// A lenient state applies records whose queue or message it lacks, and checks bodies. See Salvage.
	lenient       bool
	damagedBodies int
}

// New returns the state of an empty log.
func New() *State {
	return &State{Catalog: map[string][]byte{}, Queues: map[uint64]*Queue{}, changes: newChanges()}
}

// Counter names one of a queue's counts.
type Counter int

// What a queue counts.
const (
	Enqueued Counter = iota
	EnqueuedBytes
	Dispatched
	Dequeued
	Redelivered
	Expired
	DeadLettered
	Dropped
	Refused
	Scheduled  // This counts the messages that were sent with a delay or a repeat.
	Duplicates // This counts the sends that were confirmed but not stored, because they repeated an earlier one.
	counters
)

// Counters holds each of them.
type Counters [counters]int64

// Queue is an ordered set of messages.
type Queue struct {
	ID       uint64
	Spec     []byte // what the queue is for, in the leader's own words
	Lanes    []*index.Lane
	Length   int64 // messages, unlogged ones included
	Counters Counters
	// Chunks lists the pieces of each long message.
	Chunks map[index.Key][]seglog.Extent

	loggedBytes, unloggedBytes int64
	live                       usage
	stored, changed            bool
	changedPages               []*index.Page
	countersUnlogged           bool
}

// Bytes is the size of all the queue's messages.
func (q *Queue) Bytes() int64 { return q.loggedBytes + q.unloggedBytes }

// UnloggedBytes is the size of those that are not in the log.
func (q *Queue) UnloggedBytes() int64 { return q.unloggedBytes }

// Lane returns a lane, which it makes on first use. Lanes are in the order of their numbers.
func (q *Queue) Lane(number int) *index.Lane {
	at := 0
	for ; at < len(q.Lanes) && q.Lanes[at].Number <= number; at++ {
		if q.Lanes[at].Number == number {
			return q.Lanes[at]
		}
	}
	// A fresh slice, because the caller's caller may be ranging over the old one.
	lanes := append(append(make([]*index.Lane, 0, len(q.Lanes)+1), q.Lanes[:at]...), &index.Lane{Number: number})
	q.Lanes = append(lanes, q.Lanes[at:]...)
	return q.Lanes[at]
}

// Page returns the page that covers a key, or nil.
func (q *Queue) Page(k index.Key) *index.Page {
	for _, lane := range q.Lanes {
		if lane.Number == k.Lane() {
			return lane.Page(k)
		}
	}
	return nil
}

// Find returns the page of a live key, or nil.
func (q *Queue) Find(k index.Key) *index.Page {
	if p := q.Page(k); p != nil && p.Live.Has(k) {
		return p
	}
	return nil
}

func (s *State) set(key string, value []byte) {
	_, existed := s.Catalog[key]
	s.changes.noteCatalog(key, existed)
	s.Catalog[key] = value
}

func (s *State) extend(key string, more []byte) { s.set(key, append(s.Catalog[key], more...)) }

func (s *State) unset(key string) {
	if _, existed := s.Catalog[key]; existed {
		s.changes.noteCatalog(key, existed)
		delete(s.Catalog, key)
	}
}

func (s *State) define(id uint64, spec []byte) *Queue {
	q := s.Queues[id]
	if q == nil {
		q = &Queue{ID: id}
		s.Queues[id] = q
		s.LastQueue = max(s.LastQueue, id)
	}
	q.Spec = spec
	s.changes.noteQueue(q)
	return q
}

func (s *State) drop(q *Queue) {
	for _, u := range q.live {
		s.live.add(u.segment, -u.bytes)
	}
	for _, lane := range q.Lanes {
		for _, p := range lane.Pages {
			p.Live = index.Bitmap{}
			s.changes.forgetPage(q, p)
		}
	}
	for k := range q.Chunks {
		s.changes.noteChunks(q, k)
	}
	q.Lanes = nil
	q.Chunks = nil
	q.Length = 0
	s.changes.forgetQueue(q)
	delete(s.Queues, q.ID)
}

func (s *State) put(q *Queue, k index.Key, ref *index.Ref, chunks []seglog.Extent) *index.Page {
	lane := q.Lane(k.Lane())
	if k < lane.Next { // A unlogged message enters the log.
		q.unloggedBytes -= int64(lane.Page(k).Ref(k).Size)
	} else {
		q.Length++
	}
	p := lane.Put(k, ref)
	s.listWarm(lane, p)
	q.loggedBytes += int64(ref.Size)
	s.account(q, ref.Extent(), 1)
	if len(chunks) > 0 {
		if q.Chunks == nil {
			q.Chunks = map[index.Key][]seglog.Extent{}
		}
		q.Chunks[k] = chunks
		s.accountChunks(q, k, 1)
	}
	p.Stored.RefsChanged = true
	s.changes.growth++
	s.changes.notePage(q, p)
	return p
}

func (s *State) amend(p *index.Page, k index.Key, amendment []byte) {
	p.Amend(k, amendment)
	s.changes.growth += len(amendment) / sizeOfRef
}

// remove takes the message's extent and size from the caller, so that the page may be cold.
func (s *State) remove(q *Queue, p *index.Page, k index.Key, at seglog.Extent, size uint32) {
	if p.Stored.RefsChanged {
		s.changes.growth--
	}
	q.Length--
	q.loggedBytes -= int64(size)
	s.account(q, at, -1)
	if size > at.Len {
		s.accountChunks(q, k, -1)
		delete(q.Chunks, k)
	}
	q.Lane(k.Lane()).Remove(p, k)
	s.changes.notePage(q, p)
}

func (s *State) mark(q *Queue, p *index.Page, k index.Key, m index.Mark) {
	p.SetMark(k, m)
	s.changes.notePage(q, p)
}

func (s *State) lease(q *Queue, upTo index.Key) {
	q.Lane(upTo.Lane()).Lease = upTo
	s.changes.noteQueue(q)
}

func (s *State) account(q *Queue, e seglog.Extent, sign int64) {
	q.live.add(e.Pos.Segment(), sign*int64(e.Len))
	s.live.add(e.Pos.Segment(), sign*int64(e.Len))
}

func (s *State) accountChunks(q *Queue, k index.Key, sign int64) {
	for _, chunk := range q.Chunks[k] {
		s.account(q, chunk, sign)
	}
	s.changes.noteChunks(q, k)
}
