package budget

import (
	"testing"
	"time"
)

func TestOnlyALastingLossOfRoomGivesATimeLeft(t *testing.T) {
	const mb, start = 1 << 20, 10_000
	for name, c := range map[string]struct {
		seconds int64
		used    func(second int64) (megabytes int64)
		want    time.Duration
	}{
		"nothing is written":      {3600, func(int64) int64 { return 0 }, 0},
		"one large file":          {3600, func(s int64) int64 { return min(s/3500, 1) * 9000 }, 0},
		"a log that is reclaimed": {3600, func(s int64) int64 { return s % 50 * 4 }, 0},
		"a short burst":           {3600, func(s int64) int64 { return max(s-3540, 0) * 2 }, 0},
		"a leak that has stopped": {3600, func(s int64) int64 { return min(s, 2000) * 4 }, 0},
		"a flood":                 {3600, func(s int64) int64 { return max(s-3550, 0) * 100 }, 50 * time.Second},
		"a slow leak":             {1000, func(s int64) int64 { return s }, 9000 * time.Second},
		"a leak beside a log":     {3000, func(s int64) int64 { return s + s%40*4 }, 7000 * time.Second},
	} {
		var f forecast
		for second := range c.seconds + 1 {
			f.add(time.Unix(second, 0), (start-c.used(second))*mb)
		}
		if got := f.timeLeft(); (got - c.want).Abs() > c.want/10 {
			t.Errorf("%s leaves %v, want %v", name, got, c.want)
		}
	}
}
