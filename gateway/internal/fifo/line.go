package fifo

import "slices"

// Turn is closed when the goroutine that has it may go on.
type Turn chan struct{}

// Line is the goroutines that wait for something, from the one that came first. Its owner's lock guards it.
type Line []Turn

// Join takes the last place.
func (l *Line) Join() Turn {
	t := make(Turn)
	*l = append(*l, t)
	return t
}

// Call lets the goroutine in place i go on.
func (l *Line) Call(i int) {
	close((*l)[i])
	*l = slices.Delete(*l, i, i+1)
}

// Leave gives up a place, and reports whether its turn was still to come.
func (l *Line) Leave(t Turn) (waiting bool) {
	i := slices.Index(*l, t)
	if i >= 0 {
		*l = slices.Delete(*l, i, i+1)
	}
	return i >= 0
}
