package trace

// What a Meter lets through, in steps.
const (
	// allowance is for each second: five steps for each of 50,000 messages. A burst may use that of two seconds.
	allowance = 250_000
	burst     = 2 * allowance
	// mostMessages in one second are a flood however few their steps are, since a first step costs most.
	mostMessages = 100_000
	// In a flood, the destinations that have at most quiet steps a second share floodAllowance. The rest get none, so
	// that tracing costs next to nothing when the broker needs all its time.
	quiet          = 3000
	floodAllowance = 30_000
	// Failures have their own allowance each second, flood or not.
	failureAllowance = 100_000
	// namedGaps is how many destinations get a gap of their own in one second. One gap then stands for all.
	namedGaps = 100
)

// The reasons for the gaps of a Meter.
const (
	shedSteps    = "too many messages a second, so only failures were traced"
	shedFailures = "too many failures a second, so some were not traced"
)

// Meter decides which steps are kept, second by second, and notes a gap for the others. The zero Meter is ready.
type Meter struct {
	// Gaps has the gaps that have begun, for the owner to take.
	Gaps []Gap

	second  int64
	credit  int64 // the normal steps that may yet be kept
	flooded bool

	messages, demand, failures int64 // in this second
	gaps                       int
}

// Tally is a Meter's account of one destination.
type Tally struct {
	second        int64
	steps, before int64 // in that second, and in the one before
	shed          [2]bool
}

// CountMessage notes that a message has come, whose first step has just been offered to Admit.
func (m *Meter) CountMessage() { m.messages++ }

// Admit reports whether to keep some steps of a destination.
func (m *Meter) Admit(t *Tally, destination string, event Event, steps, now int64) bool {
	second := now / 1000
	if second != m.second {
		m.begin(second)
	}
	if second != t.second {
		t.begin(second)
	}
	if event >= Failed {
		m.failures += steps
		if m.failures > failureAllowance && !t.shed[1] {
			t.shed[1] = true
			m.noteGap(destination, shedFailures, now)
		}
		return !t.shed[1]
	}
	m.demand += steps
	t.steps += steps
	if t.shed[0] {
		return false
	}
	if !m.flooded && (m.credit < steps || m.messages >= mostMessages) {
		m.flooded = true
		m.credit = floodAllowance
	}
	if m.flooded && (m.credit < steps || max(t.steps, t.before) > quiet) {
		t.shed[0] = true
		m.noteGap(destination, shedSteps, now)
		return false
	}
	m.credit -= steps
	return true
}

func (m *Meter) begin(second int64) {
	next := second == m.second+1
	m.flooded = m.flooded && next && (m.demand > allowance || m.messages > mostMessages)
	switch {
	case m.flooded:
		m.credit = floodAllowance
	case next:
		m.credit = min(m.credit+allowance, burst)
	default:
		m.credit = burst
	}
	m.second = second
	m.messages, m.demand, m.failures, m.gaps = 0, 0, 0, 0
}

func (t *Tally) begin(second int64) {
	before := t.steps
	if second != t.second+1 {
		before = 0
	}
	*t = Tally{second: second, before: before}
}

// noteGap notes a gap until the end of the second.
func (m *Meter) noteGap(destination, reason string, now int64) {
	m.gaps++
	gap := Gap{Began: now, Ended: (m.second + 1) * 1000, Destination: destination, Reason: reason}
	if m.gaps > namedGaps {
		gap.Destination = ""
	}
	if m.gaps <= namedGaps+1 {
		m.Gaps = append(m.Gaps, gap)
	}
}
