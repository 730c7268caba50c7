package replica

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/internal/budget"
	"github.com/sluicemq/sluice/engine/internal/checkpoint"
	"github.com/sluicemq/sluice/engine/internal/seglog"
)

const (
	// A checkpoint is written each second, or sooner once the log has grown by replaySegments.
	replaySegments = 2
	// These many segments are kept for a follower that is away, and for one that is catching up. The latter is
	// also allowed as many as a snapshot would send it.
	absentSegments  = 4
	laggingSegments = 16
	// shrinkRetry is the wait after there was no room to shrink the checkpoint file.
	shrinkRetry = 30 * ticksPerSecond
	pinPoll     = 2 * time.Millisecond
)

// upkeep writes checkpoints and reclaims the space of the log, both in the background. But for pin, its methods
// belong to Run's goroutine.
type upkeep struct {
	disk    *disk
	loop    *loop
	machine Machine
	ticks   int

	saved        note     // The note of the last durable checkpoint.
	unsaved      *capture // A checkpoint that waits for its entries to be committed.
	saving       job
	checkpointAt int  // The tick of the last checkpoint.
	shrinking    bool // The saving job is shrinking the checkpoint file, which a snapshot would hold up.
	shrinkAt     int  // The first tick at which shrinking may be tried.

	reclaimer    *seglog.Reclaimer
	reclaiming   job
	roundAt      int    // The tick of the last round of reclaiming.
	roundSegment uint32 // The segment that the checkpoint had reached by then.
	pins         int    // The snapshots on their way in or out, for which the files must stay as they are.

	// These are the figures of the same names in Status.
	snapshotBytes int64
	withheld      bool
}

func newUpkeep(disk *disk, loop *loop, machine Machine) *upkeep {
	return &upkeep{disk: disk, loop: loop, machine: machine, saving: newJob(), reclaiming: newJob()}
}

// adopt starts afresh from a generation's checkpoint.
func (u *upkeep) adopt(g *generation) {
	u.saved = g.opened
	u.reclaimer = seglog.NewReclaimer(g.log)
}

