package placement

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/link"
)

// model is a cluster in which every step succeeds at once.
type model struct {
	Roster
	groups  map[link.ShardID][]replica.MemberStatus
	leaders map[link.ShardID]uint64
	away    map[string]time.Duration
	limits  map[string]int64
	bytes   map[link.ShardID]int64
	lag     uint64 // The lag of every follower.
}

func newModel(size, replicas int) *model {
	var founders []Member
	for i := range size {
		founders = append(founders, Member{ID: fmt.Sprint("n", i+1), Name: fmt.Sprint("n", i+1)})
	}
	m := &model{
		Roster: NewRoster("c", founders, replicas, 0), groups: map[link.ShardID][]replica.MemberStatus{}, leaders: map[link.ShardID]uint64{},
		away: map[string]time.Duration{}, limits: map[string]int64{}, bytes: map[link.ShardID]int64{},
	}
	m.rearrange()
	return m
}

func (m *model) join() {
	id := fmt.Sprint("n", len(m.Members)+len(m.Removed)+1)
	_ = m.Register(Member{ID: id, Name: id})
}

func (m *model) leaderOf(shard link.ShardID) string {
	return FindReplica(m.groups[shard], m.leaders[shard]).Address
}

func (m *model) rearrange() {
	o := Outlook{map[string]NodeOutlook{}, map[link.ShardID]ShardOutlook{}, time.Minute}
	for _, node := range m.Members {
		n := NodeOutlook{Away: m.away[node.ID], Limit: m.limits[node.ID], Bytes: map[link.ShardID]int64{}}
		for shard := range m.ShardIDs() { // Reports lag, and so list replicas that the node no longer holds.
			if id := m.Replica(shard, node.ID); id == 0 || FindReplica(m.groups[shard], id).Voter {
				n.Bytes[shard] = m.bytes[shard]
			}
		}
		o.Nodes[node.ID] = n
	}
	for shard, group := range m.groups {
		s := ShardOutlook{Leader: m.leaderOf(shard), Bytes: m.bytes[shard]}
		for _, r := range group {
			if r.Voter {
				s.Voters = append(s.Voters, r.Address)
			}
		}
		o.Shards[shard] = s
	}
	m.Arrange(o)
	m.Prune()
	for shard := range m.ShardIDs() {
		if m.leaders[shard] == 0 {
			m.leaders[shard] = 1
			for _, founder := range m.Shards[shard].Founders {
				m.groups[shard] = append(m.groups[shard], replica.MemberStatus{Member: founder, Voter: true, Match: 1})
			}
		}
	}
}

// take carries out a shard's next step, and describes it.
func (m *model) take(shard link.ShardID) string {
	m.rearrange()
	return m.step(shard)
}

func (m *model) step(shard link.ShardID) string {
	group := m.groups[shard]
	for i, r := range group {
		group[i].Reachable, group[i].Lag = m.away[r.Address] == 0, m.lag
	}
	next := Situation{m.Roster, shard, group, m.leaders[shard], func(of Member) time.Duration { return m.away[of.ID] }, func(Member) bool { return true }}.Next()
	h := next.Holder
	at := slices.IndexFunc(group, func(r replica.MemberStatus) bool { return r.ID == h.Replica })
	switch next.Action {
	case Wait:
		return ""
	case AddLearner:
		m.groups[shard] = append(group, replica.MemberStatus{Member: h.AsReplica()})
	case Promote:
		group[at].Voter, group[at].Match = true, 1
	case HandOver:
		m.leaders[shard] = h.Replica
	case Remove:
		m.groups[shard] = slices.Delete(group, at, at+1)
	case Release:
		delete(m.Shards[shard].Holders, h.ID)
	}
	return []string{AddLearner: "add", Promote: "promote", HandOver: "hand to", Remove: "remove", Release: "release"}[next.Action] + " " + h.Name
}

