// Package bench is the load behind `sluice bench`. It puts one shape of traffic through any STOMP, AMQP 1.0 or
// OpenWire broker and measures it.
//
// A run that returns no error has received every message once, intact, and in order wherever order is promised, and
// has had every confirm that it asked for. It uses destinations of its own, and empties them however it ends.
package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/internal/backoff"
	"github.com/sluicemq/sluice/internal/bench/load"
)

const (
	// atOnce is how many connections are opened or closed at a time.
	atOnce = 32
	// longestPause is how often a run looks at its progress and at the broker's memory.
	longestPause = 100 * time.Millisecond
)

// Timing is how long a run takes.
type Timing struct {
	WarmUp, Duration time.Duration
	// Patience is how long the broker may make no progress.
	Patience time.Duration
}

type run struct {
	Scenario
	broker Broker
	timing Timing
	name   string

	ctx  context.Context
	fail context.CancelCauseFunc

	began     time.Time
	bodies    *bodies
	marks     []load.Marks
	verifier  *verifier
	producers []*producer
	consumers []*consumer

	sendLoops   []*sendLoop
	consuming   []*load.Conn
	sending     sync.WaitGroup
	sendingFrom time.Duration
	unfinished  atomic.Int64 // It counts the send loops that are still running.
	sentAt      atomic.Int64 // It is when the last send loop finished.
	stopping    atomic.Bool
	touched     atomic.Bool // The broker may hold something that the run has made.
	peakRSS     int64
}

// Run runs a scenario that the broker's Check has passed.
func Run(ctx context.Context, broker Broker, s Scenario, timing Timing) (Result, error) {
	r := newRun(ctx, broker, s, timing)
	result := Result{Scenario: s.Name, Changes: strings.Join(s.Changes, " "), Protocol: broker.Protocols()}
	err := r.declare()
	if err == nil {
		err = [...]func(*Result) error{streaming: r.stream, backlogging: r.backlog, idling: r.idle, repeating: r.roundTrips}[s.plan](&result)
	}
	if err != nil {
		r.fail(err)
	} else if broker.RabbitMQ != nil && s.Ack {
		time.Sleep(settlingTime)
	}
	return result, r.end()
}

func newRun(ctx context.Context, broker Broker, s Scenario, timing Timing) *run {
	r := &run{Scenario: s, broker: broker, timing: timing, name: "sluice-bench-" + strings.ToLower(rand.Text()[:8]),
		began: time.Now(), bodies: newBodies(s.Size), marks: s.marks()}
	r.ctx, r.fail = context.WithCancelCause(ctx)
	r.verifier = newVerifier(&r.Shape)
	for d := range s.Destinations {
		address := broker.address(broker.Producers, r.target(d))
		for range s.Producers {
			id := len(r.producers)
			r.producers = append(r.producers, &producer{id: uint32(id), address: address, quota: share(s.Count, s.Destinations*s.Producers, id)})
		}
		for i := range s.Consumers {
			r.consumers = append(r.consumers, &consumer{destination: d, index: i, audience: i % s.audiences()})
		}
	}
	return r
}

func (r *run) now() time.Duration { return time.Since(r.began) }

func (r *run) confirms() bool { return r.Window > 0 || r.Transaction > 0 }

func (r *run) newSendLoop(index int, producers []*producer) *sendLoop {
	wake := load.NewSignal()
	return &sendLoop{run: r, index: index, producers: producers, wake: wake, raise: wake.Raise}
}

func (r *run) openProducers(all []*producer) error {
	for i, producers := range spread(all, r.Connections) {
		r.sendLoops = append(r.sendLoops, r.newSendLoop(i, producers))
	}
	return together(r.ctx, len(r.sendLoops), func(i int) error { return r.sendLoops[i].connect() })
}

// startSending starts the send loops. Only the messages that are due after the warm-up are timed.
func (r *run) startSending(warmUp time.Duration) {
	r.sendingFrom = r.now()
	r.verifier.mu.Lock()
	r.verifier.timedFrom = r.sendingFrom + warmUp
	r.verifier.mu.Unlock()
	r.unfinished.Store(int64(len(r.sendLoops)))
	for _, p := range r.sendLoops {
		r.sending.Go(func() {
			if err := p.work(); err != nil {
				r.fail(err)
			}
			r.sentAt.Store(int64(r.now()))
			r.unfinished.Add(-1)
		})
	}
}

