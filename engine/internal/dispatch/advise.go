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
	cause   *connection // the connection that caused it, or nil
	url     string      // the listener to name, if that is not the one that cause uses
	time    int64       // when it happened, or zero for now
	headers []string    // names and values in turn
	// fromAnyShard marks what is not about registrations, of which other shards have only copies.
	fromAnyShard bool
}

// advisor makes the broker's own messages, and publishes advisories.
type advisor struct {
	*term
	auditor       *auditor
	cache         *cache
	connections   *connections
	consumers     *consumers
	directory     *directory
	intake        *intake
	producers     *producers
	settings      *settings
	site          site
	store         *store
	subscriptions *subscriptions
	topics        *topics

	lastMessage uint64 // the number in the id of the last message that it made
}

func topicAbout(family advisory.Family, subject message.Address) message.Address {
	return message.Address(family.Topic(string(subject)))
}

// advise publishes an advisory, if anybody subscribes to its topic.
func (ad *advisor) advise(n notice) {
	if ad.topics.hasSubscribers(n.topic) {
		ad.site.advise(n)
	}
}

// publishNotice gives an advisory the next number of its topic.
func (ad *advisor) publishNotice(m *message.Message) {
	d, _ := ad.directory.provide(m.To, nil)
	m.Head = message.AppendHeader(slices.Clip(m.Head), advisory.HeaderSequence, strconv.FormatInt(d.Counters[state.Enqueued]+1, 10))
	p := ad.cache.rewrap(m)
	p.unlogged = m.Kind == message.Advisory // A batch of steps must not be lost in a failover.
	ad.topics.publish(d, &p)
}

func (ad *advisor) wrapNotice(n notice, more ...string) parcel {
	url, node := "sluice://"+ad.Node, ad.Node
	if n.cause != nil && n.cause.Listener != "" {
		url = n.cause.Listener
		node = cmp.Or(n.cause.edge.name, node)
	}
	head := appendHeaders(make([]byte, 0, 384), advisory.HeaderBrokerID, ad.settings.identity().ID, advisory.HeaderBrokerName, ad.settings.identity().Name,
		advisory.HeaderBrokerURL, cmp.Or(n.url, url), advisory.HeaderNode, node, advisory.HeaderTime, strconv.FormatInt(cmp.Or(n.time, ad.now), 10))
	head = appendHeaders(appendHeaders(head, n.headers...), more...)
	return ad.wrapOwn(&message.Message{Kind: message.Advisory, To: n.topic, Head: head, Body: advisory.JSON(n.body)})
}

// wrapOwn completes a message of the broker's own.
func (ad *advisor) wrapOwn(m *message.Message) parcel {
	ad.lastMessage++
	m.Format = message.Lines
	m.ID = message.ID{Origin: message.ConnectionID(ad.Random), Number: ad.lastMessage}
	m.Head = message.AppendHeader(m.Head, message.TypeField.Header(), advisory.Type)
	p := ad.cache.rewrap(m)
	p.ref.Trace = 0
	p.unlogged = true
	return p
}

func appendHeaders(head []byte, pairs ...string) []byte {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		head = message.AppendHeader(head, pairs[0], pairs[1])
	}
	return head
}

func (ad *advisor) startNotice() notice {
	return notice{topic: advisory.MasterBrokerTopic, body: advisory.Null{}, time: ad.started}
}

// name is the connection's id as others are shown it. ActiveMQ's clients look for their own ids in advisories.
func (c *connection) name() string { return cmp.Or(c.Session, c.id.String()) }

// advisoryID is the id of one of the connection's producers or consumers, which the edge has given a number.
func (c *connection) advisoryID(own link.OwnID, number uint64) advisory.ID {
	if own == (link.OwnID{}) {
		return advisory.NewID(c.name(), number)
	}
	return advisory.ID{Connection: c.name(), Session: own.Session, Number: uint64(own.Value)}
}

func (c *connection) openNotice() notice {
	return notice{topic: advisory.ConnectionTopic, cause: c, time: c.since, headers: c.headers(),
		body: advisory.ConnectionInfo{Connection: c.name(), ClientID: c.ClientID, ClientIP: c.Peer, User: c.User}}
}

func (c *connection) closeNotice(reason string) notice {
	return notice{topic: advisory.ConnectionTopic, cause: c, body: advisory.RemoveConnection(c.name()),
		headers: append(c.headers(), advisory.HeaderCloseReason, reason)}
}

func (c *connection) headers() []string {
	return []string{advisory.HeaderPeer, strings.TrimPrefix(c.Peer, "tcp://"), advisory.HeaderProtocol, c.Protocol}
}

func (ad *advisor) destinationNotice(d *queue, removed bool) notice {
	info := advisory.DestinationInfo{Destination: string(d.address), Removed: removed}
	creator := ad.connections.find(d.creator)
	if creator != nil {
		info.Connection = creator.name()
	} else if d.creator != 0 {
		info.Connection = d.creator.String()
	}
	n := notice{topic: message.Address(advisory.DestinationTopic(info.Destination)), body: info, cause: creator}
	if !removed {
		n.time = d.created
	}
	return n
}

func (c *consumer) advisoryID() advisory.ID { return c.connection.advisoryID(c.Own, c.id) }

