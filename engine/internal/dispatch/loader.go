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
	maxLoading   = 8 << 20 // No load starts while this many bytes are being loaded.
	loadBytes    = 2 << 20
	minReadAhead = 16
	maxReadAhead = 4096
	pagesPerLoad = 16
	sizeOfPage   = 4 << 10 // A packed page has about this many bytes.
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
	port    *Port // the attachment that asked, if the load is for a Fetch
	fetchID uint64
}

// loader gets the pages and bodies that a queue needs from disk, with a bound on the loads under way. A queue that has
// to wait for one is woken afterwards.
type loader struct {
	*term
	agenda    *agenda
	cache     *cache
	scheduler *scheduler

	loads, loading int      // the loads under way, and their bytes
	waiting        []*queue // the queues that wait for their turn to load
}

// body returns a message of a warm page. If that is not in memory, it returns nil and starts to load it, with
// up to ahead others that follow it.
func (ld *loader) body(q *queue, p *index.Page, k index.Key, ahead int) []byte {
	ref := p.Ref(k)
	if ref.Pos == 0 {
		return p.Body(k)
	}
	if data := ld.cache.read(ref, p.Amendment(k)); data != nil {
		return data
	}
	ld.loadBodies(q, ld.extentsFrom(q, k, ahead))
	return nil
}

// extentsFrom yields where some messages lie, as far as their pages are in memory.
func (ld *loader) extentsFrom(q *queue, from index.Key, count int) iter.Seq[seglog.Extent] {
	return func(yield func(seglog.Extent) bool) {
		left := count
		for _, p := range q.Lane(from.Lane()).From(from) {
			if !ld.unpack(q, p) {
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
func (ld *loader) loadBodies(q *queue, extents iter.Seq[seglog.Extent]) {
	if !ld.mayLoad(q) {
		return
	}
	load := &Load{queue: q}
	for at := range extents {
		if ld.cache.cached(at) == nil {
			load.Extents = append(load.Extents, at)
			load.size += int(at.Len) + overheadOfBody
		}
		if load.size >= loadBytes {
			break
		}
	}
	ld.start(load)
}

// unpack reports whether a page is warm, or could be made so without the disk.
func (ld *loader) unpack(q *queue, p *index.Page) bool {
	if p.Cold() && p.Packed() {
		if err := ld.log.Unpack(p); err != nil {
			ld.fail(damagedPage(q, p, err))
		}
	}
	p.Stored.RecentlyUsed = !p.Cold()
	return !p.Cold()
}

func damagedPage(q *queue, p *index.Page, err error) error {
	return fmt.Errorf("checkpoint, page %#x of %q: %w", p.Base, q.address, err)
}

// warm is unpack, but starts to load the page if need be, with those that follow it.
func (ld *loader) warm(q *queue, p *index.Page) bool {
	if ld.unpack(q, p) {
		return true
	}
	ahead := q.Lane(p.Base.Lane()).From(p.Base)
	ld.loadPages(q, slices.Values(ahead[:min(len(ahead), pagesPerLoad)]))
	return false
}

// loadPages starts to load those of some pages that are only on disk, if it is the queue's turn.
func (ld *loader) loadPages(q *queue, pages iter.Seq[*index.Page]) {
	if !ld.mayLoad(q) {
		return
	}
	load := &Load{queue: q}
	for p := range pages {
		if p.Cold() && !p.Packed() {
			load.pages = append(load.pages, p)
			load.Keys = append(load.Keys, state.RefsKey(q.Queue, p))
			load.size += sizeOfPage
		}
	}
	ld.start(load)
}

// proceed reports whether work that writes to the log can go on in a page. If not, the queue will be woken.
func (ld *loader) proceed(q *queue, p *index.Page) bool {
	if !ld.hasRoom() {
		ld.agenda.wake(q)
		return false
	}
	return ld.warm(q, p)
}

func (ld *loader) fullyLoading() bool { return ld.loads >= maxLoads || ld.loading >= maxLoading }

func (ld *loader) mayLoad(q *queue) bool {
	q.stalled = true
	if !q.loading && ld.fullyLoading() && !q.queued {
		q.queued = true
		ld.waiting = append(ld.waiting, q)
	}
	return !q.loading && !ld.fullyLoading()
}

// wakeNext wakes a queue that has been waiting for its turn to load, if one can have it now.
func (ld *loader) wakeNext() {
	if ld.fullyLoading() || len(ld.waiting) == 0 {
		return
	}
	q := ld.waiting[0]
	ld.waiting = dropFirst(ld.waiting, 1)
	q.queued = false
	ld.agenda.wake(q)
}

func (ld *loader) start(load *Load) {
	load.queue.loading = true
	ld.loads++
	ld.loading += load.size
	ld.Loader.Load(load)
}

// fetch is bounded by the edge, which asks for a chunk only when it can write it.
func (ld *loader) fetch(e *edge, c *link.Command) {
	at := chunkExtent(message.Chunk{Pos: c.Count, Len: uint32(c.Bytes)})
	load := &Load{Extents: []seglog.Extent{at}, port: e.port, fetchID: c.ID}
	if e.port == nil {
		return
	}
	if data := ld.cache.cached(at); data != nil {
		load.Results = [][]byte{data}
		ld.loaded(load)
	} else {
		ld.Loader.Load(load)
	}
}

// loaded takes the results of a Load.
func (ld *loader) loaded(load *Load) {
	switch q := load.queue; {
	case load.Err != nil:
		ld.fail(load.Err)
	case q == nil:
		ld.answerFetch(load)
	default:
		q.loading = false
		ld.loads--
		ld.loading -= load.size
		ld.agenda.wake(q)
		for i, p := range load.pages {
			if err := ld.log.Keep(q.Queue, p, load.Results[i]); err != nil {
				ld.fail(damagedPage(q, p, err))
			}
		}
		ld.cache.keep(load.Extents, load.Results)
		for i, at := range load.Extents {
			if load.Results[i] == nil && ld.refersTo(q, at.Pos) {
				ld.fail(fmt.Errorf("a message of %q is missing from segment %d of the log", q.address, at.Pos.Segment()))
			}
		}
	}
}

// refersTo tells a body that was consumed and reclaimed during its load from one that is lost.
func (ld *loader) refersTo(q *queue, pos seglog.Pos) bool {
	if q.role == asSchedule && ld.scheduler.isFiring(pos) {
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

func (ld *loader) answerFetch(load *Load) {
	if e := load.port.edge; e.port == load.port {
		event, _ := ld.emit(e, 0)
		*event = link.Event{Kind: link.Fetched, ID: load.fetchID, Count: uint64(load.Extents[0].Pos), Data: load.Results[0]}
		if event.Data == nil {
			event.Code = link.NotFound
			event.Data = []byte("the message was removed while it was being delivered")
		}
	}
}
