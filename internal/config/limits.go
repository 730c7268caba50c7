package config

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/engine/selector"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/internal/units"
)

// Limits is the settings that bound what clients may do, besides those of message sizes.
type Limits struct {
	MaxConnections, MaxLinks, MaxDestinations      int
	MaxHeaders, MaxAMQPNesting, MaxSelectorDepth   int
	MaxHeaderSize, MaxTransactionSize, MinFreeDisk int64
	LoginTimeout                                   time.Duration
	maxMemory                                      int64 // It is zero unless the user sets it.
}

const (
	usualMemory = 512 << 20
	leastMemory = 64 << 20
)

// MaxMemory is the bytes that the process is to stay within. The default leaves half of a small container to the
// page cache.
func (l Limits) MaxMemory() int64 {
	if l.maxMemory != 0 {
		return l.maxMemory
	}
	container, err := memlimit.FromCgroup()
	if err != nil { // There is no cgroup, or it has no limit.
		return usualMemory
	}
	return int64(min(max(container/2, leastMemory), usualMemory))
}

var limitSettings = []setting{
	one("max-memory", servers, "", "hold clients back so that this process, with its embedded ClickHouse, stays within `SIZE` (default: 512MiB, or half of a smaller cgroup's limit)",
		atLeast(leastMemory, units.Size), func(c *Config) *int64 { return &c.maxMemory }),
	one("max-headers", edges, strconv.Itoa(frame.MaxHeaders), "refuse a STOMP frame with more than `N` headers",
		between(16, 60_000), func(c *Config) *int { return &c.MaxHeaders }),
	one("max-header-size", edges, "1MiB", "refuse a message whose headers, or properties, are larger than `SIZE` in all",
		atMost(frame.MaxHeadLen, atLeast(1024, units.Size)), func(c *Config) *int64 { return &c.MaxHeaderSize }),
	one("max-amqp-nesting", edges, strconv.Itoa(amqptype.MaxDepth), "refuse an AMQP message with values nested more than `N` deep",
		between(4, amqptype.MaxDepth), func(c *Config) *int { return &c.MaxAMQPNesting }),
	one("max-selector-depth", edges, strconv.Itoa(selector.MaxDepth), "refuse a selector with operators nested more than `N` deep",
		between(1, selector.MaxDepth), func(c *Config) *int { return &c.MaxSelectorDepth }),
	one("max-connections", edges, "250000", "serve at most `N` clients in this process",
		between(1, math.MaxInt32), func(c *Config) *int { return &c.MaxConnections }),
	one("max-links", edges, "100000", "allow a connection `N` producers and consumers together",
		between(1, math.MaxInt32), func(c *Config) *int { return &c.MaxLinks }),
	one("login-timeout", edges, "30s", "close a connection that has not logged in after `DURATION`",
		atLeast(100*time.Millisecond, units.Duration), func(c *Config) *time.Duration { return &c.LoginTimeout }),
	one("max-destinations", nodes, "1000000", "let clients make queues and topics until there are `N`",
		between(1, math.MaxInt32), func(c *Config) *int { return &c.MaxDestinations }),
	one("max-transaction-size", nodes, "16GiB", "refuse a transaction that sends more than `SIZE`",
		atLeast(1, units.Size), func(c *Config) *int64 { return &c.MaxTransactionSize }),
	one("min-free-disk", nodes, "", "hold producers back while less than `SIZE` is free (default: 1GiB, or a quarter of a small disk)",
		atLeast(1, units.Size), func(c *Config) *int64 { return &c.MinFreeDisk }),
}

func between(least, most int) func(string) (int, error) {
	return atMost(most, atLeast(least, func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil {
			err = fmt.Errorf("%.40q is not a whole number", text)
		}
		return n, err
	}))
}

func atMost[T cmp.Ordered](most T, parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		value, err := parse(text)
		if err == nil && value > most {
			err = fmt.Errorf("%q is too much: the most is %v", text, most)
		}
		return value, err
	}
}

func parseLogFormat(text string) (asJSON bool, err error) {
	if text != "text" && text != "json" {
		err = fmt.Errorf("%q is neither text nor json", text)
	}
	return text == "json", err
}
