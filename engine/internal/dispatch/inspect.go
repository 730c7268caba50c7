package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/stats"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// Totals is a shard's part of the broker's totals, apart from its destinations. Only home's counts of clients and
// subscriptions are the broker's.
type Totals struct {
	Broker string
	stats.Figures
	Subscriptions, Connections int
	DiskFull                   string // why a disk of the shard is full, if one is
}

// Destination describes a queue or a topic as one shard sees it.
type Destination struct {
	Address message.Address
	Topic   bool
	Created int64
	Paused  bool
	Shard   link.ShardID
	// A shard lists the queues that it has or is getting, and every topic for which it may have figures. A queue that is
	// moving may also still be Leaving it.
	Listed, Leaving, Moving bool
	stats.Figures
	Rates *Rates // These are nil while they are not known.
}

// Client describes a connection.
type Client struct {
	link.Connection
	ID                   string
	Edge                 string
	Since                int64
	Consumers, Producers int
}

// Consumer describes a consumer, with what it has had from one shard.
type Consumer struct {
	link.Subscription
	stats.Workload
	ID     string
	Client Client
	Since  int64
}

// Subscription describes a durable or shared subscription. Its figures are those of its backlog and its consumers.
type Subscription struct {
	link.Subscription
	stats.Figures
	ID       uint64
	ClientID string
}

// OtherShards lists the shards other than home, if this is home.
func (o *Operator) OtherShards() []link.ShardID { return o.site.others() }

// Totals describes the shard.
func (o *Operator) Totals() Totals {
	t := Totals{Broker: o.settings.identity().Name, Figures: o.statistics.baseTotals(), Subscriptions: o.subscriptions.count(),
		Connections: o.connections.count(), DiskFull: o.disk.whyFull()}
	for _, e := range o.edges.all() {
		t.Producers += len(e.producers)
		t.Connected += len(e.consumers) - int(number(e.feed != nil))
	}
	return t
}

// Destinations visits the destinations that are wanted, other than advisory topics. wanted gets them without figures.
func (o *Operator) Destinations(wanted func(*Destination) bool, visit func(*Destination)) Walk {
	var facts Destination
	return walk(o.term, o.directory.all(), func(d *queue) {
		facts = o.facts(d)
		if !d.gone && !d.address.IsAdvisory() && wanted(&facts) {
			o.measure(d, &facts)
			visit(&facts)
		}
	})
}

func (o *Operator) measure(d *queue, into *Destination) {
	into.Figures = o.statistics.figuresOf(d)
	if into.Moving { // Its counters jump as they pass between shards.
		d.meter = meter{}
	} else {
		into.Rates = d.meter.read(o.now, &into.Figures)
	}
}

func (o *Operator) facts(d *queue) Destination {
	facts := Destination{Address: d.address, Topic: d.topic, Created: d.created, Paused: d.paused, Shard: o.Shard,
		Listed: d.listed(), Leaving: d.leaving() && !d.topic, Moving: d.phase != hosted && d.phase != away || d.underWay}
	if d.topic {
		facts.Shard = d.bound()
	}
	return facts
}

func (q *queue) listed() bool { return q.here() || q.topic }

// Find says which shard has a destination. It is for home's leader to call.
func (o *Operator) Find(address message.Address) (link.ShardID, *link.Error) {
	d := o.directory.find(address)
	switch {
	case d == nil || address.IsAdvisory():
		return 0, noSuch(address)
	case d.here():
		return link.Home, nil
	}
	return d.bound(), nil
}

func kindOf(address message.Address) string {
	if address.IsTopic() {
		return "topic"
	}
	return "queue"
}

func noSuch(address message.Address) *link.Error {
	return link.Errorf(link.NotFound, "there is no %s %q: `sluice %[1]ss` lists them", kindOf(address), address.Name())
}

// Destination describes one that is on this shard.
func (o *Operator) Destination(address message.Address) (Destination, *link.Error) {
	d := o.directory.find(address)
	if d == nil || !d.here() {
		return Destination{}, o.site.notHere(address)
	}
	facts := o.facts(d)
	o.measure(d, &facts)
	return facts, nil
}

// TopicPart describes a topic with this shard's part of its figures. It is zero if the shard does not know the topic.
func (o *Operator) TopicPart(address message.Address) (facts Destination) {
	if d := o.directory.find(address); d != nil {
		facts = o.facts(d)
		o.measure(d, &facts)
	}
	return facts
}

// Consumers visits those that read a destination.
func (o *Operator) Consumers(of message.Address, visit func(Consumer)) Walk {
	readers := sortedBy(slices.Values(o.consumers.reading(of)), func(c *consumer) uint64 { return c.order })
	return walk(o.term, slices.Compact(readers), func(c *consumer) {
		if !c.closed {
			load := stats.Workload{Progress: c.progress, Held: c.held, Window: c.window()}
			load.Merge(&stats.Workload{Progress: c.reported, Held: c.reported.Delivered - c.reported.Acked})
			visit(Consumer{Subscription: c.Subscription, Workload: load, ID: c.advisoryID().String(), Client: c.connection.facts(), Since: c.since})
		}
	})
}

// Subscriptions visits the durable and the shared ones.
func (o *Operator) Subscriptions(visit func(Subscription)) Walk {
	return walk(o.term, o.subscriptions.all(), func(q *queue) {
		if !q.gone {
			f := stats.Figures{Counters: q.Counters, Connected: len(q.receivers)}
			addBacklog(&f, q)
			visit(Subscription{Subscription: q.filter.Subscription, Figures: f, ID: q.ID, ClientID: q.clientID})
		}
	})
}

// Clients visits the connections.
func (o *Operator) Clients(visit func(Client)) Walk {
	return walk(o.term, o.connections.all(), func(c *connection) { visit(c.facts()) })
}

func (c *connection) facts() Client {
	return Client{Connection: c.Connection, ID: c.name(), Edge: c.edge.name, Since: c.since, Consumers: len(c.consumers), Producers: len(c.producers)}
}

// InDoubt describes a prepared XA branch.
type InDoubt struct {
	XID            link.XID
	User, ClientID string
	Prepared       int64
	Shards         []link.ShardID // those that have its work, in order
}

// InDoubt visits the prepared XA branches. It is for home's leader to call.
func (o *Operator) InDoubt(visit func(InDoubt)) Walk {
	return walk(o.term, o.branches.inDoubt(), func(b *branch) {
		var shards []link.ShardID
		for _, p := range b.Parts {
			shards = append(shards, p.Shards...)
			if tx := o.transactions.find(p.name()); tx != nil && len(tx.targets)+len(tx.runs) > 0 {
				shards = append(shards, link.Home)
			}
		}
		slices.Sort(shards)
		visit(InDoubt{XID: b.xid, User: b.User, ClientID: b.ClientID, Prepared: b.Since, Shards: slices.Compact(shards)})
	})
}
