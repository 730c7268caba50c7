package alert

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/collector/history"
)

// The reasons for which a connection is a zombie. Of several, it gets the first, which tells most.
const (
	notReading     = "not_reading"
	oldTwin        = "old_twin"
	unacknowledged = "unacknowledged"
	pastLifetime   = "past_lifetime"
)

var reasons = []string{notReading, oldTwin, unacknowledged, pastLifetime}

// All times here are those of polls. A broker's own are only compared with each other, since its clock may differ.

// client is what the monitor remembers of a connection.
type client struct {
	Connection
	aliveAt time.Time // The client last sent or acknowledged anything then, or was first seen.
}

type consumerKey struct{ connection, id, destination, selector string }

// consumer is what the monitor remembers of a consumer.
type consumer struct {
	history.SubscriptionStats // These are from the latest poll.
	client                    *client

	acks         [2]time.Time // These are its last two acknowledgements, the latest first.
	holdingSince time.Time    // Since this time it has held messages and acknowledged none.
	stalledSince time.Time
}

// twinKey is what two consumers must have in common for the newer to count as the twin of the older.
type twinKey struct{ host, user, queue, selector string }

// twinKey is zero for a consumer that can have no twin.
func (c *consumer) twinKey() twinKey {
	host, _, err := net.SplitHostPort(c.Peer)
	if err != nil || !strings.HasPrefix(c.Destination, "queue://") {
		return twinKey{}
	}
	return twinKey{host, c.User, c.Destination, c.Selector}
}

func (w *watch) checkConnections(round *Round, found findings) (zombies []history.Zombie) {
	w.followClients(round)
	workers := w.followConsumers(round)
	worst := map[string]history.Zombie{}
	mark := func(c *client, z history.Zombie) {
		z.Client = c.Client
		z.Time = round.Time
		z.Broker = w.broker
		if other, taken := worst[c.ConnectionID]; !taken || compareZombies(z, other) < 0 {
			worst[c.ConnectionID] = z
		}
	}
	for _, c := range w.consumers {
		l := w.settings.of(w.broker, c.Destination, c.ClientID)
		if z, is := c.check(round.Time, &l, workers[c.twinKey()]); is {
			z.Destination = c.Destination
			z.Unacknowledged = c.Unacknowledged
			mark(c.client, z)
		} else if c.acks[0].IsZero() && !c.holdingSince.IsZero() {
			found[key{"zombie", c.ClientID}] = finding{} // It may have been a zombie before a restart, so its alert stays.
		}
	}
	for _, c := range w.clients {
		if limit := w.settings.of(w.broker, "", c.ClientID).lifetime; lasted(c.Opened, round.Time, limit) {
			mark(c, history.Zombie{Reason: pastLifetime, Since: c.Opened.Add(limit), Detail: "is open past its lifetime of " + inSeconds(limit)})
		}
	}
	for _, z := range worst {
		l := w.settings.of(w.broker, z.Destination, z.ClientID)
		found[key{"zombie", z.ClientID}] = finding{z.Since, true, "connection " + z.ConnectionID + " " + z.Detail, l.resolveAfter}
		zombies = append(zombies, z)
	}
	return zombies
}

func compareZombies(a, b history.Zombie) int {
	return cmp.Or(slices.Index(reasons, a.Reason)-slices.Index(reasons, b.Reason), a.Since.Compare(b.Since), strings.Compare(a.Destination, b.Destination))
}

func lasted(since, now time.Time, limit time.Duration) bool {
	return limit > 0 && !since.IsZero() && now.Sub(since) >= limit
}

// followClients keeps the first time of opening that it has heard, since ActiveMQ's replay dates a connection anew.
func (w *watch) followClients(round *Round) {
	clients := make(map[string]*client, len(round.Connections))
	for id, c := range round.Connections {
		clients[id] = w.clients[id]
		if clients[id] == nil {
			clients[id] = &client{Connection: c, aliveAt: round.Time}
		}
	}
	w.clients = clients
}

// followConsumers updates the consumers, and returns those that have ever acknowledged, by twinKey.
func (w *watch) followConsumers(round *Round) (workers map[twinKey][]*consumer) {
	consumers, workers := make(map[consumerKey]*consumer, len(w.consumers)), map[twinKey][]*consumer{}
	for _, stats := range round.Subscriptions {
		k, owner := consumerKey{stats.ConnectionID, stats.ConsumerID, stats.Destination, stats.Selector}, w.clients[stats.ConnectionID]
		if owner == nil { // This is a durable subscription that is offline.
			continue
		}
		c := w.consumers[k]
		if c == nil {
			c = &consumer{SubscriptionStats: stats, client: owner}
			owner.aliveAt = round.Time
		}
		c.follow(stats)
		consumers[k] = c
		if !c.acks[0].IsZero() && c.twinKey() != (twinKey{}) {
			workers[c.twinKey()] = append(workers[c.twinKey()], c)
		}
	}
	w.consumers = consumers
	return workers
}

func (c *consumer) follow(next history.SubscriptionStats) {
	now, acks := next.Time, next.Acknowledged-c.Acknowledged
	acked := acks != 0 || next.LastAck != c.LastAck // Within a transaction, only the time moves.
	if acks > 1 {
		c.acks = [2]time.Time{now, now}
	} else if acked {
		c.acks = [2]time.Time{now, c.acks[0]}
	}
	if acked {
		c.holdingSince = time.Time{}
	}
	if acked || next.SilentSince != c.SilentSince {
		c.client.aliveAt = now
	}
	if next.StalledSince != c.StalledSince {
		c.stalledSince = time.Time{}
	}
	c.holdingSince = heldSince(c.holdingSince, next.Unacknowledged > 0, now)
	c.stalledSince = heldSince(c.stalledSince, next.StalledSince.Valid && next.Unacknowledged+next.Pending.Int64 > 0, now)
	c.SubscriptionStats = next
}

func (c *consumer) check(now time.Time, l *limits, workers []*consumer) (z history.Zombie, is bool) {
	if lasted(c.stalledSince, now, l.notReading) {
		return history.Zombie{Reason: notReading, Since: c.stalledSince, Detail: "reads nothing from its socket while messages wait"}, true
	}
	if silent := c.client.aliveAt; lasted(silent, now, l.oldTwin) {
		if i := slices.IndexFunc(workers, func(twin *consumer) bool { return twin.replaces(c, now.Add(-l.oldTwin)) }); i >= 0 {
			return history.Zombie{Reason: oldTwin, Since: silent, Detail: "is silent while the newer " + workers[i].ClientID + " works its queue"}, true
		}
	}
	if lasted(c.holdingSince, now, l.unacknowledged) {
		return history.Zombie{Reason: unacknowledged, Since: c.holdingSince, Detail: fmt.Sprintf("holds messages (%d) and acknowledges none", c.Unacknowledged)}, true
	}
	return z, false
}

// replaces reports whether c has lately done the work of an older consumer. Consumers take turns, so one
// message that passed an idle one by proves nothing.
func (c *consumer) replaces(old *consumer, lately time.Time) bool {
	return c.client.Opened.After(old.client.Opened) && c.acks[0].After(lately) &&
		(old.Unacknowledged > 0 || c.acks[1].After(old.client.aliveAt))
}
