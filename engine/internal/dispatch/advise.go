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
)

// notice is an advisory before it is encoded, which happens only if somebody listens.
type notice struct {
	topic   message.Address
	body    advisory.Body
	cause   *connection // if any
	url     string      // of a listener, if not that of the cause
	time    int64       // if not now
	headers []string    // names and values in turn
	// fromAnyShard marks what is not about registrations, of which other shards have only copies.
	fromAnyShard bool
}

func topicAbout(family advisory.Family, subject message.Address) message.Address {
	return message.Address(family.Topic(string(subject)))
}

func (l *Leader) advise(n notice) {
	switch {
	case !l.atHome() && !n.fromAnyShard || !l.heard(n.topic):
	case l.atHome():
		l.publishNotice(l.wrapNotice(n).message)
	default:
		l.post(link.Home, "", errandNotice, l.wrapNotice(n).data)
	}
}

// publishNotice gives an advisory the next number of its topic.
func (l *Leader) publishNotice(m *message.Message) {
	d, _ := l.destination(m.To, nil)
	m.Head = message.AppendHeader(slices.Clip(m.Head), advisory.HeaderSequence, strconv.FormatInt(d.Counters[state.Enqueued]+1, 10))
	p := l.rewrap(m)
	p.loose = true
	l.publish(d, &p)
}

func (l *Leader) wrapNotice(n notice, more ...string) parcel {
	url, node := "sluice://"+l.Node, l.Node
	if n.cause != nil && n.cause.Listener != "" {
		url, node = n.cause.Listener, cmp.Or(n.cause.edge.name, node)
	}
	head := appendHeaders(make([]byte, 0, 384), advisory.HeaderBrokerID, l.broker.ID, advisory.HeaderBrokerName, l.broker.Name,
		advisory.HeaderBrokerURL, cmp.Or(n.url, url), advisory.HeaderNode, node, advisory.HeaderTime, strconv.FormatInt(cmp.Or(n.time, l.now), 10))
	head = appendHeaders(appendHeaders(head, n.headers...), more...)
	return l.wrapOwn(&message.Message{Kind: message.Advisory, To: n.topic, Head: head, Body: advisory.JSON(n.body)})
}

// wrapOwn completes a message of the broker's own.
func (l *Leader) wrapOwn(m *message.Message) parcel {
	l.lastMessage++
	m.Format, m.ID = message.Lines, message.ID{Origin: message.ConnectionID(l.Random), Number: l.lastMessage}
	m.Head = message.AppendHeader(m.Head, message.TypeField.Header(), advisory.Type)
	p := l.rewrap(m)
	p.loose = true
	return p
}

func appendHeaders(head []byte, pairs ...string) []byte {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		head = message.AppendHeader(head, pairs[0], pairs[1])
	}
	return head
}

func (l *Leader) startNotice() notice {
	return notice{topic: advisory.MasterBrokerTopic, body: advisory.Null{}, time: l.started}
}

func (c *connection) openNotice() notice {
	return notice{topic: advisory.ConnectionTopic, cause: c, time: c.since, headers: c.headers(),
		body: advisory.ConnectionInfo{Connection: c.id.String(), ClientID: c.ClientID, ClientIP: c.Peer, User: c.User}}
}

func (c *connection) closeNotice(reason string) notice {
	return notice{topic: advisory.ConnectionTopic, cause: c, body: advisory.RemoveConnection(c.id.String()),
		headers: append(c.headers(), advisory.HeaderCloseReason, reason)}
}

func (c *connection) headers() []string {
	return []string{advisory.HeaderPeer, strings.TrimPrefix(c.Peer, "tcp://"), advisory.HeaderProtocol, c.Protocol}
}

func (l *Leader) destinationNotice(d *queue, removed bool) notice {
	info := advisory.DestinationInfo{Destination: string(d.address), Removed: removed}
	if d.creator != 0 {
		info.Connection = d.creator.String()
	}
	n := notice{topic: message.Address(advisory.DestinationTopic(info.Destination)), body: info, cause: l.connections[d.creator]}
	if !removed {
		n.time = d.created
	}
	return n
}

func (c *consumer) advisoryID() advisory.ID { return advisory.NewID(c.connection.id.String(), c.id) }

func (c *consumer) info(source message.Address) advisory.ConsumerInfo {
	return advisory.ConsumerInfo{ID: c.advisoryID(), Destination: string(source), Prefetch: int64(c.Prefetch), Selector: c.Selector,
		ClientID: c.connection.ClientID, Subscription: c.Name, Priority: int64(c.Priority),
		Browser: c.Browser, NoLocal: c.NoLocal, Exclusive: c.Exclusive, Retroactive: c.Retroactive}
}

func (l *Leader) adviseConsumer(c *consumer, removed bool) {
	for _, source := range c.Sources {
		if !source.IsAdvisory() && l.heard(topicAbout(advisory.Consumer, source)) {
			l.advise(l.consumerNotice(c, source, removed))
		}
	}
}

func (l *Leader) consumerNotice(c *consumer, source message.Address, removed bool) notice {
	n := l.audienceNotice(source, c.connection, c.info(source))
	n.time = c.since
	if removed {
		n.body, n.time = advisory.RemoveConsumer(c.advisoryID()), 0
	}
	return n
}

