package dispatch

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/selector"
)

const (
	// maxAgain bounds the returned messages that a tap remembers. Past it, the tap reads the queue anew.
	maxAgain = 1 << 16
	// maxGroups is the number of group owners past which a queue forgets those that hold no message.
	maxGroups = 1 << 17
)

// tap is one consumer's place in one queue. It passes each message once, so a selector that matches
// little costs one reading of the queue, not one for each delivery.
type tap struct {
	consumer *consumer
	queue    *queue
	selector *selector.Selector
	cursor   [index.Lanes]index.Key
	again    []index.Key // sorted; messages behind the cursor that have come back
	starved  bool

	// A browser sees each lane up to where it ended when the browser came.
	end      []index.Key
	finished bool
}

// dispatch deals a queue's messages out to its consumers, one each in turn.
func (l *Leader) dispatch(q *queue) {
	q.stalled = false
	for _, t := range q.browsers {
		l.browse(t)
	}
	if !q.here() || q.paused {
		return
	}
	taps := q.taps
	if q.exclusive != nil {
		taps = []*tap{q.exclusive}
	}
	round := l.round[:0]
	for first, i := q.turn, 0; i < len(taps) && q.free() > 0; i++ {
		if at := (first + i) % len(taps); l.offer(taps[at]) {
			round, q.turn = append(round, taps[at]), at+1
		}
	}
	for len(round) > 0 && q.free() > 0 {
		still := round[:0]
		for _, t := range round {
			if q.free() > 0 && l.offer(t) {
				still = append(still, t)
			}
		}
		round = still
	}
	l.round = round
}

// offer delivers the next message that a tap's consumer can take, if there is one.
func (l *Leader) offer(t *tap) bool {
	if !t.ready() {
		return false
	}
	q := t.queue
	for _, lane := range q.Lanes {
		for p, k := t.next(lane); p != nil; p, k = t.next(lane) {
			if q.absent > 0 && k < lane.Suspect {
				q.stalled = true
				return false
			}
			data, found := l.examine(t, p, k)
			if found == undecided {
				return false
			}
			if t.pass(lane, k); found == wanted {
				l.deliver(t, lane, p, k, data)
				return true
			}
		}
	}
	return false
}

func (t *tap) ready() bool {
	c := t.consumer
	if c.hasCredit() {
		return true
	}
	if !t.starved {
		t.starved, c.starved = true, append(c.starved, t)
	}
	return false
}

func (t *tap) next(lane *index.Lane) (*index.Page, index.Key) {
	for len(t.again) > 0 && t.again[0].Lane() == lane.Number {
		k := t.again[0]
		if p := lane.Page(k); p != nil && p.Live.Has(k) && !p.Held(k) {
			return p, k
		}
		t.again = t.again[1:]
	}
	p, k := lane.Seek(t.cursor[lane.Number], true)
	if p == nil {
		t.cursor[lane.Number] = lane.Next
	}
	return p, k
}

func (t *tap) pass(lane *index.Lane, k index.Key) {
	if k >= t.cursor[lane.Number] {
		t.cursor[lane.Number] = k + 1
	} else {
		t.again = t.again[1:]
	}
}

// reoffer has every consumer look again at a message that has come back.
func (l *Leader) reoffer(q *queue, k index.Key) {
	for _, t := range q.taps {
		switch cursor := &t.cursor[k.Lane()]; {
		case k >= *cursor:
		case t.selector == nil && q.groups == nil && len(t.again) == 0:
			*cursor = k
		case len(t.again) >= maxAgain:
			t.cursor, t.again = [index.Lanes]index.Key{}, nil
		default:
			if at, found := slices.BinarySearch(t.again, k); !found {
				t.again = slices.Insert(t.again, at, k)
			}
		}
	}
	l.wake(q)
}

type finding uint8

const (
	undecided finding = iota // the queue will be woken when there is more to go on
	unwanted
	wanted
)

// examine decides whether a message is for a tap, and removes it if it is for nobody.
func (l *Leader) examine(t *tap, p *index.Page, k index.Key) ([]byte, finding) {
	q, browser := t.queue, t.consumer.Browser
	if !l.warm(q, p) {
		return nil, undecided
	}
	ref := p.Ref(k)
	if ref.Due != 0 && ref.Due <= l.now {
		if !browser {
			if !l.proceed(q, p) {
				return nil, undecided
			}
			l.expire(q, p, k)
		}
		return nil, unwanted
	}
	if ref.Group != 0 && !browser {
		if owner := q.groups[ref.Group]; owner != nil && owner != t {
			return nil, unwanted
		}
	}
	data := l.body(q, p, k, t.readAhead())
	switch {
	case data == nil:
		return nil, undecided
	case ref.Flags&index.Unfiltered != 0 && !l.sift(q, p, k, data):
		return nil, unwanted
	case t.selector != nil && (l.offering.Decode(data) != nil || !t.selector.Matches(&l.offering)):
		return nil, unwanted
	}
	return data, wanted
}

