package dispatch

import (
	"fmt"
	"iter"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const (
	maxLoads     = 32
	maxLoading   = 8 << 20 // bytes, past which no load starts
	loadBytes    = 2 << 20
	minReadAhead = 16
	maxReadAhead = 4096
	pagesPerLoad = 16
	sizeOfPage   = 4 << 10 // about, when packed
)

// Loader reads from disk on another goroutine.
type Loader interface {
	// Load must not block. It fills in the results and hands the Load to Leader.Loaded.
	Load(*Load)
}

// Load is a request for bodies from the log, or values from the checkpoint, with its results.
type Load struct {
	Extents []seglog.Extent
	Keys    [][]byte
	// Results has one item for each extent or key: nil if it is no longer there. Bodies are checked
	// and without their checksums.
	Results [][]byte
	Err     error

	size    int
	queue   *queue
	pages   []*index.Page
	port    *Port // of a Fetch
	fetchID uint64
}

// body returns a message of a warm page. If that is not in memory, it returns nil and starts to load it, with
// up to ahead others that follow it.
func (l *Leader) body(q *queue, p *index.Page, k index.Key, ahead int) []byte {
	ref := p.Ref(k)
	if ref.Pos == 0 {
		return p.Body(k)
	}
	if data := l.read(ref, p.Amendment(k)); data != nil {
		return data
	}
	l.loadBodies(q, l.extentsFrom(q, k, ahead))
	return nil
}

// extentsFrom yields where some messages lie, as far as their pages are in memory.
func (l *Leader) extentsFrom(q *queue, from index.Key, count int) iter.Seq[seglog.Extent] {
	return func(yield func(seglog.Extent) bool) {
		left := count
		for _, p := range q.Lane(from.Lane()).From(from) {
			if !l.unpack(q, p) {
				return
			}
			for k := range p.Keys(p.Logged()) {
				if k < from {
					continue
				}
				left--
				if !yield(p.Ref(k).Extent()) || left == 0 {
					return
				}
			}
		}
	}
}

// loadBodies starts to load the first of some bodies that are not in memory, if it is the queue's turn.
func (l *Leader) loadBodies(q *queue, extents iter.Seq[seglog.Extent]) {
	if !l.mayLoad(q) {
		return
	}
	load := &Load{queue: q}
	for at := range extents {
		if l.cached(at) == nil {
			load.Extents, load.size = append(load.Extents, at), load.size+int(at.Len)+overheadOfBody
		}
		if load.size >= loadBytes {
			break
		}
	}
	l.start(load)
}

// unpack reports whether a page is warm, or could be made so without the disk.
func (l *Leader) unpack(q *queue, p *index.Page) bool {
	if p.Cold() && p.Packed() {
		if err := l.log.Unpack(p); err != nil {
			l.failure = damagedPage(q, p, err)
		}
	}
	p.Stored.RecentlyUsed = !p.Cold()
	return !p.Cold()
}

func damagedPage(q *queue, p *index.Page, err error) error {
	return fmt.Errorf("checkpoint, page %#x of %q: %w", p.Base, q.address, err)
}

// warm is unpack, but starts to load the page if need be, with those that follow it.
func (l *Leader) warm(q *queue, p *index.Page) bool {
	if l.unpack(q, p) {
		return true
	}
	ahead := q.Lane(p.Base.Lane()).From(p.Base)
	l.loadPages(q, slices.Values(ahead[:min(len(ahead), pagesPerLoad)]))
	return false
}

// loadPages starts to load those of some pages that are only on disk, if it is the queue's turn.
func (l *Leader) loadPages(q *queue, pages iter.Seq[*index.Page]) {
	if !l.mayLoad(q) {
		return
	}
	load := &Load{queue: q}
	for p := range pages {
		if p.Cold() && !p.Packed() {
			load.pages, load.Keys = append(load.pages, p), append(load.Keys, state.RefsKey(q.Queue, p))
			load.size += sizeOfPage
		}
	}
	l.start(load)
}

// proceed reports whether work that writes to the log can go on in a page. If not, the queue will be woken.
func (l *Leader) proceed(q *queue, p *index.Page) bool {
	if !l.hasRoom() {
		l.wake(q)
		return false
	}
	return l.warm(q, p)
}

func (b *bodies) fullyLoading() bool { return b.loads >= maxLoads || b.loading >= maxLoading }

func (l *Leader) mayLoad(q *queue) bool {
	q.stalled = true
	if !q.loading && l.fullyLoading() && !q.queued {
		q.queued, l.waiting = true, append(l.waiting, q)
	}
	return !q.loading && !l.fullyLoading()
}

// nextToLoad wakes a queue that has been waiting for its turn, if one can have it now.
func (l *Leader) nextToLoad() bool {
	if l.fullyLoading() || len(l.waiting) == 0 {
		return false
	}
	q := l.waiting[0]
	q.queued, l.waiting[0], l.waiting = false, nil, l.waiting[1:]
	l.wake(q)
	return true
}

func (l *Leader) start(load *Load) {
	load.queue.loading = true
	l.loads, l.loading = l.loads+1, l.loading+load.size
	l.Loader.Load(load)
}

// fetch is bounded by the edge, which asks for a chunk only when it can write it.
func (l *Leader) fetch(e *edge, c *link.Command) {
	at := chunkExtent(message.Chunk{Pos: c.Count, Len: uint32(c.Bytes)})
	load := &Load{Extents: []seglog.Extent{at}, port: e.port, fetchID: c.ID}
	if e.port == nil {
		return
	}
	if data := l.cached(at); data != nil {
		load.Results = [][]byte{data}
		l.Loaded(load)
	} else {
		l.Loader.Load(load)
	}
}

// Loaded takes the results of a Load.
func (l *Leader) Loaded(load *Load) {
	switch q := load.queue; {
	case load.Err != nil:
		l.failure = load.Err
	case q == nil:
		l.answerFetch(load)
	default:
		q.loading = false
		l.loads, l.loading = l.loads-1, l.loading-load.size
		l.wake(q)
		for i, p := range load.pages {
			if err := l.log.Keep(q.Queue, p, load.Results[i]); err != nil {
				l.failure = damagedPage(q, p, err)
			}
		}
		l.keep(load)
	}
}

func (l *Leader) keep(load *Load) {
	if l.loadedSize > loadedBytes {
		l.loaded, l.older, l.loadedSize = make(map[seglog.Pos][]byte, len(l.loaded)), l.loaded, 0
	}
	for i, at := range load.Extents {
		if load.Results[i] != nil {
			put(&l.loaded, at.Pos, load.Results[i])
			l.loadedSize += int(at.Len) + overheadOfBody
		} else if l.refersTo(load.queue, at.Pos) {
			l.failure = fmt.Errorf("a message of %q is missing from segment %d of the log", load.queue.address, at.Pos.Segment())
		}
	}
}

// refersTo tells a body that was consumed and reclaimed during its load from one that is lost.
func (l *Leader) refersTo(q *queue, pos seglog.Pos) bool {
	if q == l.schedule && slices.ContainsFunc(l.firing.jobs, func(job dueJob) bool { return job.ref.Pos == pos && q.Find(job.key) != nil }) {
		return true
	}
	for _, lane := range q.Lanes {
		for _, p := range lane.Pages {
			for k := range p.Keys(p.Live) {
				if p.Cold() {
					break
				}
				if p.Ref(k).Pos == pos {
					return true
				}
			}
		}
	}
	return false
}

func (l *Leader) answerFetch(load *Load) {
	if e := load.port.edge; e.port == load.port {
		event, _ := l.emit(e, 0)
		*event = link.Event{Kind: link.Fetched, ID: load.fetchID, Count: uint64(load.Extents[0].Pos), Data: load.Results[0]}
		if event.Data == nil {
			event.Code, event.Data = link.NotFound, []byte("the message was removed while it was being delivered")
		}
	}
}
