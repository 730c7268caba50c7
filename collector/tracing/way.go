package tracing

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
)

// clocksApart is how much earlier than its cause a step on another node may seem to be.
const clocksApart = 2 * time.Second

// reportedWithin is how long the steps of a plain topic subscriber may take to reach the history.
const reportedWithin = 3 * time.Second

// The states of a copy that are not events.
const (
	waiting   = "waiting"
	held      = "held"
	published = "published"
	movedOn   = ""
)

func is(s *Step, events ...trace.Event) bool {
	return slices.ContainsFunc(events, func(e trace.Event) bool { return e.String() == s.Event })
}

// begins reports whether a step needs none before it.
func begins(s *Step) bool { return is(s, trace.Sent, trace.Staged, trace.Scheduled, trace.Duplicate) }

func placeOf(s *Step) trace.Place {
	return trace.Place{Destination: s.Destination, Subscription: s.Subscription}
}

// arrival is the place that a step brings its message to, if any.
func arrival(s *Step) (trace.Place, bool) {
	if s.Target != "" {
		return trace.Place{Destination: s.Target}, true
	}
	return placeOf(s), is(s, trace.Sent)
}

// copyState is what the steps so far say of one place.
type copyState struct {
	state  string
	copies int // how many are there
	last   Step
}

// way follows one message through its steps.
type way struct {
	steps  []Step
	places []trace.Place // in the order in which it reached them
	at     map[trace.Place]*copyState

	coming map[trace.Place][]time.Time // the arrivals that are yet to be followed
	early  map[trace.Place][]Step      // the steps that wait for one of those
}

// follow takes a message's steps by time, with those that befell whole queues, and returns its own in the order of
// cause and effect. Each shard has its own clock, so time alone does not give that.
func follow(steps []Step) (own []Step, now []Copy) {
	w := way{at: map[trace.Place]*copyState{}, coming: map[trace.Place][]time.Time{}, early: map[trace.Place][]Step{}}
	for i := range steps {
		if to, arrives := arrival(&steps[i]); arrives {
			w.coming[to] = append(w.coming[to], steps[i].Time)
		}
	}
	for _, s := range steps {
		w.offer(s)
	}
	var stranded []Step // Steps may wait for each other where some are missing.
	for _, early := range w.early {
		stranded = append(stranded, early...)
	}
	clear(w.early)
	for _, s := range slices.SortedStableFunc(slices.Values(stranded), byTime) {
		w.take(s)
	}
	return w.steps, w.copies()
}

func byTime(a, b Step) int {
	return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Sequence, b.Sequence))
}

// offer takes a step, unless its message has yet to arrive where the step happens.
func (w *way) offer(s Step) {
	place := w.leaves(&s)
	needsCopy := !begins(&s) && s.Message != uint64(trace.Everything)
	if is(&s, trace.DeadLettered) && w.at[place] != nil && w.at[place].state == trace.Expired.String() {
		needsCopy = false
	}
	if c := w.at[place]; is(&s, trace.Sent) && s.Subscription != "" && c != nil && c.state == movedOn { // Its dead letter is back.
		place, needsCopy = trace.Place{Destination: s.Destination}, true
	}
	if next := w.coming[place]; needsCopy && !w.has(place) && len(next) > 0 && next[0].Sub(s.Time) < clocksApart {
		w.early[place] = append(w.early[place], s)
		return
	}
	w.take(s)
}

func (w *way) has(place trace.Place) bool { return w.at[place] != nil && w.at[place].copies > 0 }

func (w *way) stateOf(place trace.Place) *copyState {
	if w.at[place] == nil {
		w.at[place] = &copyState{}
		w.places = append(w.places, place)
	}
	return w.at[place]
}

func (w *way) take(s Step) {
	if s.Message == uint64(trace.Everything) && !w.has(placeOf(&s)) {
		return
	}
	w.endStaging(&s)
	w.steps = append(w.steps, s)
	if !is(&s, trace.Sent) {
		w.stateOf(w.leaves(&s)).apply(&s)
	}
	to, arrives := arrival(&s)
	if !arrives {
		return
	}
	c := w.stateOf(to)
	c.state, c.last = waiting, s
	if message.Address(to.Destination).IsTopic() && to.Subscription == "" {
		c.state = published
	} else {
		c.copies++
	}
	w.coming[to] = w.coming[to][1:]
	early := w.early[to]
	delete(w.early, to)
	for _, s := range early {
		w.offer(s)
	}
}

