package dispatch

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
)

func (es *edges) expire() {
	for _, e := range es.list {
		if e.deadline != 0 && es.now >= e.deadline && !e.departed && !e.courier {
			es.Log.Warn("closing the connections of an edge that has gone", "edge", e.name, "connections", len(e.connections))
			es.tracer.edgeLost(e)
			es.dismiss(e, e.name+" has gone")
		}
	}
}

// dismiss ends an edge's session with all that it had. That may take many entries, and the next leader goes on with
// it if need be. Its clients may come back meanwhile, so new connections and consumers wait for their names to be free.
func (es *edges) dismiss(e *edge, reason string) {
	e.departed = true
	e.input.jobs = nil
	e.dismissal = reason
	es.log.Set(edgeKey(e.id), e.encode())
	es.noteLasting()
	for _, c := range e.consumers {
		c.resetCredit()
	}
	clients := slices.DeleteFunc(sortedValues(e.consumers), func(c *consumer) bool { return c.connection == nil })
	e.cleanup = append(e.cleanup, func() bool { return es.settler.returnHeld(clients, link.Abandon, true) })
	for _, conn := range sortedBy(maps.Keys(e.connections), func(c *connection) uint64 { return c.order }) {
		for _, c := range sortedValues(conn.consumers) {
			e.cleanup = append(e.cleanup, func() bool {
				if !es.hasRoom() {
					return false
				}
				return es.consumers.detachAll(c)
			})
			oneByOne(es.term, e, []*consumer{c}, es.consumers.close)
		}
		oneByOne(es.term, e, sortedValues(conn.producers), es.producers.close)
		oneByOne(es.term, e, sortedValues(conn.temporaries), func(d *queue) {
			if !d.gone {
				es.directory.remove(d)
			}
		})
		oneByOne(es.term, e, []*connection{conn}, func(conn *connection) { es.connections.close(conn, reason) })
	}
	oneByOne(es.term, e, sortedValues(e.transactions), es.transactions.orphan)
	oneByOne(es.term, e, sortedValues(e.uploads), es.store.drop)
	oneByOne(es.term, e, []*edge{e}, es.erase)
	es.continueDismissal(e)
}

func (es *edges) dismissing() bool {
	return slices.ContainsFunc(es.list, func(e *edge) bool { return len(e.cleanup) > 0 })
}

// oneByOne adds a step to a dismissal, which calls a function for each of some items.
func oneByOne[T any](t *term, e *edge, items []T, do func(T)) {
	e.cleanup = append(e.cleanup, each(t, items, do))
}

// resumeDismissals starts again on the dismissals that the last leader did not finish.
func (es *edges) resumeDismissals() {
	for _, e := range es.list {
		if e.dismissal != "" {
			es.dismiss(e, e.dismissal)
		}
	}
}

func (es *edges) continueDismissals() {
	for _, e := range es.list {
		es.continueDismissal(e)
	}
}

// continueDismissal goes on with a dismissal until it is finished or has no more room.
func (es *edges) continueDismissal(e *edge) {
	for len(e.cleanup) > 0 && e.cleanup[0]() {
		e.cleanup = e.cleanup[1:]
	}
}

func (es *edges) erase(e *edge) {
	if e.feed != nil {
		es.store.drop(e.feed)
	}
	es.forgetAnswers(e, len(e.answers))
	es.log.Unset(edgeKey(e.id))
	es.log.Unset(progressKey(e.id))
}

// forgetDeparted lets go of dismissed edges once they have had all their events.
func (es *edges) forgetDeparted() {
	es.list = slices.DeleteFunc(es.list, func(e *edge) bool {
		done := e.departed && len(e.cleanup) == 0 && len(e.outbox.held) == 0
		if done {
			e.closePort(errExpired)
		}
		return done
	})
}

// vacate says that the process on a seat has surely ended, so that its edge, if it is away, is not waited for.
func (es *edges) vacate(seat string) {
	for _, e := range es.list {
		if e.seat == seat && e.deadline != 0 {
			e.deadline = es.now
		}
	}
	es.expire()
}
