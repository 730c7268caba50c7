package dispatch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

func checkStatistics(targets []message.Address) *link.Error {
	name := targets[0].Name()
	if len(targets) == 1 && (name == advisory.StatisticsBroker || name == advisory.StatisticsSubscription ||
		name == advisory.StatisticsNode || name == advisory.StatisticsAlert || strings.HasPrefix(name, advisory.StatisticsDestination)) {
		return nil
	}
	return link.Errorf(link.Invalid, "statistics are asked of one of %s, %s, %s and %s<name>",
		advisory.StatisticsBroker, advisory.StatisticsNode, advisory.StatisticsSubscription, advisory.StatisticsDestination)
}

func (l *Leader) answerStatistics(p *producer, request *message.Message) *link.Error {
	asked, replyTo := p.addresses[0], request.ReplyTo.Clone()
	if asked.Name() == advisory.StatisticsAlert {
		return l.adviseAlert(p.connection, request.Body)
	}
	if len(l.surveys) >= maxSurveys {
		return later
	}
	if replyTo == "" || replyTo.IsStatistics() {
		return link.Errorf(link.Invalid, "a request to %s needs a reply-to", asked.Name())
	}
	if refusal := cmp.Or(l.permitReply(p.connection, replyTo), l.checkTargets([]message.Address{replyTo})); refusal != nil {
		return refusal
	}
	var head []byte
	if id := request.Field(message.CorrelationIDField); !id.IsNull() {
		head = message.AppendHeader(head, message.CorrelationIDField.Header(), id.String())
	}
	firstTimestamp, endMark := !request.Property(advisory.RequestFirstTimestamp).IsNull(), !request.Property(advisory.RequestEndWithNull).IsNull()
	l.startSurvey(asked, func(s *survey) func() bool {
		replies := l.statistics(asked, s, firstTimestamp)
		if endMark {
			replies = append(replies, func() advisory.Map { return advisory.Map{} })
		}
		return func() bool {
			d, gone := l.destination(replyTo, nil)
			for ; len(replies) > 0 && gone == nil && l.hasRoom(); replies = replies[1:] {
				reply := l.wrapOwn(&message.Message{Kind: message.Map, To: replyTo, Priority: message.DefaultPriority, Timestamp: l.now,
					Head: slices.Clip(head), Body: replies[0]().JSON()})
				l.publish(d, &reply)
			}
			return len(replies) == 0 || gone != nil
		}
	})
	l.answerSurveys()
	return nil
}

// subject is the destination, or the pattern, that a request for destination statistics is about.
func subject(asked message.Address) message.Address {
	return asked.Scheme().Address(strings.TrimPrefix(asked.Name(), advisory.StatisticsDestination))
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

func (l *Leader) statistics(asked message.Address, s *survey, firstTimestamp bool) (replies []func() advisory.Map) {
	switch asked.Name() {
	case advisory.StatisticsBroker:
		return append(replies, func() advisory.Map { return l.brokerStatistics(s) })
	case advisory.StatisticsNode:
		for _, node := range l.Nodes() {
			replies = append(replies, func() advisory.Map { return append(l.identity(), node.Map()...) })
		}
		return replies
	case advisory.StatisticsSubscription:
		for _, conn := range l.connectionsInOrder() {
			for _, c := range sortedValues(conn.consumers) {
				replies = append(replies, func() advisory.Map { return l.consumerStatistics(c, s) })
			}
		}
		for _, q := range l.offlineSubscriptions() {
			replies = append(replies, func() advisory.Map { return l.offlineStatistics(q) })
		}
		return replies
	}
	for _, d := range l.destinationsLike(subject(asked)) {
		if !s.silent[d.host] && !s.silent[d.bound()] {
			replies = append(replies, func() advisory.Map { return l.destinationStatistics(d, s, firstTimestamp) })
		}
	}
	return replies
}

func (l *Leader) destinationStatistics(d *queue, s *survey, firstTimestamp bool) advisory.Map {
	var f figures
	f.add(l, d)
	f.merge(s.queues[d.address])
	m := append(l.commonStatistics(&f, d.rules.MaxBytes), advisory.String("destinationName", string(d.address)))
	if firstTimestamp && f.oldest != 0 {
		m = append(m, advisory.Long("firstMessageTimestamp", f.oldest))
	}
	return m
}

func (l *Leader) brokerStatistics(s *survey) advisory.Map {
	f := l.totals()
	f.merge(s.queues[""])
	f.consumers, f.producers = 0, 0
	listeners := map[string]string{}
	for _, conn := range l.connections {
		f.consumers, f.producers = f.consumers+len(conn.consumers), f.producers+len(conn.producers)
		scheme, _, _ := strings.Cut(conn.Listener, ":")
		listeners[scheme] = max(listeners[scheme], conn.Listener)
	}
	m := append(l.commonStatistics(&f, 0), advisory.Long("storeUsage", f.disk), advisory.Long("storeLimit", 0), advisory.Int("storePercentUsage", 0),
		advisory.Long("tempUsage", 0), advisory.Long("tempLimit", 0), advisory.Int("tempPercentUsage", 0),
		advisory.Long("connectionCount", len(l.connections)), advisory.Long("scheduledCount", f.scheduled),
		advisory.Long("silentShardCount", len(s.silent)))
	for _, scheme := range []string{"stomp", "stomp+ssl", "amqp", "openwire", "ssl", "vm"} {
		m = append(m, advisory.String(scheme, listeners[scheme]))
	}
	return m
}

func (l *Leader) commonStatistics(f *figures, byteLimit int64) advisory.Map {
	var age, percent int64
	if f.oldest != 0 {
		age = l.now - f.oldest
	}
	if byteLimit > 0 {
		percent = f.bytes * 100 / byteLimit
	}
	count := func(key string, c state.Counter) advisory.Entry { return advisory.Long(key, f.counters[c]) }
	return append(l.identity(), advisory.Long("size", f.size), count("enqueueCount", state.Enqueued), count("dequeueCount", state.Dequeued),
		count("dispatchCount", state.Dispatched), advisory.Long("inflightCount", f.flying), count("expiredCount", state.Expired),
		advisory.Long("consumerCount", f.consumers), advisory.Long("producerCount", f.producers),
		advisory.Long("memoryUsage", f.bytes), advisory.Long("memoryLimit", byteLimit), advisory.Int("memoryPercentUsage", int32(percent)),
		advisory.Long("messagesCached", 0), advisory.Long("averageMessageSize", f.counters[state.EnqueuedBytes]/max(f.counters[state.Enqueued], 1)),
		advisory.Double("minEnqueueTime", float64(f.waits.shortest)), advisory.Double("maxEnqueueTime", float64(f.waits.longest)),
		advisory.Double("averageEnqueueTime", float64(f.waits.total)/float64(max(f.waits.count, 1))),
		advisory.Long(advisory.KeyOldestMessageAge, age), count("redeliveredCount", state.Redelivered),
		count("deadLetteredCount", state.DeadLettered), count("droppedCount", state.Dropped), count("refusedCount", state.Refused))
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
