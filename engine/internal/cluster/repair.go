package cluster

import (
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/internal/shard"
)

// Repair reads all the replicas of a stopped node that have no copy elsewhere, and rebuilds those that are damaged.
func Repair(dir string, dryRun bool) (all shard.Repaired, err error) {
	d, err := readDirectory(dir)
	if err != nil {
		return all, err
	}
	id, repaired := d.identity, false
	for _, number := range slices.Sorted(maps.Keys(id.Replicas)) {
		holders := id.Roster.Holders(number, placement.Holds)
		if len(holders) != 1 || holders[0].ID != id.Node {
			continue
		}
		r, err := shard.Repair(d.path(number), number, holders[0].AsReplica(), dryRun)
		all = shard.Repaired{Damage: append(all.Damage, r.Damage...), Losses: append(all.Losses, r.Losses...), Kept: all.Kept + r.Kept}
		if err == nil && !dryRun {
			err = os.RemoveAll(d.quarantinePath(number))
		}
		repaired = true
		if err != nil {
			return all, err
		}
	}
	if !repaired {
		return all, errors.New("this node is part of a cluster, where nothing need be lost: start it, and it replaces a damaged replica by a copy from the others")
	}
	return all, nil
}
