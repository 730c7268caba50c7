package dispatch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/internal/stats"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
)

// A long answer stays at most repliesAhead replies ahead of its reader, for up to readerPatience milliseconds.
const (
	repliesAhead   = 256
	readerPatience = 10_000
)

// clientQuery is a client's query, with what it asks and how many replies it has had.
type clientQuery struct {
	query
	stats.Replier
	replied int64
}

// request takes a message that a client has sent to one of the addresses for statistics.
func (sts *statistics) request(from *connection, asked message.Address, m *message.Message) *link.Error {
	if subject, _ := stats.SubjectOf(asked); subject == stats.Alert {
		return sts.advisor.alert(from, m.Body)
	}
	if sts.crowded(from) {
		return later
	}
	request, refusal := stats.ReadRequest(asked, m)
	if refusal == nil {
		refusal = cmp.Or(sts.settings.permitReply(from, request.ReplyTo), sts.directory.checkTargets([]message.Address{request.ReplyTo}))
	}
	if refusal != nil {
		return refusal
	}
	if request.Reset && request.Subject == stats.Broker {
		sts.auditor.write(sts.auditor.ofClient(&from.Connection, "reset_statistics"))
	}
	r := &clientQuery{query: query{asker: from, changesOnly: request.ChangesOnly && request.Subject == stats.Destinations}, Replier: stats.Replier{Request: request}}
	r.plan = func() task {
		work := series(sts.answer(r), once(func() {
			if r.EndMark {
				sts.reply(r, advisory.Map{})
			}
		}))
		return func() bool {
			d := sts.directory.find(r.ReplyTo)
			if d == nil && r.ReplyTo.IsTemporary() {
				return true
			}
			if r.aheadOfReader(d, sts.now) {
				return false
			}
			return work()
		}
	}
	sts.start(&r.query, asked)
	sts.work()
	return nil
}

// aheadOfReader holds a long answer back while its replies pile up, so that they need not go through the log.
func (r *clientQuery) aheadOfReader(replies *queue, now int64) bool {
	return r.replied > repliesAhead && replies != nil && len(replies.receivers) > 0 && replies.free() > repliesAhead && now < r.deadline+readerPatience
}

func (sts *statistics) reply(r *clientQuery, body advisory.Map) {
	r.replied++
	if d, gone := sts.directory.provide(r.ReplyTo, nil); gone == nil {
		reply := sts.advisor.wrapOwn(&message.Message{Kind: message.Map, To: r.ReplyTo, Priority: message.DefaultPriority, Timestamp: sts.now,
			Head: slices.Clip(r.Head), Body: body.JSON()})
		sts.topics.publish(d, &reply)
	}
}

// answer returns the task that sends a query's replies.
func (sts *statistics) answer(r *clientQuery) task {
	var nodes []advisory.Node
	if sts.Nodes != nil {
		nodes = sts.Nodes()
	}
	if i := slices.IndexFunc(nodes, func(n advisory.Node) bool { return n.Name == sts.Node }); i >= 0 {
		r.Node = nodes[i]
	}
	r.Broker = sts.settings.identity()
	switch {
	case r.Subject == stats.Broker:
		var totals stats.Figures
		return series(sts.addTotals(&totals), once(func() { sts.replyOfBroker(r, totals) }))
	case r.Subject == stats.Nodes:
		return each(sts.term, nodes, func(node advisory.Node) { sts.reply(r, r.OfNode(node)) })
	case r.Subject == stats.Audit:
		return sts.answerAudit(r)
	case r.Subject == stats.Subscriptions:
		return sts.answerSubscriptions(r)
	case r.ChangesOnly:
		return sts.answerChanges(r)
	default:
		return sts.answerDestinations(r)
	}
}

// answerAudit sends a page only when that is committed, since a reply may overtake the log.
func (sts *statistics) answerAudit(r *clientQuery) task {
	page := advisory.Map{advisory.String(advisory.KeyAuditPage, string(sts.auditLog.page(r.ChangedSince)))}
	committed := sts.auditLog.gate < sts.committed
	sts.afterCommit(func() { committed = true })
	return series(func() bool { return committed }, once(func() { sts.reply(r, page) }))
}

