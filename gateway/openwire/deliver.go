package openwire

import (
	"cmp"
	"hash/maphash"
	"math"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/jmstype"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

// maxGroups bounds the groups that a consumer is known to have had. Past it, it forgets them all.
const maxGroups = 4096

// renderer is what a consumer keeps in order to write its messages.
type renderer struct {
	converter converter
	tail      []byte // the end of the frame whose content is being written
	like      *likeness
	groups    map[uint64]struct{}
}

// Deliver implements session.Receiver.
func (k *consumer) Deliver(d *session.Delivery) (taken int, complete bool) {
	c := k.conn
	if isPlain(d) && k.deliverAlike(d) {
		return len(d.Body), true
	}
	if d.First {
		k.begin(d)
	}
	if d.Message.Format == message.OpenWire {
		c.Out = append(c.Out, d.Body...)
	} else {
		c.Out = k.converter.content(c.Out, d)
	}
	if d.Last {
		c.Out = append(c.Out, k.tail...)
		if cap(k.tail) > inlineContent {
			k.tail = nil
		}
	}
	return len(d.Body), d.Last
}

// begin writes a dispatch up to its message's content, and keeps the rest for later.
func (k *consumer) begin(d *session.Delivery) {
	c, dispatch := k.conn, k.describe(d)
	k.noteSent(d.Number, c.alias(&dispatch.Message.ID))
	out, contentAt := c.encoder.AppendAround(c.Out, dispatch)
	if dispatch.Message.Omitted == 0 {
		contentAt = len(out)
	}
	c.Out, k.tail = out[:contentAt], append(k.tail[:0], out[contentAt:]...)
	c.deliveries.release()
}

// noteSent records that a delivery is in the client's prefetch.
func (k *consumer) noteSent(number uint64, alias message.ID) {
	if k.conn.client.Reconnect {
		k.conn.deliveries.Rename(number, alias)
	}
	if k.pulling {
		k.endPull()
	}
	k.prefetched = append(k.prefetched, number)
}

// describe returns a delivery's dispatch, with its content omitted. It is good until deliveries.release.
func (k *consumer) describe(d *session.Delivery) *frame.MessageDispatch {
	c, stored := k.conn, d.Message
	m, dispatch := &c.deliveries.message, &c.deliveries.dispatch
	m.Destination, m.ReplyTo, m.OriginalDestination = destinationOf(d.From), destinationOf(stored.ReplyTo), destinationOf(originOf(d))
	m.Timestamp, m.Expiration, m.Priority, m.Persistent = stored.Timestamp, stored.Expires, stored.Priority, stored.Persistent
	m.GroupID, m.FirstOfGroup = stored.Group, stored.Group != "" && !d.From.IsTopic() && !k.holdsNothing && k.enterGroup(stored)
	// Clients have no flag for a redelivery, but take any count above zero for one.
	m.RedeliveryCounter = int32(min(d.Count, math.MaxInt32))
	if d.Redelivered && d.Count == 0 {
		m.RedeliveryCounter = 1
	}
	var length int64
	if stored.Format == message.OpenWire {
		length = k.restore(stored, m)
	} else {
		length = k.converter.begin(d, m)
	}
	m.Omitted = int(max(length, 0))
	if length == 0 {
		m.Content = []byte{}
	}
	m.Producer, m.ID.BrokerSequence = m.ID.Producer, c.deliveries.base+int64(d.Number)
	m.BrokerInTime, m.BrokerOutTime = stored.Timestamp, c.Now()
	m.Arrival = int64(d.Place)
	*dispatch = frame.MessageDispatch{Consumer: k.id, Destination: m.Destination, Message: m, RedeliveryCounter: m.RedeliveryCounter}
	return dispatch
}

// originOf is where a dead letter or a copy came from, or "".
func originOf(d *session.Delivery) message.Address {
	switch m := d.Message; {
	case m.Death != nil:
		return m.Death.Origin
	case d.From != m.To:
		return m.To
	default:
		return m.SentTo
	}
}

// enterGroup reports whether a message is the first that the consumer gets of its group.
func (r *renderer) enterGroup(m *message.Message) (first bool) {
	group := maphash.String(aliasSeed, m.Group)
	_, known := r.groups[group]
	switch {
	case m.EndsGroup:
		delete(r.groups, group)
	case known:
	case r.groups == nil || len(r.groups) >= maxGroups:
		r.groups = map[uint64]struct{}{group: {}}
	default:
		r.groups[group] = struct{}{}
	}
	return !known
}

// restore fills in what an OpenWire producer sent, and returns the length of the content, or -1 if that is null.
func (r *renderer) restore(stored *message.Message, m *frame.Message) (length int64) {
	head := stored.OpenWireHead()
	m.Type = frame.MessageType(head.Class)
	if head.BlobURL != "" {
		m.Type, m.BlobURL, m.BlobMIMEType = frame.BlobMessage, head.BlobURL, head.BlobType
	}
	m.ID = frame.MessageID{Text: head.TextView, Producer: frame.ID{Connection: head.Connection, Session: head.Session, Value: head.Producer},
		Sequence: head.Sequence}
	m.CorrelationID, m.JMSType, m.UserID, m.GroupSequence = head.CorrelationID, head.Type, head.User, head.GroupSequence
	m.OriginalDestination = cmp.Or(m.OriginalDestination, destinationOf(head.Original))
	m.Compressed = head.Compressed
	if head.Undated {
		m.Timestamp = 0
	}
	if len(head.Properties) > 0 {
		m.Properties = head.Properties
	}
	if stored.Death != nil || stored.Schedule != nil {
		r.addHistory(stored, m)
	}
	if head.Null {
		return -1
	}
	return stored.BodyLen()
}

// addHistory adds the properties that the broker gives to a dead letter or a scheduled message.
func (r *renderer) addHistory(stored *message.Message, m *frame.Message) {
	added := propertyList{plain: r.converter.java}
	added.addHistory(stored)
	m.Properties = jmstype.Edit(m.Properties, func(name string) bool { return isReplaced(stored, name) }, added.items, added.count)
	// Each further copy of a message that repeats needs an id of its own, or a client would refuse it as a duplicate.
	if s := stored.Schedule; s != nil && s.Fired > 0 {
		m.ID = foreignID(stored)
		m.ID.Text = stored.ID.String()
	}
}
