package dispatch

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
)

const (
	repliesAhead   = 256
	readerPatience = 10_000 // milliseconds
)

func checkStatistics(targets []message.Address) *link.Error {
	name := plainRequest(targets[0]).Name()
	_, ofDestinations := subject(targets[0])
	if len(targets) == 1 && (name == advisory.StatisticsBroker || name == advisory.StatisticsSubscription ||
		name == advisory.StatisticsNode || name == advisory.StatisticsAlert || ofDestinations) {
		return nil
	}
	return link.Errorf(link.Invalid, "statistics are asked of one of %s, %s, %s and %s<name>",
		advisory.StatisticsBroker, advisory.StatisticsNode, advisory.StatisticsSubscription, advisory.StatisticsDestination)
}

// plainRequest drops whatever follows the name of a request for the broker or its subscriptions, as ActiveMQ does.
func plainRequest(asked message.Address) message.Address {
	for _, name := range []string{advisory.StatisticsBroker, advisory.StatisticsSubscription} {
		if strings.HasPrefix(asked.Name(), name) {
			return asked.Scheme().Address(name)
		}
	}
	return asked
}

// statisticsRequest is a client's survey, with what it asks and where the replies go.
type statisticsRequest struct {
	survey
	asked, replyTo                 message.Address
	head                           []byte // of each reply
	firstTimestamp, endMark, reset bool
	changedSince                   uint64
	replied                        int64
	node                           advisory.Node // the one that answers
}

func readStatisticsRequest(p *producer, m *message.Message) (*statisticsRequest, *link.Error) {
	has := func(name string) bool { return !m.Property(name).IsNull() }
	r := &statisticsRequest{survey: survey{asker: p.connection}, asked: plainRequest(p.addresses[0]), replyTo: m.ReplyTo.Clone(),
		firstTimestamp: has(advisory.RequestFirstTimestamp), endMark: has(advisory.RequestEndWithNull),
		reset: m.Property(advisory.RequestReset).String() == "true"}
	if r.replyTo == "" || r.replyTo.IsStatistics() {
		return nil, link.Errorf(link.Invalid, "a request to %s needs a reply-to", r.asked.Name())
	}
	if id := m.Field(message.CorrelationIDField); !id.IsNull() {
		r.head = message.AppendHeader(nil, message.CorrelationIDField.Header(), id.String())
	}
	if !has(advisory.RequestChangedSince) {
		return r, nil
	}
	text := m.Property(advisory.RequestChangedSince).String()
	since, err := strconv.ParseUint(text, 10, 64)
	if _, ofDestinations := subject(r.asked); err != nil || !ofDestinations {
		return nil, link.Errorf(link.Invalid, "%s %.40q must be 0 or the %s of an earlier reply, in a request to %s<name>",
			advisory.RequestChangedSince, text, advisory.KeySurvey, advisory.StatisticsDestination)
	}
	r.changesOnly, r.changedSince = true, since
	return r, nil
}

func (l *Leader) answerStatistics(p *producer, m *message.Message) *link.Error {
	if p.addresses[0].Name() == advisory.StatisticsAlert {
		return l.adviseAlert(p.connection, m.Body)
	}
	if l.surveys.crowded(p.connection) {
		return later
	}
	r, refusal := readStatisticsRequest(p, m)
	if refusal != nil {
		return refusal
	}
	if refusal := cmp.Or(l.permitReply(p.connection, r.replyTo), l.checkTargets([]message.Address{r.replyTo})); refusal != nil {
		return refusal
	}
	r.plan = func() task {
		work := sequence(l.statistics(r), once(func() {
			if r.endMark {
				l.reply(r, advisory.Map{})
			}
		}))
		return func() bool {
			d := l.destinations[r.replyTo]
			if d == nil && r.replyTo.IsTemporary() {
				return true
			}
			return !r.aheadOfReader(d, l.now) && work()
		}
	}
	l.startSurvey(&r.survey, r.asked)
	l.answerSurveys()
	return nil
}