func (sts *statistics) replyOfBroker(r *clientQuery, own stats.Figures) {
	t := stats.Totals{Figures: own, Connections: sts.connections.count(), SilentShards: len(r.silent), Listeners: map[string]string{}}
	t.Merge(r.queues[""])
	if r.Reset {
		sts.reset = t.Counters
	}
	for c, n := range sts.reset {
		t.Counters[c] = max(t.Counters[c]-n, 0)
	}
	for _, conn := range sts.connections.all() {
		t.Consumers += len(conn.consumers)
		t.Producers += len(conn.producers)
		scheme, _, _ := strings.Cut(conn.Listener, ":")
		t.Listeners[scheme] = max(t.Listeners[scheme], conn.Listener)
	}
	sts.reply(r, append(r.OfBroker(&t, sts.now), sts.cluster().Map()...))
}

func (sts *statistics) answerSubscriptions(r *clientQuery) task {
	online := sts.connections.eachConsumer(func(c *consumer) {
		all, fed := c.workload(), c.reported
		all.Merge(r.consumers[consumerName{c.edge.id, c.id}])
		all.Merge(&stats.Workload{Progress: fed, Held: max(fed.Delivered-fed.Acked, 0)})
		if c.Durable && r.parts[c.subscription.subscriptionName()] != nil {
			all.Pending += r.parts[c.subscription.subscriptionName()].Pending
		}
		all.SilentSince, all.StalledSince = fed.SilentSince, fed.StalledSince
		sts.reply(r, r.OfConsumer(&c.Subscription, stats.Consumer{Workload: all, ID: c.advisoryID(), ClientID: c.connection.ClientID, Slow: c.slow}))
	})
	return series(online, sts.eachOffline(func(q *queue, load *stats.Workload) {
		load.Merge(r.parts[q.subscriptionName()])
		sts.reply(r, r.OfOffline(&q.filter.Subscription, q.clientID, load.Progress))
	}))
}

// eachOffline visits the durable subscriptions that have no consumer on this shard.
func (sts *statistics) eachOffline(visit func(*queue, *stats.Workload)) task {
	offline := slices.DeleteFunc(sts.subscriptions.all(), func(q *queue) bool { return len(q.receivers) > 0 })
	return each(sts.term, oldestFirst(offline), func(q *queue) {
		if !q.gone {
			pending, _, _ := q.depth()
			visit(q, &stats.Workload{Progress: link.Progress{Pending: pending, Delivered: q.Counters[state.Dispatched], Acked: q.Counters[state.Dequeued]}})
		}
	})
}

func (sts *statistics) answerDestinations(r *clientQuery) task {
	// The names of advisory topics give away those of all destinations.
	mayMonitor := sts.settings.rightsOf(r.asker).Has(access.Monitor)
	if mayMonitor && r.Pattern.IsAdvisory() && !r.Pattern.IsPattern() && len(sts.consumers.naming(r.Pattern)) > 0 {
		sts.site.declare(r.Pattern, nil) // On ActiveMQ, its subscriber would have made it.
	}
	return sts.directory.each(r.Pattern, func(d *queue) {
		if f, known := sts.figuresAcrossShards(d, &r.query); known && (mayMonitor || !d.address.IsAdvisory()) {
			sts.reply(r, r.OfDestination(d.address, &f, d.rules.MaxBytes, sts.now))
		}
	})
}

// answerChanges tells what has changed since an earlier query, or everything if that is too long ago.
func (sts *statistics) answerChanges(r *clientQuery) task {
	removed, partial := sts.removals.between(r.ChangedSince, r.id)
	if !partial || r.ChangedSince>>32 != sts.Term || r.ChangedSince >= r.id {
		removed = nil
		partial = false
		r.ChangedSince = 0
	}
	return series(
		each(sts.term, removed, func(gone removal) {
			if r.Pattern.Matches(gone.address) {
				sts.reply(r, r.OfRemoved(gone.address))
			}
		}),
		sts.directory.each(r.Pattern, func(d *queue) {
			if d.address.IsAdvisory() {
				return
			}
			f, known := sts.figuresAcrossShards(d, &r.query)
			d.lastChange.update(f, known, r.id)
			switch {
			case d.lastChange.changed <= r.ChangedSince:
			case known:
				sts.reply(r, r.OfDestination(d.address, &f, d.rules.MaxBytes, sts.now))
			default:
				sts.reply(r, r.OfUnknown(d.address))
			}
		}),
		once(func() { sts.reply(r, r.OfChanges(r.id, partial, r.replied)) }))
}

// figuresAcrossShards knows none for a queue whose shard is silent.
func (sts *statistics) figuresAcrossShards(d *queue, q *query) (f stats.Figures, known bool) {
	if q.silent[d.host] || q.silent[d.bound()] {
		return f, false
	}
	f = sts.figuresOf(d)
	f.Merge(q.queues[d.address])
	f.InFlight += sts.heldByPlainSubscribers(d)
	return f, true
}
