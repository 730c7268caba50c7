package shard_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/operate"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
	"github.com/sluicemq/sluice/internal/access"
)

// durable subscribes under a name that is its client id too.
func (f *front) durable(name, topic string, headers ...string) *stomptest.Client {
	client := stomptest.Dial(f.cluster.t, f.stomp, "client-id", name)
	client.Subscribe(topic, append(headers, "activemq.subscriptionName", name)...)
	return client
}

func (c *cluster) broker() operate.Broker {
	return func(ctx context.Context, q operate.Question) (operate.Answer, error) {
		return operate.Desk(c.shard(q.Shard).Transact).Answer(ctx, q)
	}
}

// receiveInOrder expects the numbers below count, in order within each topic.
func receiveInOrder(t *testing.T, client *stomptest.Client, count int) {
	t.Helper()
	last := map[string]int{}
	for range count {
		m := client.Receive()
		n := must(strconv.Atoi(string(m.Body)))
		if before, seen := last[m.Get("destination")]; n >= count || seen && n <= before {
			t.Fatalf("got %v after %d", m, before)
		}
		last[m.Get("destination")] = n
	}
	client.ExpectNothing(quiet)
}

var threeTopics = []string{"/topic/t.a", "/topic/t.b", "/topic/t.c"}

func TestTopicsAreSpreadAndEverySubscriberHasTheirMessagesThroughAStorm(t *testing.T) {
	c := startCluster(t)
	c.durable("offline", "/topic/t.*").Disconnect()
	subscribers := []*stomptest.Client{c.consumer("/topic/t.>"), c.durable("online", "/topic/t.*"), c.consumer(strings.Join(threeTopics, ",")),
		c.consumer("/topic/t.*,/topic/t.a"), c.consumer("/topic/t.*?consumer.retroactive=true")}
	calm := c.storm()
	c.fill(3000, threeTopics...)
	calm()
	for _, subscriber := range append(subscribers, c.durable("offline", "/topic/t.*")) {
		receiveInOrder(t, subscriber, 3000)
	}
	shards := []link.ShardID{c.where("t.a"), c.where("t.b"), c.where("t.c")}
	slices.Sort(shards)
	if !slices.Equal(shards, []link.ShardID{1, 2, 3}) {
		t.Errorf("the topics are on shards %v", shards)
	}
}

func TestNewTopicsLeaveHomeUnderAWildcardSubscriberAfterAFailover(t *testing.T) {
	c := startCluster(t)
	subscriber, publisher := c.consumer("/topic/*"), c.dial()
	c.stop(link.Home)
	c.start(link.Home)
	n := 0
	c.eventually("a new topic is placed on another shard", func() bool {
		n++
		publisher.Send(fmt.Sprint("/topic/", n), "news")
		subscriber.ReceiveText("news")
		return c.where(strconv.Itoa(n)) != link.Home
	})
}

func TestASubscriberHasWhatIsSentAsSoonAsItHasItsReceipt(t *testing.T) {
	c := startCluster(t)
	publisher, other := c.dial(), c.startGateway(gateway.Limits{})
	for n := range 30 {
		topic := fmt.Sprint("VirtualTopic.", n)
		publisher.Send("/topic/"+topic, "before")
		subscribers := []*stomptest.Client{other.consumer("/topic/" + topic), other.consumer("/topic/*." + strconv.Itoa(n)), other.consumer("/queue/Consumer.a." + topic)}
		other.durable(topic, "/topic/"+topic).Disconnect()
		subscribers = append(subscribers, other.consumer("/queue/Consumer.b."+topic+".>"))
		publisher.Send("/topic/"+topic, "after")
		for _, subscriber := range append(subscribers, other.durable(topic, "/topic/"+topic)) {
			subscriber.ReceiveText("after")
			subscriber.Disconnect()
		}
	}
}

func TestSubscriptionsThatAreSentTogetherEachWaitForTheirShard(t *testing.T) {
	c := startCluster(t)
	c.fill(3, threeTopics...)
	slow := c.where("t.a")
	c.stop(slow)
	subscriber := c.dial()
	for _, topic := range threeTopics {
		subscriber.Post(frame.New(frame.Subscribe, "destination", topic, "id", topic, "receipt", topic))
	}
	subscriber.ExpectNothing(quiet)
	c.start(slow)
	for range threeTopics {
		subscriber.Expect(frame.Receipt)
	}
	c.fill(3, threeTopics...)
	receiveInOrder(t, subscriber, 3)
}

