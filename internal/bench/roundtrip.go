package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/bench/load"
	"github.com/sluicemq/sluice/internal/client"
)

// seriesLen is how many round trips share their connections. It bounds the temporary queues that those are left with.
const seriesLen = 20

// series prepares for some round trips, passes one to repeat, and clears up. Only the round trips are timed.
type series func(r *run, count int, repeat func(trip func() error) error) error

// roundTrips times one thing after another, and then checks whatever they have sent.
func (r *run) roundTrips(result *Result) error {
	for _, p := range r.producers {
		p.quota = 0
	}
	bystanders := r.producers[1:r.Producers]
	for _, p := range bystanders {
		p.quota = math.MaxInt64
	}
	if err := r.openProducers(bystanders); err != nil {
		return err
	}
	r.startSending(0)
	if err := r.timeSeries(result); err != nil {
		return err
	}
	r.stopSending()
	if err := r.openConsumers(); err != nil {
		return err
	}
	return r.await(r.allDelivered)
}

func (r *run) timeSeries(result *Result) error {
	overdue := time.AfterFunc(r.timing.Patience, func() {
		r.fail(fmt.Errorf("stalled: a round trip has taken %s (--timeout)", r.timing.Patience))
	})
	defer overdue.Stop()
	var times histogram
	var total time.Duration
	from, left := r.snapshot(), cmp.Or(r.Count, math.MaxInt)
	timedFrom := from.at + r.timing.WarmUp
	for left > 0 && (r.Count > 0 || times.count == 0 || r.now() < timedFrom+r.timing.Duration) {
		count := min(left, seriesLen)
		left -= count
		err := r.series(r, count, func(trip func() error) error {
			for range count {
				overdue.Reset(r.timing.Patience)
				began := r.now()
				if err := cmp.Or(trip(), context.Cause(r.ctx)); err != nil {
					return err
				} else if took := r.now() - began; r.Count > 0 || began >= timedFrom {
					times.add(took)
					total += took
				}
				result.Deliveries++
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	result.Rate = float64(times.count) / total.Seconds()
	result.setLatency(&times)
	r.reportCost(result, from, r.snapshot())
	return nil
}

// visit has the first producer connect, send some messages, wait for their confirms and disconnect.
func (r *run) visit(messages int) error {
	r.producers[0].quota += int64(messages)
	loop := r.newSendLoop(len(r.sendLoops), r.producers[:1])
	err := loop.connect()
	if err == nil {
		err = loop.work()
	}
	return cmp.Or(err, closeAll([]*load.Conn{loop.conn}))
}

func connectAndSend(r *run, _ int, repeat func(func() error) error) error {
	return repeat(func() error { return r.visit(1) })
}

// converse runs talk on a new connection of the ordinary client, which has what a load has no use for.
func (r *run) converse(side []client.Server, talk func(c *client.Conn, queue string) error) error {
	c, err := client.DialAny(r.ctx, side[:1], client.Options{Grace: r.timing.Patience})
	if err != nil {
		return err
	}
	r.touched.Store(true)
	defer c.Drop()
	defer context.AfterFunc(r.ctx, c.Drop)()
	if err := talk(c, r.broker.address(side, r.target(0))); err != nil {
		return err
	}
	return c.Close()
}

// subscribed does something while it has a subscription. It waits for the broker at both ends of that.
func (r *run) subscribed(c *client.Conn, from string, meanwhile func() error) error {
	s := &client.Subscription{ID: fmt.Sprint(int64(r.now())), From: from, Prefetch: r.Prefetch}
	if err := c.Attach(r.ctx, s); err != nil {
		return err
	} else if err := meanwhile(); err != nil {
		return err
	}
	return c.Detach(r.ctx, s, false)
}

func subscribeAndLeave(r *run, _ int, repeat func(func() error) error) error {
	return r.converse(r.broker.Consumers, func(c *client.Conn, queue string) error {
		return repeat(func() error { return r.subscribed(c, queue, func() error { return nil }) })
	})
}

func requestAndReply(r *run, _ int, repeat func(func() error) error) error {
	return r.converse(r.broker.Consumers, func(responder *client.Conn, requests string) error {
		return r.subscribed(responder, requests, func() error {
			return r.converse(r.broker.Producers, func(requester *client.Conn, queue string) error {
				return repeat(func() error {
					replies := fmt.Sprint("/temp-queue/", int64(r.now()))
					return r.subscribed(requester, replies, func() error { return r.exchange(requester, responder, queue, replies) })
				})
			})
		})
	})
}

// exchange sends a request, and its body back as the reply.
func (r *run) exchange(requester, responder *client.Conn, queue, replies string) error {
	var head [stampLen]byte
	filler := r.bodies.write(&head, stamp{due: r.now()})
	body := slices.Concat(head[:], filler)
	request, err := r.pass(requester, responder, &client.Message{To: queue, Body: body, Headers: map[string]any{"reply-to": replies}})
	if err == nil {
		_, err = r.pass(responder, requester, &client.Message{To: request.Get("reply-to"), Body: body})
	}
	return err
}

// pass sends a message without a confirm, and returns it as it was received and acknowledged.
func (r *run) pass(from, to *client.Conn, m *client.Message) (*client.Message, error) {
	m.Persistent = r.Persistent
	if err := from.Post(m); err != nil {
		return nil, err
	}
	got, err := to.Receive(from.Life(), 1)
	if len(got) == 0 {
		return nil, cmp.Or(err, context.Cause(from.Life()))
	} else if !bytes.Equal(got[0].Body, m.Body) {
		return nil, errors.New("altered: a request or a reply has another body than the one that was sent")
	}
	return got[0], to.Ack(got...)
}

// receiveAndSend fills the second queue, and moves one message after another from there to the first.
func receiveAndSend(r *run, count int, repeat func(func() error) error) error {
	from, to := r.broker.address(r.broker.Producers, r.target(1)), r.broker.address(r.broker.Producers, r.target(0))
	r.producers[0].address = from
	if err := r.visit(count); err != nil {
		return err
	}
	relay, err := load.OpenRelay(r.ctx, r.broker.Producers[0], from, to,
		load.Options{Name: r.name + ".relay", Patience: r.timing.Patience, Size: r.Size, Persistent: r.Persistent, Prefetch: r.Prefetch})
	if err != nil {
		return err
	}
	return cmp.Or(repeat(relay.Move), relay.Close())
}
