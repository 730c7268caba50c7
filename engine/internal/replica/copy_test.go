package replica_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sluicemq/sluice/engine/internal/replica"
)

func examine(t *testing.T, n *node) replica.Copy {
	t.Helper()
	c, err := replica.Examine(n.config.Dir, n.config.ID)
	must(t, err)
	return c
}

func TestTheNewestCopyIsNotADeposedLeadersLongerLog(t *testing.T) {
	g, l := startGroup(t, 3), ledger{}
	g.converge(l)
	old := g.leader()
	g.isolate(old)
	for id := uint64(9000); id < 9020 && old.Status().Leading; id++ {
		synced := old.Status().Syncs.Count
		old.shelf.submit([]op{{id, 100}})
		old.Wake()
		eventually(t, "the old leader has stored it", func() bool { s := old.Status(); return s.Syncs.Count > synced || !s.Leading })
	}
	g.fill(l, 4, 1)
	survivor := g.leader()
	for _, n := range g.nodes {
		n.crash()
	}

	stale, newest := examine(t, old), examine(t, survivor)
	if newest.Compare(stale) <= 0 {
		t.Errorf("a log that ends at %+v is preferred to one that ends at %+v", stale.Last, newest.Last)
	}
	if newest.IsMajority([]uint64{newest.ID, newest.ID, 7}) || !newest.IsMajority([]uint64{newest.ID, stale.ID}) {
		t.Error("a majority is two different voters of the three")
	}

	// What was confirmed is in the log alone, since the crash came before a checkpoint.
	dir, machine := t.TempDir(), &shelf{}
	must(t, newest.CloneTo(t.Context(), dir, 1, func(int64) {}))
	stopped, err := replica.OpenStopped(dir, replica.Member{ID: 1})
	must(t, err)
	defer stopped.Close()
	must(t, stopped.Load(machine))
	for id, size := range l {
		if got := machine.contents()[id].Len; size != inDoubt && int(got) != size {
			t.Errorf("the copy has %d bytes under ID %d, want %d", got, id, size)
		}
	}
}

func TestALearnerOnASlowLinkDoesNotKeepTheLeadersSpaceFromBeingFreed(t *testing.T) {
	g, l := startGroup(t, 1), ledger{}
	g.fill(l, 40, 2)
	leader := g.leader()
	learner, member := g.add()
	g.narrow.Store(member.ID)
	learner.start()
	must(t, leader.AddLearner(t.Context(), member))
	eventually(t, "its snapshot is under way", func() bool { return leader.Status().Members[1].Snapshot.Total > 0 })

	g.fill(l, 1200, 10_000)
	eventually(t, "the leader has freed a segment that it wrote meanwhile", func() bool {
		_, err := os.Stat(filepath.Join(leader.config.Dir, "generation-1", "0000000005.seg"))
		return err != nil
	})
	if behind := leader.Status().Members[1].Behind; behind <= 0 {
		t.Errorf("the learner is %v behind", behind)
	}
	g.narrow.Store(0)
	g.isolate(learner)
	g.heal()
	g.converge(l)
}
