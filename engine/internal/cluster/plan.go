package cluster

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/link"
)

// keepingPace is the most entries that a voter may lack for it to lead, or for another to be taken away.
const keepingPace = 64

// A replica that the roster has assigned comes by enlist and promote, and goes by dismiss and release.
type action int

const (
	rest     action = iota
	enlist          // add it to the Raft group without a vote, so that it is sent the data
	promote         // give it a vote once it has caught up
	handOver        // make it the leader
	dismiss         // take it out of the Raft group
	release         // take it out of the roster, so that the member deletes it
)

type step struct {
	action action
	holder holder
}

// situation is all that a shard's leader plans from.
type situation struct {
	roster
	shard   link.ShardID
	group   []replica.MemberStatus
	leader  uint64
	absence func(member) time.Duration
	// steady reports whether a member has been well for long enough to be given a leadership for balance.
	steady func(member) bool
}

// next returns the next step. No voter goes before all the replicas that are to stay have the data.
func (s situation) next() step {
	isWanted := func(h holder) bool { return slices.Contains(s.Shards[s.shard].Wanted, h.ID) }
	wanted := s.holders(s.shard, isWanted)
	surplus := s.holders(s.shard, func(h holder) bool { return holds(h) && !isWanted(h) })
	for _, r := range s.group {
		if len(s.holders(s.shard, func(h holder) bool { return h.Replica == r.ID })) == 0 {
			return step{dismiss, holder{member{Name: r.Name}, r.ID}} // enlisted late, by an earlier leader
		}
	}
	for _, h := range surplus {
		if r := findReplica(s.group, h.Replica); r.ID == 0 {
			return step{release, h}
		} else if !r.Voter {
			return step{dismiss, h}
		}
	}
	if growth := s.grow(wanted); growth.action != rest {
		return growth
	} else if len(surplus) > 0 {
		return s.shrink(wanted, surplus)
	}
	for _, h := range wanted {
		if h.ID == s.Shards[s.shard].Leader && h.Replica != s.leader && s.steady(h.member) && s.keepsPace(h) {
			return step{handOver, h}
		}
	}
	return step{}
}

func (s situation) keepsPace(h holder) bool {
	r := findReplica(s.group, h.Replica)
	return r.Reachable && r.Match != 0 && r.Lag <= keepingPace
}

func (s situation) grow(wanted []holder) (next step) {
	for _, h := range wanted {
		switch r := findReplica(s.group, h.Replica); {
		case r.ID == 0:
			return step{enlist, h}
		case !r.Voter && (next.action == rest || r.Lag < findReplica(s.group, next.holder.Replica).Lag):
			next = step{promote, h}
		}
	}
	return next
}

func (s situation) shrink(wanted, surplus []holder) step {
	var heir holder
	for _, h := range wanted {
		switch {
		case !findReplica(s.group, h.Replica).Reachable:
		case !s.keepsPace(h):
			return step{}
		case !holds(heir) || h.ID == s.Shards[s.shard].Leader:
			heir = h
		}
	}
	if !holds(heir) {
		return step{}
	}
	// Taking out the absent first keeps a majority within reach.
	h := slices.MaxFunc(surplus, func(a, b holder) int { return cmp.Compare(s.absence(a.member), s.absence(b.member)) })
	if h.Replica == s.leader {
		return step{handOver, heir}
	}
	return step{dismiss, h}
}
