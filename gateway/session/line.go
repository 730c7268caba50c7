package session

import "slices"

// turn is closed when the reader that has it may go on.
type turn chan struct{}

// line is the readers that wait for something, from the one that came first. Its owner's lock guards it.
type line []turn

func (l *line) join() turn {
	t := make(turn)
	*l = append(*l, t)
	return t
}

func (l *line) call(i int) {
	close((*l)[i])
	*l = slices.Delete(*l, i, i+1)
}

// leave reports whether the turn was still to come.
func (l *line) leave(t turn) (waiting bool) {
	i := slices.Index(*l, t)
	if i >= 0 {
		*l = slices.Delete(*l, i, i+1)
	}
	return i >= 0
}
