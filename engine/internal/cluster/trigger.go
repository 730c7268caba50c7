package cluster

import "time"

const (
	// Queues move only when shards have been uneven for lastingFor, since most backlogs are gone sooner.
	lastingFor = 30 * time.Second
	// stuckFor is the wait after a plan that found nothing to move.
	stuckFor = 10 * time.Second
)

// trigger decides when to plan moves of queues, and when to carry a plan out.
type trigger struct {
	since   time.Time // from when there has been something to move
	next    time.Time // before which there is no use in planning
	hurried bool      // an operator has asked for a rebalance
}

// hurry says whether a rebalance is asked for, and reports whether that is news.
func (t *trigger) hurry(asked bool) (news bool) {
	news, t.hurried = asked && !t.hurried, asked
	return news
}

// reset is for a node that does not lead, and so cannot tell how long shards have been uneven.
func (t *trigger) reset() { t.since = time.Time{} }

func (t *trigger) wantsPlan(now time.Time) bool { return t.hurried || !now.Before(t.next) }

// planned reports whether to start the moves of a plan.
func (t *trigger) planned(now time.Time, moves int) bool {
	if moves == 0 {
		t.since, t.next = time.Time{}, now.Add(stuckFor)
		return false
	}
	if t.since.IsZero() {
		t.since = now
	}
	return t.hurried || now.Sub(t.since) >= lastingFor
}
