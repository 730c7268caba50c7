package powerloss_test

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/shard"
	"github.com/sluicemq/sluice/engine/link"
)

// usedNode is stopped, with packs, segments and a backlog.
func usedNode(t *testing.T) (*node, *ledger) {
	n, l := newNode(t, 1), newLedger()
	must(t, n.start())
	must(t, n.serve(func(c *client) error { return l.trade(c, func() bool { return len(n.files("*.pack")) < 3 }) }))
	must(t, n.serve(l.audit))
	must(t, n.stop())
	return n, l
}

func (n *node) clone() *node {
	twin := newNode(n.t, 1)
	must(n.t, os.CopyFS(twin.config.Dir, os.DirFS(n.config.Dir)))
	return twin
}

func (n *node) repair() shard.Repaired {
	n.t.Helper()
	r, err := shard.Repair(n.config.Dir, link.Home, n.member(), false)
	must(n.t, err)
	return r
}

// contents starts the node, reads all its messages and stops it.
func (n *node) contents(queues ...string) (found map[int]bool, err error) {
	if err := n.start(); err != nil {
		return nil, err
	}
	err = n.serve(func(c *client) (err error) {
		found, err = browse(c, append(queues, quick, slow)...)
		return err
	})
	return found, errors.Join(n.stop(), err)
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(content), 0o600))
}

// flip damages every copy of some text in the files.
func flip(t *testing.T, text string, paths []string) {
	for _, path := range paths {
		edit(t, path, func(b []byte) []byte { return bytes.ReplaceAll(b, []byte(text), []byte("?"+text[1:])) })
	}
}

func TestRepairLosesOnlyTheDamagedMessage(t *testing.T) {
	n, l := usedNode(t)
	if r := n.repair(); !r.Sound() || int(r.Kept) != len(l.sure) {
		t.Fatalf("a sound node with %d messages: %+v", len(l.sure), r)
	}
	victim := slices.Min(slices.Collect(maps.Keys(l.sure)))
	flip(t, body(victim), append(n.files("*.pack"), n.files("*.seg")...))
	if _, err := n.contents(); !isDamage(err) {
		t.Fatalf("the node ended with %v", err)
	}
	if r := n.repair(); len(r.Losses) != 1 || !strings.Contains(r.Losses[0], "t.slow") {
		t.Fatalf("the losses are %q", r.Losses)
	}
	delete(l.sure, victim)
	must(t, n.start())
	must(t, n.serve(l.audit))
}

func TestRepairKeepsAQueueWhoseNameIsLost(t *testing.T) {
	n, l := usedNode(t)
	flip(t, "t.slow", n.files("checkpoint.db"))
	r := n.repair()
	_, name, ok := strings.Cut(strings.Join(r.Losses, "\n"), "queue://recovered.")
	if !ok {
		t.Fatalf("the losses are %q", r.Losses)
	}
	name, _, _ = strings.Cut(name, `"`)
	if found, err := n.contents("/queue/recovered." + name); err != nil || !maps.Equal(found, l.sure) {
		t.Fatalf("%d of %d messages are left (%v)", len(found), len(l.sure), err)
	}
}

func TestRepairRebuildsALostCheckpointFromAWholeLog(t *testing.T) {
	n, l := newNode(t, 1), newLedger()
	n.config.SegmentSize = 0
	must(t, n.start())
	must(t, n.serve(func(c *client) error { return l.trade(c, times(50)) }))
	must(t, errors.Join(n.stop(), os.Remove(n.files("checkpoint.db")[0]), os.Remove(filepath.Join(n.config.Dir, "state"))))
	if r := n.repair(); len(r.Damage) != 2 || len(r.Losses) != 0 {
		t.Fatalf("%+v", r)
	}
	twin := n.clone()
	must(t, twin.start())
	must(t, twin.serve(l.audit))
}

func TestLeaderDoesNotCopyItsDamageToANewMember(t *testing.T) {
	n, l := usedNode(t)
	flip(t, body(slices.Min(slices.Collect(maps.Keys(l.sure)))), append(n.files("*.pack"), n.files("*.seg")...))
	successor := newNode(t, 2)
	connect(n, successor)
	must(t, successor.start())
	err := n.start()
	if err == nil {
		n.await("its end", func() bool {
			_ = n.AddLearner(t.Context(), successor.member()) // It may not lead yet, or any more.
			return n.life.Err() != nil || successor.Status().Applied > 0
		})
		err = n.stop()
	}
	if !isDamage(err) || successor.Status().Applied > 0 {
		t.Fatalf("the leader ended with %v, and the new member has applied %d", err, successor.Status().Applied)
	}
}

func TestFollowerFindsDamageThatNobodyReads(t *testing.T) {
	n, l := usedNode(t)
	follower := newNode(t, 2)
	connect(n, follower)
	must(t, errors.Join(n.start(), follower.start()))
	n.await("a copy", func() bool {
		return n.AddLearner(t.Context(), follower.member()) == nil && follower.Status().Applied > 0
	})
	must(t, errors.Join(n.stop(), follower.stop()))
	for victim := range l.sure {
		flip(t, body(victim), follower.files("*.pack"))
	}
	follower.config.Clock = hurriedClock(time.Hour)
	must(t, follower.start())
	follower.await("its audit", func() bool { return follower.life.Err() != nil })
	if err := follower.stop(); !isDamage(err) {
		t.Fatalf("it ended with %v", err)
	}
}

func isDamage(err error) bool {
	_, ok := errors.AsType[*seglog.DamageError](err)
	return ok
}

// rot damages a place that is not all zeros.
func rot(b []byte) []byte {
	at := rand.N(len(b))
	for blank := bytes.Count(b, []byte{0}) == len(b); b[at] == 0 && !blank; {
		at = rand.N(len(b))
	}
	switch rand.N(6) {
	case 0:
		return b[:at]
	case 1:
		clear(b[at&^511 : min(at|511, len(b))])
	default:
		b[at] ^= 1 << rand.N(8)
	}
	return b
}

func TestRandomDamageIsHarmlessOrReportedAndThenRepaired(t *testing.T) {
	t.Parallel()
	original, l := usedNode(t)
	noticed := 0
	for round := range 60 * *rounds {
		n := original.clone()
		paths := n.files([]string{"checkpoint.db", "*.seg", "*.pack"}[round%3])
		path := paths[rand.N(len(paths))]
		edit(t, path, rot)
		found, err := n.clone().contents()
		if err == nil && !maps.Equal(found, l.sure) || err != nil && !isDamage(err) {
			t.Fatalf("with damage to %s, %d of %d messages are served (%v)", path, len(found), len(l.sure), err)
		} else if err != nil {
			noticed++
		}
		r := n.repair()
		found, err = n.contents()
		if err != nil || len(r.Losses) == 0 && !maps.Equal(found, l.sure) {
			t.Fatalf("after the repair of %s, %d of %d messages are served (%v): %+v", path, len(found), len(l.sure), err, r)
		} else if again := n.repair(); !again.Sound() {
			t.Fatalf("after the repair of %s: %+v", path, again)
		}
	}
	t.Logf("%d of %d cases of damage stopped the node", noticed, 60**rounds)
	if noticed == 0 {
		t.Error("none of the damage mattered")
	}
}
