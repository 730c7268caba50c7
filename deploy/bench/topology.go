package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/internal/bench"
	"github.com/sluicemq/sluice/internal/client"
	"github.com/sluicemq/sluice/internal/config"
)

// topology is one table. The others of its columns are compared with the first.
type topology struct {
	columns   []column
	scenarios []string      // These run unless others are named.
	prefix    string        // It begins each row's title.
	routes    bool          // All the columns are Sluice.
	sync      time.Duration // If it is set, the data is on a disk where each sync takes so long.
	alone     bool          // Peers run only if they are named.
}

// column is one broker, reached in one way.
type column struct {
	key, title string
	role       role
	start      func(context.Context, *broker) error
	enters     func(bench.Scenario, client.Protocol) bool // It is nil for a column that runs everything.
	missing    func(*comparison) string                   // It says how to install a peer that is missing.
}

// role is a column's part in the ratios.
type role int

const (
	own role = iota // It is Sluice.
	peer
	ceiling // It promises less than a broker does, so it is in no ratio. It speaks a protocol of its own.
)

var (
	brokers = []column{
		{key: "sluice", title: "Sluice", start: route{}.start},
		{key: "activemq5", title: "ActiveMQ 5", role: peer, start: startActiveMQ5, missing: missingActiveMQ5,
			// Debian's build has no AMQP.
			enters: func(_ bench.Scenario, p client.Protocol) bool { return p != client.AMQP }},
		{key: "activemq6", title: "ActiveMQ 6", role: peer, start: startActiveMQ6, missing: missingMaven},
		{key: "artemis", title: "Artemis", role: peer, start: startArtemis, missing: missingMaven,
			// It has no virtual topics, and over STOMP neither temporary queues nor acknowledgements in transactions.
			enters: func(s bench.Scenario, p client.Protocol) bool {
				return s.Kind != bench.VirtualTopic && (p != client.STOMP || s.Name != "request-reply" && s.Name != "receive-send")
			}},
		{key: "classic", title: "RabbitMQ classic", role: peer, start: rabbitMQ{1, "classic"}.start, missing: missingRabbitMQ,
			// Classic queues confirm without syncing.
			enters: func(s bench.Scenario, p client.Protocol) bool { return !s.Persistent && butOpenWire(s, p) }},
		{key: "quorum", title: "RabbitMQ quorum", role: peer, start: rabbitMQ{1, "quorum"}.start, missing: missingRabbitMQ, enters: suitsQuorum},
	}

	single = append(slices.Clone(brokers), column{key: "nats", title: "Core NATS", role: ceiling, start: startNATS})

	topologies = map[string]topology{
		"single":   {columns: single, scenarios: []string{"standard"}},
		"features": {columns: single, scenarios: []string{"durable", "features"}, alone: true},
		"slow-disk": {sync: 3 * time.Millisecond, scenarios: []string{"durable", "many-queues", "round-trips"},
			columns: slices.Insert(slices.Clone(brokers), 1, column{key: "three-nodes", title: "Three nodes", start: startCluster})},
		"cluster": {prefix: "Three nodes: ", scenarios: []string{"durable", "fanout", "many-queues", "durable-sync"}, columns: []column{
			{key: "sluice", title: "Sluice", start: startCluster},
			{key: "quorum", title: "RabbitMQ quorum", role: peer, start: rabbitMQ{3, "quorum"}.start, missing: missingRabbitMQ, enters: suitsQuorum},
		}},
		"routes": {routes: true, scenarios: []string{"transient", "durable", "fanout", "latency-transient"}, columns: []column{
			{key: "direct", title: "Direct", start: route{}.start},
			{key: "gateway", title: "Gateway", start: route{gateway: true}.start},
			{key: "passthrough", title: "Passthrough", start: route{gateway: true, passthrough: true}.start},
			{key: "tls", title: "TLS", start: route{secure: true}.start},
			{key: "websocket", title: "WebSocket", start: route{webSocket: true}.start, enters: butOpenWire},
			{key: "cross-protocol", title: "To another protocol", start: route{crossed: true}.start},
			{key: "two-cores", title: "Two cores", start: route{twoCores: true}.start},
		}},
	}
)

func butOpenWire(_ bench.Scenario, p client.Protocol) bool { return p != client.OpenWire }

// suitsQuorum leaves out transactions, since RabbitMQ answers a STOMP commit before it has synced.
func suitsQuorum(s bench.Scenario, p client.Protocol) bool {
	return butOpenWire(s, p) && s.Transaction == 0 && s.Name != "receive-send"
}

// keep leaves the first column and those that are named.
func (t *topology) keep(keys []string) error {
	if len(keys) == 0 && !t.alone {
		return nil
	}
	kept, known := t.columns[:1:1], []string{"none"}
	for _, each := range t.columns[1:] {
		known = append(known, each.key)
		if slices.Contains(keys, each.key) {
			kept = append(kept, each)
		}
	}
	for _, key := range keys {
		if !slices.Contains(known, key) {
			return fmt.Errorf("this topology has no peer or route %q: %s", key, config.Suggest(key, known))
		}
	}
	t.columns = kept
	return nil
}
