package dispatch

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
)

func (l *Leader) expireEdges() {
	for _, e := range l.edges {
		if e.deadline != 0 && l.now >= e.deadline && !e.departed && !e.courier {
			l.Log.Warn("closing the connections of an edge that has gone", "edge", e.name, "connections", len(e.connections))
			l.dismiss(e, e.name+" has gone")
		}
	}
}

// dismiss ends an edge's session with all that it had. That may take many entries, and the next leader goes on with
// it if need be. Its clients may come back meanwhile, so new connections and consumers wait for their names to be free.
func (l *Leader) dismiss(e *edge, reason string) {
	e.departed, e.input.jobs, e.farewell = true, nil, reason
	l.log.Set(edgeKey(e.id), e.encode())
	for _, c := range e.consumers {
		c.resetCredit()
	}
	clients := slices.DeleteFunc(sortedValues(e.consumers), func(c *consumer) bool { return c.connection == nil })
	e.remains = append(e.remains, func() bool { return l.returnHeld(clients, link.Abandon, true) })
	for _, conn := range sortedBy(maps.Keys(e.connections), func(c *connection) uint64 { return c.order }) {
		for _, c := range sortedValues(conn.consumers) {
			e.remains = append(e.remains, func() bool { return l.hasRoom() && l.shedTaps(c) })
			oneByOne(l, e, []*consumer{c}, l.closeConsumer)
		}
		oneByOne(l, e, sortedValues(conn.producers), l.closeProducer)
		oneByOne(l, e, sortedValues(conn.temporaries), func(d *queue) {
			if !d.gone {
				l.removeDestination(d)
			}
		})
		oneByOne(l, e, []*connection{conn}, func(conn *connection) { l.closeConnection(conn, reason) })
	}
	oneByOne(l, e, sortedValues(e.transactions), func(tx *transaction) {
		tx.edge = nil
		if !tx.gone {
			l.doubt(tx)
		}
	})
	oneByOne(l, e, sortedValues(e.uploads), l.drop)
	oneByOne(l, e, []*edge{e}, l.erase)
	l.clearAway(e)
}

func (l *Leader) dismissing() bool {
	return slices.ContainsFunc(l.edges, func(e *edge) bool { return len(e.remains) > 0 })
}

// oneByOne adds a job to what remains of a dismissal.
func oneByOne[T any](l *Leader, e *edge, items []T, do func(T)) {
	e.remains = append(e.remains, func() bool {
		for ; len(items) > 0 && l.hasRoom(); items = items[1:] {
			do(items[0])
		}
		return len(items) == 0
	})
}

// clearAway goes on with a dismissal until it is finished or has no more room.
func (l *Leader) clearAway(e *edge) {
	for len(e.remains) > 0 && e.remains[0]() {
		e.remains = e.remains[1:]
	}
}

func (l *Leader) erase(e *edge) {
	if e.feed != nil {
		l.drop(e.feed)
	}
	l.forgetAnswers(e, len(e.answers))
	l.log.Unset(edgeKey(e.id))
	l.log.Unset(progressKey(e.id))
}

// forgetDeparted lets go of dismissed edges once they have been told all.
func (l *Leader) forgetDeparted() {
	l.edges = slices.DeleteFunc(l.edges, func(e *edge) bool {
		done := e.departed && len(e.remains) == 0 && len(e.outbox.held) == 0
		if done {
			e.closePort(errExpired)
		}
		return done
	})
}

// Vacate says that the process on a seat has surely ended, so that its edge, if it is away, is not waited for.
func (l *Leader) Vacate(seat string) {
	for _, e := range l.edges {
		if e.seat == seat && e.deadline != 0 {
			e.deadline = l.now
		}
	}
	l.expireEdges()
}
