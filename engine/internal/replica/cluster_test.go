package replica_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/vfs/crashfs"
)

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func hasHadSnapshot(n *node) bool {
	_, err := os.Stat(filepath.Join(n.config.Dir, "generation-1"))
	return err != nil
}

func TestDeposedLeaderUndoesAndOverwritesWhatItCouldNotCommit(t *testing.T) {
	g, l := startGroup(t, 3), ledger{}
	g.fill(l, 40, 2)
	old := g.leader()
	changed := old.Status().Changed
	g.isolate(old)
	var lost []<-chan error
	for id := range uint64(3) { // These are enough to run on into other segments.
		lost = append(lost, old.shelf.submit([]op{{9000 + id, segmentSize}}))
		old.Wake()
		eventually(t, "the old leader has taken it", func() bool { return old.shelf.contents()[9000+id].Len > 0 || !old.Status().Leading })
	}
	for _, answer := range lost {
		if err := <-answer; !errors.Is(err, replica.ErrNotLeader) {
			t.Fatalf("a leader without a majority answered %v", err)
		}
	}
	<-changed
	g.fill(l, 40, 2)
	g.heal()
	g.converge(l) // The ledger knows nothing of the lost IDs, so they must be gone.
	old.crash()
	old.start()
	g.converge(l)
}

func TestFollowerThatWasBrieflyAwayCatchesUpFromTheLog(t *testing.T) {
	g, l := startGroup(t, 3), ledger{}
	g.converge(l)
	away := g.follower()
	away.stop()
	g.fill(l, 60, 100)
	eventually(t, "the leader has checkpointed", func() bool { s := g.leader().Status(); return s.Checkpointed == s.Applied })
	if m := g.leader().Status().Members[away.config.ID-1]; m.Reachable || m.Lag == 0 {
		t.Errorf("the absent member shows as %+v", m)
	}
	away.start()
	g.converge(l)
	if hasHadSnapshot(away) {
		t.Error("it was sent a snapshot")
	}
}

// leaveBehind stops a follower until the others no longer have the entries that it needs.
func leaveBehind(t *testing.T, g *group, l ledger) *node {
	g.converge(l)
	away := g.follower()
	away.stop()
	g.fill(l, 600, 10)
	eventually(t, "the others have packed the start of the log", func() bool {
		for _, n := range g.nodes {
			if _, err := os.Stat(filepath.Join(n.config.Dir, "generation-1", "0000000002.seg")); n != away && err == nil {
				return false
			}
		}
		return true
	})
	return away
}

func TestSnapshotInstallSurvivesAPowerCutAtAnyStep(t *testing.T) {
	g, l := startGroup(t, 3), ledger{}
	away := leaveBehind(t, g, l)
	for steps := 0; !hasHadSnapshot(away); steps += 1 + steps/4 {
		if steps > 100_000 {
			t.Fatal("the snapshot is never installed")
		}
		away.disk.FailAfter(steps, crashfs.ErrPowerCut)
		if away.tryStart() == nil {
			eventually(t, "the cut comes or the snapshot is in", func() bool { return away.disk.Failed() || hasHadSnapshot(away) })
		}
		away.crash()
	}
	away.start()
	g.converge(l)
}

func TestNewLeaderSendsTheSnapshotThatItsMajorityNeeds(t *testing.T) {
	g, l := startGroup(t, 3), ledger{}
	away := leaveBehind(t, g, l)
	g.leader().crash()
	away.start()
	g.converge(l)
	eventually(t, "the old generation is gone", func() bool { return hasHadSnapshot(away) })
}

func TestLoneNodeGrowsIntoThreeAndIsReplacedUnderLoad(t *testing.T) {
	g, l := newGroup(t, 1), ledger{}
	first := g.nodes[1]
	self, network := first.config.Founders[0], first.config.Transport
	first.config.Founders[0].Address, first.config.Transport = "", nil
	first.start()
	g.fill(l, 400, 3)
	second, secondMember := g.add()
	refused(t, first.AddLearner(t.Context(), secondMember), "no cluster address")
	first.stop()

	first.config.Transport = network
	first.start()
	must(t, g.leader().Update(t.Context(), self))
	third, thirdMember := g.add()
	second.start()
	third.start()
	stop := g.load(l, first, second, third)
	g.join(secondMember)
	g.join(thirdMember)
	eventually(t, "the second leads", func() bool {
		return g.leader().TransferLeadership(t.Context(), 2) == nil && g.leader() == second
	})
	must(t, g.atLeader(func(n *node) error { return n.Remove(t.Context(), 1) }))
	stop()
	first.stop()
	g.converge(l)

	third.crash()
	third.start()
	g.converge(l)
	if m := third.Status().Members; len(m) != 2 || m[0].Member != secondMember || m[1].Member != thirdMember || !m[1].Voter {
		t.Errorf("the members are %+v", m)
	}
}

