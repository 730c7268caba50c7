package shard_test

import (
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestBurstOfSubscriptionsGoesToHomeTogether(t *testing.T) {
	const n = 200
	c := startCluster(t)
	c.spread("s.0", "s.1", "s.2")
	var frames []*frame.Frame
	for i := range n {
		frames = append(frames, frame.New(frame.Subscribe, "id", fmt.Sprint(i), "destination", fmt.Sprint("/queue/s.", i%3), "selector", fmt.Sprint("n = ", i)))
	}
	for i := range n {
		frames = append(frames, stomptest.Message(fmt.Sprint("/queue/s.", i%3), fmt.Sprint(i), "n", fmt.Sprint(i)))
	}
	run, longest := 0, 0 // of subscriptions at home, with none on another shard in between
	c.mu.Lock()
	c.dieAt = func(shard link.ShardID, command *link.Command) (before, after bool) {
		if command.Op == link.Subscribe && shard == link.Home {
			run, longest = run+1, max(longest, run+1)
		} else if command.Op == link.Subscribe {
			run = 0
		}
		return false, false
	}
	c.mu.Unlock()
	client := c.dial()
	client.Post(frames...)
	for range n {
		if m := client.Receive(); m.Get("subscription") != string(m.Body) {
			t.Fatalf("got %s", m)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if longest < 20 {
		t.Fatalf("at most %d went together", longest)
	}
}
