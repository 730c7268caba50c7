package stomp_test

import (
	"reflect"
	"testing"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
)

func TestTransformationOnSendMakesAMapMessage(t *testing.T) {
	const (
		asJSON = `{"map":{"entry":{"string":"n","long":3}}}`
		asXML  = "<map>\n  <entry>\n    <string>n</string>\n    <long>3</long>\n  </entry>\n</map>"
		nested = `{"map":{"entry":[{"string":"n","list":{"long":3}}]}}`
	)
	b := start(t)
	for _, c := range []struct{ sent, sentAs, asked, want, wantAs string }{
		{asJSON, "jms-map-json", "", asJSON, "jms-map-json"},
		{asJSON, "jms-map-json", "jms-xml", asXML, "jms-map-xml"},
		{asXML, "jms-map-xml", "", asXML, "jms-map-xml"},
		{asXML, "jms-map-xml", "jms-map-json", asJSON, "jms-map-json"},
		{nested, "jms-map-json", "jms-map-xml", nested, "jms-map-json"},
		{"junk", "jms-map-json", "jms-map-xml", "junk", "jms-map-json"},
	} {
		client := b.dial()
		client.Subscribe(topic, "transformation", c.asked)
		client.Send(topic, c.sent, "before", "1", "transformation", c.sentAs, "after", "2")
		expectHeaders(t, client.ReceiveText(c.want), "transformation", c.wantAs, "before", "1", "after", "2")
		client.Disconnect()
	}
	b.dial().Send(queue, asXML, "transformation", "jms-map-xml")
	if got := amqptest.Dial(t, b.amqp).Receiver("q", 1).Take().Value; !reflect.DeepEqual(got, map[string]any{"n": int64(3)}) {
		t.Errorf("AMQP got %#v, want a map", got)
	}
}

func TestJobIsCancelledByTheIDOfOneOfItsCopies(t *testing.T) {
	const scheduler = "/topic/ActiveMQ.Scheduler.Management"
	c := start(t).dial()
	c.Subscribe(queue)
	c.Send(queue, "tick", "AMQ_SCHEDULED_PERIOD", "3600000", "AMQ_SCHEDULED_REPEAT", "-1")
	c.Send(queue, "later", "AMQ_SCHEDULED_DELAY", "3600000")
	c.Send(scheduler, "", "AMQ_SCHEDULER_ACTION", "REMOVE", "scheduledJobId", c.ReceiveText("tick").Get("scheduledJobId"))
	c.Send(scheduler, "", "AMQ_SCHEDULER_ACTION", "BROWSE", "reply-to", "q")
	c.Send(queue, "the end")
	receiveAll(c, "later", "the end")
	c.Request(frame.New(frame.Disconnect))
}

func TestConsumerOptionsAreNoPartOfTheName(t *testing.T) {
	c := start(t).dial()
	c.Subscribe(queue + "?consumer.prefetchSize=1")
	c.Send(queue, "x")
	c.ReceiveText("x")
}
