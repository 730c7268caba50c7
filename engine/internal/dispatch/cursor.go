package dispatch

import (
	"math"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
)

// noScan is the key of a cursor that does not look through the queue, because it is told which messages to look at.
const noScan index.Key = math.MaxUint64

// A queue's readers together may remember about maxRemembered keys. One that is past its share reads the queue
// for itself instead.
const (
	maxRemembered = 1 << 21
	minShare      = 1 << 6
	maxShare      = 1 << 16
)

func shareAmong(readers int) int { return min(max(maxRemembered/max(readers, 1), minShare), maxShare) }

// cursor is how far a reader has come in a queue. It passes each message once, so a selector that matches little
// costs one reading of the queue, not one for each delivery.
type cursor struct {
	lanes []laneCursor
	start index.Key // the key at which it starts in a new lane, which is zero or noScan
}

// laneCursor is the part of a cursor in one lane.
type laneCursor struct {
	lane  int
	key   index.Key
	again []index.Key // the messages before key to look at all the same, in order
}

// lane is valid until the next call.
func (p *cursor) lane(lane int) *laneCursor {
	for i := range p.lanes {
		if p.lanes[i].lane == lane {
			return &p.lanes[i]
		}
	}
	p.lanes = append(p.lanes, laneCursor{lane: lane, key: p.start})
	return &p.lanes[len(p.lanes)-1]
}

// next finds the first free message that has not been passed.
func (t *laneCursor) next(lane *index.Lane) (*index.Page, index.Key) {
	for ; len(t.again) > 0; t.again = t.again[1:] {
		k := t.again[0]
		if p := lane.Page(k); p != nil && p.Live.Has(k) && !p.Held(k) {
			return p, k
		}
	}
	if t.key == noScan {
		return nil, 0
	}
	p, k := lane.Seek(t.key, true)
	t.key = k
	if p == nil {
		t.key = lane.Next
	}
	return p, k
}

// pass goes on from what next has returned.
func (t *laneCursor) pass(k index.Key) {
	switch {
	case k >= t.key:
		t.key = k + 1
	case len(t.again) > 1:
		t.again = t.again[1:]
	default:
		t.again = t.again[:0] // This keeps the slice's room.
	}
}

// remember makes sure that next will come to a message. If that takes more than a share of keys, it moves the cursor
// back, and reports so.
func (t *laneCursor) remember(k index.Key, share int) (movedBack bool) {
	switch last := len(t.again) - 1; {
	case k >= t.key:
	case len(t.again) >= share:
		t.key = k
		if last >= 0 {
			t.key = min(k, t.again[0])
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
