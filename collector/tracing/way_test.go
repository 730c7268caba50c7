package tracing

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

// stepsOf reads steps such as "5 sent topic://t#sub <topic://t" and "7 moved queue://a >queue://b", which begin with their millisecond.
// An event with a star befell a whole queue.
func stepsOf(script string) (steps []Step) {
	for text := range strings.SplitSeq(script, ", ") {
		words := append(strings.Fields(text), "")
		ms, _ := strconv.ParseInt(words[0], 10, 64)
		s := Step{Time: time.UnixMilli(ms), Event: strings.TrimSuffix(words[1], "*"), ClientID: "ann"}
		if s.Event == words[1] {
			s.Message = 1
		}
		s.Destination, s.Subscription, _ = strings.Cut(words[2], "#")
		if source, is := strings.CutPrefix(words[3], "<"); is {
			s.Source = source
		} else {
			s.Target = strings.TrimPrefix(words[3], ">")
		}
		steps = append(steps, s)
	}
	return steps
}

func TestAWayEndsWithWhereEachCopyIs(t *testing.T) {
	for name, c := range map[string]struct{ script, events, now string }{
		"a clock that is behind": {"1 sent queue://a, 2 delivered queue://b, 3 moved queue://a >queue://b",
			"sent moved delivered", "held by ann, unacknowledged, in queue://b"},
		"an expired message that is dead-lettered": {"1 sent queue://a, 2 expired queue://a, 2 dead_lettered queue://a >queue://dlq",
			"sent expired dead_lettered", "waiting in queue://dlq"},
		"a transaction": {"1 staged queue://a, 2 sent queue://a", "sent", "waiting in queue://a"},
		"a rollback":    {"1 staged queue://a, 2 dropped queue://a", "staged dropped", "dropped from queue://a"},
		"a deleted queue": {"1 purged* queue://a, 2 sent queue://a, 3 purged* queue://a, 4 purged* queue://a",
			"sent purged", "purged from queue://a"},
		"a queue that is deleted too late": {"1 sent queue://a, 2 delivered queue://a, 3 acknowledged queue://a, 4 purged* queue://a",
			"sent delivered acknowledged", "consumed by ann from queue://a"},
		"two copies in one queue": {"1 sent queue://a, 1 sent queue://a, 2 delivered queue://a, 3 acknowledged queue://a",
			"sent sent delivered acknowledged", "waiting in queue://a"},
		"a topic without subscribers": {"1 sent topic://t", "sent", "published to topic://t, where no subscriber has had it"},
		"one subscription's dead letter": {"1 sent topic://t, 1 sent topic://t#x <topic://t, 1 sent topic://t#y <topic://t, 2 delivered topic://t#x, " +
			"3 failed topic://t#x, 3 dead_lettered topic://t >queue://dlq",
			"sent sent sent delivered failed dead_lettered", "waiting in subscription y to topic://t; waiting in queue://dlq"},
		"a replay to a subscription": {"1 sent topic://t, 1 sent topic://t#x <topic://t, 3 failed topic://t#x, 3 dead_lettered topic://t >queue://dlq, " +
			"4 sent topic://t#x, 4 replayed queue://dlq >topic://t",
			"sent sent failed dead_lettered replayed sent", "waiting in subscription x to topic://t"},
		"a topic's message that came expired": {"1 sent topic://t, 1 expired topic://t", "sent expired", "expired from topic://t"},
		"first steps that are missing": {"1 replayed queue://dlq >queue://a, 2 dead_lettered queue://a >queue://dlq",
			"replayed dead_lettered", "waiting in queue://dlq"},
	} {
		steps, copies := follow(stepsOf(c.script))
		var events, now []string
		for _, s := range steps {
			events = append(events, s.Event)
		}
		for _, c := range copies {
			now = append(now, c.Summary)
		}
		if strings.Join(events, " ") != c.events || strings.Join(now, "; ") != c.now {
			t.Errorf("%s: got %q and %q, want %q and %q", name, events, now, c.events, c.now)
		}
	}
}
