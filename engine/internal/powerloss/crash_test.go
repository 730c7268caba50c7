package powerloss_test

import (
	"errors"
	"flag"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/vfs/crashfs"
)

var rounds = flag.Int("rounds", 1, "how many times to crash at each step in each way")

// A crash comes at a step, or so many changes later. After a rename, the next is the sync of its directory.
type point struct {
	step  string
	later int
}

func replacing(name string) []point {
	return []point{{"create " + name, 0}, {"write " + name, 0}, {"sync " + name, 0}, {"rename " + name, 0}, {"rename " + name, 1}}
}

var failures = map[string]error{"power cut": crashfs.ErrPowerCut, "ENOSPC": syscall.ENOSPC, "EIO": syscall.EIO}

// crash runs the node into a failure of its disk. Only a power cut loses what was not synced at once. After
// the others, that may still be lost by the next power cut.
//
// The node starts again until it meets the step, since a start may pass one by: after an entry that filled its
// segment there is nothing to truncate.
func (n *node) crash(at point, failure error, work func(more func() bool)) {
	n.t.Helper()
	n.disk.FailAt(at.step, at.later, failure)
	var err error
	n.await(fmt.Sprint("the step ", at), func() bool {
		err = n.start()
		if err == nil {
			deadline := time.Now().Add(patience / 6)
			work(func() bool { return !n.disk.Failed() && time.Now().Before(deadline) })
			err = n.stop()
		}
		return err != nil || n.disk.Failed()
	})
	if err != nil && !errors.Is(err, failure) {
		n.t.Fatalf("%v at %v: %v", failure, at, err)
	}
	n.disk.FailAfter(0, nil)
	if errors.Is(failure, crashfs.ErrPowerCut) {
		must(n.t, n.disk.Reboot())
	}
}

func (n *node) cutPower() {
	n.t.Helper()
	n.disk.Cut()
	if err := n.stop(); err != nil && !errors.Is(err, crashfs.ErrPowerCut) {
		n.t.Fatal(err)
	}
	must(n.t, n.disk.Reboot())
}

func TestLoneNodeKeepsItsWordAtEveryStep(t *testing.T) {
	for name, points := range map[string][]point{
		"append":    {{"write .seg", 0}, {"sync .seg", 0}, {"sync .seg", 9}, {"sync .seg", 20}, {"sync .seg", 31}},
		"start":     append(replacing("state.tmp"), point{"truncate .seg", 0}, point{"truncate .seg", 1}),
		"segment":   replacing(".seg.tmp"),
		"recycling": append(replacing(".spare")[1:], point{"rename .seg", 0}, point{"rename .seg", 1}),
		"packing":   append(replacing(".pack.tmp"), point{"remove .pack", 0}, point{"remove .pack", 1}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, l, crashes := newNode(t, 1), newLedger(), 0
			must(t, n.start())
			must(t, n.serve(func(c *client) error { return l.trade(c, times(20)) }))
			must(t, n.stop())
			for range *rounds {
				for _, at := range points {
					for kind, failure := range failures {
						n.crash(at, failure, func(more func() bool) {
							_ = n.serve(func(c *client) error { return l.trade(c, more) })
						})
						crashes++
						if err := n.recoverTwice(l); err != nil {
							t.Fatalf("after %s at %v: %v", kind, at, err)
						}
					}
				}
			}
			t.Logf("%d crashes, each followed by a power cut; %d messages confirmed", crashes, l.confirmed)
		})
	}
}

// recoverTwice shows that what a node finds after a crash, and builds on, is on its disk and not only in the cache.
func (n *node) recoverTwice(l *ledger) error {
	for _, work := range []func(*client) error{func(c *client) error { return l.trade(c, times(1)) }, nil} {
		if err := n.start(); err != nil {
			return err
		} else if err := n.serve(l.audit); err != nil {
			return errors.Join(err, n.stop())
		} else if work == nil {
			break
		} else if err := n.serve(work); err != nil {
			return err
		}
		n.cutPower()
	}
	return n.stop()
}

func TestNewMemberHasEverythingAfterCrashesInItsSnapshot(t *testing.T) {
	points := append(replacing(".seg.tmp"), point{"mkdir generation-", 0}, point{"rename .pack.tmp", 0}, point{"remove generation-", 0})
	points = append(append(points, replacing("state.tmp")...), point{"rename state.tmp", 2}, point{"sync .seg", 0})
	for kind, failure := range failures {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			for range *rounds {
				for _, at := range points {
					crashWhileJoining(t, at, failure)
				}
			}
			t.Logf("%d crashes", *rounds*len(points))
		})
	}
}

// crashWhileJoining ends with the new member alone, so that all it shows comes from its own disk.
func crashWhileJoining(t *testing.T, at point, failure error) {
	old, successor, l := newNode(t, 1), newNode(t, 2), newLedger()
	connect(old, successor)
	must(t, old.start())
	must(t, old.serve(func(c *client) error { return l.trade(c, func() bool { return len(old.files("*.pack")) == 0 }) }))
	must(t, successor.start())
	must(t, successor.stop())
	successor.crash(at, failure, func(more func() bool) {
		must(t, old.AddLearner(t.Context(), successor.member()))
		must(t, old.serve(func(c *client) error { return l.trade(c, more) }))
	})
	must(t, successor.start())
	must(t, old.AddLearner(t.Context(), successor.member()))
	old.await("a vote for the successor", func() bool { return old.Promote(t.Context(), 2) == nil || successor.Status().Leading })
	successor.await("the succession", func() bool {
		_ = old.TransferLeadership(t.Context(), 2) // It is tried until the successor can remove the other node.
		return successor.Remove(t.Context(), 1) == nil
	})
	successor.cutPower() // It must know at once, without the other's help, that it is alone.
	_ = old.stop()
	must(t, successor.start())
	if err := errors.Join(successor.serve(l.audit), successor.stop()); err != nil {
		t.Fatalf("at %v: %v", at, err)
	}
}
