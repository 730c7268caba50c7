package seglog

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

const (
	// A sparse segment is packed once it has stayed about as it is for patience rounds. The spare files go once
	// the log has stood still for as many.
	patience = 5
	// slackSegments is the room allowed beyond twice the live data before patience is set aside.
	slackSegments = 2
	// A file below smallPack takes one block of the disk however little it holds.
	smallPack = 4 << 10
)

// Reclaimer decides, a round at a time, which space to give back.
type Reclaimer struct {
	log     *Log
	sparse  map[uint32]sparseSegment
	last    Mark
	idleFor int
	// Cramped says that the disk is nearly full, so that no spare files are kept, and fuller segments are packed.
	Cramped bool
}

// sparseSegment is what earlier rounds saw of a segment that is worth packing.
type sparseSegment struct {
	live   int64
	rounds int
	packed bool // Its pack was made for this much live data.
}

// Plan is the work of one round.
type Plan struct {
	log        *Log
	free, pack []uint32
	dropSpares bool
	spareLimit int64 // No larger file may become a spare.
}

// Survivors lists the extents that are still referred to within some segments.
type Survivors func(segments map[uint32]bool, visit func(Extent)) error

// NewReclaimer returns a reclaimer for the log.
func NewReclaimer(log *Log) *Reclaimer {
	return &Reclaimer{log: log, sparse: map[uint32]sparseSegment{}}
}

// Plan chooses among the segments before keep and before the checkpoint's mark, and moves the log's Base past
// those that it chose. It returns nil if there is nothing to do. The last plan must have run.
func (r *Reclaimer) Plan(c Checkpoint, keep uint32) *Plan {
	f := r.log.files
	f.mu.Lock()
	all, spares := maps.Clone(f.stored), len(f.spares)
	f.mu.Unlock()

	r.idleFor++
	if r.last != r.log.Last() {
		r.last = r.log.Last()
		r.idleFor = 0
	}
	p := &Plan{log: r.log, dropSpares: spares > 0 && (r.idleFor >= patience || r.Cramped)}
	quartersLive := int64(3) // A segment with so many quarters live is not worth packing.
	if !r.Cramped {
		quartersLive = 2
		p.spareLimit = r.log.spareLimit()
	}
	var sparse []uint32
	excess := -slackSegments * int64(c.SegmentSize)
	for segment, s := range all {
		switch live := c.Live[segment]; {
		case segment >= min(keep, c.Mark.Next.Segment()):
		case live <= 0:
			p.free = append(p.free, segment)
			delete(r.sparse, segment)
		default:
			excess += s.size - 2*live
			if 4*live < quartersLive*s.size && s.size > smallPack && r.noteSparse(segment, live) {
				sparse = append(sparse, segment)
			}
		}
	}
	// The emptiest go first. The copying in a round is bounded, and with it the list of survivors.
	slices.SortFunc(sparse, func(a, b uint32) int { return cmp.Or(cmp.Compare(c.Live[a], c.Live[b]), cmp.Compare(a, b)) })
	budget := int64(DefaultSegmentSize)
	for _, segment := range sparse {
		if live := c.Live[segment]; budget > 0 && (excess > 0 || r.sparse[segment].rounds >= patience) {
			p.pack = append(p.pack, segment)
			r.sparse[segment] = sparseSegment{live: live, packed: true}
			budget -= live
			excess -= all[segment].size - live
		}
	}
	if chosen := slices.Concat(p.free, p.pack); len(chosen) > 0 {
		r.log.index.forget(slices.Max(chosen))
	} else if !p.dropSpares {
		return nil
	}
	return p
}

// HasDead reports whether Plan would find a segment to delete.
func (r *Reclaimer) HasDead(c Checkpoint, keep uint32) bool {
	f := r.log.files
	f.mu.Lock()
	defer f.mu.Unlock()
	for segment := range f.stored {
		if segment < min(keep, c.Mark.Next.Segment()) && c.Live[segment] <= 0 {
			return true
		}
	}
	return false
}

// noteSparse notes a sparse segment and reports whether packing would gain anything. One that has lost an eighth
// since it was last noted is being drained, so its wait starts again.
func (r *Reclaimer) noteSparse(segment uint32, live int64) bool {
	s, seen := r.sparse[segment]
	if !seen || live < s.live-s.live/8 {
		s = sparseSegment{live: live}
	}
	s.rounds++
	r.sparse[segment] = s
	return !s.packed
}

// Run carries out the plan, alongside appends and reads. Survivors must come from the plan's checkpoint or a
// later one. Packs are written through fs, and the log stays sound if that fails.
func (p *Plan) Run(ctx context.Context, fs vfs.FS, survivors Survivors) error {
	f := p.log.files
	for _, segment := range p.free {
		if err := f.discard(segment, f.swap(segment, stored{}), p.spareLimit); err != nil {
			return err
		}
	}
	for p.dropSpares {
		spare, ok := f.takeSpare()
		if !ok {
			break
		}
		if err := f.fs.Remove(filepath.Join(f.dir, spare.Name)); err != nil {
			return err
		}
	}
	if len(p.pack) == 0 {
		return nil
	}
	segments, extents := map[uint32]bool{}, map[uint32][]Extent{}
	for _, segment := range p.pack {
		segments[segment] = true
	}
	err := survivors(segments, func(e Extent) {
		list := extents[e.Pos.Segment()]
		if len(list) == cap(list) {
			// Extents may repeat many times over, so they are merged before the list grows.
			list = mergeExtents(list)
			list = slices.Grow(list, len(list))
		}
		extents[e.Pos.Segment()] = append(list, e)
	})
	for _, segment := range p.pack {
		if err == nil {
			err = p.replace(ctx, fs, segment, extents[segment])
		}
	}
	return err
}

// spareLimit keeps a segment that ended in a huge entry from being recycled for ever.
func (l *Log) spareLimit() int64 {
	if l.shared {
		return 0
	}
	return int64(l.segmentSize) * 3 / 2
}
