package dispatch

import (
	"math"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
)

// told is the cursor of a reader that does not look through the queue, because it is told what to look at.
const told index.Key = math.MaxUint64

// A queue's readers together may remember about maxRemembered keys. One that is past its share reads the queue
// for itself instead.
const (
	maxRemembered = 1 << 21
	minShare      = 1 << 6
	maxShare      = 1 << 16
)

func shareAmong(readers int) int { return min(max(maxRemembered/max(readers, 1), minShare), maxShare) }

// place is how far a reader has come in a queue. It passes each message once, so a selector that matches little
// costs one reading of the queue, not one for each delivery.
type place struct {
	trails []trail
	start  index.Key // the cursor of a new trail: zero or told
}

// trail is the part of a place in one lane.
type trail struct {
	lane   int
	cursor index.Key
	again  []index.Key // sorted; messages behind the cursor to look at all the same
}

// trail is valid until the next call.
func (p *place) trail(lane int) *trail {
	for i := range p.trails {
		if p.trails[i].lane == lane {
			return &p.trails[i]
		}
	}
	p.trails = append(p.trails, trail{lane: lane, cursor: p.start})
	return &p.trails[len(p.trails)-1]
}

// next finds the first free message that has not been passed.
func (t *trail) next(lane *index.Lane) (*index.Page, index.Key) {
	for ; len(t.again) > 0; t.again = t.again[1:] {
		k := t.again[0]
		if p := lane.Page(k); p != nil && p.Live.Has(k) && !p.Held(k) {
			return p, k
		}
	}
	if t.cursor == told {
		return nil, 0
	}
	p, k := lane.Seek(t.cursor, true)
	t.cursor = k
	if p == nil {
		t.cursor = lane.Next
	}
	return p, k
}

// pass goes on from what next has returned.
func (t *trail) pass(k index.Key) {
	switch {
	case k >= t.cursor:
		t.cursor = k + 1
	case len(t.again) > 1:
		t.again = t.again[1:]
	default:
		t.again = t.again[:0] // which keeps its room
	}
}

// remember makes sure that next will come to a message. If that takes more than a share of keys, it moves the cursor
// back, and reports so.
func (t *trail) remember(k index.Key, share int) (movedBack bool) {
	switch last := len(t.again) - 1; {
	case k >= t.cursor:
	case len(t.again) >= share:
		t.cursor = k
		if last >= 0 {
			t.cursor = min(k, t.again[0])
		}
		t.again = nil
		return true
	case last < 0 || t.again[last] < k:
		t.again = append(t.again, k)
	default:
		if at, found := slices.BinarySearch(t.again, k); !found {
			t.again = slices.Insert(t.again, at, k)
		}
	}
	return false
}