func TestTopicMovesWhileInUse(t *testing.T) {
	for _, stormy := range []bool{false, true} {
		t.Run(fmt.Sprint("stormy=", stormy), func(t *testing.T) {
			c := startHome(t)
			c.front = c.startGateway(gateway.Limits{})
			acking := []string{"ack", "client-individual"}
			reads := []func() int{
				c.keepReading(c.consumer("/topic/t", acking...)), c.keepReading(c.consumer("/topic/*", acking...)),
				c.keepReading(c.durable("one", "/topic/t", acking...)), c.keepReading(c.durable("all", "/topic/*", acking...)),
				c.keepReading(c.consumer("/topic/t?consumer.retroactive=true", acking...)),
			}
			stop, calm := c.keepSending(0, "/topic/t"), func() {}
			c.grow()
			if stormy {
				calm = c.storm()
			}
			for _, to := range []link.ShardID{2, 3, 1, 2} {
				c.moveTopic("t", to)
			}
			calm()
			sent := stop()
			for _, read := range reads {
				if got := read(); got != sent {
					t.Errorf("got %d of %d messages", got, sent)
				}
			}
			c.eventually("the counters have followed", func() bool {
				topic, _ := c.broker().Destination(t.Context(), "topic://t")
				return topic.Enqueued == int64(sent+1) && topic.Messages == 0 && topic.Shard == 2
			})
		})
	}
}

func TestATopicLeavesHomeThoughItsDurableSubscriptionsAreOffline(t *testing.T) {
	c := startHome(t)
	c.front = c.startGateway(gateway.Limits{})
	const subscriptions = 12 // enough for a cohort
	for n := range subscriptions {
		c.durable(strconv.Itoa(n), "/topic/t").Disconnect()
	}
	c.durable("wide", "/topic/*").Disconnect()
	publisher := c.dial()
	keyed := []string{"_SLUICE_SUBSCRIPTION", "wide", "_SLUICE_CLIENT_ID", "wide", "_AMQ_DUPL_ID", "key"}
	c.fill(500, "/topic/t")
	publisher.Send("/topic/t", "500", keyed...)
	c.grow()
	c.moveTopic("t", 2)
	publisher.Send("/topic/t", "500", keyed...)
	if err := sendNumbers(publisher, 501, 1000, "/topic/t"); err != nil {
		t.Fatal(err)
	}

	listed := must(c.broker().Subscriptions(t.Context(), "topic://t", admin.Listing{Sort: "messages", Limit: 2})).Items
	if len(listed) != 2 || listed[0].Name != "wide" || listed[0].Messages != 1000 || listed[1].Messages != 999 {
		t.Errorf("the longest subscriptions are %+v", listed)
	}
	if size := figure(publisher, "/topic/ActiveMQ.Statistics.Destination.t", "size"); size != subscriptions*999 {
		t.Errorf("the topic has %d messages waiting", size)
	}
	receiveInOrder(t, c.durable("wide", "/topic/*"), 1000)
	returning := c.durable("3", "/topic/t", "activemq.prefetchSize", "7")
	for n := range 1000 {
		if n != 500 {
			returning.ReceiveText(strconv.Itoa(n))
		}
	}
}

func TestATopicStaysWhileASubscriptionOnItsShardIsBehind(t *testing.T) {
	c := startCluster(t)
	c.durable("d", "/topic/t").Disconnect()
	c.fill(10, "/topic/t")
	from := c.where("t")
	to := from%3 + 1
	if err := c.shard(0).Move(t.Context(), "topic://t", to); err != nil {
		t.Fatal(err)
	}
	subscriber := c.durable("d", "/topic/t") // It waits for the end of the move.
	if at := c.where("t"); at != from {
		t.Fatalf("the topic is on shard %d, and its messages on %d", at, from)
	}
	receiveInOrder(t, subscriber, 10)
	c.moveTopic("t", to)
	c.dial().Send("/topic/t", "after")
	subscriber.ReceiveText("after")
}

