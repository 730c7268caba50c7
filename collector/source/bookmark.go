package source

import (
	"maps"
	"strconv"
	"strings"
	"time"
)

// bookmark is how far a broker's history has been spooled. It is kept with the rows.
type bookmark struct {
	LastPoll time.Time
	Audited  uint64 // the revision of the last record taken from the audit log
	Dropped  uint64 // the revision up to which a gap in that is on record
	// Marks tells, for each origin of message ids, the last advisory taken from a Sluice. A crash between
	// spooling and acknowledging brings those advisories again.
	Marks map[string]mark
	Trace traceMark
}

type mark struct {
	Number uint64
	Taken  time.Time
}

// take reports whether a message is beyond the mark of its origin, and if so moves the mark to it.
func (b *bookmark) take(messageID string, now time.Time) (fresh bool) {
	at := strings.LastIndexByte(messageID, ':')
	number, _ := strconv.ParseUint(messageID[at+1:], 10, 64)
	origin := messageID[:at+1]
	if last, known := b.Marks[origin]; known && number <= last.Number {
		return false
	}
	if b.Marks == nil {
		b.Marks = map[string]mark{}
	}
	b.Marks[origin] = mark{number, now}
	return true
}

// advance notes that a poll has been answered, and with it each acknowledgement that was sent before.
func (b *bookmark) advance(poll time.Time) {
	b.LastPoll = poll
	maps.DeleteFunc(b.Marks, func(_ string, m mark) bool { return m.Taken.Before(poll) })
}
