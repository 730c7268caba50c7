package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/link"
)

// outbox holds an edge's events until what they tell of is committed. An event that depends on nothing
// uncommitted overtakes the others, so that one client's fsync does not delay another's transient messages.
type outbox struct {
	ready []link.Event
	held  []link.Event
	gates []gate
}

// gate holds back a number of events until the byte at pos is committed.
type gate struct {
	pos    seglog.Pos
	events int
}

// emit queues an event that must wait for the byte at after, and returns it for the caller to fill in. It
// also returns the position that a later event has to wait for in order to follow this one.
func (t *term) emit(e *edge, after seglog.Pos) (*link.Event, seglog.Pos) {
	o := &e.outbox
	if after < t.committed {
		o.ready = append(o.ready, link.Event{})
		return &o.ready[len(o.ready)-1], after
	}
	pos := t.log.Written()
	t.hurry()
	if last := len(o.gates) - 1; last >= 0 && o.gates[last].pos == pos {
		o.gates[last].events++
	} else {
		o.gates = append(o.gates, gate{pos, 1})
	}
	o.held = append(o.held, link.Event{})
	return &o.held[len(o.held)-1], pos
}

// tell queues an event behind everything that has happened so far.
func (t *term) tell(e *edge, event link.Event) {
	slot, _ := t.emit(e, t.log.Written())
	*slot = event
}

func (o *outbox) release(committed seglog.Pos) {
	gates, events := 0, 0
	for ; gates < len(o.gates) && o.gates[gates].pos < committed; gates++ {
		events += o.gates[gates].events
	}
	o.gates = slices.Delete(o.gates, 0, gates)
	if events == len(o.held) && len(o.ready) == 0 {
		o.ready, o.held = o.held, o.ready
		return
	}
	o.ready = append(o.ready, o.held[:events]...)
	o.held = slices.Delete(o.held, 0, events)
}

func (es *edges) flush() {
	for _, e := range es.list {
		if o := &e.outbox; len(o.ready) > 0 {
			if e.port != nil {
				e.port.sink.Events(o.ready)
			}
			clear(o.ready)
			o.ready = o.ready[:0]
		}
	}
}

// release sends the events whose part of the log is now committed.
func (es *edges) release() {
	for _, e := range es.list {
		e.outbox.release(es.committed)
	}
	es.flush()
}
