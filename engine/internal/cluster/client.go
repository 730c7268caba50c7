package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/internal/wire"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/link/tcplink"
	"github.com/sluicemq/sluice/internal/backoff"
)

const (
	// attachPatience is short because the edge tries again, and meanwhile wants the reason to tell its clients.
	attachPatience  = time.Second
	requestPatience = 10 * time.Second // This outlasts an election.
	// A leader that has just failed is tried again after this, unless there is news sooner.
	retryLeaderAfter = 50 * time.Millisecond
)

// Client reaches a cluster through any of its nodes, and learns the others from them.
type Client struct {
	watcher *watcher
	local   *Node // It is nil in a gateway.
}

// NewClient returns a client for a process that is no member. Run must follow.
func NewClient(seeds []string, secret *wire.Secret, log *slog.Logger) *Client {
	return &Client{watcher: newWatcher(secret, seeds, placement.Member{}, log)}
}

// Run follows the cluster until ctx ends.
func (c *Client) Run(ctx context.Context) error {
	c.watcher.run(ctx)
	return nil
}

// attempt is a try at the leader at an address. Both contexts end when another node leads, and ctx on return.
type attempt func(ctx, leadership context.Context, address string) error

// withLeader calls try until it succeeds, on whichever node leads a shard.
func (c *Client) withLeader(ctx context.Context, shard link.ShardID, patience time.Duration, try attempt) error {
	for deadline := time.Now().Add(patience); ; {
		news := c.watcher.changed.next()
		p := c.watcher.view()
		var err error
		if leader := p.leader(shard); leader == nil {
			err = p.whyLeaderless(shard)
		} else {
			leadership := p.leaderships[shard].lasting
			trying, cancel := context.WithCancel(ctx)
			stop := context.AfterFunc(leadership, cancel)
			err = try(trying, leadership, leader.address)
			stop()
			cancel()
			if err == nil {
				return nil
			}
			err = fmt.Errorf("leader %s: %w", leader.Name, plainly(err))
		}
		if !backoff.Sleep(ctx, retryLeaderAfter, news) || time.Now().After(deadline) {
			return err
		}
	}
}

// Attach implements link.Leader.
func (c *Client) Attach(ctx context.Context, hello link.Hello, sink link.Sink) (attachment link.Attachment, err error) {
	err = c.withLeader(ctx, hello.Shard, attachPatience, func(ctx, leadership context.Context, address string) (err error) {
		if address == inProcess {
			attachment, err = attachDuring(ctx, leadership, &c.local.slots, hello, sink)
			return err
		}
		conn, err := c.watcher.dial(ctx, address, forLink)
		if err == nil {
			attachment, err = tcplink.Attach(ctx, during(leadership, conn), hello, sink)
		}
		return err
	})
	return attachment, err
}

// ask has the leader carry out a request, which must be safe to repeat.
func (c *Client) ask(ctx context.Context, q request) error {
	a, err := c.exchange(ctx, q)
	if err != nil {
		return err
	}
	return c.watcher.adopt(a.Roster)
}

func (c *Client) exchange(ctx context.Context, q request) (a response, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestPatience)
	defer cancel()
	err = c.withLeader(ctx, q.Shard, requestPatience, func(ctx, _ context.Context, address string) (err error) {
		if address == inProcess {
			a = c.local.carryOut(ctx, q)
		} else {
			a, err = c.send(ctx, address, q)
		}
		if err == nil && a.Failure != "" {
			return errors.New(a.Failure)
		}
		return err
	})
	switch {
	case err != nil:
		return a, fmt.Errorf("%w: %w", admin.ErrUnavailable, err)
	case a.Refusal != "":
		return a, errors.New(a.Refusal)
	}
	return a, nil
}

func (c *Client) send(ctx context.Context, address string, q request) (a response, err error) {
	conn, err := c.watcher.dial(ctx, address, forRequests)
	if err != nil {
		return a, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	err = wire.Ask(conn, q, &a)
	return a, err
}