func (c *consumer) info(source message.Address) advisory.ConsumerInfo {
	return advisory.ConsumerInfo{ID: c.advisoryID(), Destination: string(source), Prefetch: int64(c.Prefetch), Selector: c.Selector,
		ClientID: c.connection.ClientID, Subscription: c.Name, Priority: int64(c.Priority),
		Browser: c.Browser, NoLocal: c.NoLocal, Exclusive: c.Exclusive, Retroactive: c.Retroactive}
}

func (ad *advisor) consumerChanged(c *consumer, removed bool) {
	for _, source := range c.Sources {
		if !source.IsAdvisory() && ad.topics.hasSubscribers(topicAbout(advisory.Consumer, source)) {
			ad.advise(ad.consumerNotice(c, source, removed))
		}
	}
}

func (ad *advisor) consumerNotice(c *consumer, source message.Address, removed bool) notice {
	n := ad.audienceNotice(source, c.connection, c.info(source))
	n.time = c.since
	if removed {
		n.body = advisory.RemoveConsumer(c.advisoryID())
		n.time = 0
	}
	return n
}

func (ad *advisor) forgetNotice(q *queue, source message.Address, by *connection) notice {
	return ad.audienceNotice(source, by, advisory.RemoveSubscriptionInfo{Connection: by.name(), ClientID: q.clientID, Subscription: q.filter.Name})
}

func (ad *advisor) audienceNotice(source message.Address, cause *connection, body advisory.Body) notice {
	count := ad.consumers.audienceOf(source)
	if d := ad.directory.find(source); d != nil {
		count = ad.consumers.count(d)
	}
	return notice{topic: topicAbout(advisory.Consumer, source), cause: cause, body: body,
		headers: []string{advisory.HeaderConsumerCount, strconv.Itoa(count)}}
}

func (p *producer) advisoryID() advisory.ID { return p.connection.advisoryID(p.own, p.id) }

func (ad *advisor) producerChanged(p *producer, target message.Address, removed bool) {
	if ad.topics.hasSubscribers(topicAbout(advisory.Producer, target)) {
		ad.advise(ad.producerNotice(p, target, removed))
	}
}

func (ad *advisor) producerNotice(p *producer, target message.Address, removed bool) notice {
	n := notice{topic: topicAbout(advisory.Producer, target), cause: p.connection, time: p.since,
		body:    advisory.ProducerInfo{ID: p.advisoryID(), Destination: string(target)},
		headers: []string{advisory.HeaderProducerCount, strconv.Itoa(ad.producers.count(target))}}
	if removed {
		n.body = advisory.RemoveProducer(p.advisoryID())
		n.time = 0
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

func (ad *advisor) aboutMessage(family advisory.Family, origin message.Address, m *message.Message, headers ...string) {
	topic := topicAbout(family, origin)
	if !ad.topics.hasSubscribers(topic) {
		return
	}
	info := advisory.Message{ID: m.Property("JMSMessageID").String(), Producer: advisory.NewID(m.ID.Origin.String(), 1), Sequence: m.ID.Number,
		Bytes: m.Kind != message.Text, Destination: string(origin), Expiration: m.Expires, Timestamp: m.Timestamp,
		CorrelationID: m.Field(message.CorrelationIDField).String(), Type: m.Field(message.TypeField).String(),
		ReplyTo: string(m.ReplyTo), Persistent: m.Persistent, Priority: int64(m.Priority), Group: m.Group, Size: m.BodyLen()}
	if m.Format == message.OpenWire {
		head := m.OpenWireHead()
		info.Producer = advisory.ID{Connection: head.Connection, Session: head.Session, Number: uint64(head.Producer)}
		info.Sequence = uint64(head.Sequence)
	}
	for name, value := range m.Properties {
		info.Properties = append(info.Properties, entryOf(name, value))
	}
	if family == advisory.MessageDiscarded && len(headers) == 0 {
		headers = []string{advisory.HeaderDiscardedCount, "1"}
	}
	ad.advise(notice{topic: topic, fromAnyShard: true, body: info, cause: ad.connections.find(m.ID.Origin),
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

func (ad *advisor) withCopy(topic message.Address, m *message.Message) {
	if ad.topics.hasSubscribers(topic) {
		m.To = topic
		m.Expires = 0
		d, _ := ad.directory.provide(topic, nil)
		p := ad.cache.rewrap(m)
		ad.topics.publish(d, &p)
	}
}

func (ad *advisor) failedLogin(c *link.Command) *link.Error {
	info, err := link.Decode[link.Connection](c.Data)
	if err != nil {
		return invalid(err)
	}
	ad.advise(notice{topic: advisory.LoginFailedTopic, headers: (&connection{Connection: info}).headers(),
		body: advisory.LoginInfo{User: info.User, Count: int64(c.Count)}})
	info.Verified = true // The name is a user's, or empty.
	ad.auditor.noteFailedLogins(&info, int64(c.Count))
	return nil
}

// alert publishes a collector's alert, since no client may send to an advisory topic itself.
func (ad *advisor) alert(from *connection, body []byte) *link.Error {
	alert, err := advisory.DecodeAlert(body)
	if err != nil {
		return invalid(err)
	}
	ad.advise(notice{topic: advisory.AlertTopic, cause: from, body: alert,
		headers: []string{advisory.HeaderRule, alert.Rule, advisory.HeaderState, alert.State}})
	return nil
}
