// Package demo plays a small web shop against a running broker, as ordinary STOMP and AMQP clients. Some of its
// services are ill on purpose, so that the charts and alerts have something to show.
//
// It sends only to destinations whose names begin with "demo.", and consumes only from them.
package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"sync"
	"time"
)

const (
	dialLimit    = 5 * time.Second
	goodbyeLimit = 2 * time.Second
	retryPause   = 2 * time.Second
	tick         = 100 * time.Millisecond
)

// Broker is where the shop connects. The URLs may hold a user and a password.
type Broker struct{ STOMP, AMQP *url.URL }

// letter is a message with a JSON body.
type letter struct {
	body     string
	lifetime time.Duration // zero for a persistent one that never expires
}

// worker handles a message, and reports whether that went well.
type worker func(ctx context.Context, body []byte) bool

// client is a connection in either protocol.
type client interface {
	send(ctx context.Context, destination string, l letter) error
	// consume acknowledges the messages that went well, and hands the others back as failed.
	consume(ctx context.Context, destination string, prefetch int, work worker) error
	// leave says goodbye and closes the connection.
	leave()
}

type dialer func(b Broker, ctx context.Context, name string) (client, error)

// service is one client of the shop.
type service struct {
	name string
	dial dialer
	play func(context.Context, client) error
	rest time.Duration // before it connects again, if not retryPause
}

// Check connects once in each protocol.
func (b Broker) Check(ctx context.Context) error {
	for _, try := range []struct {
		dial dialer
		url  *url.URL
	}{{Broker.stomp, b.STOMP}, {Broker.amqp, b.AMQP}} {
		c, err := try.dial(b, ctx, "demo-check")
		if err != nil {
			return fmt.Errorf("cannot use %s: %w", try.url.Redacted(), err)
		}
		c.leave()
	}
	return nil
}

// Run plays the shop until ctx ends, and returns when all its clients have left. They outlive a restart of the broker.
func (b Broker) Run(ctx context.Context, log *slog.Logger) {
	var running sync.WaitGroup
	for _, s := range shop() {
		running.Go(func() { b.keepUp(ctx, s, log) })
	}
	running.Wait()
}

func (b Broker) keepUp(ctx context.Context, s service, log *slog.Logger) {
	for failing := false; ctx.Err() == nil; pause(ctx, max(s.rest, retryPause)) {
		c, err := s.dial(b, ctx, "demo-"+s.name)
		if err == nil {
			failing, err = false, s.play(ctx, c)
			c.leave()
		}
		if err != nil && ctx.Err() == nil && !failing {
			failing = true
			log.Warn("lost the broker, and will connect again", "client", "demo-"+s.name, "cause", err)
		}
	}
}

// produce sends at a rate, in messages a second, that may vary with the time since it began.
func produce(destination string, rate func(time.Duration) float64, write func(n int) letter) func(context.Context, client) error {
	sent := 0
	return func(ctx context.Context, c client) error {
		began, due := time.Now(), 1.0
		for last := began; ctx.Err() == nil; pause(ctx, tick) {
			now := time.Now()
			due += rate(now.Sub(began)) * min(now.Sub(last).Seconds(), 1) * (0.5 + rand.Float64())
			for last = now; due >= 1; due-- {
				sent++
				if err := c.send(ctx, destination, write(sent)); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// work takes about so long over each message, and fails those that are not JSON.
func work(destination string, each time.Duration) func(context.Context, client) error {
	return func(ctx context.Context, c client) error {
		return c.consume(ctx, destination, 10, func(ctx context.Context, body []byte) bool {
			pause(ctx, each/2+rand.N(each))
			return json.Valid(body)
		})
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