// aheadOfReader holds a long answer back while its replies pile up, for a while, so that they need not go through the log.
func (r *statisticsRequest) aheadOfReader(replies *queue, now int64) bool {
	return r.replied > repliesAhead && replies != nil && len(replies.taps) > 0 && replies.free() > repliesAhead && now < r.deadline+readerPatience
}

func (l *Leader) reply(r *statisticsRequest, body advisory.Map) {
	r.replied++
	if d, gone := l.destination(r.replyTo, nil); gone == nil {
		reply := l.wrapOwn(&message.Message{Kind: message.Map, To: r.replyTo, Priority: message.DefaultPriority, Timestamp: l.now,
			Head: slices.Clip(r.head), Body: body.JSON()})
		l.publish(d, &reply)
	}
}

// subject is the destination, or the pattern, that a request is about, if it is about destinations.
func subject(asked message.Address) (about message.Address, ofDestinations bool) {
	name, is := advisory.StatisticsSubject(asked.Name())
	return asked.Scheme().Address(name), is
}

// adviseAlert publishes a collector's alert, since no client may send to an advisory topic itself.
func (l *Leader) adviseAlert(from *connection, body []byte) *link.Error {
	alert, err := advisory.DecodeAlert(body)
	if err != nil {
		return invalid(err)
	}
	l.advise(notice{topic: advisory.AlertTopic, cause: from, body: alert,
		headers: []string{advisory.HeaderRule, alert.Rule, advisory.HeaderState, alert.State}})
	return nil
}

func (l *Leader) statistics(r *statisticsRequest) task {
	var nodes []advisory.Node
	if l.Nodes != nil {
		nodes = l.Nodes()
	}
	if i := slices.IndexFunc(nodes, func(n advisory.Node) bool { return n.Name == l.Node }); i >= 0 {
		r.node = nodes[i]
	}
	switch r.asked.Name() {
	case advisory.StatisticsBroker:
		var totals figures
		return sequence(l.addTotals(&totals), once(func() { l.reply(r, l.brokerStatistics(r, totals)) }))
	case advisory.StatisticsNode:
		return each(l, nodes, func(node advisory.Node) { l.reply(r, append(l.identity(), node.Map()...)) })
	case advisory.StatisticsSubscription:
		return sequence(l.eachConsumer(func(c *consumer) { l.reply(r, l.consumerStatistics(c, &r.survey)) }),
			each(l, l.offlineSubscriptions(), func(q *queue) {
				if !q.gone {
					l.reply(r, l.offlineStatistics(q))
				}
			}))
	}
	pattern, _ := subject(r.asked)
	if r.changesOnly {
		return l.changedStatistics(r, pattern)
	}
	// The names of advisory topics give away those of all destinations.
	mayMonitor := l.users.Rights(r.asker.User, r.asker.Verified).Need(access.Monitor) == nil
	if mayMonitor && pattern.IsAdvisory() && !pattern.IsPattern() && len(l.listeners.exact[pattern]) > 0 {
		_, _ = l.destination(pattern, nil) // on ActiveMQ, its subscriber would have made it
	}
	return l.eachDestination(pattern, func(d *queue) {
		if f, known := l.figuresOf(d, &r.survey); known && (mayMonitor || !d.address.IsAdvisory()) {
			l.reply(r, l.destinationStatistics(r, d, &f))
		}
	})
}

