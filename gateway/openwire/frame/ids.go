package frame

import (
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/engine/packed"
)

// ID names a session, a producer or a consumer. A session has no Value.
type ID struct {
	Connection     string
	Session, Value int64
}

// Append appends the id of a producer or a consumer as Java shows it.
func (id ID) Append(dst []byte) []byte {
	dst = strconv.AppendInt(append(append(dst, id.Connection...), ':'), id.Session, 10)
	return strconv.AppendInt(append(dst, ':'), id.Value, 10)
}

func (id ID) String() string { return string(id.Append(nil)) }

// Clone returns a copy that does not point into the input.
func (id ID) Clone() ID { return ID{strings.Clone(id.Connection), id.Session, id.Value} }

// MessageID names a message. Java compares two of them by Producer and Sequence alone.
type MessageID struct {
	Text     string // what applications are shown instead, from version 10
	Producer ID
	Sequence int64
	// BrokerSequence is the broker's to choose. Clients hand it back in acknowledgements.
	BrokerSequence int64
}

// String is the id as JMS shows it.
func (id MessageID) String() string {
	if id.Text != "" {
		return "ID:" + strings.TrimPrefix(id.Text, "ID:")
	}
	return string(strconv.AppendInt(append(id.Producer.Append(nil), ':'), id.Sequence, 10))
}

func (id *MessageID) layout(c *coder) {
	if c.Version >= 10 {
		c.string(&id.Text)
	}
	c.id(&id.Producer, ProducerID, cached)
	c.blank(&id.Sequence, atSequence)
	c.blank(&id.BrokerSequence, atBrokerSequence)
}

func (c *coder) messageID(field *MessageID) {
	var t Type
	if field.Producer.Connection != "" || field.Text != "" {
		t = messageID
	}
	if c.expect(c.typeOf(t), messageID, messageID, "a message's id") {
		field.layout(c)
	}
}

// Destination is a queue or a topic. The Name of a composite lists its members with commas.
type Destination struct {
	Type Type // Queue, Topic, TempQueue or TempTopic
	Name string
}

// TransactionID names a local transaction by Connection and Value, or a branch of an XA transaction by the rest.
type TransactionID struct {
	Type       Type // LocalTransaction or XATransaction
	Connection string
	Value      int64

	Format         int32
	Global, Branch string // bytes, not text
}

// Clone returns a copy that does not point into the input.
func (id TransactionID) Clone() TransactionID {
	id.Connection, id.Global, id.Branch = strings.Clone(id.Connection), strings.Clone(id.Global), strings.Clone(id.Branch)
	return id
}

// A reference is any id or destination, in the one form that the caches keep. The zero value is null.
type reference struct {
	kind           Type
	text, branch   string
	session, value int64
}

func (r *reference) layout(c *coder) {
	switch r.kind {
	case Queue, Topic, TempQueue, TempTopic, ConnectionID, brokerID:
		c.string(&r.text)
	case SessionID:
		c.string(&r.text)
		c.int64(&r.session)
	case ConsumerID:
		c.string(&r.text)
		c.int64(&r.session)
		c.int64(&r.value)
	case ProducerID:
		c.string(&r.text)
		c.int64(&r.value)
		c.int64(&r.session)
	case LocalTransaction:
		c.int64(&r.value)
		if c.descend() {
			c.name(&r.text, ConnectionID, cached)
			c.depth--
		}
	case XATransaction:
		r.value = int64(int32(c.number(uint64(r.value), 4)))
		c.opaque(&r.text)
		c.opaque(&r.branch)
	default:
		c.failf("it holds a structure of type %d, which is not one that a client or its broker sends", r.kind)
	}
}

// opaque is bytes for a field that is kept as a string, and is never written as null.
func (c *coder) opaque(field *string) {
	if !c.flag(true) {
		return
	}
	n := c.length(len(*field))
	if c.reading {
		*field = packed.Text(c.take(n))
	} else {
		c.buffer = append(c.buffer, *field...)
	}
}

// A field either goes through the cache, if one was negotiated, or is always written in full.
const (
	cached = true
	inFull = false
)

func (c *coder) reference(r *reference, useCache bool) {
	switch {
	case !useCache || c.CacheSize == 0:
		c.inFull(r)
	case c.reading:
		c.received.read(c, r)
	default:
		c.sent.write(c, r)
	}
}

func (c *coder) inFull(r *reference) {
	if !c.flag(r.kind != 0) {
		r.kind = 0
		return
	}
	r.kind = Type(c.number(uint64(r.kind), 1))
	r.layout(c)
}

// name is for the id of a connection or a broker.
func (c *coder) name(field *string, kind Type, useCache bool) {
	id := ID{Connection: *field}
	c.id(&id, kind, useCache)
	set(c, field, id.Connection)
}

func (c *coder) id(field *ID, kind Type, useCache bool) {
	r := reference{text: field.Connection, session: field.Session, value: field.Value}
	if r.text != "" {
		r.kind = kind
	}
	c.reference(&r, useCache)
	if c.reading && c.expect(r.kind, kind, kind, "another type of id") {
		*field = ID{r.text, r.session, r.value}
	}
}

func (c *coder) destination(field *Destination, useCache bool) {
	r := reference{kind: field.Type, text: field.Name}
	c.reference(&r, useCache)
	if c.reading && c.expect(r.kind, Queue, TempTopic, "a destination") {
		*field = Destination{r.kind, r.text}
	}
}

func (c *coder) transaction(field *TransactionID, useCache bool) {
	r := reference{kind: field.Type, text: field.Connection, value: field.Value}
	if r.kind == XATransaction {
		r.text, r.branch, r.value = field.Global, field.Branch, int64(field.Format)
	}
	c.reference(&r, useCache)
	switch {
	case !c.reading || !c.expect(r.kind, LocalTransaction, XATransaction, "a transaction's id"):
	case r.kind == XATransaction:
		*field = TransactionID{Type: r.kind, Format: int32(r.value), Global: r.text, Branch: r.branch}
	default:
		*field = TransactionID{Type: r.kind, Connection: r.text, Value: r.value}
	}
}