// capture is the machine's changes up to a mark.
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
func (u *upkeep) begin(j *job, work func(context.Context) error, then func()) {
	ctx, cancel := context.WithCancel(u.loop.alive)
	j.running = true
	j.cancel, j.then = cancel, then
	u.loop.background.Go(func() {
		err := u.disk.owned()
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

// checkpointIfDue is called when the machine's state is exactly that at mark. A leader's may be ahead of applied.
func (u *upkeep) checkpointIfDue(mark, applied seglog.Mark, members membership) {
	if u.saving.running || u.unsaved != nil {
		return
	}
	if u.ticks-u.checkpointAt >= ticksPerSecond || u.machine.Laden() ||
		mark.Next.Segment()-u.saved.Mark.Next.Segment() >= replaySegments ||
		!slices.Equal(members, u.saved.members) {
		u.checkpoint(mark, applied, members)
	}
}

func (u *upkeep) checkpoint(mark, applied seglog.Mark, members membership) {
	if mark == u.saved.Mark {
		return
	}
	u.unsaved = &capture{u.machine.Checkpoint(), mark}
	u.unsaved.Live = maps.Clone(u.unsaved.Live) // The machine may reuse its map after Checkpointed.
	u.checkpointAt = u.ticks
	u.saveIfCommitted(applied, members)
}

// saveIfCommitted writes the captured checkpoint once the last of its entries has been applied.
func (u *upkeep) saveIfCommitted(applied seglog.Mark, members membership) {
	c := u.unsaved
	if c == nil || c.mark != applied {
		return
	}
	u.unsaved = nil
	store := u.disk.current.store
	n := note{seglog.Checkpoint{Mark: c.mark, SegmentSize: u.saved.SegmentSize, Live: c.Live}, members}
	u.begin(&u.saving, func(context.Context) error {
		return u.disk.recording.Do(func() error { return store.Write(n.encode(), c.changes) })
	}, func() {
		u.saved = n
		u.machine.Checkpointed()
	})
}

// abandonCapture drops a checkpoint whose entries may never be committed, and waits for one that is being written.
func (u *upkeep) abandonCapture() error {
	u.unsaved = nil
	return u.saving.wait()
}

// halt returns once no background work is left that uses the current generation.
func (u *upkeep) halt() error { return errors.Join(u.saving.wait(), u.reclaiming.abort()) }

func (u *upkeep) changingFiles() bool { return u.reclaiming.running || u.shrinking }

// hold keeps reclaiming from starting until release is called.
func (u *upkeep) hold()    { u.pins++ }
func (u *upkeep) release() { u.pins-- }

// pin may be called on any goroutine. It waits until nothing is being reclaimed and the checkpoint has reached the
// entry with the wanted index, and keeps the files as they are until unpin is called.
func (u *upkeep) pin(ctx context.Context, wanted uint64) (g *generation, saved note, unpin func(), err error) {
	err = u.loop.do(ctx, func() {
		g = u.disk.current
		u.hold()
	})
	if err != nil {
		return nil, saved, nil, err
	}
	unpin = func() { _ = u.loop.do(u.loop.alive, u.release) }
	for ready := false; ; time.Sleep(pinPoll) {
		err := u.loop.do(ctx, func() {
			saved = u.saved
			ready = saved.Mark.Index >= wanted && !u.changingFiles()
			if saved.Mark.Index < wanted {
				u.checkpointAt = u.ticks - ticksPerSecond // This makes a checkpoint due.
			}
		})
		if err != nil {
			unpin()
			return nil, saved, nil, err
		} else if ready {
			return g, saved, unpin, nil
		}
	}
}

// tick starts a round of reclaiming each second, and whenever a checkpoint has passed another segment.
// oldestNeeded gives the first segment that must stay whole.
func (u *upkeep) tick(stopping bool, oldestNeeded func() uint32) {
	u.ticks++
	g, segment := u.disk.current, u.saved.Mark.Next.Segment()
	if u.ticks%ticksPerSecond == 0 {
		u.snapshotBytes = g.manifest(u.saved, 0).size()
		u.withheld = u.pins > 0 && u.reclaimer.HasDead(u.saved.Checkpoint, oldestNeeded())
	}
	if u.changingFiles() || u.pins > 0 || stopping || u.ticks-u.roundAt < ticksPerSecond && segment == u.roundSegment {
		return
	}
	u.roundAt, u.roundSegment = u.ticks, segment
	if !u.saving.running && u.unsaved == nil && u.ticks >= u.shrinkAt && g.store.Sparse() {
		u.shrink(g)
	} else {
		u.reclaim(g, oldestNeeded())
	}
}

func (u *upkeep) shrink(g *generation) {
	noRoom := false
	u.shrinking = true
	u.begin(&u.saving, func(context.Context) error {
		err := u.disk.compacting.Do(g.store.Shrink)
		noRoom = budget.IsShortage(err)
		if noRoom {
			return nil
		}
		return errors.Join(err, u.disk.fs.SyncDir(g.dir))
	}, func() {
		u.shrinking = false
		if noRoom {
			u.shrinkAt = u.ticks + shrinkRetry
		}
	})
}

func (u *upkeep) reclaim(g *generation, oldestNeeded uint32) {
	noRoom := false
	u.reclaimer.Cramped = u.disk.cramped()
	plan := u.reclaimer.Plan(u.saved.Checkpoint, oldestNeeded)
	if plan == nil {
		return
	}
	u.begin(&u.reclaiming, func(ctx context.Context) error {
		err := plan.Run(ctx, u.disk.packFS, func(segments map[uint32]bool, visit func(seglog.Extent)) error {
			return g.store.Scan(func(v *checkpoint.View) error { return u.machine.Survivors(v, segments, visit) })
		})
		noRoom = budget.IsShortage(err)
		if noRoom {
			return nil
		}
		return err
	}, func() {
		if noRoom {
			u.reclaimer = seglog.NewReclaimer(g.log) // The old one believes that those segments have been packed.
		}
	})
}
