package dispatch

import "time"

// The shard's time is one budget. All work is done in turns, and asks hasRoom or proceed before each step. Work
// whose turn is over keeps its place, and goes on in a later call of Work.
//
// Each call gives one share of time to new input, and one to the queues which that input has woken. Whatever has
// outlasted a turn, be it a connection or a queue, then takes turns with its like in a share of their own. So a
// client that asks little never waits behind those that ask much.
const (
	timeShare = time.Millisecond
	leastTurn = 50 * time.Microsecond
	// callsTurn is for the calls between Begin and Work, each of which an operator pays for with a commit.
	callsTurn = 5 * time.Millisecond
	// A step that cannot be cut, such as one message against thousands of selectors, may overrun its share. Long work
	// then pauses for one share, so that the calls which pass a bystander's message along do not each pay for a step.
	overrun = 4 * timeShare
	// The stopwatch is read after two steps of a turn, in case they are long, and then ever more rarely.
	firstStride, lastStride = 2, 32
)

// turns measures out the time. The zero value never runs out.
type turns struct {
	stopwatch         func() time.Duration
	now, until        time.Duration // the last reading, and the end of the turn
	began, pauseEnds  time.Duration // when the present call began, and when the pause of long work ends
	stride, countdown int
	over              bool // The present turn has run out.
	unfinished        bool // Some work has run out of time since Begin.
}

func (t *turns) read() time.Duration {
	if t.stopwatch != nil {
		t.now = t.stopwatch()
	}
	return t.now
}

// beginCall starts the turn for the calls that come before the next call of Work.
func (t *turns) beginCall() {
	t.unfinished = false
	t.began = t.read()
	t.begin(callsTurn)
}

// begin starts a turn as of the last reading.
func (t *turns) begin(length time.Duration) {
	t.until = t.now + max(length, leastTurn)
	t.over = false
	t.stride = firstStride
	t.countdown = firstStride + 1
}

// beginShare starts a share of time with one turn that may take it all, and returns when it ends.
func (t *turns) beginShare() (ends time.Duration) {
	t.read()
	t.begin(timeShare)
	return t.until
}

// beginTurn starts the turn of one of several that wait for a share, unless that has ended.
func (t *turns) beginTurn(shareEnds time.Duration, waiting int) bool {
	if t.now >= shareEnds {
		t.unfinished = true
		return false
	}
	t.begin(timeShare / time.Duration(waiting))
	return true
}

// renew gives the next stage of some work a little time, if the last stage has taken it all.
func (t *turns) renew() {
	if t.over {
		t.begin(leastTurn)
	}
}

// callAgain asks for another call of Work, for something whose turn in this one has passed.
func (t *turns) callAgain() { t.unfinished = true }

// noteOverrun ends a call of Work.
func (t *turns) noteOverrun() {
	if t.unfinished && t.now-t.began > overrun && t.began >= t.pauseEnds {
		t.pauseEnds = t.now + timeShare
	}
}

// mayDoLongWork reports whether laggards and deferred queues get their shares in this call. Those that add references
// faster than checkpoints can take them out of memory are among them, so they also wait for that.
func (t *term) mayDoLongWork() bool {
	if t.turns.began < t.turns.pauseEnds {
		t.turns.unfinished = true
		return false
	}
	return !t.log.Overladen()
}

// step reports whether there is time for one more.
func (t *turns) step() bool {
	t.countdown--
	return t.countdown > 0 || t.look()
}

func (t *turns) look() bool {
	if t.over || t.read() > t.until {
		t.over = true
		t.unfinished = true
		t.countdown = 0
		return false
	}
	t.stride = min(2*t.stride, lastStride)
	t.countdown = t.stride
	return true
}

// hasRoom reports whether the open entry and the present turn allow one more step of work.
func (t *term) hasRoom() bool { return t.log.Len() < t.entryLimit && t.turns.step() }

func (t *term) entryFull() bool { return t.log.Len() >= entryTarget }
