package replica_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/vfs/crashfs"
)

func TestCleanStopCommitsWhatWasTakenAndReplaysNothing(t *testing.T) {
	n, l := loneNode(t, 1), ledger{}
	n.config.FS, n.config.Clock, n.config.SegmentSize = nil, nil, 0
	n.lead()
	must(t, l.fill(n, 40, 2))
	must(t, l.do(n, op{1000, 5 << 20}))
	unwoken := n.shelf.submit([]op{{1001, 10}})
	n.stop()
	must(t, <-unwoken)
	l[1001] = 10
	if _, err := n.Get(key(1001)); !errors.Is(err, replica.ErrStopped) {
		t.Errorf("Get after the stop: %v", err)
	}

	n.lead()
	must(t, l.verify(n))
	if value, err := n.Get(key(1001)); err != nil || decodeExtent(value).Len != 10 || n.shelf.replayed != 0 {
		t.Errorf("the checkpoint holds %x (%v), and %d entries were replayed", value, err, n.shelf.replayed)
	}
}

func TestPowerCutAtAnyStepKeepsAllThatWasConfirmed(t *testing.T) {
	for seed := range uint64(4) {
		n, l, random := loneNode(t, seed+1), ledger{}, rand.New(rand.NewPCG(seed, 0))
		for round := range 20 {
			// The first rounds fail while the directory is being created or recovered.
			n.disk.FailAfter(random.IntN(4+round*round*2), crashfs.ErrPowerCut)
			if err := n.tryStart(); err == nil {
				eventually(t, "the node leads or fails", func() bool { return n.Status().Leading || !n.running() })
				for l.fill(n, 4, 7) == nil {
					time.Sleep(time.Duration(random.IntN(1000)) * time.Microsecond) // This varies the step in which the power is cut.
				}
			} else if !errors.Is(err, crashfs.ErrPowerCut) {
				t.Fatal(err)
			}
			n.crash()
			if round%3 == 2 {
				n.lead()
				must(t, l.verify(n))
				n.crash()
			}
		}
		n.lead()
		must(t, l.verify(n))
	}
}

func TestFailedWriteEndsTheReplicaAndConfirmsNothing(t *testing.T) {
	for steps, failure := range []error{syscall.ENOSPC, syscall.EIO} { // The write fails, then the sync.
		n, l := loneNode(t, 1), ledger{}
		n.lead()
		must(t, l.fill(n, 4, 1))
		n.disk.FailAfter(steps, failure)
		if l.fill(n, 4, 1) == nil {
			t.Fatalf("confirmed despite %v", failure)
		}
		if err := n.failure(); !errors.Is(err, failure) {
			t.Fatalf("Run ended with %v, want %v", err, failure)
		}
	}
}

func TestStuckItemsPinOnlyThemselves(t *testing.T) {
	n, l := loneNode(t, 1), ledger{}
	n.lead()
	must(t, l.do(n, op{1, 100}))
	first := n.shelf.contents()[1]
	must(t, l.do(n, op{id: 1}))
	must(t, l.fill(n, 2000, 50))
	eventually(t, "2 MB of log has shrunk to the 40 kB that are live, and the open segment", func() bool {
		return logBytes(t, n) < 2*40_000+segmentSize
	})
	must(t, l.verify(n))
	if data, err := n.Read([]seglog.Extent{first}); err != nil || data[0] != nil {
		t.Errorf("a reclaimed extent reads as %q, %v", data, err)
	}
	n.crash()
	n.lead()
	must(t, l.verify(n))

	for id := range n.shelf.contents() {
		must(t, l.do(n, op{id: id}))
	}
	eventually(t, "only the open segment is left", func() bool { return logBytes(t, n) <= segmentSize })
}

func logBytes(t *testing.T, n *node) (total int64) {
	paths, err := filepath.Glob(filepath.Join(n.config.Dir, "*", "0*"))
	must(t, err)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

func TestIdleReplicaWritesNothing(t *testing.T) {
	n := loneNode(t, 1)
	n.lead()
	must(t, n.do(op{1, 100}))
	eventually(t, "all is checkpointed", func() bool { s := n.Status(); return s.Applied > 2 && s.Checkpointed == s.Applied })
	n.disk.Cut()
	before, err := os.Stat(filepath.Join(n.config.Dir, "generation-1", "checkpoint.db"))
	must(t, err)
	time.Sleep(200 * time.Millisecond) // This is five seconds on the replica's clock.
	n.stop()
	after, err := os.Stat(filepath.Join(n.config.Dir, "generation-1", "checkpoint.db"))
	must(t, err)
	if !after.ModTime().Equal(before.ModTime()) {
		t.Error("the checkpoint was written again")
	}
}

func TestOpenRefusesADirectoryThatItCannotTrust(t *testing.T) {
	remove := func(name string) func(*node) {
		return func(n *node) { must(t, os.Remove(filepath.Join(n.config.Dir, name))) }
	}
	for want, spoil := range map[string]func(*node){
		"state is damaged at offset 0: the file is missing":          remove("state"),
		"checkpoint.db is damaged":                                   remove("generation-1/checkpoint.db"),
		"0000000001.seg is damaged at offset 0: the file is missing": remove("generation-1/0000000001.seg"),
		"belongs to member 1, not 2":                                 func(n *node) { n.config.ID = 2 },
		"in use by another process":                                  func(n *node) { n.lead() },
		"state is damaged at offset 0: it fails its checksum": func(n *node) {
			must(t, os.WriteFile(filepath.Join(n.config.Dir, "state"), []byte("garbage"), 0o600))
		},
	} {
		n := loneNode(t, 1)
		n.config.FS = nil
		n.lead()
		must(t, ledger{}.fill(n, 100, 1))
		n.stop()
		spoil(n)
		if _, err := replica.Open(n.config, &shelf{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
