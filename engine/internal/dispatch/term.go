package dispatch

import (
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// entryTarget is the length at which an entry takes no more work.
const entryTarget = 2 << 20

// urgent is the value of term.deferrable once somebody waits for the open entry.
const urgent = -1

// term is what every part of a Leader works with: the journal, the clock and the budget of time.
type term struct {
	Config
	log          *state.Journal
	committed    seglog.Pos // Every byte of the log before it is committed.
	now, started int64
	turns        turns
	entryLimit   int // The present turn may fill the open entry up to this length.
	// deferrable is how many of the open entry's first bytes nobody waits for, or urgent. An acknowledgement often
	// comes just ahead of the next message, which would have to wait for its sync. So an entry that holds nothing
	// else is left open for a moment.
	deferrable int
	earlyCost  int        // of the commands that have been answered ahead of the open entry
	lastingAt  seglog.Pos // No command is answered early until this byte is committed.
	awaited    []awaited
	failure    error
}

// awaited is a function to call once the byte at pos is committed.
type awaited struct {
	pos  seglog.Pos
	then func()
}

func (t *term) atHome() bool { return t.Shard == link.Home }

// fail stops the shard, unless err is nil. Work returns the first such error.
func (t *term) fail(err error) {
	if t.failure == nil {
		t.failure = err
	}
}

// afterCommit calls a function once all that has happened so far is committed.
func (t *term) afterCommit(then func()) {
	if pos := t.log.Written(); pos >= t.committed {
		t.awaited = append(t.awaited, awaited{pos, then})
		t.hurry()
	} else {
		then()
	}
}

func (t *term) callAwaited() {
	for ; len(t.awaited) > 0 && t.awaited[0].pos < t.committed; t.awaited = t.awaited[1:] {
		t.awaited[0].then()
	}
}

func (t *term) cutEntry() (seglog.Pos, []byte) {
	pos, _ := t.log.Entry()
	t.deferrable = 0
	t.earlyCost = 0
	return pos, t.log.Cut()
}

func (t *term) mayDeferSync() bool {
	return t.log.Len() > 0 && t.deferrable == t.log.Len() && !t.entryFull()
}

// hurry notes that somebody waits for the open entry.
func (t *term) hurry() {
	if t.log.Len() > 0 {
		t.deferrable = urgent
	}
}

// withoutHurry keeps what a function tells the edges from making the open entry urgent.
func (t *term) withoutHurry(tell func()) {
	before := t.deferrable
	tell()
	t.deferrable = before
}

// deferSince says that nobody waits for what has been written or told since the open entry had the given length, and
// deferrable had the given value.
func (t *term) deferSince(length, deferrable int) {
	t.deferrable = deferrable
	if deferrable == length {
		t.deferrable = t.log.Len()
	}
}

// noteLasting follows a change that the next leader could lack, and that could alter the outcome of an early command.
func (t *term) noteLasting() { t.lastingAt = t.log.Written() }

// decode reads a message that was checked on arrival and has been under a checksum since.
func (t *term) decode(data []byte) *message.Message {
	m := &message.Message{}
	if err := m.Decode(data); err != nil {
		t.fail(err)
	}
	return m
}
