package replica

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/sluicemq/sluice/engine/internal/budget"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/transport"
	"github.com/sluicemq/sluice/engine/internal/vfs"
)

// Config describes a replica. Only Dir and ID are required.
type Config struct {
	// Dir holds this replica's files and nothing else.
	Dir string
	// ID is not zero, and is never used again for a replica that has lost its directory.
	ID uint64
	// Shard tells this replica's traffic from that of others on the same Transport.
	Shard uint64
	// Founders are the first voters, the same on each of them. They matter only to a new directory, which
	// without them waits to be added to a running group.
	Founders []Member
	// Transport reaches the other members. A lone node needs none.
	Transport *transport.Transport
	Log       *slog.Logger
	// Fence, if set, fails once another process may have taken over a lone replica's files. It is asked after
	// each sync of the log, and before each checkpoint and each round of reclaiming.
	Fence func() error
	// Disk is the node's budget. Without one, a lack of space or of file descriptors ends the replica.
	Disk *budget.Disk

	// The rest is for tests.
	FS    vfs.FS
	Clock Clock
	// Seed fixes the election timers, unless it is zero.
	Seed uint64
	// SegmentSize is the same on all founders, and is fixed for the life of the shard.
	SegmentSize uint32
}

// Clock is a replica's only source of time.
type Clock interface {
	Now() time.Time
	After(time.Duration) <-chan time.Time
}

type systemClock struct{}

func (systemClock) Now() time.Time                         { return time.Now() }
func (systemClock) After(d time.Duration) <-chan time.Time { return time.After(d) }

// complete checks the configuration and fills in its defaults.
func (c *Config) complete() error {
	if c.Dir == "" || c.ID == 0 {
		return errors.New("a replica needs a directory and an ID other than zero")
	}
	if c.SegmentSize > seglog.MaxSegmentSize {
		return fmt.Errorf("segment size %d is above the limit of %d", c.SegmentSize, seglog.MaxSegmentSize)
	}
	c.Log = cmp.Or(c.Log, slog.Default())
	c.Seed = cmp.Or(c.Seed, rand.Uint64())
	c.SegmentSize = cmp.Or(c.SegmentSize, seglog.DefaultSegmentSize)
	if c.FS == nil {
		c.FS = vfs.OS{}
	}
	if c.Clock == nil {
		c.Clock = systemClock{}
	}
	return nil
}
