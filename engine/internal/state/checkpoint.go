package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/packed"
)

// Each key of a checkpoint starts with one of these.
const (
	keyCatalog   = 'c' // + the catalogue's key
	keyChunks    = 'k' // + queue + key
	keyLastQueue = 'n'
	keySummary   = 'p' // + queue + the page's base
	keyQueue     = 'q' // + queue
	keyRefs      = 'r' // + queue + the page's base
)

func appendQueueKey(dst []byte, id uint64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, keyQueue), id)
}

func appendSlotKey(dst []byte, kind byte, queue uint64, k index.Key) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(append(dst, kind), queue), uint64(k))
}

func slotKey(kind byte, queue uint64, k index.Key) []byte {
	return appendSlotKey(make([]byte, 0, 17), kind, queue, k)
}

// RefsKey is where a checkpoint keeps the references of a page.
func RefsKey(q *Queue, p *index.Page) []byte { return slotKey(keyRefs, q.ID, p.Base) }

// changes is what the next checkpoint has to write. Whatever came and went since the last one costs nothing.
type changes struct {
	catalog map[string]bool // whether the last checkpoint has the key
	queues  map[uint64]*Queue
	chunks  map[chunkList]struct{}
	deleted []replica.Change
	writing []*index.Page
	growth  int // references put, less those of them that were removed again
}

type chunkList struct {
	queue *Queue
	key   index.Key
}

func newChanges() changes {
	return changes{catalog: map[string]bool{}, queues: map[uint64]*Queue{}, chunks: map[chunkList]struct{}{}}
}

func (c *changes) delete(key []byte) { c.deleted = append(c.deleted, replica.Change{Key: key}) }

func (c *changes) noteCatalog(key string, existed bool) {
	if _, noted := c.catalog[key]; !noted {
		c.catalog[key] = existed
	}
}

func (c *changes) noteQueue(q *Queue) {
	if !q.changed {
		q.changed, c.queues[q.ID] = true, q
	}
}

func (c *changes) noteChunks(q *Queue, k index.Key) { c.chunks[chunkList{q, k}] = struct{}{} }

func (c *changes) notePage(q *Queue, p *index.Page) {
	if p.Stored.Changed {
		return
	}
	if last := len(q.changedPages) - 1; last >= 0 && q.changedPages[last].Live.Empty() {
		c.forgetPage(q, q.changedPages[last]) // A queue that keeps emptying would otherwise pile these up.
		q.changedPages = q.changedPages[:last]
	}
	p.Stored.Changed = true
	q.changedPages = append(q.changedPages, p)
	c.noteQueue(q)
}

func (c *changes) forgetPage(q *Queue, p *index.Page) {
	if p.Stored.Exists {
		p.Stored.Exists = false
		c.delete(slotKey(keySummary, q.ID, p.Base))
		c.delete(RefsKey(q, p))
	}
}

func (c *changes) forgetQueue(q *Queue) {
	for _, p := range q.changedPages {
		c.forgetPage(q, p)
	}
	if q.stored {
		c.delete(appendQueueKey(nil, q.ID))
	}
	delete(c.queues, q.ID)
}

// ladenAbove is a number of references. A checkpoint holds each about three times while it is written.
const ladenAbove = 1 << 18

// mostChangedQueues take about 30 ms to capture, for which all clients wait.
const mostChangedQueues = 1 << 14

// sizeOfRef is about what one takes when packed.
const sizeOfRef = 16

// Laden reports whether so many references await the next checkpoint that it should not wait for its time.
func (s *State) Laden() bool { return s.changes.growth > ladenAbove || s.Overladen() }

// Overladen reports whether changes are being made so much faster than checkpoints take them that they should wait.
func (s *State) Overladen() bool {
	return s.changes.growth > 4*ladenAbove || len(s.changes.queues) > mostChangedQueues
}

// capture is a checkpoint as it is being put together, on the goroutine that all clients wait for. B-trees like their
// keys in order, so it keeps each kind apart and is given them in order, which spares sorting them all.
type capture struct {
	summaries, queues, refs []replica.Change
	room                    []byte
	scratch                 packed.Writer
}

