package replica

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3/tracker"
)

// maxSamples bounds a timeline. A long outage makes it coarser instead.
const maxSamples = 1024

// timeline says when a leader committed the entries that some follower still lacks.
type timeline []sample

// sample says that the entries after the last sample's, up to index, were committed no sooner than about this time.
type sample struct {
	index uint64
	time  time.Time
}

// note adds what has been committed since the last call, and forgets the entries up to everywhere.
func (t timeline) note(committed, everywhere uint64, now time.Time) timeline {
	if len(t) == 0 || t[len(t)-1].index < committed {
		t = append(t, sample{committed, now})
	}
	t = slices.DeleteFunc(t, func(s sample) bool { return s.index <= everywhere })
	if len(t) < maxSamples {
		return t
	}
	// The newer half stays exact, for the followers that are only a little behind.
	for i := range maxSamples / 4 {
		t[i] = sample{t[2*i+1].index, t[2*i].time}
	}
	return slices.Delete(t, maxSamples/4, maxSamples/2)
}

// behind is the age of the entry that follows match, or zero if there is none.
func (t timeline) behind(match uint64, now time.Time) time.Duration {
	if i := slices.IndexFunc(t, func(s sample) bool { return s.index > match }); i >= 0 {
		return now.Sub(t[i].time)
	}
	return 0
}

func (r *Replica) noteCommits() {
	everywhere := r.applied.Index
	r.withFollowers(func(_ uint64, p tracker.Progress) { everywhere = min(everywhere, p.Match) })
	r.lead.commits = r.lead.commits.note(r.applied.Index, everywhere, r.clock.Now())
}
