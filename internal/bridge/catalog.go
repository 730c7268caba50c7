package bridge

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/client"
)

// lister is one product's way to tell what a broker has. It returns a blindSpotError where there is none.
type lister interface {
	queues(ctx context.Context) ([]Stock, error)
	subscriptions(ctx context.Context) ([]Stock, error)
	// count is for a queue that queues has not counted. It may stop at limit.
	count(ctx context.Context, queue message.Address, limit int) (Count, error)
}

// blindSpotError says why something cannot be seen, and what to do about it.
type blindSpotError struct{ error }

func blind(format string, args ...any) error { return blindSpotError{fmt.Errorf(format, args...)} }

// asBlindSpot takes a broker's refusal to answer for a blind spot, since asking again would not help.
func asBlindSpot(err error) error {
	if client.IsRefusal(err) {
		return blindSpotError{err}
	}
	return err
}

func isBlindSpot(err error) bool {
	_, is := errors.AsType[blindSpotError](err)
	return is
}

// catalog lists a broker's items for any goroutine, and lets those that ask at about the same time share an answer.
type catalog struct {
	mu      sync.Mutex
	replies replies
	lister  lister
	// ownConsumers is how many consumers the bridge has on each queue that it counts.
	ownConsumers int64

	latestQueues, latestSubscriptions listing
}

type listing struct {
	begun time.Time
	all   []Stock
	index map[Item]int
	err   error
}

func (l listing) find(item Item) (s Stock, found bool) {
	at, found := l.index[item.canonical()]
	if found {
		s = l.all[at]
	}
	return s, found
}

func newCatalog(b *broker) *catalog { return &catalog{replies: replies{end: b.newEnd()}} }

// reach makes the first connection. If waits is set, it does so through an outage.
func (c *catalog) reach(ctx context.Context, waits bool) (client.Product, error) {
	for pause := newPause(); ; {
		conn, err := c.replies.end.get(ctx)
		switch {
		case err == nil:
			return conn.Product(), nil
		case !isOutage(err):
			return "", fmt.Errorf("the %s refuses the bridge: %w", c.replies.end.broker.role, err)
		case !waits || !pause.Wait(ctx):
			return "", err
		}
	}
}

func (c *catalog) open(ctx context.Context) error {
	conn, err := c.replies.end.get(ctx)
	if err != nil || c.lister != nil {
		return err
	}
	switch conn.Product() {
	case client.Sluice:
		c.lister = sluice{&c.replies}
	case client.ActiveMQ:
		c.lister = &activeMQ{replies: &c.replies}
	case client.Artemis:
		c.lister = artemis{&c.replies}
	default:
		c.lister = rabbitMQ{c.replies.end, c.ownConsumers}
	}
	return nil
}

// queues and subscriptions return a listing that was begun no earlier than since.
func (c *catalog) queues(ctx context.Context, since time.Time) listing {
	return c.list(ctx, &c.latestQueues, since, lister.queues)
}

func (c *catalog) subscriptions(ctx context.Context, since time.Time) listing {
	return c.list(ctx, &c.latestSubscriptions, since, lister.subscriptions)
}

func (c *catalog) list(ctx context.Context, latest *listing, since time.Time, list func(lister, context.Context) ([]Stock, error)) listing {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !latest.begun.Before(since) && (latest.err == nil || isBlindSpot(latest.err)) {
		return *latest
	}
	l := listing{begun: time.Now(), index: map[Item]int{}}
	l.err = c.open(ctx)
	if l.err == nil {
		l.all, l.err = list(c.lister, ctx)
	}
	l.err = asBlindSpot(l.err)
	for i, s := range l.all {
		l.index[s.canonical()] = i
	}
	*latest = l
	return l
}

func (c *catalog) count(ctx context.Context, queue message.Address, limit int) (Count, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.open(ctx); err != nil {
		return Count{}, err
	}
	count, err := c.lister.count(ctx, queue, limit)
	return count, asBlindSpot(err)
}
