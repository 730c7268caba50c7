package dispatch

import "github.com/sluicemq/sluice/engine/link"

// An acknowledgement mostly comes just ahead of the next message, which would have to wait for its sync.
// So an entry that holds nothing else is left open for a moment.

// hurried is Leader.leisure once somebody waits for the open entry.
const hurried = -1

// Pending reports whether the open entry holds something, and whether nobody waits for that.
func (l *Leader) Pending() (some, leisurely bool) {
	some = l.log.Len() > 0
	return some, some && l.leisure == l.log.Len() && !l.entryFull()
}

func (l *Leader) hurry() {
	if l.log.Len() > 0 {
		l.leisure = hurried
	}
}

// weighHaste takes note of a numbered command, before which the open entry had the given length.
func (l *Leader) weighHaste(c *link.Command, before int) {
	if c.Flags&link.Leisurely == 0 {
		l.hurry()
	} else if l.leisure == before {
		l.leisure = l.log.Len()
	}
}
