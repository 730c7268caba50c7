package stomp_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestDestinationsCanBeSpelledInSeveralWays(t *testing.T) {
	c := start(t).dial()
	c.Subscribe("/queue/a.*")
	c.Subscribe("/topic/a.>")
	for sent, shown := range map[string]string{
		"a.b": "/queue/a.b", "queue://a.b": "/queue/a.b", " /queue/a.b c": "/queue/a.b c", "topic://a": "/topic/a",
		"/topic/x, a.b": "/topic/a.b", "/queue/a.b,a.b": "/queue/a.b",
	} {
		c.Send(sent, sent)
		expectHeaders(t, c.ReceiveText(sent), "destination", shown)
	}
	c.ExpectNothing(20 * time.Millisecond)
}

func TestEachCopyOfACompositeNamesItsOwnDestination(t *testing.T) {
	b := start(t)
	onQueue, onTopic := b.dial(), b.dial()
	onQueue.Subscribe(queue)
	onTopic.Subscribe("/topic/other," + topic)
	onQueue.Send(queue+","+topic, "both")
	expectHeaders(t, onQueue.ReceiveText("both"), "destination", queue)
	expectHeaders(t, onTopic.ReceiveText("both"), "destination", topic)
}

func TestVirtualTopicCopyNamesTheTopic(t *testing.T) {
	c := start(t).dial()
	c.Subscribe("/queue/Consumer.A.VirtualTopic.T")
	c.Send("/topic/VirtualTopic.T", "")
	expectHeaders(t, c.Receive(), "destination", "/queue/Consumer.A.VirtualTopic.T", "original-destination", "/topic/VirtualTopic.T")
}

func TestTemporaryDestinationIsPrivateAndEndsWithItsOwner(t *testing.T) {
	b := start(t)
	for _, kind := range []string{"queue", "topic"} {
		owner, peer, private := b.dial(), b.dial(), "/temp-"+kind+"/r"
		owner.Subscribe(private)
		owner.Subscribe(topic)
		peer.Subscribe(private)
		peer.Subscribe(topic)
		owner.Send(topic, "ping", "reply-to", private)
		expectHeaders(t, owner.ReceiveText("ping"), "reply-to", private)
		remote := peer.ReceiveText("ping").Get("reply-to")
		if !strings.HasPrefix(remote, "/remote-temp-"+kind+"/ID:") {
			t.Fatalf("the peer is told %q", remote)
		}
		peer.Send(remote, "pong")
		expectHeaders(t, owner.ReceiveText("pong"), "destination", private)

		spy := b.dial()
		spy.Post(frame.New(frame.Subscribe, "id", "1", "destination", remote))
		expectError(t, spy, "")
		owner.Disconnect()
		peer.Send(remote, "too late")
		peer.Disconnect()
	}
}

func TestSubscriptionWithoutAnIDIsEndedByDestination(t *testing.T) {
	b := start(t)
	c := b.dial("accept-version", "")
	c.Request(frame.New(frame.Subscribe, "destination", queue, "ack", "client"))
	sendAll(c, queue, "a", "b")
	a := receiveAll(c, "a", "b")[0]
	expectHeaders(t, a, "subscription", absent, "ack", absent)
	c.Request(frame.New(frame.Ack, "message-id", a.Get("message-id")))
	c.Request(frame.New(frame.Unsubscribe, "destination", "q"))
	b.expectOnly(queue, "b")
}

func TestSelectorAndNoLocalFilterATopic(t *testing.T) {
	b := start(t)
	c, other := b.dial(), b.dial()
	c.Subscribe(topic, "selector", "amount > 9", "activemq.noLocal", "true")
	c.Send(topic, "own", "amount", "10")
	other.Send(topic, "small", "amount", "9")
	other.Send(topic, "large", "amount", "10")
	c.ReceiveText("large")
}

func TestExclusiveConsumerGetsEverything(t *testing.T) {
	c := start(t).dial()
	c.Subscribe(queue, "id", "ordinary")
	c.Subscribe(queue, "id", "exclusive", "activemq.exclusive", "true")
	sendAll(c, queue, "a", "b", "c")
	for _, f := range receiveAll(c, "a", "b", "c") {
		expectHeaders(t, f, "subscription", "exclusive")
	}
}

func TestRetroactiveSubscriberGetsWhatWasRetained(t *testing.T) {
	c := start(t).dial()
	sendAll(c, retainingTopic, "old", "last")
	c.Subscribe(retainingTopic, "activemq.retroactive", "true")
	c.ReceiveText("last")
}

