package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
	"github.com/sluicemq/sluice/internal/access"
)

// Action is what a Clearing does with the messages that it takes out.
type Action uint8

// The actions. Replay sends dead letters back to the queues or subscriptions that they came from.
const (
	Purge Action = iota + 1
	Move
	Replay
)

var clearingEvents = [...]trace.Event{Purge: trace.Purged, Move: trace.Moved, Replay: trace.Replayed}

// Clearing asks for messages to be taken out of a queue.
type Clearing struct {
	Action Action
	Queue  message.Address
	// Place, unless empty, is that of the only message to take.
	Place    string
	Selector string
	Limit    int64           // Zero is none.
	Target   message.Address // where a move sends the messages
	// By must have the right to send wherever a message is replayed to.
	By *access.User
}

// clearer begins a step of a purge, a move or a replay. If that names a place, the step covers only that message.
func (o *Operator) clearer(scan *Scan, c Clearing) (*scanner, *link.Error) {
	s, refusal := o.scanner(scan, c.Queue, c.Selector)
	if refusal != nil || c.Place == "" || s.Examined > 0 {
		return s, refusal
	}
	at, refusal := parseLocator(c.Place)
	if refusal != nil {
		return nil, refusal
	}
	if at.shard != o.Shard || at.queue != s.q.ID || s.q.Find(at.key) == nil {
		return nil, leftItsPlace(c)
	}
	s.At = at.key
	s.Ends = []index.Key{at.key + 1}
	s.Total = 1
	return s, nil
}

func leftItsPlace(c Clearing) *link.Error {
	return link.Errorf(link.NotFound, "queue %q has no message at %s any more: browse it again", c.Queue.Name(), c.Place)
}

// CheckMove returns the refusal that the first step of a move would meet here, and changes nothing.
func (o *Operator) CheckMove(c Clearing) *link.Error {
	_, refusal := o.clearer(&Scan{}, c)
	if refusal == nil && o.disk.isFull() {
		return o.disk.refusal()
	}
	return refusal
}

// CountClearable takes a step as Clear would, but only counts.
func (o *Operator) CountClearable(scan *Scan, c Clearing) *link.Error {
	s, refusal := o.clearer(scan, c)
	if refusal != nil {
		return refusal
	}
	s.step(c.Action == Replay, func(p *index.Page, k index.Key, m *message.Message) bool {
		if inFlight(p, k) || c.Action == Replay && s.replayTarget(m, c) == "" {
			s.Skipped++
		} else {
			s.Count++
		}
		s.Done = s.Count == c.Limit && c.Limit > 0
		return !s.Done
	})
	return nil
}

// Clear takes a step of a purge, a move or a replay. A message leaves its queue in the same entry in which it
// enters the next one or the courier to that, so no crash can lose or double it.
func (o *Operator) Clear(scan *Scan, c Clearing) (refusal *link.Error) {
	o.resumeScan(scan)
	s, refusal := o.clearer(scan, c)
	if refusal != nil {
		return refusal
	}
	before := s.Count
	if c.Action == Purge && c.Selector == "" && c.Place == "" && c.Limit == 0 && s.Examined == 0 {
		s.Count += o.followUps.dropWaitingLetters(c.Queue)
	}
	s.step(c.Action != Purge, func(p *index.Page, k index.Key, m *message.Message) bool {
		s.Done = c.Limit > 0 && s.Count >= c.Limit
		if s.Done {
			return false
		}
		s.Stalled = s.q.unclaimed > 0 && k < s.q.Lane(k.Lane()).Suspect
		if s.Stalled {
			return false // An edge may yet claim the message.
		}
		if c.Place != "" && s.locate(p, k).String() != c.Place {
			refusal = leftItsPlace(c)
		} else {
			refusal = s.clear(c, p, k, m)
		}
		return refusal == nil
	})
	o.log.RemoveGathered(&s.purged, s.q.Queue)
	s.Done = s.Done || c.Limit > 0 && s.Count >= c.Limit
	if s.Count > before {
		s.q.lastUsed = o.now
		o.agenda.wake(s.q) // Producers may be waiting for room.
		o.recordScan(scan)
	}
	return refusal
}

func (s *scanner) clear(c Clearing, p *index.Page, k index.Key, m *message.Message) *link.Error {
	to := c.Target
	if c.Action == Replay {
		to = s.replayTarget(m, c)
	}
	if inFlight(p, k) || to == "" && c.Action != Purge {
		s.Skipped++
		return nil
	}
	counter, step := state.Dropped, trace.Step{Message: p.Ref(k).Trace, Event: clearingEvents[c.Action], Other: string(to)}
	if c.Action != Purge {
		m.To = to
		counter = state.Dequeued
		if refusal := s.o.sendOn(m, c.Action); refusal != nil {
			return refusal
		}
	}
	if p.Held(k) {
		s.o.settler.endBackoff(s.q, p, k)
	}
	s.o.log.Count(s.q.Queue, counter, 1)
	s.o.tracer.note(s.q, k, s.o.tracer.operator(), step)
	gathered := false
	if c.Action == Purge {
		gathered = s.o.log.Gather(&s.purged, s.q.Queue, p, k)
	}
	if !gathered {
		s.o.store.remove(s.q, p, k)
	}
	s.Count++
	return nil
}

// sendOn gives a message that is moved or replayed to its new destination.
func (o *Operator) sendOn(m *message.Message, action Action) *link.Error {
	if m.To.IsTopic() {
		return o.returnToSubscription(m)
	}
	if action == Replay {
		m.Death = nil
	}
	d, _ := o.directory.provide(m.To, nil) // Only a temporary destination can be missing, and this is none.
	return o.deposit([]placement{{to: d, from: d}}, m, &sending{relayed: true})
}

// deposit gives an operator's message to some destinations, unless one of them, or the disk, is full.
func (o *Operator) deposit(placements []placement, m *message.Message, how *sending) *link.Error {
	if o.disk.isFull() {
		return o.disk.refusal()
	}
	for _, pl := range placements {
		if pl.to == nil || how.due != 0 {
			continue
		}
		queues := o.topics.bindingsOf(pl.to).limited
		if i := slices.IndexFunc(queues, func(q *queue) bool { return q.lacksRoom(1, int64(len(m.Head))+m.BodyLen()) }); i >= 0 {
			return queues[i].whyFull(link.OverLimit)
		}
	}
	o.producers.distribute(placements, m, how)
	return nil
}
