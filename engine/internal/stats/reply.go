package stats

import (
	"cmp"
	"encoding/base64"
	"math"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// Replier writes the replies to one request.
type Replier struct {
	Request
	Broker link.Broker
	Node   advisory.Node // the node that answers
}

// Totals describes the whole broker.
type Totals struct {
	Figures
	Connections, SilentShards int
	// Listeners has the URL of one listener for each scheme that clients are using.
	Listeners map[string]string
}

// Consumer describes a consumer that is connected.
type Consumer struct {
	Workload
	ID       advisory.ID
	ClientID string
	Slow     bool
}

// OfBroker is the reply about the whole broker, as of now.
func (r *Replier) OfBroker(t *Totals, now int64) advisory.Map {
	storeLimit := t.DiskBytes + r.Node.DiskRoom
	m := append(r.common(&t.Figures, t.Bytes+r.Node.DiskRoom, now), advisory.String("dataDirectory", r.Node.DataDirectory),
		advisory.Long("storeUsage", t.DiskBytes), advisory.Long("storeLimit", storeLimit), percentage("storePercentUsage", t.DiskBytes, storeLimit),
		advisory.Long("tempUsage", 0), advisory.Long("tempLimit", storeLimit), advisory.Int("tempPercentUsage", 0),
		advisory.Long("connectionCount", t.Connections), advisory.Long("scheduledCount", t.Scheduled),
		advisory.Long("silentShardCount", t.SilentShards), advisory.Bool(advisory.KeyHasAudit, true))
	for _, scheme := range []string{"stomp", "stomp+ssl", "amqp", "openwire", "ssl", "vm"} {
		m = append(m, advisory.String(scheme, t.Listeners[scheme]))
	}
	return m
}

// OfNode is the reply about one member of the cluster.
func (r *Replier) OfNode(node advisory.Node) advisory.Map { return append(r.identity(), node.Map()...) }

// OfDestination is the reply about a destination, as of now. maxBytes is its limit, or zero.
func (r *Replier) OfDestination(address message.Address, f *Figures, maxBytes, now int64) advisory.Map {
	m := append(r.common(f, cmp.Or(maxBytes, f.Bytes+r.Node.DiskRoom), now), advisory.String("destinationName", string(address)))
	if f.Connected != f.Consumers {
		m = append(m, advisory.Long(advisory.KeyConnected, f.Connected))
	}
	if r.firstTimestamp && f.Oldest != 0 {
		m = append(m, advisory.Long("firstMessageTimestamp", f.Oldest))
	}
	if r.ChangesOnly && f.Histograms != "" {
		m = append(m, advisory.String(advisory.KeyWaits, base64.RawURLEncoding.EncodeToString([]byte(f.Histograms))))
	}
	return m
}

// OfRemoved tells a request for changes that a destination has been removed.
func (r *Replier) OfRemoved(address message.Address) advisory.Map {
	return r.mention(address, advisory.KeyRemoved)
}

// OfUnknown tells a request for changes that a destination's shard has not answered.
func (r *Replier) OfUnknown(address message.Address) advisory.Map {
	return r.mention(address, advisory.KeyUnknown)
}

// OfChanges ends the replies to a request for changes, and gives it an id that a later one can refer to.
func (r *Replier) OfChanges(id uint64, changesOnly bool, replies int64) advisory.Map {
	return append(r.identity(), advisory.Long(advisory.KeyRevision, id), advisory.Bool(advisory.KeyChangesOnly, changesOnly),
		advisory.Long(advisory.KeyReplies, replies))
}

// OfConsumer is the reply about a consumer.
func (r *Replier) OfConsumer(s *link.Subscription, c Consumer) advisory.Map {
	return append(r.subscription(s, c.ClientID, c.Workload),
		advisory.String("connectionId", c.ID.Connection), advisory.Long("sessionId", c.ID.Session), advisory.String("consumerId", c.ID.String()),
		advisory.Bool("slowConsumer", c.Slow), advisory.Bool("active", true),
		advisory.Long(advisory.KeySilentSince, c.SilentSince), advisory.Long(advisory.KeyStalledSince, c.StalledSince))
}

// OfOffline is the reply about a subscription that has no consumer.
func (r *Replier) OfOffline(s *link.Subscription, clientID string, progress link.Progress) advisory.Map {
	return append(r.subscription(s, clientID, Workload{Progress: progress}),
		advisory.String("connectionId", "NOTSET"), advisory.Bool("slowConsumer", false), advisory.Bool("active", false))
}

func (r *Replier) identity() advisory.Map {
	return append(make(advisory.Map, 0, 24), advisory.String("brokerName", r.Broker.Name), advisory.String("brokerId", r.Broker.ID))
}

func (r *Replier) mention(address message.Address, key string) advisory.Map {
	return append(r.identity(), advisory.String("destinationName", string(address)), advisory.Bool(key, true))
}

func (r *Replier) common(f *Figures, byteLimit, now int64) advisory.Map {
	var age int64
	if f.Oldest != 0 {
		age = now - f.Oldest
	}
	count := func(key string, c state.Counter) advisory.Entry { return advisory.Long(key, f.Counters[c]) }
	return append(r.identity(), advisory.Long("size", f.Messages), count("enqueueCount", state.Enqueued), count("dequeueCount", state.Dequeued),
		count("dispatchCount", state.Dispatched), advisory.Long("inflightCount", f.InFlight), count("expiredCount", state.Expired),
		advisory.Long("consumerCount", f.Consumers), advisory.Long("producerCount", f.Producers),
		advisory.Long("memoryUsage", f.Bytes), advisory.Long("memoryLimit", byteLimit), percentage("memoryPercentUsage", f.Bytes, byteLimit),
		advisory.Long("messagesCached", 0), advisory.Long("averageMessageSize", f.Counters[state.EnqueuedBytes]/max(f.Counters[state.Enqueued], 1)),
		advisory.Double("minEnqueueTime", float64(f.Waits.shortest)), advisory.Double("maxEnqueueTime", float64(f.Waits.longest)),
		advisory.Double("averageEnqueueTime", float64(f.Waits.total)/float64(max(f.Waits.count, 1))),
		advisory.Long(advisory.KeyOldestMessageAge, age), count("redeliveredCount", state.Redelivered),
		count("deadLetteredCount", state.DeadLettered), count("droppedCount", state.Dropped), count("refusedCount", state.Refused),
		count("duplicateCount", state.Duplicates))
}

func (r *Replier) subscription(s *link.Subscription, clientID string, w Workload) advisory.Map {
	names := make([]string, len(s.Sources))
	for i, source := range s.Sources {
		names[i] = source.Name()
	}
	selector := advisory.Entry{Key: "selector"}
	if s.Selector != "" {
		selector.Value = s.Selector
	}
	if clientID == "" {
		clientID = s.Connection.String()
	}
	return append(r.identity(), advisory.String("clientId", clientID), advisory.String("destinationName", strings.Join(names, ",")),
		advisory.String("destination", string(s.Sources[0])), advisory.String("subscriptionName", s.Name), selector,
		advisory.Int("prefetchSize", int32(min(cmp.Or(int64(s.Prefetch), w.Window), math.MaxInt32))), advisory.Int("maximumPendingMessageLimit", 0),
		advisory.Bool("exclusive", s.Exclusive), advisory.Bool("retroactive", s.Retroactive), advisory.Bool("noLocal", s.NoLocal),
		advisory.Bool("durable", s.Durable), advisory.Bool("shared", s.Shared), advisory.Bool("global", s.Global),
		advisory.Long("enqueueCounter", w.Delivered), advisory.Long("dispatchedCounter", w.Delivered), advisory.Long("dequeueCounter", w.Acked),
		advisory.Long("dispatchedQueueSize", w.Held), advisory.Long("pendingQueueSize", w.Pending),
		advisory.Long(advisory.KeyUnacknowledged, w.Held), advisory.Long(advisory.KeyLastAckTime, w.LastAck))
}

func percentage(key string, part, whole int64) advisory.Entry {
	return advisory.Int(key, int32(part*100/max(whole, 1)))
}
