package source

import (
	"cmp"
	"database/sql"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/internal/client"
)

func (w *session) receiveStatistics(m *client.Message) {
	reply, err := advisory.DecodeMap(m.Body)
	about := m.Get("correlation-id")
	w.replies[about]++
	switch {
	case err != nil:
		w.warnOnce("unreadable statistics are skipped", "error", err)
	case !w.probed:
		w.identity = reply
	case !w.polling:
	case about == aboutBroker:
		w.addBroker(reply, raw(m.Body))
	case about == aboutNodes:
		w.addNode(advisory.ReadNode(reply), raw(m.Body))
	case reply.Value(advisory.KeyRevision) != nil:
		w.listings[about] = listing{reply.Count(advisory.KeyRevision), reply.Flag(advisory.KeyChangesOnly)}
		w.incomplete = w.incomplete || w.replies[about] != reply.Count(advisory.KeyReplies)+1
	case reply.Flag(advisory.KeyRemoved):
		w.tracker.Removed(reply.Text("destinationName"), &w.rows)
	case reply.Flag(advisory.KeyUnknown):
		w.tracker.Missing(reply.Text("destinationName"), &w.rows)
	case about == aboutQueues || about == aboutTopics:
		w.addDestination(reply, raw(m.Body))
	default:
		w.addSubscription(reply, raw(m.Body))
	}
}

func optional(reply advisory.Map, key string) sql.NullInt64 {
	n, has := reply.Number(key)
	return sql.NullInt64{Int64: n, Valid: has}
}

func optionalTime(reply advisory.Map, key string) sql.NullTime {
	if ms := reply.Count(key); ms > 0 {
		return sql.NullTime{Time: time.UnixMilli(ms), Valid: true}
	}
	return sql.NullTime{}
}

func (w *session) addBroker(reply advisory.Map, raw string) {
	w.round.Cluster = advisory.ReadCluster(reply)
	w.round.Cluster.Name = cmp.Or(w.broker.name, w.round.Cluster.Name)
	w.rows.Brokers = append(w.rows.Brokers, history.BrokerStats{
		Time: w.round.Time, Broker: w.name, Connections: int64(len(w.connections)),
		Consumers: reply.Count("consumerCount"), Producers: reply.Count("producerCount"),
		Depth: reply.Count("size"), Enqueued: reply.Count("enqueueCount"), Dequeued: reply.Count("dequeueCount"),
		Bytes: reply.Count("memoryUsage"), BytesLimit: reply.Count("memoryLimit"),
		StoreBytes: reply.Count("storeUsage"), StoreLimit: reply.Count("storeLimit"), Raw: raw,
	})
}

func (w *session) addNode(n advisory.Node, raw string) {
	known := func(figure int64) sql.NullInt64 { return sql.NullInt64{Int64: figure, Valid: n.Reachable} }
	row := history.NodeStats{
		Time: w.round.Time, Broker: w.name, Node: n.Name, Reachable: n.Reachable, Voter: n.Voter, ShardsLed: n.ShardsLed,
		ReplicaLag: n.ReplicaLag, Elections: known(n.Elections), DiskBytes: known(n.DiskBytes), MemoryBytes: known(n.MemoryBytes), Raw: raw,
	}
	if last := w.lastNodes[n.Name]; last.Reachable && n.Syncs > last.Syncs && n.SyncTime >= last.SyncTime {
		row.SyncMillis = sql.NullFloat64{Float64: 1000 * (n.SyncTime - last.SyncTime).Seconds() / float64(n.Syncs-last.Syncs), Valid: true}
	}
	w.lastNodes[n.Name] = n
	w.round.Nodes = append(w.round.Nodes, n)
	w.rows.Nodes = append(w.rows.Nodes, row)
}

func (w *session) addDestination(reply advisory.Map, raw string) {
	name := reply.Text("destinationName")
	// ActiveMQ also answers for composites, under a garbled name.
	if name == "" || strings.Contains(name, ",") || w.hides(name) {
		return
	}
	if encoded := reply.Text(advisory.KeyWaits); encoded != "" {
		w.addWaits(name, encoded)
		raw = strings.Replace(raw, encoded, "", 1) // It would not compress.
	}
	row := history.DestinationStats{
		Time: w.round.Time, Broker: w.name, Destination: name, Depth: reply.Count("size"), InFlight: reply.Count("inflightCount"),
		Consumers: reply.Count("consumerCount"), Producers: reply.Count("producerCount"), Bytes: reply.Count("memoryUsage"),
		OldestAge: optional(reply, advisory.KeyOldestMessageAge), Enqueued: reply.Count("enqueueCount"), Dequeued: reply.Count("dequeueCount"),
		Dispatched: reply.Count("dispatchCount"), Expired: reply.Count("expiredCount"),
		Redelivered: optional(reply, "redeliveredCount"), DeadLettered: reply.Count("deadLetteredCount"), Raw: raw,
		OldestSince: reply.Count("firstMessageTimestamp"),
	}
	if connected, differs := reply.Number(advisory.KeyConnected); differs {
		row.Consumers = connected
	}
	if !w.isSluice {
		first := optionalTime(reply, "firstMessageTimestamp")
		row.DeadLettered, row.OldestAge.Valid = w.deadLettered[name], first.Valid || row.Depth == 0
		if first.Valid {
			row.OldestAge.Int64 = max(row.Time.Sub(first.Time).Milliseconds(), 0)
		}
	}
	if w.tellsChanges() { // The last poll named every destination, so an unknown one is new.
		w.tracker.Created(name)
	}
	w.tracker.Report(row, &w.rows)
}

func (w *session) addSubscription(reply advisory.Map, raw string) {
	connection := reply.Text("connectionId")
	row := history.SubscriptionStats{
		Client: w.connections[connection].Client, Time: w.round.Time, Broker: w.name, Destination: reply.Text("destination"),
		ConsumerID: reply.Text("consumerId"), Subscription: reply.Text("subscriptionName"),
		Selector: strings.TrimPrefix(reply.Text("selector"), client.STOMPSelectorPrefix), Prefetch: reply.Count("prefetchSize"),
		Unacknowledged: reply.Count("dispatchedQueueSize"), Pending: optional(reply, "pendingQueueSize"),
		Delivered: reply.Count("dispatchedCounter"), Acknowledged: reply.Count("dequeueCounter"), Slow: reply.Flag("slowConsumer"),
		LastAck: optionalTime(reply, advisory.KeyLastAckTime), SilentSince: optionalTime(reply, advisory.KeySilentSince),
		StalledSince: optionalTime(reply, advisory.KeyStalledSince), Raw: raw,
	}
	row.ClientID = cmp.Or(row.ClientID, reply.Text("clientId"))
	if !w.isSluice {
		// ActiveMQ names neither the kind of destination nor the consumer, but only its session. What it has not
		// advised is a subscription to advisories.
		name := reply.Text("destinationName")
		row.Destination = cmp.Or(w.destinations[connection][name], "topic://"+name)
		session, _ := reply.Number("sessionId")
		row.ConsumerID = connection + ":" + strconv.FormatInt(session, 10)
	} else if row.ConnectionID != "" && !row.SilentSince.Valid {
		row.SilentSince = sql.NullTime{Time: row.Time, Valid: true}
	}
	if !w.own[connection] && !w.awaited[row.ClientID] && !w.hides(row.Destination) {
		w.round.Subscriptions = append(w.round.Subscriptions, row)
	}
}