// readAhead is how many bodies are worth loading for a tap at once.
func (t *tap) readAhead() int {
	if t.selector != nil {
		return maxReadAhead
	}
	return int(min(max(t.consumer.limit-t.consumer.sent, minReadAhead), maxReadAhead))
}

func (l *Leader) deliver(t *tap, lane *index.Lane, p *index.Page, k index.Key, data []byte) {
	q, c, ref := t.queue, t.consumer, p.Ref(k)
	if ref.Pos != 0 && q.role != asFeed {
		if q.pace++; k >= lane.Lease {
			l.leaseFrom(q, lane, k)
		}
	}
	lane.Delivered = max(lane.Delivered, k+1)
	q.hold(p, k, c)
	if ref.Group != 0 && q.role != asFeed {
		q.assignGroup(ref, t)
	}
	l.log.Count(q.Queue, state.Dispatched, 1)
	if l.hand(t, lane, p, k, data) {
		l.log.Count(q.Queue, state.Redelivered, 1)
	}
}

// hand writes the delivery to the outbox, and reports whether it is a redelivery.
func (l *Leader) hand(t *tap, lane *index.Lane, p *index.Page, k index.Key, data []byte) bool {
	q, c := t.queue, t.consumer
	c.sent, c.sentBytes = c.sent+1, c.sentBytes+uint64(len(data))
	c.progress.Delivered++
	var event *link.Event
	event, c.gate = l.emit(c.edge, max(c.gate, q.gate, p.Ref(k).Pos))
	event.Kind, event.ID, event.Tag, event.Data = link.Deliver, c.id, link.Tag{Queue: q.ID, Key: uint64(k)}, data
	if q.virtual {
		event.From = q.address
	}
	if q.role != asFeed && (p.Marks != nil || k < lane.Suspect) {
		var mark index.Mark
		mark, event.Redelivered = history(lane, p, k)
		event.Count = uint64(mark.Deliveries)
	}
	return event.Redelivered
}

// history is what is known of a message's earlier deliveries.
func history(lane *index.Lane, p *index.Page, k index.Key) (mark index.Mark, delivered bool) {
	if mark, delivered = p.Marks[k]; !delivered && k < lane.Suspect {
		return index.Mark{Deliveries: 1}, true
	}
	return mark, delivered
}

func (l *Leader) browse(t *tap) {
	for _, end := range t.end {
		if t.finished || end == 0 {
			continue
		}
		lane := t.queue.Lane(end.Lane())
		for p, k := lane.Seek(t.cursor[lane.Number], false); p != nil && k < end; p, k = lane.Seek(k+1, false) {
			if !t.ready() {
				return
			}
			data, found := l.examine(t, p, k)
			if found == undecided {
				return
			}
			if t.cursor[lane.Number] = k + 1; found == wanted {
				l.hand(t, lane, p, k, data)
			}
		}
	}
	if !t.finished {
		t.finished = true
		l.endBrowse(t.consumer)
	}
}

func (l *Leader) endBrowse(c *consumer) {
	if !c.browsed && !c.closed && !slices.ContainsFunc(c.taps, func(t *tap) bool { return !t.finished }) {
		c.browsed = true
		l.tell(c.edge, link.Event{Kind: link.Browsed, ID: c.id})
	}
}

func (q *queue) assignGroup(ref *index.Ref, t *tap) {
	if ref.Flags&index.EndsGroup != 0 {
		if delete(q.groups, ref.Group); len(q.taps) > 1 {
			q.rewind()
		}
		return
	}
	if put(&q.groups, ref.Group, t); int64(len(q.groups)) <= maxGroups+q.held {
		return
	}
	busy := map[uint32]bool{}
	for p, k := range q.heldMessages {
		busy[p.Ref(k).Group] = true
	}
	q.releaseGroups(func(group uint32, _ *tap) bool { return !busy[group] })
}

// releaseGroups frees some groups for any consumer to take, also those who have passed them by.
func (q *queue) releaseGroups(which func(group uint32, owner *tap) bool) {
	before := len(q.groups)
	if maps.DeleteFunc(q.groups, which); len(q.groups) < before {
		q.rewind()
	}
}