// expect follows the home shard until it rests.
func (m *model) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for step := m.take(link.Home); step != "" && len(got) < 100; step = m.take(link.Home) {
		got = append(got, step)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// settle follows all shards until they rest, and returns the number of steps.
func (m *model) settle(t interface{ Fatalf(string, ...any) }) (steps int) {
	for before := -1; before != steps; {
		before = steps
		m.rearrange()
		for shard := range m.ShardIDs() {
			if m.step(shard) != "" {
				steps++
			}
			for _, r := range m.groups[shard] {
				if m.Replica(shard, r.Address) != r.ID {
					t.Fatalf("%s is in the Raft group of shard %d, but the roster lets it delete its data", r.Name, shard)
				}
			}
			if m.leaderOf(shard) == "" || steps > 5000 {
				t.Fatalf("after %d steps, shard %d has the leader %q", steps, shard, m.leaderOf(shard))
			}
		}
	}
	return steps
}

// shares counts the replicas and leaders of each member that stays, home aside.
func (m *model) shares() (held, led []int) {
	for _, node := range m.Where(func(m Member) bool { return !m.Draining }) {
		shards := slices.DeleteFunc(m.HeldBy(node.ID), func(s link.ShardID) bool { return s == link.Home })
		held = append(held, len(shards))
		led = append(led, len(slices.DeleteFunc(shards, func(s link.ShardID) bool { return m.leaderOf(s) != node.ID })))
	}
	return held, led
}

func TestADrainingLeaderGoesOnlyAfterItsSuccessorHasTheData(t *testing.T) {
	m := newModel(4, 3)
	m.expect(t)
	m.Find("n1").Draining = true
	m.expect(t, "add n4", "promote n4", "hand to n2", "remove n1", "release n1")
}

func TestNoVoterGoesWhileAnotherLags(t *testing.T) {
	m := newModel(3, 3)
	m.Find("n2").Draining, m.lag = true, 1000
	m.expect(t)
	m.lag = 0
	m.expect(t, "remove n2", "release n2")
}

func TestAnAbsentVoterIsReplacedOnlyInTimeAndByANodeThatIsUp(t *testing.T) {
	m := newModel(4, 3)
	m.away["n2"] = time.Second
	m.expect(t)
	m.away["n2"], m.away["n4"] = time.Hour, time.Second
	m.expect(t)
	m.away["n4"] = 0
	m.expect(t, "add n4", "promote n4", "remove n2", "release n2")
}

func TestACopyToANodeThatHasGoneIsGivenUp(t *testing.T) {
	m := newModel(4, 3)
	m.Find("n3").Draining = true
	m.take(link.Home)
	m.away["n4"] = learnerGrace
	m.join()
	m.expect(t, "remove n4", "release n4", "add n5", "promote n5", "remove n3", "release n3")
}

func TestEachNodeLeadsOneShardAndHoldsThreeHoweverTheClusterGrew(t *testing.T) {
	grown := newModel(1, 3)
	if len(grown.Shards) != 1 {
		t.Fatalf("a single node has %d shards", len(grown.Shards))
	}
	for size := 2; size <= 16; size++ {
		grown.join()
		founded := newModel(size, 3)
		if steps := founded.settle(t); steps != 0 {
			t.Errorf("%d founders needed %d steps", size, steps)
		}
		grown.settle(t)
		for _, m := range []*model{grown, founded} {
			if held, led := m.shares(); !slices.Equal(held, slices.Repeat([]int{min(size, 3)}, size)) || !slices.Equal(led, slices.Repeat([]int{1}, size)) {
				t.Fatalf("%d nodes hold %v and lead %v", size, held, led)
			}
		}
	}
}

func TestLeadersSpreadAgainWhenANodeReturns(t *testing.T) {
	m := newModel(3, 3)
	m.ShardCount = 6
	m.settle(t)
	for _, c := range []struct {
		away time.Duration
		led  []int
	}{{time.Second, []int{3, 0, 3}}, {0, []int{2, 2, 2}}} {
		m.away["n2"] = c.away
		m.settle(t)
		if _, led := m.shares(); !slices.Equal(led, c.led) {
			t.Errorf("with n2 away for %v, the nodes lead %v", c.away, led)
		}
	}
}

func TestReplicasLeaveANodeNearItsLimitAndDoNotComeBack(t *testing.T) {
	m := newModel(5, 3)
	for shard := range link.ShardID(5) {
		m.bytes[shard+1] = 30
	}
	m.limits["n5"] = 100
	m.settle(t)
	if held, _ := m.shares(); held[4] != 2 || slices.Max(held) != 4 {
		t.Errorf("the nodes hold %v", held)
	}
	for _, node := range m.Members {
		m.limits[node.ID] = 100
	}
	m.bytes[1] = 45
	if m.settle(t) != 0 {
		t.Error("replicas moved although no node has room")
	}
}

func TestAnyHistoryOfChangesSettlesEvenlyWithoutDeletingAVotersData(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(rapid.IntRange(1, 5).Draw(t, "size"), rapid.IntRange(1, 5).Draw(t, "replicas"))
		t.Repeat(map[string]func(*rapid.T){
			"step":   func(t *rapid.T) { m.take(link.ShardID(rapid.IntRange(0, len(m.Shards)-1).Draw(t, "shard"))) },
			"resize": func(t *rapid.T) { m.Replicas = rapid.IntRange(1, 5).Draw(t, "replicas") },
			"join": func(t *rapid.T) {
				if len(m.Members) > 7 {
					t.Skip("enough nodes")
				}
				m.join()
			},
			"steer": func(t *rapid.T) {
				course := rapid.IntRange(0, 2).Draw(t, "course")
				_ = m.SetCourse(rapid.SampledFrom(m.Members).Draw(t, "member").ID, course > 0, course > 1)
			},
		})
		m.settle(t)
		held, _ := m.shares()
		for shard, group := range m.groups {
			if len(group) != min(m.Replicas, len(held)) || slices.ContainsFunc(group, func(r replica.MemberStatus) bool { return !r.Voter || m.Find(r.Address).Draining }) {
				t.Fatalf("shard %d has %+v", shard, group)
			}
		}
		if slices.Max(held)-slices.Min(held) > 1 {
			t.Fatalf("the nodes hold %v", held)
		}
	})
}