func (l *Leader) forgetNotice(q *queue, source message.Address, by *connection) notice {
	return l.audienceNotice(source, by, advisory.RemoveSubscriptionInfo{Connection: by.id.String(), ClientID: q.clientID, Subscription: q.filter.Name})
}

func (l *Leader) audienceNotice(source message.Address, cause *connection, body advisory.Body) notice {
	count := l.audience[source]
	if d := l.destinations[source]; d != nil {
		count = l.consumerCount(d)
	}
	return notice{topic: topicAbout(advisory.Consumer, source), cause: cause, body: body,
		headers: []string{advisory.HeaderConsumerCount, strconv.Itoa(count)}}
}

func (p *producer) advisoryID() advisory.ID { return advisory.NewID(p.connection.id.String(), p.id) }

func (l *Leader) adviseProducer(p *producer, target message.Address, removed bool) {
	if l.heard(topicAbout(advisory.Producer, target)) {
		l.advise(l.producerNotice(p, target, removed))
	}
}

func (l *Leader) producerNotice(p *producer, target message.Address, removed bool) notice {
	n := notice{topic: topicAbout(advisory.Producer, target), cause: p.connection, time: p.since,
		body:    advisory.ProducerInfo{ID: p.advisoryID(), Destination: string(target)},
		headers: []string{advisory.HeaderProducerCount, strconv.Itoa(l.senders[target])}}
	if removed {
		n.body, n.time = advisory.RemoveProducer(p.advisoryID()), 0
	}
	return n
}

func (p *producer) fastNotice(target message.Address) notice {
	return notice{topic: topicAbout(advisory.FastProducer, target), fromAnyShard: true, cause: p.connection,
		body:    advisory.ProducerInfo{ID: p.advisoryID(), Destination: string(target)},
		headers: []string{advisory.HeaderProducerID, p.advisoryID().String()}}
}

func fullNotice(q *queue) notice {
	return notice{topic: topicAbout(advisory.Full, q.address), fromAnyShard: true, body: advisory.Null{}, headers: []string{
		advisory.HeaderUsageName, "default:memory:" + string(q.address) + ":memory",
		advisory.HeaderUsageCount, strconv.FormatInt(q.Bytes(), 10)}}
}

func (l *Leader) adviseMessage(family advisory.Family, origin message.Address, m *message.Message, headers ...string) {
	topic := topicAbout(family, origin)
	if !l.heard(topic) {
		return
	}
	info := advisory.Message{ID: m.ID.String(), Producer: advisory.NewID(m.ID.Origin.String(), 1), Sequence: m.ID.Number,
		Bytes: m.Kind != message.Text, Destination: string(origin), Expiration: m.Expires, Timestamp: m.Timestamp,
		CorrelationID: m.Field(message.CorrelationIDField).String(), Type: m.Field(message.TypeField).String(),
		ReplyTo: string(m.ReplyTo), Persistent: m.Persistent, Priority: int64(m.Priority), Group: m.Group, Size: m.BodyLen()}
	for name, value := range m.Properties {
		info.Properties = append(info.Properties, entryOf(name, value))
	}
	if family == advisory.MessageDiscarded && len(headers) == 0 {
		headers = []string{advisory.HeaderDiscardedCount, "1"}
	}
	l.advise(notice{topic: topic, fromAnyShard: true, body: info, cause: l.connections[m.ID.Origin],
		headers: append(headers, advisory.HeaderOriginalMessageID, info.ID, advisory.HeaderOriginalDestination, string(origin))})
}

func entryOf(name string, value message.Scalar) advisory.Entry {
	switch value.Type() {
	case message.BoolType:
		return advisory.Bool(name, value.Bool())
	case message.IntType:
		return advisory.Long(name, value.Int())
	case message.FloatType:
		return advisory.Double(name, value.Float())
	default:
		return advisory.String(name, value.String())
	}
}

func (l *Leader) adviseByCopy(topic message.Address, m *message.Message) {
	if l.heard(topic) {
		m.To, m.Expires = topic, 0
		d, _ := l.destination(topic, nil)
		p := l.rewrap(m)
		l.publish(d, &p)
	}
}

// takeNotice counts and advises what an edge has seen happen to a plain topic subscriber.
func (l *Leader) takeNotice(c *consumer, data []byte) *link.Error {
	n, err := link.Decode[link.Notice](data)
	if err != nil || c.connection == nil {
		return link.Errorf(link.Invalid, "malformed notice")
	}
	id := c.advisoryID().String()
	if n.Kind == link.TooSlow {
		c.slow = true
		for _, source := range c.Sources {
			l.advise(notice{topic: topicAbout(advisory.SlowConsumer, source), cause: c.connection, body: c.info(source),
				headers: []string{advisory.HeaderConsumerID, id}})
		}
		return nil
	}
	var m message.Message
	if err := m.Decode(n.Message); err != nil {
		return invalid(err)
	}
	counter, family := state.Dropped, advisory.MessageDiscarded
	if n.Kind == link.Outdated {
		counter, family = state.Expired, advisory.Expired
	}
	l.countLoss(m.To, counter, max(n.Count, 1))
	if !m.To.IsAdvisory() {
		l.adviseMessage(family, m.To, &m, advisory.HeaderConsumerID, id, advisory.HeaderDiscardedCount, strconv.FormatInt(max(n.Count, 1), 10))
	}
	return nil
}
