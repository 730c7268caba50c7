// Package chconn connects to ClickHouse through its driver, and mends the driver's way of dialling.
//
// The driver has one deadline for all addresses, so a first address that is silent keeps it from the others. It also
// sends that deadline to the server as a setting, which a read-only user may not change.
package chconn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// failoverAfter is how long one of several addresses has to answer, unless the options say otherwise.
const failoverAfter = 5 * time.Second

// Conn is a pool of connections. It keeps to the address that last answered.
type Conn struct {
	clickhouse.Conn
	addresses atomic.Pointer[[]string]
}

// Open returns a pool that connects when it is first used. Each address gets the whole of the options' DialTimeout.
func Open(options clickhouse.Options) (c *Conn, err error) {
	c = new(Conn)
	c.addresses.Store(new(options.Addr))
	if options.DialTimeout == 0 && len(options.Addr) > 1 {
		options.DialTimeout = failoverAfter
	}
	options.DialStrategy = c.dial
	c.Conn, err = clickhouse.Open(&options)
	return c, err
}

// Addresses lists the server's addresses, beginning with the one that last answered.
func (c *Conn) Addresses() []string { return *c.addresses.Load() }

func (c *Conn) dial(ctx context.Context, id int, options *clickhouse.Options, dial clickhouse.Dial) (clickhouse.DialResult, error) {
	ordered := *options
	ordered.Addr = c.Addresses()
	return clickhouse.DefaultDialStrategy(ctx, id, &ordered, func(ctx context.Context, address string, _ *clickhouse.Options) (clickhouse.DialResult, error) {
		attempt, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
		defer cancel(nil)
		defer time.AfterFunc(options.DialTimeout, func() {
			cancel(fmt.Errorf("%s has not answered for %v", address, options.DialTimeout))
		}).Stop()
		defer context.AfterFunc(ctx, func() {
			if cause := context.Cause(ctx); !errors.Is(cause, clickhouse.ErrAcquireConnTimeout) { // The caller has given up.
				cancel(cause)
			}
		})()
		result, err := dial(attempt, address, options)
		if err == nil {
			i := slices.Index(ordered.Addr, address)
			c.addresses.Store(new(slices.Concat(ordered.Addr[i:], ordered.Addr[:i])))
		}
		return result, err
	})
}
