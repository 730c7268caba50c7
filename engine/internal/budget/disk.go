// Package budget shares out a node's disk, so that running short of space or of file descriptors slows the node and
// never ends it.
//
// As the disk fills, its Level tells leaders to take no more messages. If it fills regardless, as another program can
// make it, writers draw on a ballast file that was set aside for them. Each has an Account, whose Purpose says how
// much of the ballast it may take, and whether it waits or fails when that is not enough. Since all writes pass through
// accounts, the package also knows when the disk has stalled.
package budget

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// defaultReserve is many times what the log can grow by between two looks at the disk.
	defaultReserve = 1 << 30
	lookEvery      = 50 * time.Millisecond
)

// Level is how full a disk is.
type Level int32

// The levels, in rising order.
const (
	Roomy     Level = iota
	Low             // Less than the reserve is free, so clients may add no messages.
	Exhausted       // Less than half of the reserve is free, so the broker does not even move messages.
)

// Space describes a file system, in bytes.
type Space struct {
	Free, Size int64
	// Reserve is the free space below which producers are held back.
	Reserve int64
}

// Measure looks at the file system that holds dir. A minFree of zero stands for the default reserve.
func Measure(dir string, minFree int64) (Space, error) {
	var fs syscall.Statfs_t
	if err := syscall.Statfs(dir, &fs); err != nil {
		return Space{}, err
	}
	size := int64(fs.Blocks * uint64(fs.Bsize))
	return Space{Free: int64(fs.Bavail * uint64(fs.Bsize)), Size: size, Reserve: cmp.Or(minFree, min(defaultReserve, size/4))}, nil
}

// Room is how much more can be stored before producers are held back.
func (s Space) Room() int64 { return max(s.Free-s.Reserve, 0) }

// level asks for an eighth more room to leave a level than to stay out of it, so as not to flap.
func (s Space) level(was Level) Level {
	below := func(level Level, limit int64) bool {
		return s.Free < limit || was >= level && s.Free < limit+limit/8
	}
	switch {
	case below(Exhausted, s.Reserve/2):
		return Exhausted
	case below(Low, s.Reserve):
		return Low
	}
	return Roomy
}

// Config describes a node's disk.
type Config struct {
	// Dir is the data directory, which the caller has locked.
	Dir string
	// MinFree is the reserve, or zero for the default.
	MinFree int64
	Log     *slog.Logger
	// Interrupt, once it is closed, makes writers fail that would otherwise wait for room.
	Interrupt <-chan struct{}
}

// Disk is the budget of one node. Any goroutine may use it. A nil Disk is roomy, and passes every failure on.
type Disk struct {
	config   Config
	space    atomic.Pointer[Space]
	level    atomic.Int32
	claimed  atomic.Int64
	ballast  ballast
	watchdog watchdog
	forecast forecast // It belongs to look.
	timeLeft atomic.Int64
	changes  chan struct{}
}

// Open takes a first look at the disk, and sets the ballast aside as far as there is room.
func Open(config Config) *Disk {
	d := &Disk{config: config, changes: make(chan struct{}, 1)}
	d.space.Store(&Space{})
	d.ballast.open(filepath.Join(config.Dir, BallastName))
	d.look()
	return d
}

// Run keeps the budget up to date until ctx ends.
func (d *Disk) Run(ctx context.Context) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	// A look can hang with the disk, so the watchdog has a goroutine of its own.
	for _, step := range []func(){d.look, d.checkProgress} {
		watchers.Go(func() {
			for ticks := time.Tick(lookEvery); ctx.Err() == nil; {
				select {
				case <-ticks:
					step()
				case <-ctx.Done():
				}
			}
		})
	}
}

func (d *Disk) look() {
	descriptors.restock()
	space := d.measure()
	if space.Size == 0 {
		return // Writing will fail too, and say why.
	}
	space.Free -= d.ballast.refill(space)
	d.space.Store(&space)
	if d.forecast.add(time.Now(), space.Room()) {
		d.timeLeft.Store(int64(d.forecast.timeLeft()))
	}
	d.setLevel(space.level(d.Level()))
}

func (d *Disk) measure() Space {
	space, _ := Measure(d.config.Dir, d.config.MinFree)
	return space
}

func (d *Disk) setLevel(level Level) {
	old := Level(d.level.Swap(int32(level)))
	if old != level {
		d.announce()
	}
}

func (d *Disk) announce() {
	select {
	case d.changes <- struct{}{}:
	default:
	}
}

// Changes yields a value when Level, Trouble or Stalled has changed. It serves one reader.
func (d *Disk) Changes() <-chan struct{} { return d.changes }

// Space is what the last look found. It does no I/O.
func (d *Disk) Space() Space { return *d.space.Load() }

// TimeLeft is how long the room will last, or zero unless the disk is filling. It does no I/O.
func (d *Disk) TimeLeft() time.Duration { return time.Duration(d.timeLeft.Load()) }

// BallastIsLow reports whether the disk is full, and writers have drawn half of the ballast. It does no I/O.
func (d *Disk) BallastIsLow() bool {
	return d.Level() == Exhausted && d.ballast.held.Load() < ballastSize(d.Space())/2
}

// Level does no I/O.
func (d *Disk) Level() Level {
	if d == nil {
		return Roomy
	}
	return Level(d.level.Load())
}
