package shard

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/link"
)

// Remnant is the best copy that is left of a shard.
type Remnant struct {
	Copy *replica.Copy // It is nil if there is none.
	// Complete says that it has all that the shard ever confirmed.
	Complete bool
}

// Restoration makes the shards of a lone node from copies that may have stopped at different moments.
type Restoration struct {
	Self     replica.Member
	Dir      func(link.ShardID) string // where each shard is to be
	Progress func(bytes int64)         // Any goroutine may call it.
}

// Run takes the remnants in the order of their shards. If they know of further shards, it makes those too, empty.
func (r Restoration) Run(ctx context.Context, remnants []Remnant) (done dispatch.Reconciled, err error) {
	copies, copying := errgroup.WithContext(ctx)
	for id, remnant := range remnants {
		if remnant.Copy != nil {
			copies.Go(func() error { return remnant.Copy.CloneTo(copying, r.Dir(link.ShardID(id)), r.Self.ID, r.Progress) })
		}
	}
	if err := copies.Wait(); err != nil {
		return done, err
	}

	var replicas []*replica.Stopped
	defer func() {
		for _, stopped := range replicas {
			err = errors.Join(err, stopped.Close())
		}
	}()
	var survivors []dispatch.Survivor
	for id := 0; id < len(remnants); id++ {
		stopped, err := replica.OpenStopped(r.Dir(link.ShardID(id)), r.Self)
		if err != nil {
			return done, err
		}
		replicas = append(replicas, stopped)
		m := &machine{shard: &Shard{}}
		if err := stopped.Load(m); err != nil {
			return done, fmt.Errorf("shard %d: %w", id, err)
		}
		survivors = append(survivors, dispatch.Survivor{State: m.state, Files: stopped, Complete: remnants[id].Complete, Missing: remnants[id].Copy == nil})
		remnants = append(remnants, make([]Remnant, max(0, dispatch.ShardsNamed(m.state)-len(remnants)))...)
	}

	done, err = dispatch.Reconcile(r.Self.Name, survivors)
	for id := 0; id < len(replicas) && err == nil; id++ {
		err = replicas[id].Save(survivors[id].State.Checkpoint())
	}
	return done, err
}