// changedStatistics tells what has changed since an earlier survey, or everything if that is too long ago.
func (l *Leader) changedStatistics(r *statisticsRequest, pattern message.Address) task {
	removed, partial := l.surveys.removals.between(r.changedSince, r.id)
	if !partial || r.changedSince>>32 != l.Term || r.changedSince >= r.id {
		removed, partial, r.changedSince = nil, false, 0
	}
	mention := func(address message.Address, key string) {
		l.reply(r, append(l.identity(), advisory.String("destinationName", string(address)), advisory.Bool(key, true)))
	}
	return sequence(
		each(l, removed, func(gone removal) {
			if pattern.Matches(gone.address) {
				mention(gone.address, advisory.KeyRemoved)
			}
		}),
		l.eachDestination(pattern, func(d *queue) {
			if d.address.IsAdvisory() {
				return
			}
			f, known := l.figuresOf(d, &r.survey)
			d.surveyed.update(f, known, r.id)
			switch {
			case d.surveyed.changed <= r.changedSince:
			case known:
				l.reply(r, l.destinationStatistics(r, d, &f))
			default:
				mention(d.address, advisory.KeyUnknown)
			}
		}),
		once(func() {
			l.reply(r, append(l.identity(), advisory.Long(advisory.KeySurvey, r.id), advisory.Bool(advisory.KeyChangesOnly, partial),
				advisory.Long(advisory.KeyReplies, r.replied)))
		}))
}

// figuresOf knows none for a queue whose shard is silent.
func (l *Leader) figuresOf(d *queue, s *survey) (f figures, known bool) {
	if s.silent[d.host] || s.silent[d.bound()] {
		return f, false
	}
	f.add(l, d)
	f.merge(s.queues[d.address])
	f.flying += l.heldByPlainSubscribers(d)
	return f, true
}

func (l *Leader) destinationStatistics(r *statisticsRequest, d *queue, f *figures) advisory.Map {
	m := append(l.commonStatistics(f, cmp.Or(d.rules.MaxBytes, f.bytes+r.node.DiskRoom)), advisory.String("destinationName", string(d.address)))
	if r.firstTimestamp && f.oldest != 0 {
		m = append(m, advisory.Long("firstMessageTimestamp", f.oldest))
	}
	return m
}

func (l *Leader) brokerStatistics(r *statisticsRequest, f figures) advisory.Map {
	f.merge(r.queues[""])
	if r.reset {
		l.surveys.reset = f.counters
	}
	for c, n := range l.surveys.reset {
		f.counters[c] = max(f.counters[c]-n, 0)
	}
	listeners := map[string]string{}
	for _, conn := range l.connections {
		f.consumers, f.producers = f.consumers+len(conn.consumers), f.producers+len(conn.producers)
		scheme, _, _ := strings.Cut(conn.Listener, ":")
		listeners[scheme] = max(listeners[scheme], conn.Listener)
	}
	storeLimit := f.disk + r.node.DiskRoom
	m := append(l.commonStatistics(&f, f.bytes+r.node.DiskRoom), advisory.String("dataDirectory", r.node.DataDirectory),
		advisory.Long("storeUsage", f.disk), advisory.Long("storeLimit", storeLimit), percentage("storePercentUsage", f.disk, storeLimit),
		advisory.Long("tempUsage", 0), advisory.Long("tempLimit", storeLimit), advisory.Int("tempPercentUsage", 0),
		advisory.Long("connectionCount", len(l.connections)), advisory.Long("scheduledCount", f.scheduled),
		advisory.Long("silentShardCount", len(r.silent)))
	for _, scheme := range []string{"stomp", "stomp+ssl", "amqp", "openwire", "ssl", "vm"} {
		m = append(m, advisory.String(scheme, listeners[scheme]))
	}
	return m
}

