package operate

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/internal/stats"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/waits"
)

// This file turns a leader's plain facts into the documents of the API.

func countsOf(f *stats.Figures) admin.Counts {
	c := &f.Counters
	return admin.Counts{
		Messages: f.Messages, Bytes: f.Bytes, InFlight: f.InFlight, Oldest: f.Oldest, Consumers: int64(f.Connected), Producers: int64(f.Producers),
		Enqueued: c[state.Enqueued], Dequeued: c[state.Dequeued], Dispatched: c[state.Dispatched], Redelivered: c[state.Redelivered], Expired: c[state.Expired],
		DeadLettered: c[state.DeadLettered], Dropped: c[state.Dropped], Refused: c[state.Refused], Duplicates: c[state.Duplicates],
	}
}

// addUp fills in a shard's part of the overview.
func addUp(o *dispatch.Operator, into *admin.Overview) dispatch.Walk {
	t := o.Totals()
	*into = admin.Overview{Broker: t.Broker, Counts: countsOf(&t.Figures), Subscriptions: int64(t.Subscriptions), Connections: int64(t.Connections),
		Shards: 1 + len(o.OtherShards()), Scheduled: t.Scheduled, DiskBytes: t.DiskBytes, DiskFull: t.DiskFull}
	return o.Destinations(func(d *dispatch.Destination) bool { return !d.Address.IsTemporary() }, func(d *dispatch.Destination) {
		counts := countsOf(&d.Figures)
		into.Add(counts)
		if d.Topic {
			into.Topics++
			into.Published += counts.Enqueued
			into.Delivered += counts.Dequeued
		} else {
			into.Queues++
			into.InQueues.Add(counts)
			into.InQueues.Consumers += counts.Consumers
			into.InQueues.Producers += counts.Producers
		}
	})
}

// listDestinations offers a pager the queues or the topics that a shard lists, and adds to a.Leaving what is left of
// the queues that are leaving it. Temporary ones are listed only for a filter that asks for them.
func listDestinations(o *dispatch.Operator, q Question, pager *admin.Pager[admin.Destination], a *Answer) dispatch.Walk {
	temporary := strings.HasPrefix(q.Listing.Filter, "temp-")
	ofKind := func(address message.Address) bool {
		return address.IsTopic() == (q.Topic == topics) && (temporary || !address.IsTemporary())
	}
	visit := func(d *dispatch.Destination) {
		if d.Listed {
			pager.Offer(destinationOf(d))
		} else {
			a.Leaving = append(a.Leaving, destinationOf(d))
		}
	}
	// A first page is often the only one, and so is not worth sorting all the names for.
	after, rows, resumes := pager.Resumes()
	if !resumes {
		return o.Destinations(func(d *dispatch.Destination) bool {
			return ofKind(d.Address) && (d.Leaving || d.Listed && !pager.Skips(admin.NameOf(d.Address)))
		}, visit)
	}
	name := func(address message.Address) (string, bool) {
		name := admin.NameOf(address)
		return name, ofKind(address) && pager.Matches(name)
	}
	paging := dispatch.Paging{List: string(q.Topic) + " " + q.Listing.Filter, Name: name, After: after, Reverse: q.Listing.Reverse, Limit: rows}
	return o.Page(paging, visit, pager.SetTotal)
}

func destinationOf(d *dispatch.Destination) admin.Destination {
	shown := admin.Destination{Name: admin.NameOf(d.Address), Address: d.Address, Counts: countsOf(&d.Figures), Shard: d.Shard,
		Created: d.Created, Paused: d.Paused, Moving: d.Moving, Waits: waitsOf(d.Histograms)}
	if d.Topic {
		shown.Subscribers = int64(d.Consumers)
	}
	if d.Rates != nil {
		shown.InRate, shown.OutRate = &d.Rates.In, &d.Rates.Out
	}
	return shown
}

func waitsOf(report waits.Report) map[string]admin.Wait {
	if report == "" {
		return nil
	}
	windows, _ := report.Windows() // This process has just made it.
	byStage := map[string]admin.Wait{}
	for stage, h := range waits.Sum(windows, nil) {
		if count := h.Count(); count > 0 {
			byStage[waits.Stage(stage).String()] = admin.Wait{Messages: count, P50: h.Quantile(0.5), P99: h.Quantile(0.99), Max: h.Quantile(1)}
		}
	}
	return byStage
}

func consumerOf(c dispatch.Consumer) admin.Consumer {
	client := c.Client
	return admin.Consumer{
		ID: c.ID, Connection: client.ID, ClientID: client.ClientID, User: client.User, Peer: client.Peer,
		Sources: c.Sources, Selector: c.Selector, Exclusive: c.Exclusive, Browser: c.Browser, Prefetch: cmp.Or(c.Prefetch, int(c.Window)), Since: c.Since,
		InFlight: c.Held, Delivered: c.Delivered, Acked: c.Acked, LastAck: c.LastAck,
	}
}

func subscriptionOf(s dispatch.Subscription) admin.Subscription {
	return admin.Subscription{ID: strconv.FormatUint(s.ID, 10), Name: s.Name, ClientID: s.ClientID, Topics: s.Sources, Selector: s.Selector,
		Durable: s.Durable, Shared: s.Shared, Consumers: int64(s.Connected), Messages: s.Messages, Bytes: s.Bytes, InFlight: s.InFlight, Oldest: s.Oldest,
		Dispatched: s.Counters[state.Dispatched], Dequeued: s.Counters[state.Dequeued]}
}

func connectionOf(c dispatch.Client) admin.Connection {
	return admin.Connection{ID: c.ID, ClientID: c.ClientID, User: c.User, Peer: c.Peer, Protocol: c.Protocol, Edge: c.Edge,
		Consumers: int64(c.Consumers), Producers: int64(c.Producers), Since: c.Since}
}

func transactionOf(t dispatch.InDoubt) admin.Transaction {
	return admin.Transaction{XID: t.XID, User: t.User, ClientID: t.ClientID, Prepared: t.Prepared, Shards: append([]link.ShardID{}, t.Shards...)}
}

var actions = map[admin.Action]dispatch.Action{admin.Purging: dispatch.Purge, admin.Moving: dispatch.Move, admin.Replaying: dispatch.Replay}

func clearingOf(c admin.Clearing) dispatch.Clearing {
	return dispatch.Clearing{Action: actions[c.Action], Queue: c.Queue, Place: c.Place, Selector: c.Selector, Limit: c.Limit, Target: c.Target, By: c.By}
}

func outcomeOf(t dispatch.Tally) admin.Outcome {
	return admin.Outcome{Count: t.Count, Skipped: t.Skipped, OfTopics: t.OfTopics, Examined: t.Examined, Total: t.Total, Done: t.Done}
}
