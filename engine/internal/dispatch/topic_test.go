package dispatch_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

func durable(name, selector string, sources ...message.Address) link.Subscription {
	return link.Subscription{Sources: sources, Name: name, Durable: true, Selector: selector}
}

func TestTopicMessageGoesOnceToEachInterestedEdge(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		a, b := r.client(), r.client()
		a.send(prices, "before")
		first, second := a.subscribe(prices), a.subscribe("topic://*")
		b.send(prices, "once")
		a.feed.expect("once")
		b.feed.expect()
		first.unsubscribe()
		second.unsubscribe()
		b.send(prices, "after")
		a.feed.expect()
		r.equal("bodies stored", r.stored(), 0)
	})
}

func TestDurableSubscriptionsShareOneBodyAndFilterIt(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.edge().connect("app")
		all, red := durable("all", "", prices), durable("red", "colour = 'red'", prices)
		c.subscribeWith(0, all).unsubscribe()
		c.subscribeWith(0, red).unsubscribe()
		c.send(prices, "r", header("colour", "red"), transient)
		c.begin()
		c.send(prices, "b", header("colour", "blue"))
		c.send(prices, "r2", header("colour", "red"))
		c.end(link.Commit, link.Keep)
		r.equal("bodies stored", r.stored(), 3)
		r.equal("waiting", c.figure(prices, "size"), int64(5))
		c.subscribeWith(9, red).expect("r", "r2")
		s := c.subscribeWith(9, all)
		s.expect("r", "b", "r2")

		_, twin := c.subscribing(0, all)
		r.equal("a second consumer", c.ask(twin).Code, link.InUse)
		forget := link.Command{Op: link.Forget, Data: link.Encode(link.Subscription{Connection: c.connection, Name: "all"})}
		r.equal("deleting it in use", c.ask(forget).Code, link.InUse)
		s.unsubscribe()
		c.must(forget)
		r.equal("deleting it again", c.ask(forget).Code, link.NotFound)
		r.equal("bodies stored", r.stored(), 2)
	})
}

func TestChangedDurableSubscriptionStartsEmpty(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.edge().connect("app")
		c.subscribeWith(0, durable("s", "", prices)).unsubscribe()
		c.send(prices, "old")
		c.subscribeWith(9, durable("s", "x IS NULL", prices)).expect()
	})
}

func TestSharedVolatileSubscriptionEndsWithItsLastConsumer(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c, shared := r.client(), link.Subscription{Sources: []message.Address{prices}, Name: "s", Shared: true, Global: true}
		a, b := c.subscribeWith(1, shared), r.client().subscribeWith(1, shared)
		c.fill(prices, 3)
		a.expect("0")
		b.expect("1")
		a.unsubscribe()
		b.unsubscribe()
		c.subscribeWith(9, shared).expect()
	})
}

func TestNoLocalDurableSubscriptionHidesItsOwnClient(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		e, s := r.edge(), durable("s", "", prices)
		s.NoLocal = true
		first := e.connect("app")
		first.subscribeWith(0, s)
		first.close()
		c := e.connect("app")
		c.send(prices, "own")
		e.connect("").send(prices, "foreign")
		c.subscribeWith(9, s).expect("foreign")
	})
}

func TestRetroactiveSubscriberGetsWhatThePolicyRetained(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(prices, "retain", "600")
		c := r.client()
		sent := c.fill(prices, 1000, transient)
		s := c.subscribeWith(math.MaxInt32, link.Subscription{Sources: []message.Address{"topic://*"}, Retroactive: true})
		c.send(prices, "live")
		s.expect(append(sent[400:], "live")...)
	})
}

func TestVirtualTopicAndMirrorCopyToExistingQueues(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		const audit message.Address = "queue://Consumer.audit.VirtualTopic.Mirror.orders"
		r.policy(orders, "mirror", "true")
		c := r.client()
		c.send(orders, "too early")
		c.subscribe(audit).unsubscribe()
		c.subscribe("topic://VirtualTopic.Mirror.>")
		c.send(orders, "x")
		c.feed.expect("x")
		d := c.subscribe(audit).expect("x")[0]
		r.equal("destination and origin", []message.Address{d.From, d.To}, []message.Address{audit, "topic://VirtualTopic.Mirror.orders"})
		c.subscribe(orders).expect("too early", "x")
	})
}

