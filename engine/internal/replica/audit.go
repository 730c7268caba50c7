package replica

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/checkpoint"
	"github.com/sluicemq/sluice/engine/internal/seglog"
)

// A follower never reads its bodies, so without audits damage would come to light only once it was needed.
const (
	firstAudit = 10 * 60 * ticksPerSecond
	auditEvery = 24 * 60 * 60 * ticksPerSecond

	auditSegments = 8 // The extents of so many segments are in memory at once.
	auditBytes    = 4 << 20
)

// Inspector is a Machine that can tell whether the bytes of one of its extents are as it wrote them.
type Inspector interface {
	// Intact may be called on any goroutine.
	Intact(stored []byte) bool
}

// auditor reads stored data in the background, and ends the replica if it finds damage.
type auditor struct {
	disk    *disk
	loop    *loop
	machine Machine
}

// begin audits the segments that hold live data. It must be called on Run's goroutine.
func (a auditor) begin(live map[uint32]int64) {
	g := a.disk.current
	a.loop.background.Go(func() { a.endIfDamaged(a.audit(a.loop.alive, g, maps.Keys(live))) })
}

// checkSnapshot keeps damage from being copied to another member. Nothing may be reclaimed meanwhile.
func (a auditor) checkSnapshot(ctx context.Context, g *generation, end seglog.Mark, of manifest) error {
	var segments []uint32
	for _, f := range of.files {
		segments = append(segments, f.Segment())
	}
	err := a.disk.whileCurrent(ctx, g, func() error { return g.log.Verify(end) })
	if err == nil {
		err = a.audit(ctx, g, slices.Values(segments))
	}
	a.endIfDamaged(err)
	return err
}

func (a auditor) endIfDamaged(err error) {
	if _, damaged := errors.AsType[*seglog.DamageError](err); damaged {
		_ = a.loop.post(a.loop.alive, func() error { return err })
	}
}

// audit reads the checkpoint, and all that it refers to in some segments.
func (a auditor) audit(ctx context.Context, g *generation, segments iter.Seq[uint32]) error {
	inspector, ok := a.machine.(Inspector)
	if err := a.disk.whileCurrent(ctx, g, g.store.Verify); err != nil || !ok {
		return err
	}
	for some := range slices.Chunk(slices.Sorted(segments), auditSegments) {
		extents, err := a.survivors(ctx, g, some)
		for err == nil && len(extents) > 0 {
			n := 0
			for size := uint32(0); n < len(extents) && size < auditBytes; n++ {
				size += extents[n].Len
			}
			err = a.disk.whileCurrent(ctx, g, func() error { return g.inspect(extents[:n], inspector) })
			extents = extents[n:]
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a auditor) survivors(ctx context.Context, g *generation, within []uint32) (extents []seglog.Extent, err error) {
	segments := map[uint32]bool{}
	for _, segment := range within {
		segments[segment] = true
	}
	err = a.disk.whileCurrent(ctx, g, func() error {
		return g.store.Scan(func(v *checkpoint.View) error {
			return a.machine.Survivors(v, segments, func(e seglog.Extent) { extents = append(extents, e) })
		})
	})
	slices.SortFunc(extents, func(x, y seglog.Extent) int { return cmp.Compare(x.Pos, y.Pos) })
	return slices.Compact(extents), err
}

// inspect passes over what has been reclaimed since it was listed.
func (g *generation) inspect(extents []seglog.Extent, inspector Inspector) error {
	found, err := g.log.Read(extents)
	for i, stored := range found {
		if stored != nil && !inspector.Intact(stored) {
			return g.log.Damage(extents[i].Pos, damagedBody)
		}
	}
	return err
}

const damagedBody = "a stored message fails its checksum"

// Damage is the error for an extent that was read and is not intact.
func (r *Replica) Damage(at seglog.Extent) error {
	return r.disk.use(func(g *generation) error { return g.log.Damage(at.Pos, damagedBody) })
}
