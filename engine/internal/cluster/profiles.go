package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/profile"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/shard"
	"github.com/sluicemq/sluice/engine/internal/wire"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/audit"
	"github.com/sluicemq/sluice/internal/backoff"
)

const forProfiles wire.Purpose = "profiles"

func (s *slot) transact(ctx context.Context, work func(*dispatch.Leader)) error {
	if held := s.Load(); held != nil {
		return held.Transact(ctx, work)
	}
	return shard.ErrNotLeader
}

func (n *Node) serveProfiles(ctx context.Context, conn net.Conn, _ wire.Greeting) {
	n.profiles.Serve(ctx, conn)
}

// dialProfiles opens a stream to the profiles of the leader at an address, which lasts for as long as it leads.
func (c *Client) dialProfiles(ctx, leadership context.Context, address string) (conn net.Conn, err error) {
	if address == inProcess {
		var theirs net.Conn
		conn, theirs = net.Pipe()
		go c.local.profiles.Serve(audit.With(leadership, audit.From(ctx)), theirs) // It runs until conn is closed.
	} else {
		conn, err = c.watcher.dial(ctx, address, forProfiles)
	}
	if err != nil {
		return nil, err
	}
	return during(leadership, conn), nil
}

// Profiles implements admin.Profiles.
func (c *Client) Profiles(ctx context.Context, q admin.ProfileRequest) (admin.ProfileAnswer, error) {
	var v profile.Verdict
	ctx, cancel := context.WithTimeout(ctx, requestPatience)
	defer cancel()
	err := c.withLeader(ctx, link.Home, requestPatience, func(ctx, leadership context.Context, address string) error {
		conn, err := c.dialProfiles(ctx, leadership, address)
		if err == nil {
			v, err = profile.Ask(ctx, conn, q)
		}
		return err
	})
	if err != nil {
		return admin.ProfileAnswer{}, unreachable{err}
	}
	return v.Result()
}

// unreachable is an admin.ErrUnavailable in words that also suit a request that changes nothing.
type unreachable struct{ cause error }

func (u unreachable) Error() string { return "the cluster cannot be reached: " + u.cause.Error() }
func (unreachable) Unwrap() error   { return admin.ErrUnavailable }

// Follow keeps a process registered under its profile and up to date, until ctx ends.
func (c *Client) Follow(ctx context.Context, f profile.Follower) {
	profile.Follow(ctx, func(ctx context.Context) (conn net.Conn, err error) {
		err = c.withLeader(ctx, link.Home, requestPatience, func(ctx, leadership context.Context, address string) (err error) {
			conn, err = c.dialProfiles(ctx, leadership, address)
			return err
		})
		return conn, err
	}, f, c.watcher.log)
}

// StoredMembership is what a node's directory says about its cluster before the node runs.
type StoredMembership struct {
	// Founded is false for a directory that has no cluster yet.
	Founded bool
	// Alone says that the node is its cluster's only member.
	Alone     bool
	Addresses []string // These are the members' addresses, the node's own among them.
}

// ReadMembership reads a node's directory, which need not exist or be locked. It leaves faults for Open to report.
func ReadMembership(dir string) (a StoredMembership) {
	d, err := readDirectory(dir)
	if err != nil {
		return a
	}
	r := d.identity.Roster
	for _, m := range r.Members {
		if m.Address != "" {
			a.Addresses = append(a.Addresses, m.Address)
		}
	}
	a.Founded = r.Cluster != "" && (len(r.Members) > 1 || d.replica(link.Home) != 0)
	a.Alone = a.Founded && len(r.Members) == 1
	return a
}

// AskOwnStore answers a request from the locked directory of a node that is alone, by running its replica of
// the home shard for a moment. Only Dir, Name, Fence and Log matter.
func AskOwnStore(ctx context.Context, config Config, q admin.ProfileRequest) (a admin.ProfileAnswer, err error) {
	d, err := readDirectory(config.Dir)
	if err != nil {
		return a, err
	}
	s, err := shard.Open(shard.Config{
		Replica: replica.Config{Dir: d.path(link.Home), ID: d.replica(link.Home), Log: config.Log, Fence: config.Fence},
		Node:    config.Name, Log: config.Log, ReconnectTimeout: time.Hour, // No edge can come back yet.
	})
	if err != nil {
		return a, err
	}
	ctx, stop := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		err := s.Run(ctx)
		stop()
		ended <- err
	}()
	for status := s.Status(); !status.Leading && backoff.Sleep(ctx, reportEvery, status.Changed); {
		status = s.Status()
	}
	v, err := (&profile.Server{Transact: s.Transact}).Do(ctx, q)
	stop()
	err = errors.Join(<-ended, err)
	if err != nil {
		return a, fmt.Errorf("cannot read this node's store: %w", err)
	}
	return v.Result()
}