func TestARemoteReplicaCopiesEveryShardAndNeverTakesAVotersPlace(t *testing.T) {
	m := newModel(3, 3)
	_ = m.Register(Member{ID: "far", Name: "far", Remote: true})
	m.expect(t, "add far")
	m.away["n2"] = time.Hour
	m.expect(t)
	m.away["n2"], m.away["far"] = 0, time.Hour
	m.join()
	m.settle(t)
	if len(m.Shards) != 5 || len(m.HeldBy("far")) != 5 {
		t.Errorf("it holds shards %v of %d", m.HeldBy("far"), len(m.Shards))
	}
	for shard := range m.ShardIDs() {
		if r := FindReplica(m.groups[shard], m.Replica(shard, "far")); r.ID == 0 || r.Voter || len(m.groups[shard]) != 4 {
			t.Errorf("shard %d has the group %+v", shard, m.groups[shard])
		}
	}
	_ = m.SetCourse("far", true, true)
	m.settle(t)
	if !m.HasRemoved("far") {
		t.Error("it has not been removed")
	}
}

func TestTheLastVoterCannotBeDrainedOntoARemoteReplica(t *testing.T) {
	m := newModel(1, 3)
	_ = m.Register(Member{ID: "far", Name: "far", Remote: true})
	m.expect(t, "add far")
	if err := m.SetCourse("n1", true, false); err == nil || len(m.Shards) != 1 {
		t.Errorf("the drain got %v, and there are %d shards", err, len(m.Shards))
	}
}
