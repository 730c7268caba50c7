package dispatch

import (
	"slices"
	"strconv"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// Census goes on through a list for one turn. It belongs to the Leader that began it.
type Census func() (finished bool)

func census[T any](l *Leader, items []T, visit func(T)) Census {
	return func() bool {
		for inTime := true; inTime && len(items) > 0; inTime = l.turns.step() {
			visit(items[0])
			items = items[1:]
		}
		return len(items) == 0
	}
}

// OtherShards lists the shards but home, if this is home.
func (l *Leader) OtherShards() (ids []link.ShardID) {
	for _, s := range l.shards {
		ids = append(ids, s.ID)
	}
	return ids
}

func (f *figures) counts() admin.Counts {
	c := &f.counters
	return admin.Counts{
		Messages: f.size, Bytes: f.bytes, InFlight: f.flying, Oldest: f.oldest, Consumers: int64(f.consumers), Producers: int64(f.producers),
		Enqueued: c[state.Enqueued], Dequeued: c[state.Dequeued], Redelivered: c[state.Redelivered], Expired: c[state.Expired],
		DeadLettered: c[state.DeadLettered], Dropped: c[state.Dropped], Refused: c[state.Refused],
	}
}

// Overview adds up this shard's part of the totals. Home alone counts destinations and clients.
func (l *Leader) Overview(o *admin.Overview) Census {
	*o = admin.Overview{Broker: l.broker.Name, Counts: (&figures{counters: l.schedule.Counters}).counts(),
		Subscriptions: int64(len(l.named)), Connections: int64(len(l.connections)), Shards: 1 + len(l.shards),
		Scheduled: l.schedule.Length, DiskBytes: l.DiskBytes(), DiskFull: l.diskFull}
	for _, e := range l.edges {
		o.Producers, o.Consumers = o.Producers+int64(len(e.producers)), o.Consumers+int64(len(e.consumers))-int64(number(e.feed != nil))
	}
	return census(l, slices.Clone(l.names.list), func(d *queue) {
		if !d.gone && !d.address.IsAdvisory() && !d.address.IsTemporary() {
			counts := l.row(d).Counts
			o.Add(counts)
			if d.topic {
				o.Published, o.Delivered = o.Published+counts.Enqueued, o.Delivered+counts.Dequeued
			}
			o.Queues, o.Topics = o.Queues+int64(number(!d.topic)), o.Topics+int64(number(d.topic))
		}
	})
}

func (l *Leader) row(d *queue) admin.Destination {
	var f figures
	f.add(l, d)
	return admin.Destination{Name: admin.NameOf(d.address), Address: d.address, Counts: f.counts(), Shard: l.Shard, Created: d.created,
		Paused: d.paused, Moving: d.phase != hosted}
}

// Destinations pages through the queues or the topics that are here, and visits what is left of those that are leaving.
func (l *Leader) Destinations(topics, temporary bool, here *admin.Pager[admin.Destination], leaving func(admin.Destination)) Census {
	return census(l, slices.Clone(l.names.list), func(d *queue) {
		switch {
		case d.gone || d.topic != topics || d.address.IsTemporary() && !temporary || d.address.IsAdvisory():
		case d.here():
			if !here.Skips(admin.NameOf(d.address)) {
				here.Offer(l.row(d))
			}
		case d.phase < away:
			leaving(l.row(d))
		}
	})
}

// Find says which shard has a destination. It is for home's leader to call.
func (l *Leader) Find(address message.Address) (link.ShardID, *link.Error) {
	d := l.destinations[address]
	switch {
	case d == nil || address.IsAdvisory():
		return 0, noSuch(address)
	case d.here():
		return link.Home, nil
	}
	return d.bound(), nil
}

func noSuch(address message.Address) *link.Error {
	kind := "queue"
	if address.IsTopic() {
		kind = "topic"
	}
	return link.Errorf(link.NotFound, "there is no %s %q: `sluice %[1]ss` lists them", kind, address.Name())
}

// Destination describes one that is on this shard.
func (l *Leader) Destination(address message.Address) (admin.Destination, *link.Error) {
	if d := l.destinations[address]; d != nil && d.here() {
		return l.row(d), nil
	}
	return admin.Destination{}, l.notHere(address)
}

// notHere refuses for a destination that home has just said is here.
func (l *Leader) notHere(address message.Address) *link.Error {
	if l.atHome() && l.destinations[address] == nil {
		return noSuch(address)
	}
	return link.Errorf(link.Blocked, "queue %q is on its way between shards: try again when it has arrived", address.Name())
}

// Consumers pages through those that read a destination.
func (l *Leader) Consumers(of message.Address, pager *admin.Pager[admin.Consumer]) Census {
	readers := sortedBy(slices.Values(l.listeners.of(of)), func(c *consumer) uint64 { return c.order })
	return census(l, slices.Compact(readers), func(c *consumer) {
		if c.closed {
			return
		}
		conn, fed := c.connection, c.reported
		pager.Offer(admin.Consumer{
			ID: advisory.NewID(conn.id.String(), c.id).String(), Connection: conn.id.String(), ClientID: conn.ClientID, User: conn.User, Peer: conn.Peer,
			Sources: c.Sources, Selector: c.Selector, Exclusive: c.Exclusive, Browser: c.Browser, Prefetch: c.Prefetch, Since: c.since,
			InFlight: c.held + fed.Delivered - fed.Acked, Delivered: c.progress.Delivered + fed.Delivered,
			Acked: c.progress.Acked + fed.Acked, LastAck: max(c.progress.LastAck, fed.LastAck),
		})
	})
}

// Subscriptions pages through the durable and the shared ones.
func (l *Leader) Subscriptions(pager *admin.Pager[admin.Subscription]) Census {
	return census(l, values(l.named), func(q *queue) {
		if f := q.filter; !q.gone {
			messages, bytes, oldest := q.depth()
			pager.Offer(admin.Subscription{ID: strconv.FormatUint(q.ID, 10), Name: f.Name, ClientID: q.clientID, Topics: f.Sources, Selector: f.Selector,
				Durable: f.Durable, Shared: f.Shared, Consumers: int64(len(q.taps)), Messages: messages, Bytes: bytes, InFlight: q.flying.messages, Oldest: oldest})
		}
	})
}

// Connections pages through the clients.
func (l *Leader) Connections(pager *admin.Pager[admin.Connection]) Census {
	return census(l, values(l.connections), func(c *connection) {
		pager.Offer(admin.Connection{ID: c.id.String(), ClientID: c.ClientID, User: c.User, Peer: c.Peer, Protocol: c.Protocol, Edge: c.edge.name,
			Consumers: int64(len(c.consumers)), Producers: int64(len(c.producers)), Since: c.since})
	})
}
