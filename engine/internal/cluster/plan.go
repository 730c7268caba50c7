package cluster

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/link"
)

const (
	// learnerGrace is how long a node may be away before a copy that was on its way there is given up.
	learnerGrace = 10 * time.Second
	// keepingPace is the most entries that a voter may lack for another to be taken away.
	keepingPace = 64
)

// A replica comes by assign, enlist and promote, and goes by dismiss and release.
type action int

const (
	rest     action = iota
	assign          // give the member a replica in the roster, which it then opens empty
	enlist          // add that to the Raft group without a vote, so that it is sent the data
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
	shard        link.ShardID
	group        []replica.MemberStatus
	leader       uint64
	absence      func(member) time.Duration
	replaceAfter time.Duration
}

// wanted picks the members that ought to have replicas. It prefers to leave them where they are.
func (s situation) wanted() []holder {
	const unfit = 9
	rank := func(m holder) int {
		voter, away := findReplica(s.group, m.Replica).Voter, s.absence(m.member)
		switch {
		case m.Draining:
			return unfit
		case m.Replica == s.leader:
			return 0
		case voter && away == 0:
			return 1
		case voter && away < s.replaceAfter:
			return 2
		case !voter && m.Replica != 0 && away < learnerGrace:
			return 3
		case away == 0:
			return 4
		case voter:
			return 5 // long gone, but nobody can take its place
		}
		return unfit
	}
	fit := s.holders(s.shard, func(m holder) bool { return rank(m) != unfit })
	slices.SortStableFunc(fit, func(a, b holder) int { return cmp.Compare(rank(a), rank(b)) })
	return fit[:min(len(fit), s.Replicas)]
}

// next returns the next step. No voter goes before all the replicas that are to stay have the data.
func (s situation) next() step {
	wanted := s.wanted()
	surplus := s.holders(s.shard, func(m holder) bool { return m.Replica != 0 && !slices.Contains(wanted, m) })
	for _, r := range s.group {
		if len(s.holders(s.shard, func(m holder) bool { return m.Replica == r.ID })) == 0 {
			return step{dismiss, holder{member{Name: r.Name}, r.ID}} // enlisted late, by an earlier leader
		}
	}
	for _, m := range surplus {
		if r := findReplica(s.group, m.Replica); r.ID == 0 {
			return step{release, m}
		} else if !r.Voter {
			return step{dismiss, m}
		}
	}
	if growth := s.grow(wanted); growth.action != rest || len(surplus) == 0 {
		return growth
	}
	return s.shrink(wanted, surplus)
}

func (s situation) grow(wanted []holder) (next step) {
	for _, m := range wanted {
		switch r := findReplica(s.group, m.Replica); {
		case m.Replica == 0:
			return step{assign, m}
		case r.ID == 0:
			return step{enlist, m}
		case !r.Voter && (next.action == rest || r.Lag < findReplica(s.group, next.holder.Replica).Lag):
			next = step{promote, m}
		}
	}
	return next
}

func (s situation) shrink(wanted, surplus []holder) step {
	var heirs []holder
	for _, m := range wanted {
		if r := findReplica(s.group, m.Replica); r.Reachable && (r.Match == 0 || r.Lag > keepingPace) {
			return step{}
		} else if r.Reachable {
			heirs = append(heirs, m)
		}
	}
	if len(heirs) == 0 {
		return step{}
	}
	// Taking out the absent first keeps a majority within reach.
	m := slices.MaxFunc(surplus, func(a, b holder) int { return cmp.Compare(s.absence(a.member), s.absence(b.member)) })
	if m.Replica == s.leader {
		return step{handOver, heirs[0]}
	}
	return step{dismiss, m}
}
