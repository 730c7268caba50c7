package integration_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestToolsThatWatchActiveMQAreAnswered(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--name", "hub", "--shards", "3", "--config", withUsers(t, "root, admin: true", "eye, monitor: true", "shop, send: '>'"))
	front := harness.Gateway(t, node)
	c := dialAs(t, front, "root", "client-id", "till")
	c.Subscribe("/topic/prices", "activemq.subscriptionName", "kept", "ack", "client-individual", "activemq.prefetchSize", "1")
	for range 3 {
		c.Send("/queue/orders,/queue/<a/b:c>,/topic/prices", "")
	}
	c.Ack(c.Receive())
	c.Receive()
	for i := range 1100 { // These fill more than a page.
		c.Post(stomptest.Message(fmt.Sprintf("/queue/many.%04d", i), ""))
	}
	c.Send("/queue/orders", "")

	const broker = "org.apache.activemq:type=Broker,brokerName=localhost"
	const queue = "GET /api/jolokia/read/" + broker + ",destinationType=Queue,destinationName="
	for request, wanted := range map[string][]string{
		queue + "orders/QueueSize":                         {`"value":4,`, `"status":200`},
		queue + "%3Ca!/b_c%3E/QueueSize":                   {`"value":3,`},
		queue + "orders/ConsumerCount":                     {`"value":0,`},
		queue + "orders/EnqueueCount,CursorFull":           {`"value":{"EnqueueCount":4}`},
		queue + "orders/CursorFull":                        {`"status":404`, "AttributeNotFound"},
		queue + "absent/QueueSize":                         {`"status":404`, "InstanceNotFound"},
		"GET /api/jolokia/read/" + broker:                  {`"TotalEnqueueCount":1110`, `"BrokerName":"localhost"`},
		"GET /api/jolokia/read/nonsense":                   {`"status":400`},
		"GET /api/jolokia/exec/" + broker + "/gc":          {`"status":403`},
		"POST /api/jolokia {":                              {`"status":400`},
		"GET /api/jolokia/search/*:destinationName=ord*,*": {`"value":["org.apache.activemq:brokerName=hub,destinationName=orders,destinationType=Queue,type=Broker"]`},
		"GET /admin/xml/queues.jsp":                        {`<queue name="&lt;a/b:c&gt;">`, `name="many.1099"`, `<stats size="4" consumerCount="0" enqueueCount="4" dequeueCount="0">`},
		"GET /admin/xml/topics.jsp":                        {"<topics>", `<topic name="prices">`, `consumerCount="1" enqueueCount="3"`},
		"GET /admin/xml/subscribers.jsp": {`clientId="till" subscriptionName="kept" destinationName="prices" selector="" active="yes"`,
			`pendingQueueSize="1" dispatchedQueueSize="1" dispatchedCounter="2" enqueueCounter="3" dequeueCounter="1"`},
	} {
		expectText(t, callAs(t, front, "eye", request), wanted...)
		expectText(t, callAs(t, front, "shop", request), "403", "lacks the monitor role")
	}

	// Telegraf asks for all its metrics at once, and is often set to name an origin.
	bulk, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, front.URL("/api/jolokia/read"), strings.NewReader(`[
		{"type": "read", "mbean": "java.lang:type=Runtime", "attribute": "Uptime"},
		{"type": "read", "mbean": "org.apache.activemq:brokerName=*,destinationName=*,destinationType=Topic,type=Broker", "attribute": ["EnqueueCount"]}]`))
	bulk.SetBasicAuth("eye", passwordOf("eye"))
	bulk.Header.Set("Origin", "http://localhost")
	expectText(t, fetchText(http.DefaultClient, bulk), `200 [{"request":{"type":"read","mbean":"java.lang:type=Runtime","attribute":"Uptime"}`, `"status":404`,
		`"org.apache.activemq:brokerName=hub,destinationName=prices,destinationType=Topic,type=Broker":{"EnqueueCount":3}`, "\"status\":200}\n]")
}
