package seglog

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/engine/internal/vfs"
	"github.com/sluicemq/sluice/engine/internal/vfs/crashfs"
)

// tenant fills a log and says which of its entries are still wanted.
type tenant struct {
	*Log
	entries   []Entry
	extents   []Extent
	wanted    func(i int) bool
	reclaimer *Reclaimer
}

func newTenant(t *testing.T, fs vfs.FS, segmentSize uint32, count, size int) *tenant {
	l := open(t, fs, t.TempDir(), Checkpoint{Mark: empty.Mark, SegmentSize: segmentSize})
	entries := run(1, 1, count, size)
	must(t, l.Append(entries))
	return &tenant{Log: l, entries: entries, extents: extentsOf(entries, segmentSize), reclaimer: NewReclaimer(l)}
}

func (n *tenant) checkpoint() Checkpoint {
	c := Checkpoint{Mark: n.Last(), SegmentSize: n.segmentSize, Live: map[uint32]int64{}}
	for i, e := range n.extents {
		if n.wanted(i) {
			c.Live[e.Pos.Segment()] += int64(e.Len)
		}
	}
	return c
}

func (n *tenant) reclaim(t *testing.T, rounds int) error {
	for range rounds {
		plan := n.reclaimer.Plan(n.checkpoint(), n.Last().Next.Segment())
		if plan == nil {
			continue
		}
		err := plan.Run(t.Context(), plan.log.files.fs, func(segments map[uint32]bool, visit func(Extent)) error {
			for i, e := range slices.Backward(n.extents) {
				if n.wanted(i) && segments[e.Pos.Segment()] {
					visit(e)
					visit(Extent{e.Pos + 1, e.Len - 2})
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// check reads every entry: a wanted one must be whole, and any other whole or nil.
func (n *tenant) check(t *testing.T) (gone int) {
	t.Helper()
	data, err := n.Read(n.extents)
	if err != nil {
		t.Error(err)
	}
	for i := range data {
		if data[i] == nil && !n.wanted(i) {
			gone++
		} else if !bytes.Equal(data[i], n.entries[i].Data) {
			t.Errorf("entry %d reads as %.20q", i+1, data[i])
			break
		}
	}
	return gone
}

func (n *tenant) count(t *testing.T, suffix string) int {
	paths, err := filepath.Glob(filepath.Join(n.files.dir, "*"+suffix))
	must(t, err)
	return len(paths)
}

func TestPacksKeepPositionsAndAreRepackedAsTheyThin(t *testing.T) {
	n := newTenant(t, vfs.OS{}, 256<<10, 12_000, 50) // The packs have several blocks of rows.
	for _, every := range []int{3, 30, 3000} {
		n.wanted = func(i int) bool { return i%every == 0 }
		must(t, n.reclaim(t, 2*patience))
		limit := int64(2*50*len(n.entries)/every) + int64(n.segmentSize) + 4*smallPack
		if gone := n.check(t); n.DiskBytes() > limit || gone < 6000 {
			t.Errorf("with one in %d left, %d are gone and the disk holds %d bytes, want at most %d", every, gone, n.DiskBytes(), limit)
		}
	}
	n.Close()
	flip(t, n.files.path(1, packSuffix), packPreambleSize+1)
	if _, err := n.Read(n.extents[:1]); !errors.As(err, new(*DamageError)) {
		t.Errorf("a damaged table gave %v", err)
	}
}

func TestSegmentBeingDrainedIsNotPacked(t *testing.T) {
	n := newTenant(t, vfs.OS{}, 64<<10, 100, 1000)
	for drained := 34; drained <= 64; drained += 2 {
		n.wanted = func(i int) bool { return i >= drained }
		must(t, n.reclaim(t, 1))
		if n.count(t, packSuffix) > 0 {
			t.Fatalf("packed with %d drained", drained)
		}
	}
	if gone := n.check(t); gone != 64 || n.Base().Index != 64 {
		t.Errorf("%d are gone and the log starts after %d, want the first segment's 64", gone, n.Base().Index)
	}
}

func TestShortageOfSpacePacksAtOnceAndFewFilesStayOpen(t *testing.T) {
	n := newTenant(t, crashfs.New(0), testSegment, 800, 1000)
	n.wanted = func(i int) bool { return i%8 == 0 }
	must(t, n.reclaim(t, 1))
	n.check(t)
	if n.DiskBytes() > 2*100*1000+(slackSegments+maxSpares+1)*testSegment || len(n.files.open) > maxOpenFiles {
		t.Errorf("%d bytes on disk, %d files open", n.DiskBytes(), len(n.files.open))
	}
}

func TestRecycledFileShowsNeitherOldRecordsNorNewBytesAtOldPositions(t *testing.T) {
	n := newTenant(t, crashfs.New(0), testSegment, 32, 1000)
	n.wanted = func(int) bool { return false }
	var readers sync.WaitGroup
	readers.Go(func() {
		for n.check(t) < len(n.entries) && !t.Failed() {
			runtime.Gosched()
		}
	})
	must(t, n.reclaim(t, 1))
	from := n.checkpoint()
	fresh := run(33, 1, 11, 1000)
	must(t, n.Append(fresh))
	readers.Wait()
	if spares := n.count(t, spareSuffix); spares != 2 {
		t.Errorf("%d spares are left, want 2 of 4", spares)
	}
	n.Close()
	if found := all(t, open(t, vfs.OS{}, n.files.dir, from)); len(found) != len(fresh) || !startsWith(found, fresh) {
		t.Errorf("found %d entries, want %d", len(found), len(fresh))
	}
}

func TestPowerCutAtEachStepOfReclaimingKeepsTheSurvivors(t *testing.T) {
	for steps, finished := 0, false; !finished; steps++ {
		for seed := range uint64(3) {
			fs := crashfs.New(uint64(steps)*3 + seed)
			n := newTenant(t, fs, 16<<10, 70, 1000)
			fs.FailAfter(steps, crashfs.ErrPowerCut)
			n.wanted = func(i int) bool { return i >= 32 && i%3 == 0 }
			err := n.reclaim(t, patience)
			from := n.checkpoint()
			if err == nil {
				err = n.Append(run(71, 1, 20, 1000)) // These go into a recycled file.
			}
			if err == nil {
				n.wanted = func(i int) bool { return i >= 32 && i%12 == 0 }
				from, err = n.checkpoint(), n.reclaim(t, patience)
			}
			finished = err == nil
			n.Close()
			must(t, fs.Reboot())
			n.Log = open(t, fs, n.files.dir, from)
			n.check(t)
			must(t, os.RemoveAll(n.files.dir))
		}
	}
}
