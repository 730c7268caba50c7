// Package demo plays a small web shop against a running broker, as ordinary STOMP and AMQP clients. Some of its
// services are ill on purpose, so that the charts and alerts have something to show.
//
// It sends only to destinations whose names begin with "demo.", and consumes only from them.
package demo

import (
	"context"
	"encoding/json"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/backoff"
	"github.com/sluicemq/sluice/internal/client"
)

const (
	closeGrace = 2 * time.Second
	retryPause = 2 * time.Second
	tick       = 100 * time.Millisecond
	// retries is when a worker gives up on a message. The broker itself would go on trying for ten minutes.
	retries = 3
)

// Broker holds the servers that the shop connects to.
type Broker struct{ STOMP, AMQP []client.Server }

// role is what a service does with its connection.
type role func(context.Context, *client.Conn) error

// service is one client of the shop.
type service struct {
	name    string
	servers []client.Server
	play    role
	rest    time.Duration // It waits so long before it connects again, and never less than retryPause.
}

func dial(ctx context.Context, servers []client.Server, name string) (*client.Conn, error) {
	return client.DialAny(ctx, servers, client.Options{ClientID: "demo-" + name, Grace: closeGrace})
}

// Check connects once in each protocol.
func (b Broker) Check(ctx context.Context) error {
	for _, servers := range [][]client.Server{b.STOMP, b.AMQP} {
		conn, err := dial(ctx, servers, "check")
		if err != nil {
			return err
		}
		_ = conn.Close() // Nothing was sent.
	}
	return nil
}

// Run plays the shop until ctx ends, and returns when all its clients have left. They outlive a restart of the broker.
func (b Broker) Run(ctx context.Context, log *slog.Logger) {
	var running sync.WaitGroup
	for _, s := range b.shop() {
		running.Go(func() { s.run(ctx, log) })
	}
	running.Wait()
}

func (s service) run(ctx context.Context, log *slog.Logger) {
	for failing := false; ctx.Err() == nil; backoff.Sleep(ctx, max(s.rest, retryPause), nil) {
		conn, err := dial(ctx, s.servers, s.name)
		if err == nil {
			failing = false
			err = s.play(ctx, conn)
			_ = conn.Close() // The shop's messages do not matter.
		}
		if err != nil && ctx.Err() == nil && !failing {
			failing = true
			log.Warn("lost the broker, and will connect again", "client", "demo-"+s.name, "cause", err)
		}
	}
}

// produce sends at a rate, in messages a second, that may vary with the time since it began.
func produce(destination string, rate func(time.Duration) float64, write func(n int) client.Message) role {
	sent := 0
	return func(ctx context.Context, conn *client.Conn) error {
		began, due := time.Now(), 1.0
		for last := began; ctx.Err() == nil; backoff.Sleep(ctx, tick, nil) {
			now := time.Now()
			due += rate(now.Sub(began)) * min(now.Sub(last).Seconds(), 1) * (0.5 + rand.Float64())
			last = now
			for ; due >= 1; due-- {
				sent++
				m := write(sent)
				m.To, m.Persistent = destination, m.TTL == 0
				if err := conn.Post(&m); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// work takes about so long over each message, and fails those that are not JSON.
func work(destination string, each time.Duration) role {
	return func(ctx context.Context, conn *client.Conn) error {
		err := conn.Subscribe(client.Subscription{ID: "1", From: destination, Prefetch: 10})
		for err == nil {
			var next []*client.Message
			next, err = conn.Receive(ctx, 1)
			if len(next) == 0 {
				break
			}
			backoff.Sleep(ctx, each/2+rand.N(each), nil)
			switch m := next[0]; {
			case json.Valid(m.Body):
				err = conn.Ack(m)
			case m.Failures >= retries:
				err = conn.Reject(m, "the worker cannot make sense of this message")
			default:
				err = conn.Retry(m)
			}
		}
		return err
	}
}
