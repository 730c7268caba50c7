package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/cluster"
	"github.com/sluicemq/sluice/engine/internal/datadir"
	"github.com/sluicemq/sluice/engine/internal/profile"
)

// fetchPatience outlasts an election, and is short enough for a whole cluster to start from its local copies.
const fetchPatience = 3 * time.Second

// Registration is what a process that runs on a profile says about itself.
type Registration = profile.Registration

// FetchProfile gets the newest version of a profile for a process that has yet to start, from the given nodes.
func FetchProfile(ctx context.Context, config RemoteConfig, name string) (admin.Profile, error) {
	config.Log = slog.New(slog.DiscardHandler) // The returned error says all that the log would.
	client, err := Remote(config)
	if err != nil {
		return admin.Profile{}, err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithTimeout(ctx, fetchPatience)
	defer cancel()
	running.Go(func() { _ = client.Run(ctx) }) // It never fails.
	return only(client.Profiles(ctx, admin.ProfileRequest{Op: admin.Get, Name: name}))
}

// FetchNodeProfile is FetchProfile for a node, which asks the members that it knows of, or its own store if it is
// the only one. It reads Dir, Name, Peers, Join, Secret and SharedStore.
func FetchNodeProfile(ctx context.Context, config Config, name string) (admin.Profile, error) {
	folder, err := datadir.Latest(config.Dir)
	if err != nil {
		return admin.Profile{}, err
	}
	known := cluster.ReadMembership(folder)
	if known.Alone {
		found, err := readOwnProfile(ctx, config, name)
		if _, held := errors.AsType[*HeldError](err); !held || !config.SharedStore || len(known.Addresses) == 0 {
			return found, err
		}
	}
	var found admin.Profile
	err = fmt.Errorf("%w %q, since this node is new and has no --join", admin.ErrNoProfile, name)
	if nodes := slices.Concat(config.Peers, config.Join, known.Addresses); len(nodes) > 0 {
		found, err = FetchProfile(ctx, RemoteConfig{Nodes: nodes, Secret: config.Secret, FormerSecret: config.FormerSecret}, name)
	}
	if err != nil && name == admin.DefaultProfile && !known.Founded && len(config.Join) == 0 {
		return profile.First(), nil // This node is about to found a cluster, which will have this profile.
	}
	return found, err
}

// Founded reports whether a data directory has a cluster.
func Founded(dir string) bool {
	folder, err := datadir.Latest(dir)
	return err == nil && cluster.ReadMembership(folder).Founded
}

func readOwnProfile(ctx context.Context, config Config, name string) (admin.Profile, error) {
	quiet := slog.New(slog.DiscardHandler)
	dir, err := openDirectory(config, quiet)
	if err != nil {
		return admin.Profile{}, err
	}
	own := cluster.Config{Dir: dir.Engine(), Name: config.Name, Fence: dir.fence, Log: quiet}
	found, err := only(cluster.AskOwnStore(ctx, own, admin.ProfileRequest{Op: admin.Get, Name: name}))
	return found, dir.release(err)
}

func only(a admin.ProfileAnswer, err error) (admin.Profile, error) {
	if err != nil {
		return admin.Profile{}, err
	}
	return a.Profiles[0], nil
}
