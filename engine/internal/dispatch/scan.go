package dispatch

import (
	"encoding/json"
	"slices"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
	"github.com/sluicemq/sluice/internal/access"
)

// Scan is an operator's way through a queue. Its caller keeps it between steps, so it costs the leader nothing
// and can go on under the next one.
type Scan struct {
	Request uint64      // random
	Queue   uint64      // which tells the queue from a later one of the same name
	Ends    []index.Key // of the lanes, as they were at the start
	At      index.Key
	admin.Outcome
	// Stalled says that the last step ended to wait for the disk or for an edge.
	Stalled bool
}

// scanner is one step of a Scan.
type scanner struct {
	*Scan
	*Leader
	q        *queue
	selector *selector.Selector
	purged   state.Removal
}

func (l *Leader) scanner(s *Scan, address message.Address, selection string) (*scanner, *link.Error) {
	compiled, err := selector.Compile(selection)
	q := l.destinations[address]
	switch {
	case err != nil:
		return nil, invalid(err)
	case q == nil || q.phase != hosted:
		return nil, l.notHere(address)
	case s.Queue == 0:
		s.Queue, s.Total = q.ID, q.Length
		for _, lane := range q.Lanes {
			s.Ends = append(s.Ends, lane.Next)
		}
	case s.Queue != q.ID:
		return nil, link.Errorf(link.NotFound, "queue %q was deleted or has moved meanwhile", address.Name())
	}
	return &scanner{Scan: s, Leader: l, q: q, selector: compiled}, nil
}

// step visits the selected messages for one turn. visit gets them read if the selector or read asks for that, and
// returns false to end the step before its message.
func (s *scanner) step(read bool, visit func(*index.Page, index.Key, *message.Message) bool) {
	s.Stalled = false
	for _, end := range s.Ends {
		if end <= s.At {
			continue
		}
		lane := s.q.Lane(end.Lane())
		for p, k := lane.Seek(s.At, false); p != nil && k < end; p, k = lane.Seek(k+1, false) {
			if !s.hasRoom() {
				return
			}
			m, ready := s.read(p, k, read || s.selector != nil)
			s.Stalled = !ready
			if s.Stalled || (s.selector == nil || s.selector.Matches(m)) && !visit(p, k, m) {
				return
			}
			s.At, s.Examined = k+1, s.Examined+1
		}
	}
	s.Done = true
}

func (s *scanner) read(p *index.Page, k index.Key, body bool) (m *message.Message, ready bool) {
	ready = s.warm(s.q, p)
	if !ready || !body {
		return nil, ready
	}
	data := s.body(s.q, p, k, maxReadAhead)
	if data == nil {
		return nil, false
	} else if err := s.offering.Decode(data); err != nil {
		s.failure = err
		return nil, false
	}
	return &s.offering, true
}

// locate needs the page to be warm.
func (s *scanner) locate(p *index.Page, k index.Key) locator {
	return locator{shard: s.Shard, queue: s.q.ID, key: k, arrived: p.Ref(k).Time}
}

// Sighting is a browsed message. It is good only during the call that gets it.
type Sighting struct {
	*message.Message
	Place      string
	Start      []byte // its Body, or its first chunk
	Deliveries uint32
	InFlight   bool
}

// Browse takes a step through a queue, for as long as show takes the messages.
func (l *Leader) Browse(scan *Scan, address message.Address, selection string, show func(Sighting) bool) *link.Error {
	s, refusal := l.scanner(scan, address, selection)
	if refusal != nil {
		return refusal
	}
	s.step(true, func(p *index.Page, k index.Key, m *message.Message) bool {
		seen := Sighting{Message: m, Place: s.locate(p, k).String(), Start: m.Body, Deliveries: p.Marks[k].Deliveries, InFlight: inFlight(p, k)}
		if len(m.Chunks) > 0 {
			first := chunkExtent(m.Chunks[0])
			seen.Start = l.cached(first)
			if seen.Start == nil {
				s.Stalled = true
				s.loadBodies(s.q, slices.Values([]seglog.Extent{first}))
				return false
			}
		}
		return show(seen)
	})
	return nil
}

func inFlight(p *index.Page, k index.Key) bool { return p.Held(k) && !p.Taken.Resting.Has(k) }

// clearer is scanner for a purge, a move or a replay. One that names a place covers that alone.
func (l *Leader) clearer(scan *Scan, c admin.Clearing) (*scanner, *link.Error) {
	s, refusal := l.scanner(scan, c.Queue, c.Selector)
	if refusal != nil || c.Place == "" || s.Examined > 0 {
		return s, refusal
	}
	at, refusal := parseLocator(c.Place)
	if refusal != nil {
		return nil, refusal
	}
	if at.shard != l.Shard || at.queue != s.q.ID || s.q.Find(at.key) == nil {
		return nil, leftItsPlace(c)
	}
	s.At, s.Ends, s.Total = at.key, []index.Key{at.key + 1}, 1
	return s, nil
}

