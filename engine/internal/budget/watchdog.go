package budget

import (
	"errors"
	"sync/atomic"
	"time"
)

// Time is counted in checks of the watchdog, one each lookEvery, so that a pause of the whole process is not blamed on the disk.
const (
	// The node reports trouble a little before it gives up its leaderships. If all disks stall at once, each leader
	// thus knows in time that nobody would do better.
	troubleLooks = int64(1500 * time.Millisecond / lookEvery)
	stalledAfter = 2 * time.Second
	// calmLooks must pass before the trouble is over, so that a disk which stalls again and again is reported once.
	calmLooks = int64(3 * time.Second / lookEvery)
)

var (
	errStalled       = errors.New("its disk has stalled, and finishes no writes: check the device")
	errNoSpace       = errors.New("its disk is full and its ballast is used up, so writes wait: free some space")
	errNoDescriptors = errors.New("it has no file descriptors left, so writes wait: close connections, or raise `ulimit -n`")
)

// watchdog notices when writing has come to a halt. A disk that finishes some sync now and then is only slow.
type watchdog struct {
	pending, syncs atomic.Int64 // These count the operations under way, and the syncs finished.
	waiting        atomic.Int64 // It counts the writers that wait out a shortage.
	shortage       atomic.Pointer[error]

	stuckFor atomic.Int64
	trouble  atomic.Pointer[error]

	// These belong to checkProgress.
	syncsSeen, calmFor int64
}

// beginWait notes that a writer waits out a shortage, until it calls the result.
func (d *Disk) beginWait(cause error) (end func()) {
	w, reason := &d.watchdog, &errNoDescriptors
	if outOfSpace(cause) {
		reason = &errNoSpace
	}
	w.shortage.Store(reason)
	waiting := w.waiting.Add(1)
	if waiting == 1 {
		d.config.Log.Warn("a write is waiting", "reason", cause)
	}
	return func() { w.waiting.Add(-1) }
}

func (d *Disk) checkProgress() {
	w := &d.watchdog
	syncs, reason := w.syncs.Load(), &errStalled
	stuck := w.pending.Load() > 0 && syncs == w.syncsSeen
	w.syncsSeen = syncs
	if w.waiting.Load() > 0 {
		stuck = true
		reason = w.shortage.Load()
	}
	if stuck {
		w.stuckFor.Add(1)
	} else {
		w.stuckFor.Store(0)
	}
	if w.stuckFor.Load() == int64(stalledAfter/lookEvery) {
		d.announce()
	}
	w.calmFor++
	switch {
	case w.stuckFor.Load() >= troubleLooks:
		w.calmFor = 0
		old := w.trouble.Swap(reason)
		if old != reason {
			d.announce()
			d.config.Log.Error("this node cannot write", "reason", *reason)
		}
	case w.calmFor == calmLooks && w.trouble.Load() != nil:
		w.trouble.Store(nil)
		d.announce()
		d.config.Log.Info("this node can write again")
	}
}

// Trouble says why the node cannot write, if it cannot or has only just recovered.
func (d *Disk) Trouble() error {
	if reason := d.watchdog.trouble.Load(); reason != nil {
		return *reason
	}
	return nil
}

// Stuck is for how long writing has been at a halt.
func (d *Disk) Stuck() time.Duration {
	if d == nil {
		return 0
	}
	return time.Duration(d.watchdog.stuckFor.Load()) * lookEvery
}

// Stalled reports whether writing has been at a halt for so long that other nodes should lead.
func (d *Disk) Stalled() bool { return d.Stuck() >= stalledAfter }

// StalledForSpace reports whether the disk has stalled for want of space.
func (d *Disk) StalledForSpace() bool { return d.Stalled() && errors.Is(d.Trouble(), errNoSpace) }
