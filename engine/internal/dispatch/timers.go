package dispatch

import (
	"cmp"
	"container/heap"

	"github.com/sluicemq/sluice/engine/internal/index"
)

// sweep is a time at which a page needs attention.
type sweep struct {
	at   int64
	base index.Key
}

func (s sweep) compare(other sweep) int {
	return cmp.Or(cmp.Compare(s.at, other.at), cmp.Compare(s.base, other.base))
}

// sweeps is a heap.
type sweeps []sweep

func (s sweeps) Len() int           { return len(s) }
func (s sweeps) Less(i, j int) bool { return s[i].compare(s[j]) < 0 }
func (s sweeps) Swap(i, j int)      { s[i], s[j] = s[j], s[i] }
func (s *sweeps) Push(x any)        { *s = append(*s, x.(sweep)) }

func (s *sweeps) Pop() any {
	*s = (*s)[:len(*s)-1]
	return nil
}

// timers is a heap of queues by their first sweep.
type timers []timer

type timer struct {
	at    int64
	queue *queue
}

func (t *timers) set(q *queue) {
	switch {
	case len(q.sweeps) == 0:
		t.cancel(q)
	case q.timer == 0:
		heap.Push(t, timer{q.sweeps[0].at, q})
	case (*t)[q.timer-1].at != q.sweeps[0].at:
		(*t)[q.timer-1].at = q.sweeps[0].at
		heap.Fix(t, q.timer-1)
	}
}

func (t *timers) cancel(q *queue) {
	if q.timer != 0 {
		heap.Remove(t, q.timer-1)
	}
}

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].at < t[j].at }

func (t timers) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].queue.timer = i + 1
	t[j].queue.timer = j + 1
}

func (t *timers) Push(x any) {
	*t = append(*t, x.(timer))
	(*t)[len(*t)-1].queue.timer = len(*t)
}

func (t *timers) Pop() any {
	last := len(*t) - 1
	(*t)[last].queue.timer, (*t)[last] = 0, timer{}
	*t = (*t)[:last]
	return nil
}
