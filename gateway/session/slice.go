package session

import "time"

const (
	sliceLength = 4 * time.Millisecond
	// The clock is read once for so many selectors tried or subscribers served.
	stepsPerLook = 256
)

// timeSlice bounds how long the router spends on topics before it looks at other events.
type timeSlice struct {
	began time.Time
	steps int
	over  bool
}

func (s *timeSlice) begin() { *s = timeSlice{began: time.Now()} }

func (s *timeSlice) spend(steps int) {
	s.steps += steps + 1
	if s.steps >= stepsPerLook {
		s.steps, s.over = 0, time.Since(s.began) >= sliceLength
	}
}
