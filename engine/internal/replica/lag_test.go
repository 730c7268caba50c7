package replica

import (
	"testing"
	"time"
)

func TestLagIsKnownThroughALongOutageInBoundedMemory(t *testing.T) {
	const ticks = 100 * maxSamples
	var commits timeline
	start := time.Now()
	for i := range uint64(ticks) {
		commits = commits.note(i+1, 0, start.Add(time.Duration(i)*tickEvery))
	}
	now := start.Add(ticks * tickEvery)
	for match, want := range map[uint64]time.Duration{0: ticks * tickEvery, ticks - 10: 10 * tickEvery, ticks: 0} {
		if got := commits.behind(match, now); got != want {
			t.Errorf("a follower with %d entries is %v behind, want %v", match, got, want)
		}
	}
	if len(commits) > maxSamples || len(commits.note(ticks, ticks, now)) > 0 {
		t.Errorf("%d samples are kept", len(commits))
	}
}
