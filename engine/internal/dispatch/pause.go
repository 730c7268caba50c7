package dispatch

// Stillness is a time in which a leader takes no input, so that snapshots of several shards show one moment.
type Stillness struct {
	intake *intake
	until  int64
}

func (it *intake) pause(patience int64) Stillness {
	it.log.LogCounters()
	it.stillUntil = max(it.stillUntil+1, it.now+patience) * int64(number(patience > 0))
	return Stillness{it, it.stillUntil}
}

func (it *intake) resume(s Stillness) bool {
	ours := s == Stillness{it, it.stillUntil}
	if ours {
		it.stillUntil = 0
	}
	return ours && it.now < s.until
}
