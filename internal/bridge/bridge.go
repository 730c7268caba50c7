// Package bridge moves messages from any broker that package client reaches to any other.
//
// Each queue, subscription or topic has a lane, which acknowledges at the source only what the target has confirmed,
// and gives each message a key that is the same when it is delivered again. A target that drops repeated keys, as
// Sluice does, thus gets each message once and in order, however the bridge or a broker fails. A catalog lists what a
// broker has in that product's own way, and says what it cannot see. The source counts as drained only when every
// item has been seen to be empty.
package bridge

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sluicemq/sluice/internal/backoff"
	"github.com/sluicemq/sluice/internal/client"
)

// Options say what to move.
type Options struct {
	From, To []client.Server
	// Choices pick what moves. Without any, all queues, durable subscriptions and jobs do.
	Choices []Choice
	// Drain ends the bridge once the source is empty.
	Drain bool
	// State is a folder for the keys of messages that their source cannot tell apart.
	State string
	Log   *slog.Logger
	// Progress, if it is set, is called every few seconds.
	Progress func(Progress)
}

// Progress is how far the bridge has come.
type Progress struct {
	Moved int64
	// Left is what the source is known to hold.
	Left Count
	// HeldUp counts the items that cannot move now.
	HeldUp int
}

// ErrNotDrained is the error of a drain that leaves something at the source, or cannot see that it does not.
var ErrNotDrained = errors.New("the source is not drained")

// bridge is one run. Its lanes only read it, and use what has a lock of its own.
type bridge struct {
	Options
	source, target               *broker
	sourceCatalog, targetCatalog *catalog
	sourceProduct, targetProduct client.Product
	budget                       *semaphore.Weighted
	run                          string // It is this run's token.
	topicClientID                string
	// queueClientID is the same for each run of a command. The source thus lets no run read its queues while an earlier one
	// still holds messages, which later ones would overtake.
	queueClientID string

	schedulers map[*broker]*scheduler // These count jobs.
	statuses   map[Item]*status
	lanes      map[Item]*lane
	running    sync.WaitGroup
	warned     map[string]bool
}

func open(ctx context.Context, options Options, waits bool) (*bridge, error) {
	b := &bridge{
		Options: options, budget: semaphore.NewWeighted(MemoryBudget), run: token(rand.Text()),
		source:     &broker{role: "source", servers: options.From, log: options.Log, clients: map[string]*end{}},
		target:     &broker{role: "target", servers: options.To, log: options.Log, clients: map[string]*end{}},
		schedulers: map[*broker]*scheduler{}, statuses: map[Item]*status{}, lanes: map[Item]*lane{}, warned: map[string]bool{},
	}
	b.sourceCatalog, b.targetCatalog = newCatalog(b.source), newCatalog(b.target)
	b.topicClientID = ownClientID + token(b.target.name())
	b.queueClientID = b.topicClientID + "-" + token(fmt.Sprint(b.Choices))
	err := b.check()
	if err == nil {
		b.sourceProduct, err = b.sourceCatalog.reach(ctx, waits)
	}
	if err == nil {
		b.targetProduct, err = b.targetCatalog.reach(ctx, waits)
	}
	return b, err
}

// check refuses choices that would lose their way or arrive twice.
func (b *bridge) check() error {
	renamed := len(b.Choices) > 0
	for _, c := range b.Choices {
		renamed = renamed && c.Into != "" && !c.Address.Matches(c.Into)
		for _, other := range b.Choices {
			if c.isTopic() && other.Subscription != "" && other.Into == "" && c.Into == "" && c.Address.Matches(other.Address) {
				return fmt.Errorf("%s would get each message twice, once with the traffic of %s: move the subscription first", other.Item, c.Item)
			}
		}
	}
	if b.source.name() == b.target.name() && !renamed {
		return errors.New("the source and the target are the same broker")
	}
	return nil
}

func (b *bridge) close() {
	b.source.close()
	b.target.close()
}

