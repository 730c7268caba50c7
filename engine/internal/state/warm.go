package state

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
)

// warmPage is a page that has logged references in memory, and may one day do without them.
type warmPage struct {
	lane *index.Lane
	page *index.Page
}

// listWarm passes over the first page of a lane, which stays warm.
func (s *State) listWarm(lane *index.Lane, p *index.Page) {
	if !p.Listed && lane.Pages[0] != p {
		p.Listed, s.warm = true, append(s.warm, warmPage{lane, p})
	}
}

// Warm gives a page the references that were read from RefsKey.
func (s *State) Warm(q *Queue, p *index.Page, refs []byte) error {
	if !p.Cold() || p.Live.Empty() {
		return nil
	}
	p.Stored.RecentlyUsed = true
	s.listWarm(q.Lane(p.Base.Lane()), p)
	return p.Warm(refs)
}

// Chill lets go of the references that are on disk and not in use.
func (s *State) Chill() {
	s.warm = slices.DeleteFunc(s.warm, func(w warmPage) bool {
		switch p := w.page; {
		case p.Live.Empty() || w.lane.Pages[0] == p:
			return true
		case p.Stored.RecentlyUsed:
			p.Stored.RecentlyUsed = false
			return false
		default:
			closed := w.lane.Next >= p.Base+index.PageSize // no later key can fall into it
			p.Listed = !closed || !p.Stored.Exists || p.Stored.RefsChanged || p.Stored.Writing || !p.Chill()
			return !p.Listed
		}
	})
}