func TestBrowserListsAQueueWhateverItAcknowledges(t *testing.T) {
	b := start(t)
	sendAll(b.dial(), queue, "a", "b", "c")
	for _, version := range versions[1:] {
		c := b.dial("accept-version", version)
		c.Subscribe(queue, "browser", "true", "ack", "client", "activemq.prefetchSize", "2")
		for _, body := range []string{"a", "b", "c"} {
			c.Ack(c.ReceiveText(body))
		}
		end := c.ReceiveText("")
		expectHeaders(t, end, "browser", "end", "subscription", queue, "destination", queue, "message-id", "0")
		c.Ack(end)
		c.Request(frame.New(frame.Unsubscribe, "id", queue))
	}
	b.expectOnly(queue, "a", "b", "c")
}

func TestDurableSubscriptionKeepsMessagesUntilItIsDeleted(t *testing.T) {
	b := start(t)
	for _, name := range [][]string{{"activemq.subscriptionName", "d"}, {"sluice.shared", "d", "sluice.durable", "true"}} {
		c := b.dial("client-id", "reports")
		c.Subscribe(topic, name...)
		c.Disconnect()
		sendAll(b.dial(), topic, "while away")

		c = b.dial("client-id", "reports")
		c.Subscribe(topic, name...)
		c.ReceiveText("while away")
		c.Request(frame.New(frame.Unsubscribe, "id", topic))
		c.Send(topic, "detached")
		c.Subscribe(topic, name...)
		c.ReceiveText("detached")

		deletion := frame.New(frame.Unsubscribe, append(name, "id", topic)...)
		c.Post(deletion)
		expectError(t, c, `"d"`) // it is attached

		c = b.dial("client-id", "reports")
		c.Request(deletion)
		c.Send(topic, "deleted")
		c.Subscribe(topic, name...)
		c.Send(topic, "anew")
		c.ReceiveText("anew")
		c.Disconnect()
	}
}

func TestSharedSubscriptionGivesEachMessageToOneMember(t *testing.T) {
	b := start(t)
	members := []*stomptest.Client{b.dial("client-id", "a"), b.dial()}
	for _, c := range members {
		c.Subscribe(topic, "sluice.shared", "workers", "ack", "client", "activemq.prefetchSize", "1")
	}
	sendAll(b.dial(), topic, "1", "2")
	if got := string(members[0].Receive().Body) + string(members[1].Receive().Body); got != "12" && got != "21" {
		t.Errorf("the members got %q", got)
	}
}

func TestAdvisoriesAreRenderedForEachSubscriber(t *testing.T) {
	b := start(t)
	asJSON, asXML := b.dial(), b.dial()
	asJSON.Subscribe("/topic/ActiveMQ.Advisory.Consumer.Queue.q")
	asXML.Subscribe("/topic/ActiveMQ.Advisory.Consumer.Queue.q", "transformation", "jms-xml")
	b.dial().Subscribe(queue)
	for c, want := range map[*stomptest.Client][2]string{asJSON: {advisory.AdvisoryJSON, `{"ConsumerInfo"`}, asXML: {advisory.AdvisoryXML, "<ConsumerInfo>"}} {
		f := c.Receive()
		expectHeaders(t, f, "transformation", want[0], "type", "Advisory", "content-length", absent, "original-destination", absent)
		if !strings.HasPrefix(string(f.Body), want[1]) {
			t.Errorf("got %v", f)
		}
	}
}

func TestReplayEndsWithAMarkForThoseWhoAsk(t *testing.T) {
	c := start(t).dial()
	c.Subscribe("/topic/ActiveMQ.Advisory.Connection", advisory.SubscribeReplayEnd, "true")
	expectHeaders(t, c.Receive(), advisory.HeaderReplay, "true")
	expectHeaders(t, c.Receive(), advisory.HeaderReplayEnd, "true")
}

func TestStatisticsAreXMLUnlessJSONIsAskedFor(t *testing.T) {
	c := start(t).dial()
	sendAll(c, queue, "a", "b")
	for asked, want := range map[string]string{"": advisory.MapXML, "jms-json": advisory.MapJSON} {
		c.Subscribe(want, "transformation", asked)
		c.Send("/queue/ActiveMQ.Statistics.Destination.q", "", "reply-to", want, "correlation-id", "7")
		f := c.Receive()
		expectHeaders(t, f, "transformation", want, "correlation-id", "7")
		statistics, err := advisory.DecodeMap(f.Body)
		if size, _ := statistics.Number("size"); err != nil || size != 2 || (f.Body[0] == '<') != (asked == "") {
			t.Errorf("got %v (%v)", f, err)
		}
	}
}
