package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// seize takes the lock as a node does after the storage has revoked another's.
func seize(t *testing.T, root string) *Dir {
	t.Helper()
	must(t, os.RemoveAll(filepath.Join(root, lockName)))
	d, err := Lock(root, "n")
	must(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func write(t *testing.T, d *Dir, name, text string) {
	t.Helper()
	must(t, os.MkdirAll(d.Engine(), 0o700))
	must(t, os.WriteFile(filepath.Join(d.Engine(), name), []byte(text), 0o600))
}

func requireFile(t *testing.T, d *Dir, name, want string) {
	t.Helper()
	if got, err := os.ReadFile(filepath.Join(d.Engine(), name)); err != nil || string(got) != want {
		t.Fatalf("%s holds %q (%v), want %q", name, got, err, want)
	}
}

func TestADeposedNodeCannotChangeItsSuccessorsFiles(t *testing.T) {
	root := t.TempDir()
	old := seize(t, root)
	must(t, old.TakeOver())
	const full, open = "0000000001.seg", "0000000002.seg"
	for _, name := range []string{full, open, "checkpoint.db", "state"} {
		write(t, old, name, "live")
	}
	next := seize(t, root)
	must(t, next.TakeOver())

	for _, name := range []string{open, "checkpoint.db", "state"} {
		write(t, old, name, "stale")
	}
	must(t, errors.Join(os.Remove(filepath.Join(old.Engine(), full)), old.Sweep()))
	for _, name := range []string{full, open, "checkpoint.db", "state"} {
		requireFile(t, next, name, "live")
	}
	if old.Check() == nil || next.Check() != nil {
		t.Errorf("the deposed node checks as %v, and its successor as %v", old.Check(), next.Check())
	}
}

func TestANodeThatWakesInTheMiddleOfItsTakeoverGivesUp(t *testing.T) {
	root := t.TempDir()
	write(t, seize(t, root), "state", "from before it was shared")
	sleeper := seize(t, root)
	must(t, sleeper.beginEpoch())
	next := seize(t, root)
	must(t, next.TakeOver())
	requireFile(t, next, "state", "from before it was shared")
	write(t, next, "state", "newer")

	if err := sleeper.inherit(); err == nil {
		t.Error("the sleeper finished its takeover")
	}
	last := seize(t, root)
	must(t, errors.Join(last.TakeOver(), last.Sweep()))
	requireFile(t, last, "state", "newer")
	if left, _ := filepath.Glob(filepath.Join(root, "e*")); len(left) != 2 {
		t.Errorf("more than the epochs file and one folder are left: %v", left)
	}
}

func TestANodeWhoseLockFileIsRemovedStopsForGood(t *testing.T) {
	root := t.TempDir()
	d := seize(t, root)
	must(t, d.TakeOver())
	must(t, os.Remove(filepath.Join(root, lockName)))
	if err := d.Beat(t.Context()); err == nil || d.Check() == nil {
		t.Errorf("its heart-beat ended with %v, and it checks as %v", err, d.Check())
	}
}

func TestProbeNoticesAHeartBeatWithoutALock(t *testing.T) {
	root := t.TempDir()
	file, err := os.Create(filepath.Join(root, lockName))
	must(t, err)
	elsewhere := &Dir{root: root, lock: file, holder: "node on another machine"}
	must(t, elsewhere.TakeOver())
	ended := make(chan error)
	go func() { ended <- elsewhere.Beat(t.Context()) }()
	t.Cleanup(func() { must(t, errors.Join(<-ended, file.Close())) })

	if _, err := probeActive(root); err == nil || !strings.Contains(err.Error(), "its lock is not seen") {
		t.Errorf("got %v", err)
	}
}

func TestLockExistingMakesNothingInPlaceOfAStoreThatHasGone(t *testing.T) {
	mountPoint := t.TempDir()
	for _, root := range []string{mountPoint, filepath.Join(mountPoint, "data")} {
		if _, err := LockExisting(root, "standby"); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s: got %v", root, err)
		}
	}
	if made, _ := os.ReadDir(mountPoint); len(made) > 0 {
		t.Errorf("it has made %v", made)
	}
}
