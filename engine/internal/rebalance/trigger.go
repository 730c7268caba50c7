package rebalance

import "time"

const (
	// Queues move only when shards have been uneven for lastingFor, since most backlogs are gone sooner.
	lastingFor = 30 * time.Second
	// stuckFor is the wait after a plan that found nothing to move.
	stuckFor = 10 * time.Second
)

// Trigger decides when to plan moves of queues, and when to carry a plan out.
type Trigger struct {
	since   time.Time // Since when there has been something to move.
	next    time.Time // Before this, there is no use in planning.
	hurried bool      // An operator has asked for a rebalance.
}

// Hurry says whether a rebalance is asked for, and reports whether that is news.
func (t *Trigger) Hurry(asked bool) (news bool) {
	news = asked && !t.hurried
	t.hurried = asked
	return news
}

// Reset is for a node that does not lead, and so cannot tell how long shards have been uneven.
func (t *Trigger) Reset() { t.since = time.Time{} }

// WantsPlan reports whether it is time to make one.
func (t *Trigger) WantsPlan(now time.Time) bool { return t.hurried || !now.Before(t.next) }

// Planned reports whether to start the moves of a plan.
func (t *Trigger) Planned(now time.Time, moves int) bool {
	if moves == 0 {
		t.since = time.Time{}
		t.next = now.Add(stuckFor)
		return false
	}
	if t.since.IsZero() {
		t.since = now
	}
	return t.hurried || now.Sub(t.since) >= lastingFor
}
