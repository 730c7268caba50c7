package replica_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/vfs/crashfs"
)

const (
	segmentSize = 32 << 10
	patience    = 30 * time.Second
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fastClock runs the replica's timers so many times faster.
type fastClock time.Duration

func (fastClock) Now() time.Time { return time.Now() }

func (c fastClock) After(d time.Duration) <-chan time.Time { return time.After(d / time.Duration(c)) }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// node is a replica with its machine, and a disk that lasts from one run to the next.
type node struct {
	*replica.Replica
	t      *testing.T
	config replica.Config
	disk   *crashfs.FS
	shelf  *shelf
	cancel context.CancelFunc
	ended  chan struct{}
	err    error
}

func newNode(t *testing.T, id, seed uint64, founders ...replica.Member) *node {
	n := &node{t: t, disk: crashfs.New(seed)}
	n.config = replica.Config{
		Dir: t.TempDir(), ID: id, Founders: founders, FS: n.disk, Clock: fastClock(4), Seed: seed,
		SegmentSize: segmentSize, Log: slog.New(slog.NewTextHandler(t.Output(), nil)).With("node", id),
	}
	t.Cleanup(func() {
		if n.running() {
			n.stop()
		}
		must(t, n.err)
	})
	return n
}

func loneNode(t *testing.T, seed uint64) *node {
	n := newNode(t, 1, seed, replica.Member{ID: 1, Name: "n1"})
	n.config.Clock = fastClock(25)
	return n
}

func (n *node) tryStart() error {
	machine := &shelf{}
	r, err := replica.Open(n.config, machine)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	n.Replica, n.shelf, n.cancel, n.ended = r, machine, cancel, make(chan struct{})
	go func() {
		n.err = r.Run(ctx)
		close(n.ended)
	}()
	return nil
}

func (n *node) start() {
	n.t.Helper()
	must(n.t, n.tryStart())
}

// lead starts a lone node.
func (n *node) lead() {
	n.t.Helper()
	n.start()
	eventually(n.t, "the node leads", func() bool { return n.Status().Leading || !n.running() })
	if !n.running() {
		n.t.Fatal(n.err)
	}
}

func (n *node) running() bool {
	select {
	case <-n.ended:
		return false
	default:
		return n.ended != nil
	}
}

func (n *node) stop() {
	n.t.Helper()
	n.cancel()
	<-n.ended
	must(n.t, n.err)
}

// crash cuts the node's power. The next start finds what the disk kept.
func (n *node) crash() {
	n.t.Helper()
	n.disk.Cut()
	if n.ended != nil {
		// An entry that cannot be written keeps a leader from making a last checkpoint.
		n.shelf.submit([]op{{id: 0}})
		n.cancel()
		<-n.ended
	}
	if n.err != nil && !errors.Is(n.err, crashfs.ErrPowerCut) {
		n.t.Fatal(n.err)
	}
	n.err = n.disk.Reboot()
	must(n.t, n.err)
}

// failure waits for the error that the node is expected to end with.
func (n *node) failure() (err error) {
	n.t.Helper()
	eventually(n.t, "the node fails", func() bool { return !n.running() })
	err, n.err = n.err, nil
	return err
}

// do returns nil once the ops are confirmed.
func (n *node) do(ops ...op) error {
	done := n.shelf.submit(ops)
	n.Wake()
	select {
	case err := <-done:
		return err
	case <-n.ended:
		return replica.ErrStopped
	case <-time.After(patience):
		panic("a request got no answer")
	}
}

// ledger is what a client knows: the size under each ID, or zero once it is deleted. An ID whose last op had
// no answer may be either.
type ledger map[uint64]int

const inDoubt = -1

func (l ledger) do(n *node, ops ...op) error {
	err := n.do(ops...)
	for _, o := range ops {
		l[o.id] = o.size
		if err != nil {
			l[o.id] = inDoubt
		}
	}
	return err
}

// fill stores count new bodies, a few to an entry, and deletes all but every keep-th again.
func (l ledger) fill(n *node, count, keep int) error {
	for ; count > 0; count -= 4 {
		var puts, deletes []op
		for i := range 4 {
			id := uint64(len(l) + 1 + i)
			puts = append(puts, op{id, 500 + int(id*37%1000)})
			if id%uint64(keep) != 0 {
				deletes = append(deletes, op{id: id})
			}
		}
		if err := l.do(n, puts...); err != nil {
			return err
		}
		if len(deletes) > 0 {
			if err := l.do(n, deletes...); err != nil {
				return err
			}
		}
	}
	return nil
}

// verify checks that a node holds all that was confirmed, byte for byte, and nothing deleted or invented.
func (l ledger) verify(n *node) error {
	items := n.shelf.contents()
	for id, size := range l {
		if size != inDoubt && int(items[id].Len) != size {
			return fmt.Errorf("node %d has %d bytes under ID %d, want %d", n.config.ID, items[id].Len, id, size)
		}
	}
	ids := slices.Collect(maps.Keys(items))
	var extents []seglog.Extent
	for _, id := range ids {
		extents = append(extents, items[id])
	}
	bodies, err := n.Read(extents)
	if err != nil {
		return err
	}
	for i, id := range ids {
		if l[id] == 0 || !bytes.Equal(bodies[i], body(id, int(items[id].Len))) {
			return fmt.Errorf("node %d reads %.20q under ID %d from %s", n.config.ID, bodies[i], id, n.Locate(items[id].Pos))
		}
	}
	return nil
}
