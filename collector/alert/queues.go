package alert

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/collector/history"
)

// stepsPerSpan divides the time for which a trend must last into steps. The trend must hold in each step, so that
// a single burst raises no alert, and jitter between polls does not break a real trend.
const stepsPerSpan = 5

// streak is the run of steps in which a trend has held.
type streak struct {
	stepBegan time.Time
	since     time.Time // This is zero if the last step broke the run.
	checked   bool
}

func (s *streak) stepOver(now time.Time, span time.Duration) bool {
	return now.Sub(s.stepBegan) >= span/stepsPerSpan
}

func (s *streak) endStep(now time.Time, held bool) {
	s.since = heldSince(s.since, held, s.stepBegan)
	s.stepBegan = now
	s.checked = true
}

// possible reports whether the trend may hold. It is also true before the first step has ended, so that a restart resolves nothing.
func (s *streak) possible() bool { return !s.checked || !s.since.IsZero() }

func (s *streak) lasted(span time.Duration) bool {
	return !s.since.IsZero() && s.stepBegan.Sub(s.since) >= span
}

// heldSince keeps the time at which a condition began, or zero while it does not hold.
func heldSince(since time.Time, holds bool, now time.Time) time.Time {
	if !holds {
		return time.Time{}
	}
	return cmp.Or(since, now)
}

// trends is what is remembered of a queue.
type trends struct {
	rising           streak
	floor, lastFloor int64 // These are the least depths in this step and in the one before.

	flooding streak
	in, out  int64 // These count this step. A message that expires or is dead-lettered goes out too.

	unattendedSince time.Time
	polled          time.Time
}

func (w *watch) checkQueues(round *Round, found findings) {
	polled := 0
	for i := range round.Destinations {
		q := &round.Destinations[i]
		if !strings.HasPrefix(q.Destination, "queue://") {
			continue
		}
		t, l := w.queues[q.Destination], w.settings.of(w.broker, q.Destination, "")
		if t == nil || q.Seconds == 0 { // Nothing can be said to have lasted through a gap.
			fresh := streak{stepBegan: q.Time}
			t = &trends{rising: fresh, flooding: fresh, floor: math.MaxInt64, lastFloor: q.Depth}
			w.queues[q.Destination] = t
		} else {
			t.follow(q, &l)
		}
		t.unattendedSince = heldSince(t.unattendedSince, q.Depth > 0 && q.Consumers == 0, q.Time)
		t.check(q, &l, w.firing, found)
		t.polled = round.Time
		polled++
	}
	if polled < len(w.queues) {
		maps.DeleteFunc(w.queues, func(_ string, t *trends) bool { return !t.polled.Equal(round.Time) })
	}
}

// follow goes by the floor of the depth, since a queue that keeps coming back down is not building up.
func (t *trends) follow(q *history.DestinationStats, l *limits) {
	t.floor = min(t.floor, q.Depth)
	t.in += q.EnqueuedDelta
	t.out += q.EnqueuedDelta - q.DepthDelta
	if t.rising.stepOver(q.Time, l.depthRising) {
		t.rising.endStep(q.Time, t.floor > t.lastFloor)
		t.lastFloor = t.floor
		t.floor = math.MaxInt64
	}
	if t.flooding.stepOver(q.Time, l.inflow) {
		t.flooding.endStep(q.Time, float64(t.in) > l.inflowRatio*float64(t.out))
		t.in = 0
		t.out = 0
	}
}

// check makes a finding only for an alert that is to fire, since very many queues may be in the same state at each poll.
func (t *trends) check(q *history.DestinationStats, l *limits, firing map[key]*alert, found findings) {
	report := func(rule string, since time.Time, due bool, what string) {
		k := key{rule, q.Destination}
		if a := firing[k]; a != nil {
			a.holds = true
		} else if due {
			found[k] = finding{since, true, fmt.Sprintf("%s for %s, at depth %d", what, inSeconds(q.Time.Sub(since)), q.Depth), l.resolveAfter}
		}
	}
	if l.depthRising > 0 && t.rising.possible() {
		report("depth_rising", t.rising.since, t.rising.lasted(l.depthRising), "building up")
	}
	if l.inflow > 0 && t.flooding.possible() {
		report("inflow", t.flooding.since, t.flooding.lasted(l.inflow), fmt.Sprintf("inflow over %g times outflow", l.inflowRatio))
	}
	if since := t.unattendedSince; l.noConsumer > 0 && !since.IsZero() {
		report("no_consumer", since, q.Time.Sub(since) >= l.noConsumer, "no consumer")
	}
	if age := time.Duration(q.OldestAge.Int64) * time.Millisecond; l.oldestMessage > 0 && age > l.oldestMessage {
		report("oldest_message", q.Time.Add(-age), true, "a message has waited")
	}
}

func (w *watch) checkWaits(round *Round, found findings) {
	for _, wait := range round.Waits {
		l := w.settings.of(w.broker, wait.Queue, "")
		if most := l.slow[wait.Stage]; most > 0 && wait.P99 > most {
			summary := fmt.Sprintf("p99 of the time to %s is %s", wait.Stage, wait.P99)
			found[key{"slow_" + wait.Stage.String(), wait.Queue}] = finding{round.Time, true, summary, l.resolveAfter}
		}
	}
}

// tally counts what has happened lately, oldest first.
type tally []occurrence

type occurrence struct {
	time  time.Time
	count int64
}

// since forgets what is older than start, and counts the rest.
func (t *tally) since(start time.Time) (count int64) {
	*t = slices.DeleteFunc(*t, func(o occurrence) bool { return o.time.Before(start) })
	for _, o := range *t {
		count += o.count
	}
	return count
}

// checkCounts goes by advisories, so it works without statistics.
func (w *watch) checkCounts(round *Round, found findings) {
	for _, created := range round.NewQueues {
		w.newQueues = append(w.newQueues, occurrence{created, 1})
	}
	l := w.settings.of(w.broker, "", "")
	if n := w.newQueues.since(round.Time.Add(-l.within)); l.newQueues > 0 && n > l.newQueues {
		found[key{"new_queues", w.broker}] = finding{w.newQueues[0].time, true, fmt.Sprintf("%d new queues within %s", n, inSeconds(l.within)), l.resolveAfter}
	}

	for destination, n := range round.DeadLetters {
		t := cmp.Or(w.deadLetters[destination], new(tally))
		*t = append(*t, occurrence{round.Time, n})
		w.deadLetters[destination] = t
	}
	for destination, t := range w.deadLetters {
		l := w.settings.of(w.broker, destination, "")
		if n := t.since(round.Time.Add(-l.within)); n == 0 {
			delete(w.deadLetters, destination)
		} else if l.deadLetters > 0 && n >= l.deadLetters {
			found[key{"dead_letters", destination}] = finding{(*t)[0].time, true, fmt.Sprintf("%d dead-lettered within %s", n, inSeconds(l.within)), l.resolveAfter}
		}
	}
}
