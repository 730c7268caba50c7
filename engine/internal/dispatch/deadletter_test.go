package dispatch_test

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/access"
)

func TestEachOfflineSubscriptionGetsItsOwnDeadLetterBack(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.edge().connect("client")
		c.leaveSubscriptions(20, "")
		c.send(prices, "late", r.expiresIn(time.Second))
		r.sleep(2 * time.Second)
		gone := durableNamed(7, "")
		gone.Connection = c.connection
		c.must(link.Command{Op: link.Forget, Data: link.Encode(gone)})
		r.equal("replayed", r.clear(1, dispatch.Clearing{Action: dispatch.Replay, Queue: dlq, By: access.Anonymous}), int64(19))
		r.equal("left", c.figure(dlq, "size"), int64(1))
		for _, n := range []int{0, 6, 19} {
			c.subscribeWith(10, durableNamed(n, "")).expect("late")
		}
	})
}
