package openwire_test

import (
	"testing"

	"github.com/sluicemq/sluice/engine/message/jmstype"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
)

// advised returns the object that the next advisory carries, and the advisory's properties.
func advised[T frame.Command](c *client) (T, map[string]jmstype.Value) {
	c.t.Helper()
	m := expect[*frame.MessageDispatch](c).Message
	object, ok := m.Data.(T)
	if !ok || m.Type != frame.PlainMessage || m.JMSType != "Advisory" {
		c.t.Fatalf("got an advisory of type %d with %s, want a %T", m.Type, describe(m.Data), object)
	}
	return object, propertiesOf(m)
}

func TestAdvisoriesHaveTheClientsOwnIDs(t *testing.T) {
	b := start(t)
	listener := b.dial()
	listener.consume(topic("ActiveMQ.Advisory.Connection,ActiveMQ.Advisory.Consumer.Queue.orders,ActiveMQ.Advisory.Producer.Queue.orders"))
	advised[*frame.ConnectionInfo](listener) // its own

	c := b.dial(func(info *frame.ConnectionInfo) { info.ClientID = "shop" })
	if info, _ := advised[*frame.ConnectionInfo](listener); info.ID != c.info.ID || info.ClientID != "shop" {
		t.Errorf("the connection is %+v", info)
	}
	consumer := c.consume(orders, prefetch(7), func(info *frame.ConsumerInfo) { info.Selector = "a = 1" })
	info, properties := advised[*frame.ConsumerInfo](listener)
	if count := properties["consumerCount"]; info.ID != consumer || info.Destination != orders || info.Prefetch != 7 || info.Selector != "a = 1" ||
		count.Code != jmstype.Int || count.Int() != 1 {
		t.Errorf("the consumer is %+v, and its count %v", info, count)
	}
	producer := c.newID()
	c.request(&frame.ProducerInfo{ID: producer, Destination: orders})
	if info, _ := advised[*frame.ProducerInfo](listener); info.ID != producer || info.Destination != orders {
		t.Errorf("the producer is %+v", info)
	}
	for _, removal := range []*frame.RemoveInfo{
		{Kind: frame.ProducerID, Object: producer}, {Kind: frame.ConsumerID, Object: consumer}, {Kind: frame.ConnectionID, Object: frame.ID{Connection: c.info.ID}},
	} {
		c.request(removal)
		if removal.Kind == frame.ConnectionID {
			c.post(&frame.ShutdownInfo{})
		}
		if got, _ := advised[*frame.RemoveInfo](listener); got.Kind != removal.Kind || got.Object != removal.Object {
			t.Errorf("the removal is %+v, want %+v", got, removal)
		}
	}
}

func TestAdvisoryAboutAMessageHasItsIDAndProperties(t *testing.T) {
	b := start(t)
	listener, c := b.dial(), b.dial()
	listener.consume(topic("ActiveMQ.Advisory.MessageDLQd.Queue.orders"))
	sent := c.text(orders, "a")
	sent.Properties = jmstype.Writer(nil).Count(1).Key("region").String("eu")
	c.request(sent)
	c.consume(orders)
	c.request(ack(frame.AckPoison, c.receive("a")...))
	m, _ := advised[*frame.Message](listener)
	if m.ID.Producer != sent.ID.Producer || m.ID.Sequence != sent.ID.Sequence || m.ID.String() != sent.ID.String() ||
		m.Destination != orders || string(propertiesOf(m)["region"].Data) != "eu" {
		t.Errorf("the advisory is about %+v, want %+v", m, sent)
	}
}

func TestClientMakesAndDeletesADestination(t *testing.T) {
	b := start(t)
	listener, c := b.dial(), b.dial()
	listener.consume(topic("ActiveMQ.Advisory.Queue"))
	c.request(&frame.DestinationInfo{Destination: orders})
	if info, _ := advised[*frame.DestinationInfo](listener); info.Destination != orders || info.Operation != frame.AddDestination || info.Connection != c.info.ID {
		t.Errorf("got %+v", info)
	}
	c.send(orders, "a")
	consumer := c.consume(orders, prefetch(0))
	removal := &frame.DestinationInfo{Destination: orders, Operation: frame.RemoveDestination}
	c.refused(removal, "JMSException", "consumer")
	c.closeConsumer(consumer, frame.NoneDelivered)
	c.request(removal)
	if info, _ := advised[*frame.DestinationInfo](listener); info.Destination != orders || info.Operation != frame.RemoveDestination {
		t.Errorf("got %+v", info)
	}
	c.request(removal) // It is no fault that there is nothing to delete.
	b.holds(orders)
}

func TestStatisticsAreAMapMessage(t *testing.T) {
	c := start(t).dial()
	c.send(orders, "a", "b")
	c.consume(results)
	request := c.text(queue("ActiveMQ.Statistics.Destination.orders"), "")
	request.ReplyTo, request.CorrelationID = results, "first"
	c.request(request)
	reply := expect[*frame.MessageDispatch](c).Message
	figures := mapOf(reply.Content)
	if size := figures["size"]; reply.Type != frame.MapMessage || reply.CorrelationID != "first" || size.Code != jmstype.Long || size.Int() != 2 ||
		string(figures["destinationName"].Data) != "queue://orders" {
		t.Errorf("the reply is %+v, with %v", reply, figures)
	}
}
