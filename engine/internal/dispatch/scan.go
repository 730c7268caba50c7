package dispatch

import (
	"encoding/json"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
)

// Scan is an operator's way through a queue. Its caller keeps it between steps, so it costs the leader nothing
// and can go on under the next one.
type Scan struct {
	Request uint64      // a random number that identifies the request
	Queue   uint64      // the queue's id, which tells it from a later one of the same name
	Ends    []index.Key // where each lane ended at the start
	At      index.Key
	Tally
	// Stalled says that the last step ended to wait for the disk or for an edge.
	Stalled bool
}

// Tally is what a Scan has done so far. Its JSON names are stored.
type Tally struct {
	Count    int64 `json:"count"`              // the messages that it has taken out
	Skipped  int64 `json:"skipped"`            // those that it selected but had to leave
	OfTopics int64 `json:"ofTopics,omitempty"` // those of them that came from a topic, and have no subscription to return to
	Examined int64 `json:"examined"`
	Total    int64 `json:"total"` // the length of the queue at the start
	Done     bool  `json:"done"`
}

// recordScan logs how far a scan has come, with the changes that it has made.
func (o *Operator) recordScan(scan *Scan) {
	progress, _ := json.Marshal(scan) // Plain numbers cannot fail to encode.
	o.record(scan.Request, progress)
	o.auditor.count(scan.Count)
	o.log.LogCounters()
}

// resumeScan takes up what recordScan logged, since the answer to the last step may have been lost with the last leader.
func (o *Operator) resumeScan(scan *Scan) {
	var logged Scan
	if json.Unmarshal(o.recall(scan.Request), &logged) == nil && logged.Examined > scan.Examined {
		*scan = logged
	}
}

// scanner is one step of a Scan.
type scanner struct {
	*Scan
	o        *Operator
	q        *queue
	selector *selector.Selector
	purged   state.Removal
}

func (o *Operator) scanner(s *Scan, address message.Address, selection string) (*scanner, *link.Error) {
	compiled, err := selector.Compile(selection)
	q := o.directory.find(address)
	switch {
	case err != nil:
		return nil, invalid(err)
	case q == nil || q.phase != hosted:
		return nil, o.site.notHere(address)
	case s.Queue == 0:
		s.Queue, s.Total = q.ID, q.Length
		for _, lane := range q.Lanes {
			s.Ends = append(s.Ends, lane.Next)
		}
	case s.Queue != q.ID:
		return nil, link.Errorf(link.NotFound, "queue %q was deleted or has moved meanwhile", address.Name())
	}
	return &scanner{Scan: s, o: o, q: q, selector: compiled}, nil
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
			if !s.o.hasRoom() {
				return
			}
			m, ready := s.read(p, k, read || s.selector != nil)
			s.Stalled = !ready
			if s.Stalled {
				return
			}
			if s.selector == nil || s.selector.Matches(m) {
				if more := visit(p, k, m); !more {
					return
				}
			}
			s.At = k + 1
			s.Examined++
		}
	}
	s.Done = true
}

func (s *scanner) read(p *index.Page, k index.Key, body bool) (m *message.Message, ready bool) {
	ready = s.o.loader.warm(s.q, p)
	if !ready || !body {
		return nil, ready
	}
	data := s.o.loader.body(s.q, p, k, maxReadAhead)
	if data == nil {
		return nil, false
	} else if err := s.o.decoded.Decode(data); err != nil {
		s.o.fail(err)
		return nil, false
	}
	return &s.o.decoded, true
}

// locate needs the page to be warm.
func (s *scanner) locate(p *index.Page, k index.Key) locator {
	return locator{shard: s.o.Shard, queue: s.q.ID, key: k, arrived: p.Ref(k).Time}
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
func (o *Operator) Browse(scan *Scan, address message.Address, selection string, show func(Sighting) bool) *link.Error {
	s, refusal := o.scanner(scan, address, selection)
	if refusal != nil {
		return refusal
	}
	s.step(true, func(p *index.Page, k index.Key, m *message.Message) bool {
		seen := Sighting{Message: m, Place: s.locate(p, k).String(), Start: m.Body, Deliveries: p.Marks[k].Deliveries, InFlight: inFlight(p, k)}
		if len(m.Chunks) > 0 {
			seen.Start = s.chunk(m, 0)
		}
		return !s.Stalled && show(seen)
	})
	return nil
}

// chunk stalls the scan if it has yet to be loaded.
func (s *scanner) chunk(m *message.Message, i int) []byte {
	extent := chunkExtent(m.Chunks[i])
	data := s.o.cache.cached(extent)
	if data == nil {
		s.Stalled = true
		s.o.loader.loadBodies(s.q, slices.Values([]seglog.Extent{extent}))
	}
	return data
}

// Read takes a step towards a copy of a part of the message at a place. Part 0 is the encoded message, and the others
// are its chunks.
func (o *Operator) Read(scan *Scan, address message.Address, place string, part int) (data []byte, refusal *link.Error) {
	c := Clearing{Queue: address, Place: place}
	s, refusal := o.clearer(scan, c)
	if refusal != nil {
		return nil, refusal
	}
	s.step(true, func(p *index.Page, k index.Key, m *message.Message) bool {
		switch {
		case s.locate(p, k).String() != place || part > len(m.Chunks):
			refusal = leftItsPlace(c)
		case part == 0:
			data = m.Append(nil)
		default:
			data = slices.Clone(s.chunk(m, part-1))
		}
		return !s.Stalled
	})
	return data, refusal
}

func inFlight(p *index.Page, k index.Key) bool { return p.Held(k) && !p.Taken.BackingOff.Has(k) }
