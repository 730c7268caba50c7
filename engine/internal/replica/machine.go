package replica

import (
	"time"

	"github.com/sluicemq/sluice/engine/internal/seglog"
)

// Machine is the state that a replica keeps in step with its peers. Every call comes from the replica's
// one goroutine.
//
// A follower's machine is given committed entries. A leader's machine runs ahead of the log: it changes
// its state as it writes an entry, and holds back what it has to say until Commit covers that entry. It
// is never given its own entries back. When it stops leading, it is restored from the last checkpoint,
// which undoes whatever was not committed, and is given the entries since.
type Machine interface {
	// Restore replaces the whole state by a checkpoint, which is empty for a new replica. It also ends a
	// leadership.
	Restore(checkpoint View) error
	// Apply acts on a committed entry whose first byte of data is at pos. The machine may keep data.
	Apply(pos seglog.Pos, data []byte) error

	// Lead starts a leadership, after every entry of earlier terms has been applied and committed.
	Lead(now time.Time, term uint64)
	// Work lets a leader take input and write it to its open entry, whose first byte of data will be at
	// pos. It is called after Wake, after Commit and Cut, and at least at every tick. The machine bounds
	// the entry by leaving input for later. An error ends the replica.
	Work(now time.Time, pos seglog.Pos) error
	// Pending reports whether the open entry holds anything, and whether that may wait a few milliseconds for
	// more to share its sync.
	Pending() (some, deferrable bool)
	// Cut closes the open entry and returns it, or nil if it is empty. It is never one byte long, and never changes again.
	// Cut is called after Work whenever no write is under way and no wait is due, and before anything else is added to the log.
	Cut() []byte
	// Commit tells a leader that every byte before pos is committed.
	Commit(pos seglog.Pos)

	// Laden reports whether the changes since the last Checkpoint take so much memory that the next should not wait.
	Laden() bool
	// Checkpoint returns what has changed since the last one. A leader is asked straight after a Cut, and
	// the result is written once that entry is committed. Checkpoints do not overlap.
	Checkpoint() Checkpoint
	// Checkpointed says that the last Checkpoint is on disk and can be read.
	Checkpointed()

	// Survivors lists, in any order and perhaps repeatedly, the extents that a checkpoint refers to within
	// the given segments. It alone runs on another goroutine, and touches nothing but the checkpoint.
	Survivors(checkpoint View, segments map[uint32]bool, visit func(seglog.Extent)) error
}

// Checkpoint is the machine's state as changes to a map of keys to values.
type Checkpoint struct {
	Changes []Change
	// Live is the whole count of bytes referred to in each segment. A segment that is missing holds none.
	// Bytes that are referred to twice count twice.
	Live map[uint32]int64
}

func (c Checkpoint) changes(yield func(key, value []byte) bool) {
	for _, change := range c.Changes {
		if !yield(change.Key, change.Value) {
			return
		}
	}
}

// Change sets a key, or deletes it if Value is nil. Changes apply in order.
type Change struct {
	Key, Value []byte
}

// View reads a checkpoint. Keys and values are valid only during the call that shows them.
type View interface {
	// Scan visits the keys that have the prefix, in order, until visit fails.
	Scan(prefix []byte, visit func(key, value []byte) error) error
	// Get returns a copy of a key's value, or nil.
	Get(key []byte) []byte
}
