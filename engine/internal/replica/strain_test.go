package replica_test

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/budget"
	"github.com/sluicemq/sluice/engine/internal/vfs"
)

// startInRealTime is for tests that count elections, which a fast clock brings about on a loaded machine.
func startInRealTime(t *testing.T, prepare func(*node)) (*group, ledger) {
	g, l := newGroup(t, 3), ledger{}
	for _, n := range g.nodes {
		n.config.FS, n.config.Clock = nil, nil
		prepare(n)
		n.start()
	}
	g.converge(l)
	return g, l
}

// busyDuring keeps the goroutines of some replicas inside their machines, from their next call on.
func busyDuring(wait func(), nodes ...*node) {
	for _, n := range nodes {
		n.shelf.mu.Lock()
		defer n.shelf.mu.Unlock()
	}
	wait()
}

func TestBusyMachinesCauseNoElection(t *testing.T) {
	t.Parallel()
	const twoElectionTimeOuts = 3 * time.Second
	g, _ := startInRealTime(t, func(*node) {})
	leader := g.leader()
	term := leader.Status().Term
	busyDuring(func() { time.Sleep(twoElectionTimeOuts) }, leader)
	must(t, leader.do(op{id: 0}))
	busyDuring(func() {
		leader.shelf.submit([]op{{id: 0}}) // This gives the followers something to apply.
		leader.Wake()
		time.Sleep(twoElectionTimeOuts)
	}, g.nodes[leader.config.ID%3+1], g.nodes[(leader.config.ID+1)%3+1])
	must(t, leader.do(op{id: 0}))
	if now := leader.Status(); !now.Leading || now.Term != term {
		t.Errorf("the leader of term %d now has %+v", term, now)
	}
}

func TestHungLeaderIsReplaced(t *testing.T) {
	t.Parallel()
	g, l := startGroup(t, 3), ledger{}
	g.converge(l)
	hung, witness := g.leader(), g.follower()
	busyDuring(func() {
		eventually(t, "another leads", func() bool {
			leader := witness.Status().Leader
			return leader != 0 && leader != hung.config.ID
		})
	}, hung)
	g.converge(l)
}

// gatedFS is a disk whose syncs hang while its gate is locked.
type gatedFS struct {
	vfs.OS
	gate sync.RWMutex
}

type gatedFile struct {
	vfs.File
	gate *sync.RWMutex
}

func (g *gatedFS) Open(path string) (vfs.File, error) {
	file, err := g.OS.Open(path)
	return gatedFile{file, &g.gate}, err
}

func (f gatedFile) Sync() error {
	f.gate.RLock()
	defer f.gate.RUnlock()
	return f.File.Sync()
}

func TestAFollowerThatStoresNothingIsSentOnlySoMuch(t *testing.T) {
	t.Parallel()
	g, l := startInRealTime(t, func(n *node) { n.config.FS = &gatedFS{} })
	slow := g.follower()
	func() {
		gate := &slow.config.FS.(*gatedFS).gate
		gate.Lock()
		defer gate.Unlock()
		for id := range uint64(40) {
			must(t, l.do(g.leader(), op{1000 + id, 1 << 20}))
		}
		if sent := g.sent[slow.config.ID].Load(); sent > 18<<20 {
			t.Errorf("it was sent %d MiB", sent>>20)
		}
	}()
	g.converge(l)
}

// unreadableFS is a disk on which reads hang while its gate is locked.
type unreadableFS struct {
	vfs.OS
	gate  sync.RWMutex
	reads atomic.Int64
}

type unreadableFile struct {
	vfs.File
	fs *unreadableFS
}

func (u *unreadableFS) Open(path string) (vfs.File, error) {
	file, err := u.OS.Open(path)
	return unreadableFile{file, u}, err
}

func (f unreadableFile) ReadAt(b []byte, offset int64) (int, error) {
	if len(b) >= segmentSize { // Only a scan of the log reads so much. The writer reads the header of a new segment.
		f.fs.reads.Add(1)
		f.fs.gate.RLock()
		defer f.fs.gate.RUnlock()
	}
	return f.File.ReadAt(b, offset)
}

func TestALeaderGoesOnWhileItReadsTheLogForALaggingFollower(t *testing.T) {
	t.Parallel()
	g, l := startInRealTime(t, func(n *node) {
		n.config.FS = &unreadableFS{}
		n.config.SegmentSize = 16 << 20
	})
	leader, behind := g.leader(), g.follower()
	behind.stop()
	for id := range uint64(20) { // This is more than the leader keeps in memory.
		must(t, l.do(leader, op{1000 + id, 1 << 20}))
	}
	func() {
		disk := leader.config.FS.(*unreadableFS)
		disk.gate.Lock()
		defer disk.gate.Unlock()
		before := disk.reads.Load()
		behind.start()
		eventually(t, "the leader reads its log", func() bool { return disk.reads.Load() > before })
		must(t, l.do(leader, op{2000, 100}))
	}()
	g.converge(l)
	if hasHadSnapshot(behind) {
		t.Error("the follower was sent a snapshot in place of the log")
	}
}

func TestReplicaThatIsElectedOnAStalledDiskPassesTheLeadershipOn(t *testing.T) {
	t.Parallel()
	g, l := startInRealTime(t, func(n *node) {
		n.config.FS, n.config.Disk = &gatedFS{}, budget.Open(budget.Config{Dir: t.TempDir(), Log: n.config.Log})
		var watching sync.WaitGroup
		watching.Go(func() { n.config.Disk.Run(t.Context()) })
		t.Cleanup(watching.Wait)
	})
	stalled := g.follower()
	eventually(t, "the follower has stored all, as it must to be handed the leadership", func() bool {
		m := g.leader().Status().Members
		return m[0].Match == m[1].Match && m[1].Match == m[2].Match
	})
	gate := &stalled.config.FS.(*gatedFS).gate
	gate.Lock()
	defer gate.Unlock()
	must(t, g.leader().TransferLeadership(t.Context(), stalled.config.ID))
	g.fill(l, 4, 1)
}

func TestSnapshotLeavesOutTheSegmentsThatTheFollowerHas(t *testing.T) {
	g, l := startGroup(t, 3), ledger{}
	g.fill(l, 200, 1)
	g.converge(l)
	away := g.follower()
	away.stop()
	path := func(n *node, generation, name string) string {
		return filepath.Join(n.config.Dir, "generation-"+generation, name)
	}
	// The open file keeps its inode from being used again.
	kept, err := os.Open(path(away, "1", "0000000003.seg"))
	must(t, err)
	defer kept.Close()
	g.fill(l, 600, 1000)
	eventually(t, "the leader has dropped what the follower lacks", func() bool {
		_, err := os.Stat(path(g.leader(), "1", "0000000012.seg"))
		return err != nil
	})
	away.start()
	g.converge(l)
	eventually(t, "the old generation is gone", func() bool { return hasHadSnapshot(away) })
	before, err := kept.Stat()
	must(t, err)
	if after, err := os.Stat(path(away, "2", "0000000003.seg")); err != nil || !os.SameFile(before, after) {
		t.Errorf("the segment was sent again (%v)", err)
	}
}
