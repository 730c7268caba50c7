package dispatch

import "slices"

// agenda lists the queues that have something to do, and gives them turns. Those that a client has just woken are
// prompt, and the others are deferred. A queue may be in both lists.
type agenda struct {
	*term
	dispatcher *dispatcher
	loader     *loader

	roles            roles
	prompt, deferred []*queue
	// background is set while the leader is at work that no client has just asked for.
	background bool
}

func (ag *agenda) empty() bool { return len(ag.prompt)+len(ag.deferred) == 0 }

func (ag *agenda) setBackground(background bool) { ag.background = background }

// wake has a queue served soon.
func (ag *agenda) wake(q *queue) {
	switch {
	case q.prompt:
	case !ag.background:
		q.prompt = true
		ag.prompt = append(ag.prompt, q)
	case !q.deferred:
		q.deferred = true
		ag.deferred = append(ag.deferred, q)
	}
}

// run gives turns to the consumers that have new credit, and to the queues that have something to do.
func (ag *agenda) run() {
	wasBackground := ag.background
	ag.background = true
	ag.dispatcher.serveCredited()
	ag.serveInTurn(&ag.prompt, func(q *queue) { q.prompt = false })
	if ag.mayDoLongWork() {
		ag.serveInTurn(&ag.deferred, func(q *queue) { q.deferred = false })
	}
	ag.background = wasBackground
	ag.turns.begin(leastTurn)
}

// serveInTurn works off a list for one share of time. Queues that need room in the entry, and find none, wake
// themselves again, so it stops after a round that has filled the entry.
func (ag *agenda) serveInTurn(list *[]*queue, leave func(*queue)) {
	more := func(served int) bool {
		if served == len(*list) && list == &ag.deferred {
			ag.loader.wakeNext()
		}
		return served < len(*list)
	}
	if !more(0) {
		return
	}
	served, round := 0, len(*list)
	for ends := ag.turns.beginShare(); served < round && ag.turns.beginTurn(ends, round-served); ag.turns.read() {
		q := (*list)[served]
		leave(q)
		ag.roles.serve(q)
		served++
		if served == round && !ag.entryFull() && more(served) {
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

// inTime reports whether a queue's work that writes little or nothing can go on. If not, the queue will be woken.
func (ag *agenda) inTime(q *queue) bool {
	if ag.turns.step() {
		return true
	}
	ag.wake(q)
	return false
}
