package client

import (
	"regexp"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/jmstype"
	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
)

const (
	// formerIDProperty holds the id of a message that ActiveMQ had to get under a new one.
	formerIDProperty = "sluiceFormerId"
	// mostProducers bounds what a connection remembers of the ids that it has passed on.
	mostProducers = 1 << 16
)

// activeMQID matches a connection's id, and the numbers of a session, a producer and a message.
var activeMQID = regexp.MustCompile(`^(ID:.*):(-1|0|[1-9]\d{0,17}):(-1|0|[1-9]\d{0,17}):(0|[1-9]\d{0,17})$`)

// nameForActiveMQ gives a message its own id if ActiveMQ can work with that, and otherwise none, for sendIn to fill in.
//
// ActiveMQ drops a message whose producer and number it has seen in that queue. It can show a text in their place, but
// then no STOMP consumer can acknowledge the message. So only an id that an application chose is sent as a text, which
// is what ActiveMQ makes of it in any case.
func (o *openWire) nameForActiveMQ(m *Message, out *frame.Message) {
	id, native := parseActiveMQID(m.ID)
	switch {
	case native && !m.Returning && o.isLatest(id, out):
		out.ID = id
	case native || message.ParseID(m.ID) != message.ID{}:
		out.ID = frame.MessageID{}
		isFormerID := func(name string) bool { return name == formerIDProperty }
		out.Properties = jmstype.Edit(out.Properties, isFormerID, jmstype.Writer{}.Key(formerIDProperty).Encoded(m.ID), 1)
	default:
		out.ID = frame.MessageID{Text: m.ID}
	}
}

func parseActiveMQID(text string) (id frame.MessageID, ok bool) {
	parts := activeMQID.FindStringSubmatch(text)
	if parts == nil {
		return id, false
	}
	id.Producer.Connection = parts[1]
	for i, number := range []*int64{&id.Producer.Session, &id.Producer.Value, &id.Sequence} {
		*number, _ = strconv.ParseInt(parts[i+2], 10, 64) // The pattern has checked it.
	}
	return id, true
}

// isLatest reports whether an id comes after all of its producer's that this connection has sent to the same
// destination, and so is not among them. Each priority has its own order.
func (o *openWire) isLatest(id frame.MessageID, out *frame.Message) bool {
	key := xxhash.Sum64(packed.Writer(id.Producer.Append(nil)).String(out.Destination.Name).Byte(out.Priority))
	o.naming.Lock()
	defer o.naming.Unlock()
	if latest, known := o.latest[key]; known && id.Sequence <= latest {
		return false
	}
	if o.latest == nil || len(o.latest) == mostProducers {
		o.latest = map[uint64]int64{}
	}
	o.latest[key] = id.Sequence
	return true
}
