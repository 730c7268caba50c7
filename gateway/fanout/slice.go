package fanout

import "time"

const (
	sliceLength = 4 * time.Millisecond
	// The clock is read once for so many selectors tried or subscribers served.
	stepsPerLook = 256
)

// timeSlice bounds how long the feed works before its goroutine looks at other events.
type timeSlice struct {
	began time.Time
	steps int
	over  bool
}

func (s *timeSlice) spend(steps int) {
	s.steps += steps + 1
	if s.steps >= stepsPerLook {
		s.steps = 0
		s.over = time.Since(s.began) >= sliceLength
	}
}
