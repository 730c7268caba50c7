package config

import (
	"time"

	"github.com/sluicemq/sluice/internal/units"
)

// Takeover is the settings by which one node takes another's place.
type Takeover struct {
	SharedStore                                         bool
	ActivationInterval, ReconnectTimeout, LeaderTimeout time.Duration
}

var takeoverSettings = []setting{
	toggle("shared-store", Node, "wait as a standby while another node holds --data, and then take over",
		func(c *Config) *bool { return &c.SharedStore }),
	one("activation-interval", Node, "10s", "as a standby, report an active node whose heart-beat has stopped for `DURATION`",
		atLeast(time.Second, units.Duration), func(c *Config) *time.Duration { return &c.ActivationInterval }),
	one("reconnect-timeout", nodes, "4s", "after a takeover or an election, keep what a gateway's consumers held for `DURATION`",
		atLeast(100*time.Millisecond, units.Duration), func(c *Config) *time.Duration { return &c.ReconnectTimeout }),
	one("leader-timeout", edges, "10s", "keep clients connected for `DURATION` while they wait for a takeover or an election",
		atLeast(100*time.Millisecond, units.Duration), func(c *Config) *time.Duration { return &c.LeaderTimeout }),
}