func TestAdvisoriesReplayThenCountUp(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		c.send("queue://old", "")
		born := r.now
		r.sleep(time.Minute)
		s := c.subscribeWith(9, link.Subscription{Sources: []message.Address{"topic://ActiveMQ.Advisory.Queue"}, MarkReplayEnd: true})
		c.send("queue://new", "")
		c.send("queue://newer", "")
		var events []advisory.Event
		for _, d := range s.inbox {
			event, err := advisory.Decode(func(name string) string {
				if name == "destination" {
					return "/topic/" + d.To.Name()
				}
				return d.Property(name).String()
			}, d.Body)
			r.check(err)
			events = append(events, event)
		}
		r.equal("events", len(events), 4)
		r.equal("replayed", []any{events[0].Destination, events[0].Replay, events[0].Time.UnixMilli()}, []any{"queue://old", true, born})
		r.equal("end", events[1].Kind, advisory.ReplayEnded)
		r.equal("live", []any{events[2].Destination, events[2].Sequence, events[3].Sequence}, []any{"queue://new", uint64(1), uint64(2)})
	})
}

func TestDurableAdvisorySubscriptionIsBoundedAndShowsTheGap(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		const topic message.Address = advisory.ConnectionTopic
		r.policy(topic, "max-length", "2")
		e := r.edge()
		c := e.connect("monitor")
		c.subscribeWith(0, durable("s", "", topic)).unsubscribe()
		e.connect("").close()
		e.connect("").close()
		s := c.subscribeWith(9, durable("s", "", topic))
		r.equal("reason", s.inbox[1].Property(advisory.HeaderCloseReason).String(), "goodbye")
		r.equal("sequence", s.headers(advisory.HeaderSequence), []string{"3", "4"})
	})
}

func TestUnheardAdvisoryLeavesNoTrace(t *testing.T) {
	r := newRig(t)
	r.policy(orders, "advise-delivered", "true", "advise-consumed", "true")
	c := r.client()
	c.send(orders, "x")
	c.subscribe(orders).ackAll()
	r.equal("messages in the broker's totals", c.figure("queue://"+advisory.StatisticsBroker, "enqueueCount"), int64(1))
}

func TestMessageAdvisoriesFireByPolicy(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "advise-delivered", "true", "advise-consumed", "true", "advise-no-consumer", "true")
		c := r.client()
		events := c.subscribe("topic://ActiveMQ.Advisory.*.Queue.orders")
		c.begin()
		c.send(orders, "x", transient, priority(0))
		c.end(link.Commit, link.Keep)
		s := c.subscribe(orders)
		s.ackAll()
		var families []string
		for _, name := range events.headers("JMSDestination") {
			families = append(families, name[len("topic://ActiveMQ.Advisory."):len(name)-len(".Queue.orders")])
		}
		r.equal("families", slices.DeleteFunc(families, func(f string) bool { return f == "Producer" }),
			[]string{"MessageDelivered", "NoConsumer", "Consumer", "MessageConsumed"})
	})
}

func TestStatisticsDescribeQueuesAndConsumers(t *testing.T) {
	r := newRig(t)
	c := r.client()
	c.fill(orders, 5)
	s := c.subscribeWith(3, from(orders))
	r.sleep(2 * time.Second)
	s.settleAs(s.held[0], link.Ack)
	acked := r.now
	r.sleep(time.Second)
	for key, want := range map[string]int64{"size": 4, "enqueueCount": 5, "dequeueCount": 1, "dispatchCount": 3, "inflightCount": 2,
		"consumerCount": 1, "producerCount": 1, advisory.KeyOldestMessageAge: 3000} {
		r.equal(key, c.figure(orders, key), want)
	}
	for key, want := range map[string]int64{advisory.KeyUnacknowledged: 2, advisory.KeyLastAckTime: acked, "dequeueCounter": 1} {
		r.equal(key, c.figure("queue://"+advisory.StatisticsSubscription, key), want)
	}
	r.failover()
	r.equal("after a failover", c.figure(orders, "dequeueCount"), int64(1))
}

func TestWildcardQueueOfVirtualTopicsGetsEachMessageOnce(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		const all message.Address = "queue://Consumer.audit.VirtualTopic.>"
		c := r.client()
		c.subscribe("queue://Consumer.audit.VirtualTopic.a").unsubscribe()
		c.subscribe(all).unsubscribe()
		c.send("topic://VirtualTopic.a", "a")
		s := c.subscribe(all)
		c.subscribe("queue://Consumer.audit.VirtualTopic.b").unsubscribe()
		c.send("topic://VirtualTopic.b", "b")
		s.expect("a", "b")
		c.subscribe("queue://Consumer.*.VirtualTopic.b").expect("b")
	})
}
