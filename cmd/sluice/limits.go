package main

import (
	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/internal/config"
)

func edgeLimits(c *config.Config) gateway.Limits {
	return gateway.Limits{
		MaxMemory: c.MaxMemory(), MaxMessageSize: c.MaxMessageSize, MaxTopicBytes: c.MaxTopicBytes, MaxConnections: c.MaxConnections, MaxLinks: c.MaxLinks,
		MaxHeaders: c.MaxHeaders, MaxHeaderSize: int(c.MaxHeaderSize), MaxNesting: c.MaxAMQPNesting, MaxSelectorDepth: c.MaxSelectorDepth,
		LoginTimeout: c.LoginTimeout, IdleTimeout: c.AMQPIdleTimeout, HeartbeatGrace: c.HeartbeatGrace, LeaderTimeout: c.LeaderTimeout,
	}
}

func nodeLimits(c *config.Config) engine.Limits {
	return engine.Limits{MaxDestinations: c.MaxDestinations, MaxTransactionBytes: c.MaxTransactionSize, MinFreeDisk: c.MinFreeDisk}
}