func TestATopicTakesItsRetainedAndScheduledMessagesAndKeysAlong(t *testing.T) {
	c := startCluster(t, "topic://t", "retain", "2")
	publisher, early := c.dial(), c.consumer("/topic/*")
	publisher.Send("/topic/t", "forgotten", "_AMQ_DUPL_ID", "key")
	publisher.Send("/topic/t", "kept")
	publisher.Send("/topic/t", "urgent", "priority", "9")
	publisher.Send("/topic/t", "never", "AMQ_SCHEDULED_DELAY", "3600000")
	to := c.where("t")%3 + 1
	c.moveTopic("t", to)
	publisher.Send("/topic/t", "repeat", "_AMQ_DUPL_ID", "key")
	subscriber := c.consumer("/topic/t?consumer.retroactive=true")
	subscriber.ReceiveText("urgent")
	subscriber.ReceiveText("kept")
	subscriber.ExpectNothing(quiet)
	for _, text := range []string{"forgotten", "kept", "urgent"} {
		early.ReceiveText(text)
	}
	early.ExpectNothing(quiet)
	if jobs := must(c.broker()(t.Context(), operate.Question{Shard: to, Topic: "count jobs"})).Count; jobs != 1 {
		t.Errorf("the new shard has %d jobs", jobs)
	}
}

func TestDeletingADurableSubscriptionDeletesAllItsParts(t *testing.T) {
	c := startCluster(t)
	c.durable("d", "/topic/t.*").Disconnect()
	c.fill(30, threeTopics...)
	id := must(c.broker().Subscriptions(t.Context(), "", admin.Listing{})).Items[0].ID
	if deleted := must(c.broker().Unsubscribe(t.Context(), id, access.Anonymous)).Count; deleted != 30 {
		t.Errorf("%d messages went with it", deleted)
	}
	c.durable("d", "/topic/t.*").Disconnect()
	c.fill(30, threeTopics...)
	changed := c.durable("d", "/topic/t.*", "selector", "1 = 1") // It starts afresh.
	c.fill(3, threeTopics...)
	receiveInOrder(t, changed, 3)
	if dropped := must(c.broker().Overview(t.Context())).Dropped; dropped != 60 {
		t.Errorf("%d messages count as dropped", dropped)
	}
}

func TestTopicsOnAllShardsAreListedInOneOrder(t *testing.T) {
	c := startCluster(t)
	c.durable("all", "/topic/*").Disconnect()
	for n, name := range []string{"e", "a", "d", "b", "c"} {
		c.durable(name, "/topic/"+name).Disconnect()
		c.fill(5-n, "/topic/"+name)
	}
	for sort, want := range map[string]string{"name": "a4 b2 c1 d3 e5 ", "messages": "e5 a4 d3 b2 c1 ", "enqueued": "e5 a4 d3 b2 c1 "} {
		got := ""
		for listing := (admin.Listing{Sort: sort, Limit: 2}); got == "" || listing.After != ""; {
			page := must(c.broker().Destinations(t.Context(), true, listing))
			for _, topic := range page.Items {
				got += fmt.Sprint(topic.Name, topic.Messages, " ")
			}
			listing.After = page.Next
		}
		if got != want {
			t.Errorf("by %s they are %s", sort, got)
		}
	}
}

func TestALongListIsReadWholeAndOnceInTheLongestPages(t *testing.T) {
	c := startCluster(t)
	const count = 3*admin.MaxPage + 1
	client := stomptest.Dial(t, c.stomp, "client-id", "many")
	for n := range count {
		client.Post(frame.New(frame.Subscribe, "destination", threeTopics[n%3], "id", strconv.Itoa(n), "activemq.subscriptionName", strconv.Itoa(n)))
	}
	client.Disconnect()
	for round := range int64(2) { // The second reading must not get the figures of the first.
		c.fill(3, threeTopics...)
		var names []string
		for listing := (admin.Listing{Limit: admin.MaxPage}); names == nil || listing.After != ""; {
			page := must(c.broker().Subscriptions(t.Context(), "", listing))
			for _, s := range page.Items {
				names = append(names, s.Name)
				if s.Messages != round+1 || page.Total != count {
					t.Fatalf("round %d has %+v among %d", round, s, page.Total)
				}
			}
			listing.After = page.Next
		}
		if !slices.IsSorted(names) || len(slices.Compact(names)) != count || len(names) != count {
			t.Errorf("round %d has %d names, or has them out of order", round, len(names))
		}
	}
}

func TestASubscriptionToSeveralTopicsCountsUnderTheFirst(t *testing.T) {
	c := startCluster(t)
	c.durable("d", strings.Join(threeTopics, ",")).Disconnect()
	c.fill(30, threeTopics...)
	if topic := must(c.broker().Destination(t.Context(), "topic://t.a")); topic.Messages != 30 || topic.Enqueued != 10 {
		t.Errorf("the API has %+v", topic)
	}
	if size := figure(c.dial(), "/topic/ActiveMQ.Statistics.Destination.t.a", "size"); size != 30 {
		t.Errorf("the statistics have %d messages", size)
	}
}