func TestUnsafeChangesOfMembershipAreRefused(t *testing.T) {
	g, ctx := newGroup(t, 3), t.Context()
	for _, n := range g.nodes {
		n.config.Clock = nil
		n.start()
	}
	g.converge(ledger{})
	leader, away := g.leader(), g.follower()
	other := 6 - leader.config.ID - away.config.ID
	refused(t, away.Remove(ctx, other), "not the leader")
	away.stop()
	eventually(t, "the leader misses it", func() bool { return !leader.Status().Members[away.config.ID-1].Reachable })
	refused(t, leader.Remove(ctx, other), "only 1 of 2 voters")
	refused(t, leader.Remove(ctx, leader.config.ID), "transfer the leadership first")
	refused(t, leader.TransferLeadership(ctx, away.config.ID), "cannot lead")
	refused(t, leader.AddLearner(ctx, replica.Member{ID: other, Address: "elsewhere"}), "choose another")
	refused(t, leader.Promote(ctx, 9), "no member with ID 9")

	lone := away.config
	lone.Transport = nil
	_, err := replica.Open(lone, &shelf{})
	refused(t, err, "part of a cluster")

	away.config.Dir = t.TempDir()
	away.start()
	refused(t, away.failure(), "lacks entries that this member once stored")
}

func TestARemovalIsAnsweredOnlyWhenARestartWouldKnowOfIt(t *testing.T) {
	g := startGroup(t, 2)
	g.converge(ledger{})
	before := map[*node]int64{}
	for _, n := range g.nodes {
		before[n] = n.shelf.saved.Load()
	}
	var last *node
	if err := g.atLeader(func(n *node) error {
		err := n.Remove(t.Context(), 3-n.config.ID)
		last = n
		if err == nil && n.shelf.saved.Load() == before[n] {
			t.Error("the answer came before a checkpoint")
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	if members := last.Status().Members; len(members) != 1 {
		t.Errorf("the members are %v", members)
	}
}

func TestHugeEntryIsReplicated(t *testing.T) {
	g, l := newGroup(t, 2), ledger{}
	for _, n := range g.nodes {
		n.config.FS, n.config.Clock = nil, nil
		n.start()
	}
	must(t, g.atLeader(func(n *node) error { return l.do(n, op{1, 64 << 20}) }))
	g.converge(l)
}

// Were both changes forgotten, the first node would think that it is still alone, and elect itself.
func TestRestartNeverFallsTwoChangesOfMembershipBehind(t *testing.T) {
	g := startGroup(t, 1)
	first := g.leader()
	first.stop()
	path := filepath.Join(first.config.Dir, "generation-1", "checkpoint.db")
	alone, err := os.ReadFile(path)
	must(t, err)
	first.start()
	for range 2 {
		n, m := g.add()
		n.start()
		g.join(m)
	}
	for _, n := range g.nodes {
		n.crash()
	}
	must(t, os.WriteFile(path, alone, 0o600)) // It is as if no checkpoint had been finished since.
	first.start()
	eventually(t, "it knows of the others", func() bool { return len(first.Status().Members) == 3 })
	if s := first.Status(); s.Leading || s.Members[2].Voter {
		t.Errorf("the last change, which it cannot know to be committed, was applied: %+v", s)
	}
}

func TestMemberMovesToANewAddress(t *testing.T) {
	g, l := startGroup(t, 3), ledger{}
	g.converge(l)
	moving := g.follower()
	moving.stop()
	moved := g.listen(moving)
	moving.start()
	must(t, g.atLeader(func(n *node) error { return n.Update(t.Context(), moved) }))
	g.converge(l)
}

// rationedClock stops when it has fired so many times.
type rationedClock struct{ left atomic.Int64 }

func (*rationedClock) Now() time.Time { return time.Now() }

func (c *rationedClock) After(d time.Duration) <-chan time.Time {
	if c.left.Add(-1) < 0 {
		return nil
	}
	return time.After(d)
}

func TestLeadershipPassesWithoutATimeOut(t *testing.T) {
	for name, end := range map[string]func(*node){"clean stop": (*node).stop, "crash": (*node).crash} {
		t.Run(name, func(t *testing.T) {
			g, l, clocks := newGroup(t, 3), ledger{}, make([]rationedClock, 3)
			for id, n := range g.nodes {
				clocks[id-1].left.Store(1 << 30)
				n.config.Clock = &clocks[id-1]
				n.start()
				defer n.crash() // A clean stop needs a clock.
			}
			g.converge(l)
			for i := range clocks {
				clocks[i].left.Store(19) // An election needs 20 ticks to time out, and keepAlive takes some.
			}
			old, start := g.leader(), time.Now()
			end(old)
			g.fill(l, 4, 1)
			t.Log("confirmed again after", time.Since(start))
			must(t, l.verify(g.leader()))
		})
	}
}

func TestRandomFaultsLoseNothing(t *testing.T) {
	g, l, random := startGroup(t, 3), ledger{}, rand.New(rand.NewPCG(1, 2))
	for range 25 {
		victim := g.nodes[1+random.Uint64N(3)]
		switch random.IntN(4) {
		case 0:
			g.isolate(victim)
			victim.shelf.submit([]op{{id: 0}})
			victim.Wake()
			g.fill(l, random.IntN(300), 10)
			g.heal()
		case 1:
			victim.stop()
			g.fill(l, random.IntN(300), 10)
			victim.start()
		case 2:
			victim.disk.FailAfter(random.IntN(50), crashfs.ErrPowerCut)
			_ = l.fill(g.leader(), 100, 10)
			victim.crash()
			victim.start()
		case 3:
			for _, n := range g.nodes {
				n.disk.Cut()
			}
			for _, n := range g.nodes {
				n.crash()
				n.start()
			}
		}
		g.fill(l, 20, 10)
	}
	g.converge(l)
	for _, n := range g.nodes {
		n.stop()
	}
}
