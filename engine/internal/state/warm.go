package state

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
)

// warmPage is a page that takes no more keys and has its references in memory.
type warmPage struct {
	lane *index.Lane
	page *index.Page
}

// notePageAdded is told how many pages the lane had before a put.
func (s *State) notePageAdded(lane *index.Lane, before int) {
	if before > 1 && len(lane.Pages) > before {
		s.warm = append(s.warm, warmPage{lane, lane.Pages[before-1]})
	}
}

// Warm gives a page the references that were read from RefsKey.
func (s *State) Warm(q *Queue, p *index.Page, refs []byte) error {
	if !p.Cold() || p.Live.Empty() {
		return nil
	}
	p.Stored.RecentlyUsed = true
	s.warm = append(s.warm, warmPage{q.Lane(p.Base.Lane()), p})
	return p.Warm(refs)
}

// Chill lets go of the references that are on disk and not in use. The first page of a lane stays warm.
func (s *State) Chill() {
	s.warm = slices.DeleteFunc(s.warm, func(w warmPage) bool {
		p := w.page
		if p.Live.Empty() || p.Cold() || w.lane.Pages[0] == p {
			return true
		}
		if p.Stored.RecentlyUsed {
			p.Stored.RecentlyUsed = false
			return false
		}
		return p.Stored.Exists && !p.Stored.RefsChanged && !p.Stored.Writing && p.Chill()
	})
}
