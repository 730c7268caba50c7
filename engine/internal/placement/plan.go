package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/link"
)

// MaxLag is the most entries that a voter may lack for it to lead, or for another to be taken away.
const MaxLag = 64

// Action is a kind of Step.
type Action int

// A replica that the roster has assigned comes by AddLearner and Promote, and goes by Remove and Release. A remote one
// is never promoted.
const (
	Wait       Action = iota
	AddLearner        // Add it to the Raft group without a vote, so that it is sent the data.
	Promote           // Give it a vote once it has caught up.
	HandOver          // Make it the leader.
	Remove            // Take it out of the Raft group.
	Release           // Take it out of the roster, so that its node deletes it.
)

// Step is one safe change to one replica.
type Step struct {
	Action Action
	Holder Holder
}

// Situation is all that a shard's leader plans from.
type Situation struct {
	Roster  Roster
	Shard   link.ShardID
	Group   []replica.MemberStatus
	Leader  uint64
	Absence func(Member) time.Duration
	// Steady reports whether a member has been well for long enough to be given a leadership for balance.
	Steady func(Member) bool
}

// Next returns the next step. No voter goes before all the replicas that are to stay have the data.
func (s Situation) Next() Step {
	isWanted := func(h Holder) bool { return slices.Contains(s.Roster.Shards[s.Shard].Wanted, h.ID) }
	wanted := s.Roster.Holders(s.Shard, isWanted)
	surplus := s.Roster.Holders(s.Shard, func(h Holder) bool { return Holds(h) && !isWanted(h) && !h.copiesAll() })
	for _, r := range s.Group {
		if len(s.Roster.Holders(s.Shard, func(h Holder) bool { return h.Replica == r.ID })) == 0 {
			return Step{Remove, Holder{Member{Name: r.Name}, r.ID}} // An earlier leader added it too late.
		}
	}
	for _, h := range surplus {
		if r := FindReplica(s.Group, h.Replica); r.ID == 0 {
			return Step{Release, h}
		} else if !r.Voter {
			return Step{Remove, h}
		}
	}
	for _, h := range s.Roster.Holders(s.Shard, Holds) {
		if h.copiesAll() && FindReplica(s.Group, h.Replica).ID == 0 {
			return Step{AddLearner, h}
		}
	}
	if growth := s.grow(wanted); growth.Action != Wait {
		return growth
	} else if len(surplus) > 0 {
		return s.shrink(wanted, surplus)
	}
	for _, h := range wanted {
		if h.ID == s.Roster.Shards[s.Shard].Leader && h.Replica != s.Leader && s.Steady(h.Member) && s.keepsPace(h) {
			return Step{HandOver, h}
		}
	}
	return Step{}
}

func (s Situation) keepsPace(h Holder) bool {
	r := FindReplica(s.Group, h.Replica)
	return r.Reachable && r.Match != 0 && r.Lag <= MaxLag
}

func (s Situation) grow(wanted []Holder) (next Step) {
	for _, h := range wanted {
		switch r := FindReplica(s.Group, h.Replica); {
		case r.ID == 0:
			return Step{AddLearner, h}
		case !r.Voter && (next.Action == Wait || r.Lag < FindReplica(s.Group, next.Holder.Replica).Lag):
			next = Step{Promote, h}
		}
	}
	return next
}

func (s Situation) shrink(wanted, surplus []Holder) Step {
	var successor Holder
	for _, h := range wanted {
		switch {
		case !FindReplica(s.Group, h.Replica).Reachable:
		case !s.keepsPace(h):
			return Step{}
		case !Holds(successor) || h.ID == s.Roster.Shards[s.Shard].Leader:
			successor = h
		}
	}
	if !Holds(successor) {
		return Step{}
	}
	// Taking out the absent first keeps a majority within reach.
	h := slices.MaxFunc(surplus, func(a, b Holder) int { return cmp.Compare(s.Absence(a.Member), s.Absence(b.Member)) })
	if h.Replica == s.Leader {
		return Step{HandOver, successor}
	}
	return Step{Remove, h}
}

// FindReplica returns the zero value for a replica that is not in the group.
func FindReplica(group []replica.MemberStatus, id uint64) replica.MemberStatus {
	if i := slices.IndexFunc(group, func(s replica.MemberStatus) bool { return s.ID == id }); i >= 0 {
		return group[i]
	}
	return replica.MemberStatus{}
}
