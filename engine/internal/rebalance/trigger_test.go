package rebalance

import (
	"testing"
	"time"
)

func TestWhenQueuesStartToMove(t *testing.T) {
	const never = -1
	between := func(from, to int) func(int) bool {
		return func(second int) bool { return from <= second && second < to }
	}
	always, not := between(0, 1000), between(0, 0)
	for name, c := range map[string]struct {
		uneven, asked, deposed func(second int) bool
		want                   int
	}{
		"once shards have been uneven for half a minute": {always, not, not, 30},
		"not for a backlog that passes":                  {between(0, 29), not, not, never},
		"not for backlogs that come and go":              {func(second int) bool { return second%25 != 24 }, not, not, never},
		"later if the last plan has just found nothing":  {between(1, 1000), not, not, 40},
		"at once if an operator asks":                    {between(1, 1000), between(3, 1000), not, 3},
		"not if an operator asks and all is even":        {not, always, not, never},
		"half a minute after leading again":              {always, not, between(20, 22), 52},
	} {
		var trigger Trigger
		got := never
		for second := 0; second < 200 && got == never; second++ {
			now, moves := time.Unix(int64(second), 0), 0
			trigger.Hurry(c.asked(second))
			if c.uneven(second) {
				moves = 1
			}
			if c.deposed(second) {
				trigger.Reset()
			} else if trigger.WantsPlan(now) && trigger.Planned(now, moves) {
				got = second
			}
		}
		if got != c.want {
			t.Errorf("%s: they start at second %d, want %d", name, got, c.want)
		}
	}
}
