package replica

import (
	"slices"

	"go.etcd.io/raft/v3/raftpb"
)

const (
	// catchUpBytes is how much of the log is read at once for a follower that lags.
	catchUpBytes = 4 << 20
	// maxCatchUps bounds the batches that are being read or waiting to be sent.
	maxCatchUps = 4
	// A batch that Raft has not asked for in catchUpTicks is dropped.
	catchUpTicks = ticksPerSecond
)

// catchUp reads old entries for lagging followers in the background, so that a leader never waits for its disk on
// their account. Raft is told that there is nothing to send until they have been read.
type catchUp struct {
	disk *disk
	loop *loop
	// arrived is called on Run's goroutine when the entries from an index on can be taken.
	arrived func(index uint64)
	batches []*batch
}

// batch is a run of committed entries.
type batch struct {
	first   uint64
	entries []*raftpb.Entry // It is empty while they are being read.
	idle    int             // The ticks since it was read, or last taken from.
}

// take returns committed entries from lo up to but not including hi, and about maxBytes at most. If they have not
// been read yet, it returns none and starts to read them.
func (c *catchUp) take(lo, hi, maxBytes uint64) []*raftpb.Entry {
	i := slices.IndexFunc(c.batches, func(b *batch) bool { return b.first == lo })
	if i < 0 {
		c.read(lo, hi)
		return nil
	}
	b := c.batches[i]
	if len(b.entries) == 0 {
		return nil
	}
	taken := upTo(b.entries, hi, maxBytes)
	b.first += uint64(len(taken))
	b.entries = b.entries[len(taken):]
	b.idle = 0
	if len(b.entries) == 0 {
		c.drop(b)
	}
	return taken
}

func (c *catchUp) read(lo, hi uint64) {
	if len(c.batches) >= maxCatchUps {
		return // Raft asks again at the follower's next answer to a heartbeat.
	}
	b, g := &batch{first: lo}, c.disk.current
	c.batches = append(c.batches, b)
	c.loop.background.Go(func() {
		var entries []*raftpb.Entry
		err := c.disk.whileCurrent(c.loop.alive, g, func() (err error) {
			entries, err = g.entries(lo, hi, catchUpBytes)
			return err
		})
		_ = c.loop.post(c.loop.alive, func() error {
			if g != c.disk.current || lo <= g.log.Base().Index {
				c.drop(b) // The entries were reclaimed meanwhile, so Raft will ask for a snapshot instead.
				return nil
			}
			if err == nil {
				b.entries = entries
				c.arrived(lo)
			}
			return err
		})
	})
}

func (c *catchUp) drop(b *batch) {
	c.batches = slices.DeleteFunc(c.batches, func(other *batch) bool { return other == b })
}

func (c *catchUp) tick() {
	for _, b := range c.batches {
		if len(b.entries) > 0 {
			b.idle++
		}
	}
	c.batches = slices.DeleteFunc(c.batches, func(b *batch) bool { return b.idle > catchUpTicks })
}
