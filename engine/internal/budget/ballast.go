package budget

import (
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

const (
	// BallastName is the file in a data directory that holds nothing but space.
	BallastName = "ballast"

	// maxBallast has room for the largest pack, and for what the log takes in before producers are held back.
	maxBallast = 128 << 20
	// leftFree is what a refill leaves, so that it does not take back what a writer has just drawn.
	leftFree = 4 << 20
)

// ballast is space that no other program can take. It is given up a little at a time, since whatever filled the disk
// would take all that the node did not use at once.
type ballast struct {
	path string
	mu   sync.Mutex // It is held to change the file.
	held atomic.Int64
}

func ballastSize(disk Space) int64 { return min(maxBallast, disk.Size/16) }

func (b *ballast) open(path string) {
	b.path = path
	b.recount()
}

// recount believes only the blocks that the file really has, since a copy of it may be sparse.
func (b *ballast) recount() {
	var held int64
	if info, err := os.Stat(b.path); err == nil {
		held = min(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512)
	}
	b.held.Store(held)
}

func (b *ballast) missing(disk Space) int64 { return max(0, ballastSize(disk)-b.held.Load()) }

// refill takes back as much as the disk has room for, and returns how much that was.
func (b *ballast) refill(disk Space) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	held, more := b.held.Load(), min(b.missing(disk), disk.Free-leftFree)
	if more <= 0 {
		return 0
	}
	if vfs.Allocate(b.path, held+more) == nil {
		b.held.Store(held + more)
	} else {
		b.recount() // The next measurement tries again.
	}
	return b.held.Load() - held
}

// release frees up to so many bytes, but keeps at least keep. It reports whether it freed any.
func (b *ballast) release(bytes, keep int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	held := b.held.Load()
	rest := max(held-bytes, keep)
	if rest >= held || os.Truncate(b.path, rest) != nil {
		return false
	}
	b.held.Store(rest)
	return true
}
