package source

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/collector/history"
)

func TestCounterResetGivesNoRateRatherThanAWrongOne(t *testing.T) {
	before := history.DestinationStats{Time: time.Unix(0, 0), Depth: 9, Enqueued: 100, Dequeued: 91}
	after := history.DestinationStats{Time: time.Unix(5, 0), Depth: 4, Enqueued: 110, Dequeued: 106}
	if got, want := change(&before, &after), (history.Change{Seconds: 5, DepthDelta: -5, EnqueuedDelta: 10, DequeuedDelta: 15}); got != want {
		t.Errorf("got %+v", got)
	}
	after.Dequeued = 3
	if got := change(&before, &after); got != (history.Change{}) {
		t.Errorf("across a reset: %+v", got)
	}
}
