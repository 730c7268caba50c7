package advisory

import (
	"cmp"
	"strconv"
)

// Message describes the message that an advisory is about, without its content. Times are Unix milliseconds.
type Message struct {
	ID            string // as clients see it
	Producer      ID
	Sequence      uint64 // its number among the producer's messages
	Bytes         bool   // not text
	Destination   string
	Expiration    int64
	Timestamp     int64
	CorrelationID string
	ReplyTo       string
	Persistent    bool
	Type          string
	Priority      int64
	Group         string
	Redeliveries  int64
	Size          int64
	Properties    Map // the user's headers
}

const textRoot = "ActiveMQTextMessage"

func (m Message) element() element {
	root := textRoot
	if m.Bytes {
		root = "ActiveMQBytesMessage"
	}
	var properties element
	if len(m.Properties) > 0 {
		properties = element{name: "properties", children: m.Properties.entries(), listed: true}
	}
	producer := m.Producer.named("producerId")
	return command(root, true,
		group("messageId", optional("textView", m.ID), producer,
			unsigned("producerSequenceId", m.Sequence), signed("brokerSequenceId", 0)),
		producer, destination("destination", m.Destination),
		signed("expiration", m.Expiration), signed("timestamp", m.Timestamp), signed("arrival", 0),
		signed("brokerInTime", m.Timestamp), signed("brokerOutTime", 0),
		optional("correlationId", m.CorrelationID), destination("replyTo", m.ReplyTo), flag("persistent", m.Persistent),
		optional("type", m.Type), signed("priority", m.Priority), optional("groupID", m.Group), signed("groupSequence", 0),
		flag("compressed", false), signed("redeliveryCounter", m.Redeliveries), signed("size", m.Size), properties,
		flag("readOnlyProperties", true), flag("readOnlyBody", false), flag("droppable", false),
		flag("jmsXGroupFirstForConsumer", false))
}

func readMessage(e element) Message {
	id := e.child("messageId")
	m := Message{
		Producer: readID(id.child("producerId")), Sequence: id.unsignedOf("producerSequenceId"),
		Bytes: e.name != textRoot, Destination: readDestination(e.child("destination")),
		Expiration: e.signedOf("expiration"), Timestamp: e.signedOf("timestamp"),
		CorrelationID: e.textOf("correlationId"), ReplyTo: readDestination(e.child("replyTo")),
		Persistent: e.flagOf("persistent"), Type: e.textOf("type"), Priority: e.signedOf("priority"),
		Group: e.textOf("groupID"), Redeliveries: e.signedOf("redeliveryCounter"), Size: e.signedOf("size"),
		Properties: readEntries(e.child("properties")),
	}
	m.ID = cmp.Or(id.textOf("textView"), m.Producer.String()+":"+strconv.FormatUint(m.Sequence, 10))
	return m
}
