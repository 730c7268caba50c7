package replica_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/engine/internal/datadir"
	"github.com/sluicemq/sluice/engine/internal/replica"
)

// takeOver starts a lone replica on a shared store, whoever has the lock. It writes no heart-beat, so only the
// replica's own checks can tell it that it has been deposed.
func takeOver(t *testing.T, root string) *node {
	t.Helper()
	must(t, os.RemoveAll(filepath.Join(root, "lock")))
	dir, err := datadir.Lock(root, "n1")
	must(t, err)
	t.Cleanup(func() { must(t, dir.Close()) })
	must(t, dir.TakeOver())
	n := loneNode(t, 1)
	n.config.Dir, n.config.FS, n.config.Fence = dir.Engine(), nil, dir.Check
	n.lead()
	return n
}

// The deposed replica is busy writing, checkpointing and packing while its files are taken over, and they are
// not swept away, so nothing but the fence stops it.
func TestATakeoverInTheMiddleOfWorkKeepsAllThatWasConfirmed(t *testing.T) {
	root, l := t.TempDir(), ledger{}
	active := takeOver(t, root)
	for round := range 8 {
		must(t, l.fill(active, 100+40*round, 10))
		deposed, seen, ended := active, maps.Clone(l), make(chan error)
		go func() { ended <- seen.fill(deposed, 2_000_000, 10) }()
		active = takeOver(t, root)
		if err := <-ended; !errors.Is(err, replica.ErrStopped) {
			t.Fatalf("the deposed replica's work ended with %v", err)
		}
		if err := deposed.failure(); err == nil || !strings.Contains(err.Error(), "another node has taken over") {
			t.Fatalf("the deposed replica ended with %v", err)
		}
		l = seen
		must(t, l.verify(active))
	}
}

func TestAFencedReplicaNeverOverwritesASegment(t *testing.T) {
	n, l := takeOver(t, t.TempDir()), ledger{}
	must(t, l.fill(n, 400, 1))
	first, successors := filepath.Join(n.config.Dir, "generation-1", "0000000001.seg"), filepath.Join(t.TempDir(), "link")
	must(t, os.Link(first, successors))
	before, err := os.ReadFile(successors)
	must(t, err)

	for id := range n.shelf.contents() {
		must(t, l.do(n, op{id: id}))
	}
	eventually(t, "the segment is reclaimed", func() bool {
		must(t, l.fill(n, 4, 1<<30))
		_, err := os.Stat(first)
		return err != nil
	})
	must(t, l.fill(n, 800, 1))
	if after, err := os.ReadFile(successors); err != nil || string(after) != string(before) {
		t.Errorf("a successor's link to the segment has changed (%v)", err)
	}
}