// keep copies the scratch, with one allocation for many.
func (c *capture) keep(w packed.Writer) []byte {
	if cap(c.room)-len(c.room) < len(w) {
		c.room = make([]byte, 0, max(len(w), min(2*cap(c.room), 64<<10), 512))
	}
	start := len(c.room)
	c.room = append(c.room, w...)
	c.scratch = w[:0]
	return slices.Clip(c.room[start:])
}

// Checkpoint returns what has changed since the last one.
func (s *State) Checkpoint() replica.Checkpoint {
	c := &s.changes
	sets := []replica.Change{{Key: []byte{keyLastQueue}, Value: packed.Writer(nil).Uint(s.LastQueue)}}
	for key, existed := range c.catalog {
		if value, exists := s.Catalog[key]; exists {
			sets = append(sets, replica.Change{Key: CatalogKey(key), Value: append([]byte{}, value...)})
		} else if existed {
			c.delete(CatalogKey(key))
		}
	}
	for list := range c.chunks {
		key := slotKey(keyChunks, list.queue.ID, list.key)
		if chunks := list.queue.Chunks[list.key]; chunks != nil {
			sets = append(sets, replica.Change{Key: key, Value: appendExtents(nil, chunks)})
		} else {
			c.delete(key)
		}
	}
	slices.SortFunc(sets, func(a, b replica.Change) int { return bytes.Compare(a.Key, b.Key) })
	taken := capture{queues: make([]replica.Change, 0, len(c.queues))}
	for _, id := range slices.Sorted(maps.Keys(c.queues)) {
		c.captureQueue(&taken, c.queues[id])
	}
	// Deletions go first, because a page may have been emptied and begun again.
	result := replica.Checkpoint{Changes: slices.Concat(c.deleted, sets, taken.summaries, taken.queues, taken.refs),
		Live: make(map[uint32]int64, len(s.live))}
	for _, u := range s.live {
		result.Live[u.segment] = u.bytes
	}
	writing := c.writing
	s.changes = newChanges()
	s.changes.writing = writing
	return result
}

func (c *changes) captureQueue(to *capture, q *Queue) {
	slices.SortFunc(q.changedPages, func(a, b *index.Page) int { return cmp.Compare(a.Base, b.Base) })
	for _, p := range q.changedPages {
		if logged := p.Logged(); logged.Empty() {
			c.forgetPage(q, p)
			p.Stored = index.Stored{}
			continue
		}
		key := to.keep(appendSlotKey(to.scratch, keySummary, q.ID, p.Base))
		to.summaries = append(to.summaries, replica.Change{Key: key, Value: to.keep(p.AppendSummary(to.scratch))})
		if p.Stored.RefsChanged {
			to.refs = append(to.refs, replica.Change{Key: to.keep(appendSlotKey(to.scratch, keyRefs, q.ID, p.Base)), Value: p.EncodeRefs()})
			p.Stored.Writing = true
			c.writing = append(c.writing, p)
		}
		p.Stored.Exists = true
		p.Stored.Changed = false
		p.Stored.RefsChanged = false
	}
	q.stored = true
	q.changed = false
	q.changedPages = nil

	key := to.keep(appendQueueKey(to.scratch, q.ID))
	w := q.appendCounters(to.scratch.Bytes(q.Spec)).Int(q.loggedBytes).Uint(uint64(len(q.Lanes)))
	for _, lane := range q.Lanes {
		w = w.Uint(uint64(lane.Number)).Uint(uint64(lane.Tail)).Uint(uint64(lane.Lease))
	}
	w = w.Uint(uint64(len(q.live)))
	for _, u := range q.live {
		w = w.Uint(uint64(u.segment)).Int(u.bytes)
	}
	to.queues = append(to.queues, replica.Change{Key: key, Value: to.keep(w)})
}

// Checkpointed says that the last checkpoint is on disk, so the pages that it holds may go cold.
func (s *State) Checkpointed() {
	for _, p := range s.changes.writing {
		p.Stored.Writing = false
	}
	s.changes.writing = nil
	s.Evict()
}

// CatalogKey is the key under which a checkpoint has one of the catalogue.
func CatalogKey(key string) []byte { return append([]byte{keyCatalog}, key...) }
