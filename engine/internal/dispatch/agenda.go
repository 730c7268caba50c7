package dispatch

import "slices"

// agenda lists the queues that have something to do. A queue may be in both lists.
type agenda struct {
	prompt, deferred []*queue
	// deferring is set while the leader is at work that no client has just asked for.
	deferring bool
}

func (a *agenda) empty() bool { return len(a.prompt)+len(a.deferred) == 0 }

func (l *Leader) wake(q *queue) {
	switch a := &l.agenda; {
	case q.prompt:
	case !a.deferring:
		q.prompt, a.prompt = true, append(a.prompt, q)
	case !q.deferred:
		q.deferred, a.deferred = true, append(a.deferred, q)
	}
}

// serveQueues gives turns to the consumers that have new credit, and to the queues that have something to do.
func (l *Leader) serveQueues() {
	a := &l.agenda
	wasDeferring := a.deferring
	a.deferring = true
	l.feedHungry()
	l.serveInTurn(&a.prompt, func(q *queue) { q.prompt = false })
	if l.mayDoLongWork() {
		l.serveInTurn(&a.deferred, func(q *queue) { q.deferred = false })
	}
	a.deferring = wasDeferring
	l.turns.begin(leastTurn)
}

// serveInTurn works off a list for one share of time. Queues that need room in the entry, and find none, wake
// themselves again, so it stops after a round that has filled the entry.
func (l *Leader) serveInTurn(list *[]*queue, unlist func(*queue)) {
	more := func(served int) bool {
		return served < len(*list) || list == &l.agenda.deferred && l.nextToLoad() && served < len(*list)
	}
	if !more(0) {
		return
	}
	served, round := 0, len(*list)
	for ends := l.turns.beginShare(); served < round && l.turns.beginTurn(ends, round-served); l.turns.read() {
		q := (*list)[served]
		unlist(q)
		l.serve(q)
		served++
		if served == round && !l.entryFull() && more(served) {
			round = len(*list)
		}
	}
	*list = dropFirst(*list, served)
}

// dropFirst keeps the room of a list that it empties, and does not copy one that is long.
func dropFirst[T any](list []T, n int) []T {
	if n < len(list)/2 {
		clear(list[:n])
		return list[n:]
	}
	return slices.Delete(list, 0, n)
}