// Plan reports what would move. It moves nothing.
func Plan(ctx context.Context, options Options) (r Report, err error) {
	b, err := open(ctx, options, false)
	defer b.close()
	if err != nil {
		return r, err
	}
	s, err := b.takeInventory(ctx, time.Now())
	if err == nil {
		r, err = b.countSource(ctx, s, countLimit)
	}
	b.countTarget(ctx, &r)
	for i, line := range r.Lines {
		if line.Subscription != "" && line.into == "" && line.Note == "" && b.targetProduct != client.Sluice && b.targetProduct != client.Artemis {
			r.Lines[i].Note = errNoWayIn(b.targetProduct).Error()
		}
	}
	return r, err
}

// Run moves messages until ctx ends, or until a drain is over. Only a drain has a report.
func Run(ctx context.Context, options Options) (r Report, err error) {
	b, err := open(ctx, options, !options.Drain)
	defer b.close()
	if err != nil {
		if ctx.Err() != nil && !b.Drain {
			return r, nil
		}
		return r, err
	}
	b.sourceCatalog.ownConsumers = 1
	moving, stop := context.WithCancel(ctx)
	defer b.running.Wait()
	defer stop()
	d := drain{bridge: b}
	for ; ; backoff.Sleep(ctx, b.interval(), nil) {
		// Each listing of ActiveMQ's subscriptions takes a new connection, so they are looked for less often.
		s, err := b.takeInventory(ctx, time.Now().Add(-5*b.interval()))
		switch {
		case ctx.Err() != nil && b.Drain:
			return r, fmt.Errorf("%w: the bridge was stopped after %d messages", ErrNotDrained, b.progress(s).Moved)
		case ctx.Err() != nil:
			return r, nil
		case err != nil:
			b.warn("cannot list what the source has", err)
			continue
		case len(s.stocks) == 1 && len(b.Choices) == 0 && b.sourceProduct == client.RabbitMQ:
			return r, errors.New(s.blindSpots[0])
		}
		b.start(moving, s)
		if b.Progress != nil {
			b.Progress(b.progress(s))
		}
		if !b.Drain {
			continue
		}
		if r, over, err := d.judge(ctx, s); over {
			stop()
			b.running.Wait()
			if err != nil {
				return r, err
			}
			return r, d.forgetTopics(ctx)
		}
	}
}

// interval is the time between two looks at the source.
func (b *bridge) interval() time.Duration {
	if b.Drain {
		return 250 * time.Millisecond
	}
	return 2 * time.Second
}

// warn logs each thing once, and leaves an outage to the broker that has it.
func (b *bridge) warn(what string, cause error) {
	if !isOutage(cause) && !b.warned[cause.Error()] {
		b.warned[cause.Error()] = true
		b.Log.Warn(what, "error", cause)
	}
}

// start gives a lane to each item that has none.
func (b *bridge) start(ctx context.Context, s inventory) {
	for _, spot := range s.blindSpots {
		b.warn("something may stay behind", errors.New(spot))
	}
	for _, stock := range s.stocks {
		if stock.obstacle != "" {
			b.warn("not moving", fmt.Errorf("%s: %s", stock.Item, stock.obstacle))
		}
		if old := b.statuses[stock.Item]; stock.obstacle != "" || old != nil && !old.read().ended {
			continue
		}
		status := &status{log: b.Log.With("name", stock.String())}
		b.statuses[stock.Item] = status
		status.log.Info("moving")
		if stock.Item == jobs {
			l := b.newJobLane(status)
			b.running.Go(func() { l.run(ctx) })
		} else {
			l := b.newLane(stock, status)
			b.lanes[stock.Item] = l
			b.running.Go(func() { l.run(ctx) })
		}
	}
}

func (b *bridge) progress(s inventory) (p Progress) {
	p.Left.Exact = len(s.blindSpots) == 0
	for _, stock := range s.stocks {
		if stock.Item != jobs {
			p.Left = Count{p.Left.Least + stock.Count.Least, p.Left.Exact && stock.Count.Exact}
		}
	}
	for _, status := range b.statuses {
		now := status.read()
		p.Moved += now.moved
		if now.trouble != nil {
			p.HeldUp++
		}
	}
	return p
}
