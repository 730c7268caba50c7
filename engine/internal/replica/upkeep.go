package replica

import (
	"context"
	"errors"
	"maps"
	"slices"

	"go.etcd.io/raft/v3/tracker"

	"github.com/sluicemq/sluice/engine/internal/budget"
	"github.com/sluicemq/sluice/engine/internal/checkpoint"
	"github.com/sluicemq/sluice/engine/internal/seglog"
)

const (
	// replaySegments of new log call for a checkpoint before its second is up.
	replaySegments = 2
	// So many segments are kept for a follower that is away, and for one that is catching up. The latter may
	// also hold as many as a snapshot would send it.
	absentSegments  = 4
	laggingSegments = 16
	// shrinkRetry is the wait after there was no room to shrink the checkpoint file.
	shrinkRetry = 30 * ticksPerSecond
)

// upkeep is the state of checkpointing and reclaiming.
type upkeep struct {
	saved      note     // of the last durable checkpoint
	unsaved    *capture // waits for its entries to be committed
	saving     job
	checkpoint int  // the tick of the last one
	shrinking  bool // what saving does is to shrink the file, which a snapshot would hold up
	shrinkAt   int  // the first tick at which to try that

	reclaimer  *seglog.Reclaimer
	reclaiming job
	round      int    // the tick of the last one
	roundAt    uint32 // the segment that replay started in at that time
	pins       int    // snapshots on their way in or out, for which the files must stay as they are

	// These are the figures of the same names in Status.
	snapshotBytes int64
	withheld      bool
}

type capture struct {
	Checkpoint
	mark seglog.Mark
}

// job is a kind of background work, of which one runs at a time.
type job struct {
	running bool
	done    chan error
	cancel  context.CancelFunc
	then    func()
}

func newJob() job { return job{done: make(chan error, 1)} }

// begin runs work in the background. If it succeeds, Run's goroutine calls then.
func (r *Replica) begin(j *job, work func(context.Context) error, then func()) {
	ctx, cancel := context.WithCancel(r.alive)
	j.running, j.cancel, j.then = true, cancel, then
	r.background.Go(func() {
		err := r.disk.owned()
		if err == nil {
			err = work(ctx)
		}
		j.done <- err
	})
}

func (j *job) finish(err error) error {
	j.running = false
	j.cancel()
	if err == nil && j.then != nil {
		j.then()
	}
	return err
}

func (j *job) wait() error {
	if !j.running {
		return nil
	}
	return j.finish(<-j.done)
}

func (j *job) abort() error {
	if j.running {
		j.cancel()
	}
	if err := j.wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// checkpointIfDue is called when the machine's state is exactly that at mark.
func (r *Replica) checkpointIfDue(mark seglog.Mark) {
	u := &r.upkeep
	if u.saving.running || u.unsaved != nil {
		return
	}
	if r.ticks-u.checkpoint >= ticksPerSecond || r.machine.Laden() ||
		mark.Next.Segment()-u.saved.Mark.Next.Segment() >= replaySegments ||
		!slices.Equal(r.members, u.saved.members) {
		r.checkpoint(mark)
	}
}

func (r *Replica) checkpoint(mark seglog.Mark) {
	if u := &r.upkeep; mark != u.saved.Mark {
		u.unsaved, u.checkpoint = &capture{r.machine.Checkpoint(), mark}, r.ticks
		u.unsaved.Live = maps.Clone(u.unsaved.Live) // we keep it past Checkpointed
		r.saveIfCommitted()
	}
}

func (r *Replica) saveIfCommitted() {
	u := &r.upkeep
	c := u.unsaved
	if c == nil || c.mark != r.applied {
		return
	}
	u.unsaved = nil
	store := r.disk.current.store
	n := note{seglog.Checkpoint{Mark: c.mark, SegmentSize: u.saved.SegmentSize, Live: c.Live}, r.members}
	r.begin(&u.saving, func(context.Context) error {
		return r.disk.recording.Do(func() error { return store.Write(n.encode(), c.changes) })
	}, func() {
		u.saved = n
		r.machine.Checkpointed()
	})
}

// tickUpkeep starts a round of reclaiming each second, and whenever a checkpoint has passed another segment.
func (r *Replica) tickUpkeep() {
	u, g := &r.upkeep, r.disk.current
	replay := u.saved.Mark.Next.Segment()
	if r.ticks%ticksPerSecond == 0 {
		u.snapshotBytes = g.manifest(u.saved, 0).size()
		u.withheld = u.pins > 0 && u.reclaimer.HasDead(u.saved.Checkpoint, r.oldestNeeded())
	}
	if u.reclaiming.running || u.shrinking || u.pins > 0 || r.stopping || r.ticks-u.round < ticksPerSecond && replay == u.roundAt {
		return
	}
	u.round, u.roundAt = r.ticks, replay
	if !u.saving.running && u.unsaved == nil && r.ticks >= u.shrinkAt && g.store.Loose() {
		r.shrink(g)
	} else {
		r.reclaim(g)
	}
}

func (r *Replica) cramped() bool { return r.disk.budget.Level() >= budget.Low }

func (r *Replica) shrink(g *generation) {
	u, noRoom := &r.upkeep, false
	u.shrinking = true
	r.begin(&u.saving, func(context.Context) error {
		err := r.disk.compacting.Do(g.store.Shrink)
		noRoom = budget.IsShortage(err)
		if noRoom {
			return nil
		}
		return errors.Join(err, r.disk.fs.SyncDir(g.dir))
	}, func() {
		u.shrinking = false
		if noRoom {
			u.shrinkAt = r.ticks + shrinkRetry
		}
	})
}

func (r *Replica) reclaim(g *generation) {
	u, noRoom := &r.upkeep, false
	u.reclaimer.Cramped = r.cramped()
	plan := u.reclaimer.Plan(u.saved.Checkpoint, r.oldestNeeded())
	if plan == nil {
		return
	}
	r.begin(&u.reclaiming, func(ctx context.Context) error {
		err := plan.Run(ctx, r.disk.packFS, func(segments map[uint32]bool, visit func(seglog.Extent)) error {
			return g.store.Scan(func(v *checkpoint.View) error { return r.machine.Survivors(v, segments, visit) })
		})
		noRoom = budget.IsShortage(err)
		if noRoom {
			return nil
		}
		return err
	}, func() {
		if noRoom {
			u.reclaimer = seglog.NewReclaimer(g.log) // the old one takes those segments to be packed
		}
	})
}

// oldestNeeded is the first segment whose entries are worth keeping whole. A disk that is nearly full keeps next to
// nothing for the sake of others, who can be sent a snapshot instead.
func (r *Replica) oldestNeeded() uint32 {
	saved := r.upkeep.saved
	replay := saved.Mark.Next.Segment()
	if r.lead == nil && len(r.members) > 1 && !r.cramped() {
		return replay - 1 // in case we come to lead one that is slightly behind
	}
	var live int64
	for _, bytes := range saved.Live {
		live += bytes
	}
	oldest := replay
	r.withFollowers(func(id uint64, p tracker.Progress) {
		var allowance uint32
		switch following := r.reachable(id) && !r.lacksRoom[id]; {
		case following && r.cramped():
			allowance = 1
		case following:
			allowance = laggingSegments + uint32(live/int64(saved.SegmentSize))
		case !r.cramped():
			allowance = absentSegments
		}
		// One that is too far behind will be sent a snapshot, which it follows up from a recent segment.
		needs, _ := r.disk.current.log.SegmentAfter(p.Match)
		oldest = min(oldest, max(needs, replay-min(replay, allowance)))
	})
	return oldest
}