func (l *Leader) commonStatistics(f *figures, byteLimit int64) advisory.Map {
	var age int64
	if f.oldest != 0 {
		age = l.now - f.oldest
	}
	count := func(key string, c state.Counter) advisory.Entry { return advisory.Long(key, f.counters[c]) }
	return append(l.identity(), advisory.Long("size", f.size), count("enqueueCount", state.Enqueued), count("dequeueCount", state.Dequeued),
		count("dispatchCount", state.Dispatched), advisory.Long("inflightCount", f.flying), count("expiredCount", state.Expired),
		advisory.Long("consumerCount", f.consumers), advisory.Long("producerCount", f.producers),
		advisory.Long("memoryUsage", f.bytes), advisory.Long("memoryLimit", byteLimit), percentage("memoryPercentUsage", f.bytes, byteLimit),
		advisory.Long("messagesCached", 0), advisory.Long("averageMessageSize", f.counters[state.EnqueuedBytes]/max(f.counters[state.Enqueued], 1)),
		advisory.Double("minEnqueueTime", float64(f.waits.shortest)), advisory.Double("maxEnqueueTime", float64(f.waits.longest)),
		advisory.Double("averageEnqueueTime", float64(f.waits.total)/float64(max(f.waits.count, 1))),
		advisory.Long(advisory.KeyOldestMessageAge, age), count("redeliveredCount", state.Redelivered),
		count("deadLetteredCount", state.DeadLettered), count("droppedCount", state.Dropped), count("refusedCount", state.Refused))
}

func percentage(key string, part, whole int64) advisory.Entry {
	return advisory.Int(key, int32(part*100/max(whole, 1)))
}

func (l *Leader) identity() advisory.Map {
	return append(make(advisory.Map, 0, 24), advisory.String("brokerName", l.broker.Name), advisory.String("brokerId", l.broker.ID))
}

func (l *Leader) consumerStatistics(c *consumer, s *survey) advisory.Map {
	all, fed, id := c.workload(), c.reported, c.advisoryID()
	all.add(s.consumers[consumerName{c.edge.id, c.id}])
	all.add(&workload{Progress: fed, held: max(fed.Delivered-fed.Acked, 0)})
	return append(l.subscriptionStatistics(c.filter, c.connection.ClientID, all.Progress, all.held),
		advisory.String("connectionId", id.Connection), advisory.Long("sessionId", id.Session), advisory.String("consumerId", id.String()),
		advisory.Bool("slowConsumer", c.slow), advisory.Bool("active", true),
		advisory.Long(advisory.KeySilentSince, fed.SilentSince), advisory.Long(advisory.KeyStalledSince, fed.StalledSince))
}

func (l *Leader) offlineSubscriptions() (offline []*queue) {
	for _, q := range l.named {
		if len(q.taps) == 0 {
			offline = append(offline, q)
		}
	}
	return oldestFirst(offline)
}

func (l *Leader) offlineStatistics(q *queue) advisory.Map {
	pending, _, _ := q.depth()
	progress := link.Progress{Pending: pending, Delivered: q.Counters[state.Dispatched], Acked: q.Counters[state.Dequeued]}
	return append(l.subscriptionStatistics(q.filter, q.clientID, progress, 0),
		advisory.String("connectionId", "NOTSET"), advisory.Bool("slowConsumer", false), advisory.Bool("active", false))
}

func (l *Leader) subscriptionStatistics(f *filter, clientID string, p link.Progress, held int64) advisory.Map {
	names := make([]string, len(f.Sources))
	for i, source := range f.Sources {
		names[i] = source.Name()
	}
	selector := advisory.Entry{Key: "selector"}
	if f.Selector != "" {
		selector.Value = f.Selector
	}
	if clientID == "" {
		clientID = f.Connection.String()
	}
	return append(l.identity(), advisory.String("clientId", clientID), advisory.String("destinationName", strings.Join(names, ",")),
		advisory.String("destination", string(f.Sources[0])), advisory.String("subscriptionName", f.Name), selector,
		advisory.Int("prefetchSize", int32(min(f.Prefetch, 1<<31-1))), advisory.Int("maximumPendingMessageLimit", 0),
		advisory.Bool("exclusive", f.Exclusive), advisory.Bool("retroactive", f.Retroactive),
		advisory.Long("enqueueCounter", p.Delivered), advisory.Long("dispatchedCounter", p.Delivered), advisory.Long("dequeueCounter", p.Acked),
		advisory.Long("dispatchedQueueSize", held), advisory.Long("pendingQueueSize", p.Pending),
		advisory.Long(advisory.KeyUnacknowledged, held), advisory.Long(advisory.KeyLastAckTime, p.LastAck))
}
