package dispatch

// Stillness is a time in which a leader takes no input, so that snapshots of several shards show one moment.
type Stillness struct {
	leader *Leader
	until  int64
}

// KeepStill begins one that lasts until GoOn, or at most some milliseconds.
func (l *Leader) KeepStill(patience int64) Stillness {
	l.log.LogCounters()
	l.stillUntil = max(l.stillUntil+1, l.now+patience) * int64(number(patience > 0))
	return Stillness{l, l.stillUntil}
}

// GoOn ends it, and reports whether it has lasted until now.
func (l *Leader) GoOn(s Stillness) bool {
	ours := s == Stillness{l, l.stillUntil}
	if ours {
		l.stillUntil = 0
	}
	return ours && l.now < s.until
}
