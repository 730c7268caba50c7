package cluster

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/link"
)

// model is a cluster in which every step of the plan succeeds at once.
type model struct {
	situation
	away map[string]time.Duration
}

func newModel(size, replicas int) *model {
	var founders []member
	for i := range size {
		founders = append(founders, member{ID: fmt.Sprint("n", i+1), Name: fmt.Sprint("n", i+1)})
	}
	m := &model{situation{roster: newRoster(founders, replicas), leader: 1, replaceAfter: time.Minute}, map[string]time.Duration{}}
	m.absence = func(of member) time.Duration { return m.away[of.ID] }
	for _, founder := range m.Shards[link.Home].Founders {
		m.group = append(m.group, replica.MemberStatus{Member: founder, Voter: true, Reachable: true, Match: 1})
	}
	return m
}

func (m *model) setAway(node string, away time.Duration) {
	m.away[node] = away
	for i := range m.group {
		m.group[i].Reachable = m.away[m.group[i].Address] == 0
	}
}

// take carries out the next step, and describes it.
func (m *model) take() string {
	next := m.next()
	h := next.holder
	at := slices.IndexFunc(m.group, func(r replica.MemberStatus) bool { return r.ID == h.Replica })
	switch next.action {
	case rest:
		return ""
	case assign:
		m.assign(link.Home, h.ID)
	case enlist:
		m.group = append(m.group, replica.MemberStatus{Member: h.asReplica(), Reachable: true})
	case promote:
		m.group[at].Voter, m.group[at].Match = true, 1
	case handOver:
		m.leader = h.Replica
	case dismiss:
		m.group = slices.Delete(m.group, at, at+1)
	case release:
		delete(m.Shards[link.Home].Holders, h.ID)
	}
	m.prune()
	return []string{assign: "assign", enlist: "enlist", promote: "promote", handOver: "hand to", dismiss: "dismiss", release: "release"}[next.action] + " " + h.Name
}

func (m *model) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for step := m.take(); step != "" && len(got) < 100; step = m.take() {
		got = append(got, step)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestADrainingLeaderGoesOnlyAfterItsHeirHasTheData(t *testing.T) {
	m := newModel(4, 3)
	m.expect(t)
	m.find("n1").Draining = true
	m.expect(t, "assign n4", "enlist n4", "promote n4", "hand to n2", "dismiss n1", "release n1")
}

func TestNoVoterGoesWhileAnotherLags(t *testing.T) {
	m := newModel(3, 3)
	m.find("n2").Draining, m.group[2].Lag = true, 1000
	m.expect(t)
	m.group[2].Lag = 0
	m.expect(t, "dismiss n2", "release n2")
}

func TestAnAbsentVoterIsReplacedOnlyInTimeAndByASpareThatIsUp(t *testing.T) {
	m := newModel(4, 3)
	m.setAway("n2", time.Second)
	m.expect(t)
	m.setAway("n2", time.Hour)
	m.setAway("n4", time.Second)
	m.expect(t)
	m.setAway("n4", 0)
	m.expect(t, "assign n4", "enlist n4", "promote n4", "dismiss n2", "release n2")
}

func TestACopyToANodeThatHasGoneIsGivenUp(t *testing.T) {
	m := newModel(5, 3)
	m.find("n3").Draining = true
	m.take()
	m.take()
	m.setAway("n4", learnerGrace)
	m.expect(t, "dismiss n4", "release n4", "assign n5", "enlist n5", "promote n5", "dismiss n3", "release n3")
}

func TestAnyHistoryOfChangesSettlesWithoutDeletingAVotersData(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(rapid.IntRange(1, 5).Draw(t, "size"), rapid.IntRange(1, 5).Draw(t, "replicas"))
		check := func(t *rapid.T) {
			for _, r := range m.group {
				if m.replica(link.Home, r.Address) != r.ID {
					t.Fatalf("%s is in the Raft group, but the roster lets it delete its data", r.Name)
				}
			}
			if !findReplica(m.group, m.leader).Voter {
				t.Fatal("the leader has no vote")
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"":       check,
			"step":   func(*rapid.T) { m.take() },
			"resize": func(t *rapid.T) { m.Replicas = rapid.IntRange(1, 5).Draw(t, "replicas") },
			"join":   func(*rapid.T) { id := newID(); _ = m.register(member{ID: id, Name: id}) },
			"steer": func(t *rapid.T) {
				course := rapid.IntRange(0, 2).Draw(t, "course")
				_ = m.setCourse(rapid.SampledFrom(m.Members).Draw(t, "member").ID, course > 0, course > 1)
			},
		})
		for steps := 0; m.take() != ""; steps++ {
			if check(t); steps > 100 {
				t.Fatal("the plan does not settle")
			}
		}
		staying := m.holders(link.Home, func(h holder) bool { return !h.Draining })
		held := m.holders(link.Home, func(h holder) bool { return !h.Draining && findReplica(m.group, h.Replica).Voter })
		if want := min(m.Replicas, len(staying)); len(held) != want || len(m.group) != want {
			t.Fatalf("the group is %+v, want %d voters that stay", m.group, want)
		}
	})
}
