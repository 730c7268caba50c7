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

	auditSegments = 8 // whose extents are in memory at once
	auditBytes    = 4 << 20
)

// Inspector is a Machine that can tell whether the bytes of one of its extents are as it wrote them.
type Inspector interface {
	// Intact may be called on any goroutine.
	Intact(stored []byte) bool
}

// tickAudit looks for damage now and then, while there are others to heal from.
func (r *Replica) tickAudit() {
	if g := r.disk.current; r.ticks%auditEvery == firstAudit && len(r.members) > 1 {
		live := r.upkeep.saved.Live
		r.background.Go(func() { r.endIfDamaged(r.audit(r.alive, g, maps.Keys(live))) })
	}
}

// auditSnapshot keeps damage from being copied to another member. Nothing may be reclaimed meanwhile.
func (r *Replica) auditSnapshot(ctx context.Context, g *generation, end seglog.Mark, of manifest) error {
	var segments []uint32
	for _, f := range of.files {
		segments = append(segments, f.Segment())
	}
	err := r.whileCurrent(ctx, g, func() error { return g.log.Verify(end) })
	if err == nil {
		err = r.audit(ctx, g, slices.Values(segments))
	}
	r.endIfDamaged(err)
	return err
}

func (r *Replica) endIfDamaged(err error) {
	if _, damaged := errors.AsType[*seglog.DamageError](err); damaged {
		_ = r.post(r.alive, func() error { return err })
	}
}

// audit reads the checkpoint, and all that it refers to in some segments.
func (r *Replica) audit(ctx context.Context, g *generation, segments iter.Seq[uint32]) error {
	inspector, ok := r.machine.(Inspector)
	if err := r.whileCurrent(ctx, g, g.store.Verify); err != nil || !ok {
		return err
	}
	for some := range slices.Chunk(slices.Sorted(segments), auditSegments) {
		extents, err := r.survivors(ctx, g, some)
		for err == nil && len(extents) > 0 {
			n := 0
			for size := uint32(0); n < len(extents) && size < auditBytes; n++ {
				size += extents[n].Len
			}
			err = r.whileCurrent(ctx, g, func() error { return g.inspect(extents[:n], inspector) })
			extents = extents[n:]
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Replica) survivors(ctx context.Context, g *generation, within []uint32) (extents []seglog.Extent, err error) {
	segments := map[uint32]bool{}
	for _, segment := range within {
		segments[segment] = true
	}
	err = r.whileCurrent(ctx, g, func() error {
		return g.store.Scan(func(v *checkpoint.View) error {
			return r.machine.Survivors(v, segments, func(e seglog.Extent) { extents = append(extents, e) })
		})
	})
	slices.SortFunc(extents, func(a, b seglog.Extent) int { return cmp.Compare(a.Pos, b.Pos) })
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

// whileCurrent runs one step of long work, unless a snapshot has replaced the generation.
func (r *Replica) whileCurrent(ctx context.Context, g *generation, step func() error) error {
	return r.disk.use(func(current *generation) error {
		if current != g || ctx.Err() != nil {
			return context.Canceled
		}
		return step()
	})
}

const damagedBody = "a stored message fails its checksum"

// Damage is the error for an extent that was read and is not intact.
func (r *Replica) Damage(at seglog.Extent) error {
	return r.disk.use(func(g *generation) error { return g.log.Damage(at.Pos, damagedBody) })
}