func TestALongMessageOfAPlainSubscriberIsDeadLetteredFromItsShard(t *testing.T) {
	c := startCluster(t)
	long := strings.Repeat("long", 400_000)
	subscriber := c.consumer("/topic/t", "ack", "client-individual")
	c.dial().Send("/topic/t", long)
	subscriber.Nack(subscriber.ReceiveText(long))
	c.consumer("/queue/ActiveMQ.DLQ").ReceiveText(long)
}

func TestADeadLetterGoesBackToItsSubscriptionOnTheTopicsShard(t *testing.T) {
	c := startCluster(t)
	subscriber := c.durable("d", "/topic/t", "ack", "client-individual")
	c.dial().Send("/topic/t", "again")
	subscriber.Nack(subscriber.ReceiveText("again"))
	c.awaitLength("ActiveMQ.DLQ", 1)
	c.moveTopic("t", c.where("t")%3+1)
	must(c.broker().Clear(t.Context(), admin.Clearing{Action: admin.Replaying, Queue: "queue://ActiveMQ.DLQ", By: access.Anonymous}, func(admin.Outcome) {}))
	subscriber.ReceiveText("again")
}

func TestALimitOfASubscriptionOrConsumerQueueRefusesPublishers(t *testing.T) {
	c := startCluster(t, "queue://Consumer.>", "max-length", "2", "queue://>", "overflow", "reject", "topic://t", "max-length", "2", "topic://>", "overflow", "reject")
	c.fill(1, "/topic/VirtualTopic.old")
	c.durable("d", "/topic/t").Disconnect()
	for _, name := range []string{"old", "new", "wide.>"} {
		c.consumer("/queue/Consumer.a.VirtualTopic." + name).Disconnect()
	}
	for _, topic := range []string{"t", "VirtualTopic.old", "VirtualTopic.new", "VirtualTopic.wide.x"} {
		c.fill(2, "/topic/"+topic)
		publisher := c.dial()
		publisher.Post(stomptest.Message("/topic/"+topic, "", "receipt", "r"))
		expectError(t, publisher, "is full")
	}
}

func TestAShardWithoutALeaderStopsOnlyItsOwnTopics(t *testing.T) {
	c := startCluster(t)
	c.fill(3, threeTopics...)
	f, lost := c.startGateway(gateway.Limits{LeaderTimeout: 500 * time.Millisecond}), c.where("t.a")
	stuck, wide := f.consumer("/topic/t.a"), f.consumer("/topic/t.*")
	c.stop(lost)
	expectError(t, stuck, fmt.Sprintf("shard %d, which has this destination, has had no leader", lost))
	f.dial().Send("/topic/t.b", "meanwhile")
	wide.ReceiveText("meanwhile")

	late := f.dial()
	late.Post(frame.New(frame.Subscribe, "destination", "/topic/t.*", "id", "0"))
	expectError(t, late, "has no leader")
	c.start(lost)
	c.dial().Send("/topic/t.a", "back")
	wide.ReceiveText("back")
}

func TestARestoredSubscriptionHasWhatAnyCopyHeld(t *testing.T) {
	c := startCluster(t)
	c.fill(1, "/topic/t")
	from := c.where("t")
	to := from%3 + 1
	moments := []string{c.moment()}
	c.durable("d", "/topic/t").Disconnect()
	c.dial().Send("/topic/t", "first")
	moments = append(moments, c.moment())
	reader := c.durable("d", "/topic/t")
	reader.ReceiveText("first")
	reader.Disconnect()
	c.moveTopic("t", to)
	c.dial().Send("/topic/t", "second")
	moments = append(moments, c.moment())

	inEveryMix(t, moments, []link.ShardID{link.Home, from, to}, func(t *testing.T, c *cluster, at [4]int) {
		var want, got []string
		if at[from] == 1 {
			want = append(want, "first")
		}
		if at[to] == 2 {
			want = append(want, "second")
		}
		c.dial().Send("/topic/t", "third")
		if known := max(at[link.Home], at[from]) > 0 || at[to] == 2; known {
			want = append(want, "third")
		}
		reader := c.durable("d", "/topic/t")
		for range want {
			got = append(got, string(reader.Receive().Body))
		}
		reader.ExpectNothing(quiet)
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
