package frame

import "cmp"

// Message is a JMS message. Times are Unix milliseconds.
type Message struct {
	Header
	Type                Type // from PlainMessage, which zero also means, to BlobMessage
	Producer            ID
	Destination         Destination
	Transaction         TransactionID
	OriginalDestination Destination
	ID                  MessageID
	GroupID             string
	GroupSequence       int32
	CorrelationID       string
	Persistent          bool
	Expiration          int64
	Priority            byte
	ReplyTo             Destination
	Timestamp           int64
	JMSType             string

	Content []byte
	// Omitted is the length of a content that travels apart from the rest: see Encoder.AppendAround and Decoder.Piece.
	Omitted    int
	Properties []byte  // a typed map
	Data       Command // what an advisory is about

	Compressed        bool // the content is deflated
	RedeliveryCounter int32
	Arrival           int64 // ActiveMQ leaves it unused, and Sluice has a delivery's place here
	UserID            string
	BrokerInTime      int64
	BrokerOutTime     int64
	FirstOfGroup      bool // this consumer has had no earlier message of the group

	BlobURL, BlobMIMEType string
}

func (m *Message) wireType() Type { return cmp.Or(m.Type, PlainMessage) }

func (m *Message) layout(c *coder) {
	m.Header.layout(c)
	c.id(&m.Producer, ProducerID, cached)
	c.destination(&m.Destination, cached)
	c.transaction(&m.Transaction, cached)
	c.destination(&m.OriginalDestination, cached)
	c.messageID(&m.ID)
	c.reference(new(reference), cached) // the original transaction
	c.string(&m.GroupID)
	c.int32(&m.GroupSequence)
	c.string(&m.CorrelationID)
	c.bool(&m.Persistent)
	c.blank(&m.Expiration, atExpiration)
	c.byte(&m.Priority)
	c.destination(&m.ReplyTo, inFull)
	c.blank(&m.Timestamp, atTimestamp)
	c.string(&m.JMSType)
	c.content(m)
	c.mark(atContent)
	c.bytes(&m.Properties)
	c.mark(atProperties)
	c.nested(&m.Data)
	c.reference(new(reference), cached) // the only consumer that is to get it
	c.bool(&m.Compressed)
	c.int32(&m.RedeliveryCounter)
	c.unusedArray() // the brokers that it has passed
	c.int64(&m.Arrival)
	c.string(&m.UserID)
	c.flag(false) // it came over a bridge
	if c.Version >= 2 {
		c.flag(false) // it may be dropped
	}
	if c.Version >= 3 {
		c.unusedArray() // the brokers of the cluster
		c.blank(&m.BrokerInTime, atBrokerInTime)
		c.blank(&m.BrokerOutTime, atBrokerOutTime)
	}
	if c.Version >= 10 {
		c.bool(&m.FirstOfGroup)
	}
	if m.Type == BlobMessage {
		c.string(&m.BlobURL)
		c.string(&m.BlobMIMEType)
		c.flag(false) // the broker is to delete the blob
	}
}

// MessageDispatch delivers a message. Without one, it ends a pull or a browse.
type MessageDispatch struct {
	Header
	Consumer          ID
	Destination       Destination
	Message           *Message
	RedeliveryCounter int32
}

func (*MessageDispatch) wireType() Type { return messageDispatch }

// layout reads into the Message, if there is one already.
func (d *MessageDispatch) layout(c *coder) {
	d.Header.layout(c)
	c.id(&d.Consumer, ConsumerID, cached)
	c.destination(&d.Destination, cached)
	var t Type
	if d.Message != nil {
		t = d.Message.wireType()
	}
	t = c.typeOf(t)
	if c.expect(t, PlainMessage, BlobMessage, "a message") && c.descend() {
		if d.Message == nil {
			d.Message = new(Message)
		}
		set(c, &d.Message.Type, t)
		d.Message.layout(c)
		c.depth--
	} else {
		set(c, &d.Message, nil)
	}
	c.int32(&d.RedeliveryCounter)
}

// What a MessageAck says about its messages.
const (
	AckDelivered   byte = iota // the application has them, so they no longer count against the prefetch
	AckPoison                  // they are dead letters
	AckConsumed                // they are done with
	AckRedelivered             // the client is giving them to the application again
	AckIndividual              // the last one alone is done with
	AckUnmatched               // they are not for this durable subscriber
	AckExpired                 // they expired before the application could have them
)

// MessageAck is about a consumer's deliveries from First to Last. A null First stands for the oldest.
type MessageAck struct {
	Header
	Destination Destination
	Transaction TransactionID
	Consumer    ID
	Kind        byte
	First, Last MessageID
	Count       int32
	PoisonCause *Exception
}

func (*MessageAck) wireType() Type { return messageAck }

func (a *MessageAck) layout(c *coder) {
	a.Header.layout(c)
	c.destination(&a.Destination, cached)
	c.transaction(&a.Transaction, cached)
	c.id(&a.Consumer, ConsumerID, cached)
	c.byte(&a.Kind)
	c.messageID(&a.First)
	c.messageID(&a.Last)
	c.int32(&a.Count)
	if c.Version >= 7 {
		c.exception(&a.PoisonCause)
	}
}

// MessagePull asks for one message for a consumer whose prefetch is zero.
type MessagePull struct {
	Header
	Consumer    ID
	Destination Destination
	Timeout     int64 // in milliseconds; zero waits for ever, and a negative one not at all
}

func (*MessagePull) wireType() Type { return messagePull }

func (p *MessagePull) layout(c *coder) {
	p.Header.layout(c)
	c.id(&p.Consumer, ConsumerID, cached)
	c.destination(&p.Destination, cached)
	c.int64(&p.Timeout)
	if c.Version >= 3 {
		c.unusedString() // a correlation id
		c.unusedNested() // a message's id
	}
}

// ProducerAck gives a producer back some of its window.
type ProducerAck struct {
	Header
	Producer ID
	Size     int32
}

func (*ProducerAck) wireType() Type { return producerAck }

func (a *ProducerAck) layout(c *coder) {
	a.Header.layout(c)
	c.id(&a.Producer, ProducerID, inFull)
	c.int32(&a.Size)
}