// endStaging shows a transaction's message as one step when that commits. A scheduled message that is rolled back
// gets the destination that its step lacks.
func (w *way) endStaging(s *Step) {
	if s.Destination == "" && len(w.steps) > 0 {
		s.Destination = w.steps[0].Destination
	}
	if c := w.at[placeOf(s)]; c == nil || c.state != trace.Staged.String() || !is(s, trace.Sent) {
		return
	}
	i := slices.IndexFunc(w.steps, func(staged Step) bool { return is(&staged, trace.Staged) && placeOf(&staged) == placeOf(s) })
	committed := w.steps[i]
	committed.Time, committed.Event, committed.Reason = s.Time, s.Event, "in a transaction"
	*s = committed
	w.steps = slices.Delete(w.steps, i, i+1)
}

// leaves is the place that a step happens at. A topic's dead letter is the copy that has last failed or expired.
func (w *way) leaves(s *Step) trace.Place {
	if is(s, trace.DeadLettered) && s.Subscription == "" && message.Address(s.Destination).IsTopic() {
		for _, before := range slices.Backward(w.steps) {
			if place := placeOf(&before); is(&before, trace.Failed, trace.Expired) && w.at[place].state != movedOn {
				return place
			}
		}
	}
	return placeOf(s)
}

func (c *copyState) apply(s *Step) {
	expired := c.state == trace.Expired.String()
	c.last = *s
	switch {
	case is(s, trace.Delivered):
		c.state, c.copies = held, max(c.copies, 1)
	case is(s, trace.Failed, trace.Returned):
		c.state, c.copies = waiting, max(c.copies, 1)
	case is(s, trace.Staged, trace.Scheduled, trace.Duplicate):
		c.state = s.Event
	case c.copies > 1 && !expired && s.Message != uint64(trace.Everything):
		c.state = waiting
		c.copies--
	case s.Target != "":
		c.state, c.copies = movedOn, 0
	default:
		c.state, c.copies = s.Event, 0
	}
}

// copies says where the message is. A topic that has passed it on is no place of it.
func (w *way) copies() (now []Copy) {
	passedOn := slices.ContainsFunc(w.steps, func(s Step) bool {
		return s.Subscription != "" || s.Source != "" && message.Address(s.Source).IsTopic()
	})
	for _, place := range w.places {
		if c := w.at[place]; c.state != movedOn && (c.state != published || !passedOn) {
			now = append(now, Copy{c.state, place.Destination, place.Subscription, c.last.Time, c.summary(place)})
		}
	}
	return now
}

func (c *copyState) summary(place trace.Place) string {
	where := place.Destination
	if place.Subscription != "" {
		where = "subscription " + place.Subscription + " to " + where
	}
	who := cmp.Or(c.last.ClientID, c.last.User, c.last.Peer, "a consumer")
	switch c.state {
	case waiting:
		return "waiting in " + where
	case held:
		return "held by " + who + ", unacknowledged, in " + where
	case published:
		if time.Since(c.last.Time) < reportedWithin {
			return "published to " + where + " a moment ago, so its subscribers' steps may be yet to come"
		}
		return "published to " + where + ", where no subscriber has had it"
	case trace.Staged.String():
		return "in a transaction to " + where + " that has not committed"
	case trace.Scheduled.String():
		return "scheduled for " + where + ", " + c.last.Reason
	case trace.Acknowledged.String():
		return "consumed by " + who + " from " + where
	case trace.Duplicate.String():
		return "turned away from " + where + " as a duplicate"
	}
	return strings.TrimSuffix(c.state+" from "+where+": "+c.last.Reason, ": ")
}

// ended reports whether no step can follow.
func (c Copy) ended() bool {
	return !slices.Contains([]string{waiting, held, published, trace.Staged.String(), trace.Scheduled.String()}, c.State)
}
