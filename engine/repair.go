package engine

import (
	"errors"
	"fmt"
	"os"

	"github.com/sluicemq/sluice/engine/internal/cluster"
	"github.com/sluicemq/sluice/engine/internal/datadir"
	"github.com/sluicemq/sluice/engine/internal/shard"
)

// Repaired is what Repair found, and what that costs.
type Repaired = shard.Repaired

// Repair checks every stored byte that a stopped node still needs. Unless dryRun is set, it then makes a damaged
// data directory usable again, with all that is intact.
func Repair(dir string, dryRun bool) (r Repaired, err error) {
	files, err := datadir.Latest(dir)
	if err == nil {
		_, err = os.Stat(files)
	}
	if err != nil {
		return r, fmt.Errorf("%s is not a node's data directory: %w", dir, err)
	}
	lock, err := TryLock(dir, "sluice repair")
	if err != nil {
		return r, err
	}
	files, err = datadir.Latest(dir)
	if err == nil { // A standby may have taken over before we had the lock.
		r, err = cluster.Repair(files, dryRun)
	}
	return r, errors.Join(err, lock.Close())
}
