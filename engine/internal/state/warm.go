package state

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
)

// A page's references are in one of three places. A warm page has them ready for use. A packed one has them in
// memory as a checkpoint would, either because none has yet or because they were read ahead. The rest are on disk.

const (
	// evictAfter is how many pages may become warm before those that are not in use are made cold. Their memory
	// then depends neither on how fast a queue fills nor on how fast it is read.
	evictAfter = 256
	maxSpare   = 64
)

// warmth is the pages that have references in memory.
type warmth struct {
	listed []warmPage
	warmed int           // how many have become warm since the last Evict
	spare  [][]index.Ref // the room that pages left when they went cold
}

// warmPage is a page that has logged references in memory, and may one day do without them.
type warmPage struct {
	lane *index.Lane
	page *index.Page
}

// listWarm passes over the first page of a lane, which stays warm.
func (w *warmth) listWarm(lane *index.Lane, p *index.Page) {
	if !p.Listed && lane.Pages[0] != p {
		p.Listed = true
		w.listed = append(w.listed, warmPage{lane, p})
		w.warmed++
	}
}

// Keep gives a page the references that were read from RefsKey.
func (w *warmth) Keep(q *Queue, p *index.Page, refs []byte) error {
	if !p.Cold() || p.Packed() || p.Live.Empty() {
		return nil
	}
	p.Stored.RecentlyUsed = true
	w.listWarm(q.Lane(p.Base.Lane()), p)
	return p.Keep(refs)
}

// Unpack warms a page that is cold and packed.
func (w *warmth) Unpack(p *index.Page) error {
	var room []index.Ref
	if last := len(w.spare) - 1; last >= 0 {
		room = w.spare[last]
		w.spare[last] = nil
		w.spare = w.spare[:last]
	}
	w.warmed++
	return p.Unpack(room)
}

// Repack undoes Unpack after a short visit, unless a delivery needs the page.
func (w *warmth) Repack(p *index.Page) {
	if p.Packed() && !p.Cold() && w.evict(p, true) {
		w.warmed--
	}
}

func (w *warmth) evict(p *index.Page, keepPacked bool) bool {
	room, evicted := p.Evict(keepPacked)
	if cap(room) >= index.PageSize && len(w.spare) < maxSpare {
		w.spare = append(w.spare, room)
	}
	return evicted
}

// EvictIfCrowded is Evict, once enough pages have become warm since the last.
func (w *warmth) EvictIfCrowded() {
	if w.warmed >= max(evictAfter, len(w.listed)/16) {
		w.Evict()
	}
}

// Evict lets go of the references that are not in use, or packs them if they are not on disk yet.
func (w *warmth) Evict() {
	w.warmed = 0
	w.listed = slices.DeleteFunc(w.listed, func(listed warmPage) bool {
		switch p := listed.page; {
		case p.Live.Empty() || listed.lane.Pages[0] == p:
			return true
		case p.Stored.RecentlyUsed:
			p.Stored.RecentlyUsed = false
			return false
		case listed.lane.Next < p.Base+index.PageSize: // A later key may fall into it.
			return false
		default:
			onDisk := p.Stored.Exists && !p.Stored.RefsChanged && !p.Stored.Writing
			p.Listed = !w.evict(p, !onDisk) || !onDisk
			return !p.Listed
		}
	})
}
