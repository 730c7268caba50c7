package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/internal/bench/load"
)

const (
	// sweepQuiet is how long nothing must come for the queues to count as empty.
	sweepQuiet = 200 * time.Millisecond
	// sweepLinks is how many queues a connection sweeps. RabbitMQ allows 256 links.
	sweepLinks    = 200
	sweepPrefetch = 1000
)

// subscribe opens a connection for some consumers.
func (r *run) subscribe(ctx context.Context, index int, consumers []*consumer, selectors bool, options load.Options) (*load.Conn, error) {
	options.Name, options.Patience = fmt.Sprint(r.name, ".consumer", index), r.timing.Patience
	options.Size, options.Durable = r.Size, r.Kind == DurableTopic
	conn, err := load.Open(ctx, inTurn(r.broker.Consumers, index), options)
	if err != nil {
		return nil, err
	}
	r.touched.Store(true)
	subscriptions := make([]load.Subscription, len(consumers))
	for i, c := range consumers {
		subscriptions[i].Address = r.broker.address(r.broker.Consumers, r.source(c))
		if selectors {
			subscriptions[i].Selector = fmt.Sprintf("%s = '%s'", load.PartProperty, partName(c.index))
		}
	}
	return conn, conn.Subscribe(subscriptions...)
}

func (r *run) openConsumers() error {
	groups := spread(r.consumers, r.Connections)
	r.consuming = make([]*load.Conn, len(groups))
	return together(r.ctx, len(groups), func(i int) (err error) {
		r.consuming[i], err = r.subscribe(r.ctx, i, groups[i], r.Selectors,
			load.Options{Ack: r.Ack, Prefetch: r.Prefetch, Deliver: r.checker(groups[i]), Fail: r.fail})
		return err
	})
}

// checker returns the function that verifies the deliveries of one connection.
func (r *run) checker(consumers []*consumer) func([]load.Delivery) {
	var receipts []receipt
	return func(batch []load.Delivery) {
		now := r.now()
		receipts = receipts[:0]
		for _, d := range batch {
			s, intact := r.bodies.read(d.Body)
			if !intact || int(s.producer) >= len(r.producers) {
				r.fail(fmt.Errorf("altered: a body of %d bytes came that is none of those of %d that were sent", len(d.Body), r.Size))
				return
			}
			receipts = append(receipts, receipt{s, consumers[d.Subscription]})
		}
		if err := r.verifier.enter(receipts, now); err != nil {
			r.fail(err)
		}
	}
}

// sweep takes whatever is still in the run's queues and durable subscriptions, and deletes the subscriptions.
func (r *run) sweep(ctx context.Context, fault error) (int64, error) {
	groups := slices.Collect(slices.Chunk(r.queues(), sweepLinks))
	if r.Kind == DurableTopic {
		groups = spread(r.consumers, r.Connections) // The same connections have the same subscription names.
	}
	var found atomic.Int64
	conns := make([]*load.Conn, len(groups))
	err := together(ctx, len(groups), func(i int) (err error) {
		conns[i], err = r.subscribe(ctx, i, groups[i], r.Selectors && r.Kind == DurableTopic,
			load.Options{Prefetch: sweepPrefetch, Discard: true, Deliver: func(batch []load.Delivery) { found.Add(int64(len(batch))) }})
		return err
	})
	if err == nil && len(conns) > 0 {
		r.awaitEmpty(&found, fault)
	}
	if closing := closeAll(conns); err == nil {
		err = closing
	}
	return found.Load(), err
}

// awaitEmpty waits until a sweep finds no more. After an interruption, it is known how many it must find at least.
func (r *run) awaitEmpty(found *atomic.Int64, fault error) {
	sent, confirmed := r.sent()
	delivered, _ := r.verifier.progress()
	owed, most := int64(0), sent*int64(r.audiences())
	if errors.Is(fault, context.Canceled) {
		owed = confirmed*int64(r.audiences()) - delivered
	}
	if fault != nil {
		time.Sleep(r.Delay)
	}
	for before, movedAt := int64(0), r.now(); before <= most; {
		time.Sleep(sweepQuiet)
		if now := found.Load(); now > before {
			before, movedAt = now, r.now()
		} else if now >= owed || r.now()-movedAt > r.timing.Patience {
			return
		}
	}
}