func (r *run) stopSending() {
	r.stopping.Store(true)
	for _, p := range r.sendLoops {
		p.wake.Raise()
	}
}

func (r *run) sent() (sent, confirmed int64) {
	for _, p := range r.producers {
		confirmed += p.confirmed.Load()
		sent += p.sent.Load()
	}
	return sent, confirmed
}

func (r *run) allSent() bool { return r.unfinished.Load() == 0 }

func (r *run) allDelivered() bool {
	if !r.allSent() {
		return false
	}
	sent, _ := r.sent()
	delivered, _ := r.verifier.progress()
	return delivered >= sent*int64(r.audiences())
}

// await waits for a condition, and fails if the traffic stands still for too long.
func (r *run) await(done func() bool) error {
	patience := r.timing.Patience + r.Delay
	if r.Rate > 0 {
		patience += time.Second / time.Duration(r.Rate)
	}
	pace := backoff.Backoff{First: time.Millisecond, Max: longestPause}
	for before, movedAt := int64(-1), r.now(); !done() && r.ctx.Err() == nil; {
		sent, confirmed := r.sent()
		delivered, _ := r.verifier.progress()
		if progress := sent + confirmed + delivered; progress != before {
			before, movedAt = progress, r.now()
		} else if r.now()-movedAt > patience {
			return r.explainStall(sent, confirmed, delivered)
		}
		r.snapshot()
		pace.Wait(r.ctx)
	}
	return context.Cause(r.ctx)
}

func (r *run) awaitTime(t time.Duration) error {
	if err := r.await(func() bool { return r.now() >= t-longestPause }); err != nil {
		return err
	}
	time.Sleep(t - r.now())
	return nil
}

func (r *run) explainStall(sent, confirmed, delivered int64) error {
	waited := fmt.Sprintf("nothing has moved for %s (--timeout)", r.timing.Patience)
	if confirmed < sent {
		return fmt.Errorf("unconfirmed: the broker has not confirmed %d of %d messages, and %s", sent-confirmed, sent, waited)
	}
	for _, p := range r.producers {
		if first := r.verifier.firstMissing(p.id, p.sent.Load()); first > 0 && r.consuming != nil {
			expected := sent * int64(r.audiences())
			return fmt.Errorf("lost: %d of %d deliveries never came, such as message %d of producer %d, and %s", expected-delivered, expected, first, p.id+1, waited)
		}
	}
	return fmt.Errorf("stalled: the broker takes no more after %d messages, and %s", sent, waited)
}

// end closes the connections and empties the destinations. It returns the first thing that went wrong in the run.
func (r *run) end() error {
	r.stopSending()
	r.sending.Wait()
	conns := r.consuming
	for _, p := range r.sendLoops {
		conns = append(conns, p.conn)
	}
	closing := closeAll(conns)
	fault := cmp.Or(context.Cause(r.ctx), closing)
	r.fail(nil)
	if !r.touched.Load() {
		return fault
	}
	ctx := context.WithoutCancel(r.ctx)
	var found int64
	var unswept error
	if fault == nil || r.broker.RabbitMQ == nil { // RabbitMQ's queues are deleted anyway.
		found, unswept = r.sweep(ctx, fault)
		if found > 0 && fault == nil {
			fault = fmt.Errorf("repeated: %d messages that had been consumed came again, to a new consumer", found)
		}
	}
	if err := cmp.Or(unswept, r.remove(ctx)); err != nil {
		return errors.Join(fault, fmt.Errorf("the destinations named %s-* may be left with messages: %w", r.name, err))
	}
	return fault
}

// spread shares things out among connections. Zero connections means one for each thing.
func spread[T any](all []T, connections int) [][]T {
	shares := make([][]T, min(cmp.Or(connections, len(all)), len(all)))
	for i, each := range all {
		shares[i%len(shares)] = append(shares[i%len(shares)], each)
	}
	return shares
}

// together calls do for each number below n, several at a time, until one fails.
func together(ctx context.Context, n int, do func(int) error) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < n && failed.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}

// closeAll skips the connections that were never opened. Once one has failed, the rest get no time to close in order.
func closeAll(conns []*load.Conn) error {
	err := together(context.Background(), len(conns), func(i int) error {
		if conns[i] == nil {
			return nil
		}
		return conns[i].Close()
	})
	for _, conn := range conns {
		if conn != nil {
			conn.Drop()
		}
	}
	return err
}