func leftItsPlace(c admin.Clearing) *link.Error {
	return link.Errorf(link.NotFound, "queue %q has no message at %s any more: browse it again", c.Queue.Name(), c.Place)
}

// CheckMove returns the refusal that the first step of a move would meet here, and changes nothing.
func (l *Leader) CheckMove(c admin.Clearing) *link.Error {
	_, refusal := l.clearer(&Scan{}, c)
	if refusal == nil && l.diskFull != "" {
		return l.diskRefusal()
	}
	return refusal
}

// Clear takes a step of a purge, a move or a replay. A message leaves its queue in the same entry in which it
// enters the next one or the courier to that, so no crash can lose or double it.
func (l *Leader) Clear(scan *Scan, c admin.Clearing) (refusal *link.Error) {
	var logged Scan // whose answer may have been lost with the last leader
	if json.Unmarshal(l.recall(scan.Request), &logged) == nil && logged.Examined > scan.Examined {
		*scan = logged
	}
	s, refusal := l.clearer(scan, c)
	if refusal != nil {
		return refusal
	}
	before := s.Count
	if c.Action == admin.Purging && c.Selector == "" && c.Place == "" && c.Limit == 0 && s.Examined == 0 {
		s.Count += l.dropWaitingLetters(c.Queue)
	}
	s.step(c.Action != admin.Purging, func(p *index.Page, k index.Key, m *message.Message) bool {
		s.Done = c.Limit > 0 && s.Count >= c.Limit
		if s.Done {
			return false
		}
		s.Stalled = s.q.absent > 0 && k < s.q.Lane(k.Lane()).Suspect
		if s.Stalled {
			return false // an edge may yet claim it
		}
		if c.Place != "" && s.locate(p, k).String() != c.Place {
			refusal = leftItsPlace(c)
		} else {
			refusal = s.clear(c, p, k, m)
		}
		return refusal == nil
	})
	l.log.RemoveGathered(&s.purged, s.q.Queue)
	s.Done = s.Done || c.Limit > 0 && s.Count >= c.Limit
	if s.Count > before {
		s.q.lastUsed = l.now
		l.wake(s.q)                       // for producers that wait for room
		progress, _ := json.Marshal(scan) // plain numbers
		l.record(scan.Request, progress)
		l.log.LogCounters()
	}
	return refusal
}

func (s *scanner) clear(c admin.Clearing, p *index.Page, k index.Key, m *message.Message) *link.Error {
	to := c.Target
	if c.Action == admin.Replaying {
		to = homeward(m, c.Queue, c.By)
	}
	if inFlight(p, k) || to == "" && c.Action != admin.Purging {
		s.Skipped++
		return nil
	}
	counter := state.Dropped
	if c.Action != admin.Purging {
		m.To, counter = to, state.Dequeued
		if c.Action == admin.Replaying {
			m.Death = nil
		}
		d, _ := s.destination(to, nil) // it is not a temporary one
		if refusal := s.deposit([]*queue{d}, m); refusal != nil {
			return refusal
		}
	}
	if p.Held(k) {
		s.endRest(s.q, p, k)
	}
	s.log.Count(s.q.Queue, counter, 1)
	if c.Action != admin.Purging || !s.log.Gather(&s.purged, s.q.Queue, p, k) {
		s.remove(s.q, p, k)
	}
	s.Count++
	return nil
}

// homeward is the queue that a dead letter is replayed to, if any. A topic is none: its other subscribers have
// had the message, and with no subscriber it would be lost.
func homeward(m *message.Message, from message.Address, by *access.User) message.Address {
	if m.Death == nil || m.Death.Origin.Scheme() != message.Queue || m.Death.Origin == from || !by.May(access.Send, m.Death.Origin) {
		return ""
	}
	return m.Death.Origin
}

// deposit gives an operator's message to some destinations, unless one of them, or the disk, is full.
func (l *Leader) deposit(targets []*queue, m *message.Message) *link.Error {
	if l.diskFull != "" {
		return l.diskRefusal()
	}
	for _, d := range targets {
		routes := l.routesOf(d)
		if i := slices.IndexFunc(routes, func(q *queue) bool { return q.lacksRoom(1, int64(len(m.Head))+m.BodyLen()) }); i >= 0 {
			return routes[i].whyFull(link.OverLimit)
		}
	}
	for _, d := range targets {
		m.To = d.address
		parcel := l.rewrap(m)
		l.publish(d, &parcel)
	}
	return nil
}
